// A GPU that the CPU plays. See docs/simulator.md.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/Devices/Device.h"
#include "tests/simulator/GlobalMemory.h"
#include "tools/harness/HostTensor.h"

namespace lanewise::simulator {

/// Runs kernels whose code is per-thread IR, and throws Error at a kernel's first fault. Its memory
/// is the host's, and all work is done when its call returns. It serves one thread at a time.
class Model final : public Device {
public:
  /// `target` is a GPU's. Three cores give a launch all three orders of warps.
  explicit Model(std::string target, int cores = 3, unsigned seed = 0)
      : seed(seed), architecture(std::move(target)), coreCount(cores) {}

  [[nodiscard]] DLDevice id() const override { return {kDLExtDev, 0}; }
  [[nodiscard]] std::string name() const override { return "a model of " + architecture; }
  [[nodiscard]] std::string target() const override { return architecture; }
  [[nodiscard]] int cores() const override { return coreCount; }

  std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) override;
  std::shared_ptr<void> allocate(size_t bytes) override;
  void upload(void *to, const void *from, size_t bytes) override;
  void download(void *to, const void *from, size_t bytes) override;
  void fill(void *to, uint8_t byte, size_t bytes) override;
  std::unique_ptr<Stream> newStream() override;

  GlobalMemory memory; ///< What launches may touch.
  unsigned seed;       ///< Of the next kernel's schedule. Each launch advances it.

private:
  std::string architecture;
  int coreCount;
};

/// The artifact that a Model runs. The last few are remembered.
std::shared_ptr<const Artifact> compileForModel(const std::string &json,
                                                const CompileOptions &options);

/// One launch on a model or a card, after which the host tensors hold the outputs. Tensors that
/// share memory on the host share it on the device. The workspace starts as 0xFF bytes.
void runOnce(const std::shared_ptr<const Artifact> &artifact, Device &device,
             const harness::Tensors &tensors, const harness::Scalars &scalars);

/// Launches on a model once for each order of warps, from the same contents. Throws Error unless
/// all give the same bits.
void runInEveryOrder(const std::string &json, const std::string &target,
                     const harness::Tensors &tensors, const harness::Scalars &scalars);

} // namespace lanewise::simulator
