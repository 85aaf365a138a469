#include "tools/harness/Launch.h"

#include "runtime/DLPack.h"
#include "tools/harness/Inputs.h"

namespace lanewise::harness {

Launch::Launch(const CompiledKernel &kernel, Device &device, Tensors given, Scalars values)
    : kernel(kernel), device(device), tensors(std::move(given)), scalars(std::move(values)) {
  for (auto &[name, host] : tensors) {
    Placed &place = placed[name];
    std::byte *data = host.data;
    if (device.id().device_type != kDLCPU) {
      place.memory = device.allocate(host.memory().size());
      data = static_cast<std::byte *>(place.memory.get()) + (host.data - host.memory().data());
      upload(name);
    }
    place.tensor = {data,
                    device.id(),
                    int32_t(host.shape.size()),
                    toDLPack(host.dtype),
                    host.shape.data(),
                    host.strides.data(),
                    0};
    arguments.tensor(name.c_str(), place.tensor);
  }
  for (const auto &scalar : scalars)
    std::visit([&](auto value) { arguments.scalar(scalar.first.c_str(), value); }, scalar.second);
  workspaceBytes = kernel.workspaceSize(arguments);
  if (workspaceBytes > 0)
    workspace = device.allocate(workspaceBytes);
  arguments.workspace(workspace.get(), workspaceBytes);
  poisonWorkspace();
}

void Launch::poisonWorkspace() {
  if (workspace)
    device.fill(workspace.get(), 0xFF, workspaceBytes);
}

void Launch::queue(const Stream &stream) { kernel.launch(arguments.stream(stream.handle())); }

void Launch::upload(const std::string &name) {
  std::span<std::byte> host = tensors.at(name).memory();
  if (void *memory = placed.at(name).memory.get())
    device.upload(memory, host.data(), host.size());
}

void Launch::download() {
  for (const std::string &name : outputNames()) {
    if (tensors.contains(name) && placed.at(name).memory) {
      std::span<std::byte> host = tensors.at(name).memory();
      device.download(host.data(), placed.at(name).memory.get(), host.size());
    }
  }
}

void runOnce(const CompiledKernel &kernel, Device &device, const Tensors &tensors,
             const Scalars &scalars) {
  Launch launch(kernel, device, tensors, scalars);
  std::unique_ptr<Stream> stream = device.newStream();
  launch.queue(*stream);
  stream->synchronise();
  launch.download();
}

} // namespace lanewise::harness
