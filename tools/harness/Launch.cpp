#include "tools/harness/Launch.h"

#include "runtime/Launch/DLPack.h"

namespace lanewise::harness {

DLTensor toDLTensor(HostTensor &host, Device &device, std::byte *data) {
  return {data,
          device.id(),
          int32_t(host.shape.size()),
          toDLPack(host.dtype),
          host.shape.data(),
          host.strides.data(),
          0};
}

Launch::Launch(const CompiledKernel &kernel, Device &device, Tensors given, Scalars values)
    : kernel(kernel), device(device), tensors(std::move(given)), scalars(std::move(values)) {
  for (auto &[name, host] : tensors) {
    described[name] = toDLTensor(host, device, place(host));
    arguments.tensor(name.c_str(), described[name]);
  }
  for (const auto &scalar : scalars)
    std::visit([&](auto value) { arguments.scalar(scalar.first.c_str(), value); }, scalar.second);
  workspaceBytes = kernel.workspaceSize(arguments);
  if (workspaceBytes > 0)
    workspace = device.allocate(workspaceBytes);
  arguments.workspace(workspace.get(), workspaceBytes);
  poisonWorkspace();
}

std::byte *Launch::place(const HostTensor &tensor) {
  if (device.id().device_type == kDLCPU)
    return tensor.data;
  std::span<std::byte> host = tensor.memory();
  Placed &copy = placed[host.data()];
  if (!copy.memory) {
    copy = {host, device.allocate(host.size())};
    device.upload(copy.memory.get(), host.data(), host.size());
  }
  return static_cast<std::byte *>(copy.memory.get()) + (tensor.data - host.data());
}

void Launch::poisonWorkspace() {
  if (workspace)
    device.fill(workspace.get(), 0xFF, workspaceBytes);
}

void Launch::queue(const Stream &stream) { kernel.launch(arguments.stream(stream.handle())); }

void Launch::run(Stream &stream) {
  poisonWorkspace();
  queue(stream);
  stream.synchronise();
  download();
}

void Launch::upload(const std::string &name) {
  std::span<std::byte> host = tensors.at(name).memory();
  if (placed.contains(host.data()))
    device.upload(placed.at(host.data()).memory.get(), host.data(), host.size());
}

void Launch::download() {
  for (const auto &[start, copy] : placed)
    device.download(start, copy.memory.get(), copy.host.size());
}

void runOnce(const CompiledKernel &kernel, Device &device, const Tensors &tensors,
             const Scalars &scalars) {
  Launch(kernel, device, tensors, scalars).run(*device.newStream());
}

} // namespace lanewise::harness
