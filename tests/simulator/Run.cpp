#include "lanewise/lanewise.hpp"
#include "runtime/Launch/DLPack.h"
#include "runtime/Launch/Executable.h"
#include "tests/simulator/Fault.h"
#include "tests/simulator/Model.h"

#include <algorithm>
#include <list>

namespace lanewise::simulator {
namespace {

bool isWritten(const Signature &signature, const std::string &name) {
  return std::ranges::any_of(signature.tensors, [&](const TensorParam &param) {
    return param.name == name && param.written;
  });
}

using Contents = std::map<std::string, std::vector<std::byte>>;

Contents contentsOf(const harness::Tensors &tensors) {
  Contents contents;
  for (const auto &[name, tensor] : tensors)
    contents[name].assign(tensor.memory().begin(), tensor.memory().end());
  return contents;
}

} // namespace

std::shared_ptr<const Artifact> compileForModel(const std::string &json,
                                                const CompileOptions &options) {
  constexpr size_t remembered = 16;
  static std::map<std::tuple<std::string, std::string, decltype(options.schedule)>,
                  std::shared_ptr<const Artifact>>
      artifacts;
  if (artifacts.size() > remembered)
    artifacts.clear();
  auto &artifact = artifacts[{json, options.target, options.schedule}];
  if (!artifact)
    artifact = std::make_shared<Artifact>(compile(parseSpec(json, "spec"), options, Stage::Thread));
  return artifact;
}

void runOnce(const std::shared_ptr<const Artifact> &artifact, Device &device,
             const harness::Tensors &tensors, const harness::Scalars &scalars) {
  const Executable executable(artifact, device);
  auto *model = dynamic_cast<Model *>(&device);
  GlobalMemory open;
  Arguments arguments;
  std::map<const std::byte *, std::shared_ptr<void>> copies;
  std::list<std::pair<reference::View, DLTensor>> placed;
  for (const auto &[name, host] : tensors) {
    const std::span<std::byte> memory = host.memory();
    std::shared_ptr<void> &copy = copies[memory.data()];
    if (!copy) {
      copy = device.allocate(memory.size());
      device.upload(copy.get(), memory.data(), memory.size());
    }
    auto &[view, tensor] =
        placed.emplace_back(reference::View(host), DLTensor{.device = device.id()});
    view.data = static_cast<std::byte *>(copy.get()) + (host.data - memory.data());
    tensor = {
        view.data,         device.id(),        int32_t(view.shape.size()), toDLPack(view.dtype),
        view.shape.data(), view.strides.data()};
    arguments.tensor(name.c_str(), tensor);
    open.declare(name, view, isWritten(artifact->signature, name));
  }
  for (const auto &scalar : scalars)
    std::visit([&](auto value) { arguments.scalar(scalar.first.c_str(), value); }, scalar.second);

  const size_t bytes = executable.workspaceSize(arguments.view());
  const std::shared_ptr<void> workspace = device.allocate(bytes);
  device.fill(workspace.get(), 0xFF, bytes);
  open.declare("workspace",
               {DType::U8, {int64_t(bytes)}, {1}, static_cast<std::byte *>(workspace.get())}, true);
  if (model)
    model->memory = std::move(open);

  executable.launch(arguments.workspace(workspace.get(), bytes).view());
  for (const auto &[name, host] : tensors)
    if (const std::span<std::byte> memory = host.memory(); isWritten(artifact->signature, name))
      device.download(memory.data(), copies.at(memory.data()).get(), memory.size());
}

void runInEveryOrder(const std::string &json, const std::string &target,
                     const harness::Tensors &tensors, const harness::Scalars &scalars) {
  const Contents before = contentsOf(tensors);
  Contents first;
  for (unsigned seed = 0; seed < 3; ++seed) {
    for (const auto &[name, tensor] : tensors)
      std::ranges::copy(before.at(name), tensor.memory().begin());
    Model model(target, 3, seed);
    runOnce(compileForModel(json, {target}), model, tensors, scalars);
    for (const auto &[name, bytes] : contentsOf(tensors))
      if (first.try_emplace(name, bytes).first->second != bytes)
        fault("race: '", name, "' differs between seeds 0 and ", seed, " on ", model.name());
  }
}

} // namespace lanewise::simulator
