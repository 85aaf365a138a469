#include "runtime/Devices/Cuda/CudaDevice.h"

#include "runtime/Artifact/CudaTarget.h"

#include <map>
#include <mutex>

namespace lanewise {
namespace cuda {
namespace {

std::string dotted(int capability) {
  return std::to_string(capability / 10) + "." + std::to_string(capability % 10);
}

class CudaDevice final : public GpuDevice {
public:
  CudaDevice(int index, std::string_view chosen)
      : GpuDevice(driver()), index(index), chosen(chosen) {
    driver().deviceGet(&handle, index);
  }

  [[nodiscard]] DLDevice id() const override { return {kDLCUDA, index}; }

  [[nodiscard]] std::string name() const override {
    std::array<char, 256> text{};
    driver().deviceName(text.data(), text.size() - 1, handle);
    return text.data();
  }

  [[nodiscard]] std::string driverVersion() const override {
    int number = 0;
    driver().version(&number);
    return "CUDA " + std::to_string(number / 1000) + "." + std::to_string(number % 1000 / 10);
  }

  [[nodiscard]] std::string target() const override {
    for (const CudaTarget &candidate : cudaTargets)
      if ((chosen.empty() || chosen == candidate.name) && runs(candidate.name))
        return std::string(candidate.name);
    const CudaTarget &wanted = chosen.empty() ? cudaTargets.back() : *findCudaTarget(chosen);
    const std::string card = describe(id()) + " (" + name() + ")";
    const std::string needs =
        chosen.empty() ? "Lanewise's GPU kernels need " : std::string(chosen) + " needs ";
    if (hasInstructionsOf(wanted))
      throw badInput(card + " gives a block " + std::to_string(attribute(mostSharedBytes) / 1024) +
                     " KiB of shared memory, but " + needs +
                     std::to_string(wanted.sharedBytes / 1024));
    throw badInput(card + " has compute capability " + dotted(capability()) + ", but " + needs +
                   dotted(wanted.leastCapability) +
                   (wanted.mostCapability == anyLater ? " or later"
                    : wanted.mostCapability > wanted.leastCapability
                        ? " to " + dotted(wanted.mostCapability)
                        : ""));
  }

  [[nodiscard]] bool runs(std::string_view other) const override {
    const CudaTarget *target = findCudaTarget(other);
    return target && hasInstructionsOf(*target) &&
           attribute(mostSharedBytes) >= target->sharedBytes;
  }

  [[nodiscard]] int cores() const override { return attribute(multiprocessorCount); }

private:
  /// Gives 1 if it pushed the context.
  int enter() override {
    Handle own = context(), current = nullptr;
    driver().currentContext(&current);
    if (current == own)
      return 0;
    driver().pushContext(own);
    return 1;
  }

  void leave(int pushed) noexcept override {
    if (Handle popped = nullptr; pushed != 0)
      driver().popContext.attempt(&popped);
  }

  std::shared_ptr<Module> loadModule(const Kernel &kernel) override {
    return loadKernel(*this, capability(), kernel);
  }

  [[nodiscard]] int attribute(int which) const {
    int value = 0;
    driver().deviceAttribute(&value, which, handle);
    return value;
  }

  [[nodiscard]] int capability() const {
    return 10 * attribute(capabilityMajor) + attribute(capabilityMinor);
  }

  [[nodiscard]] bool hasInstructionsOf(const CudaTarget &target) const {
    const int own = capability();
    return own >= target.leastCapability && own <= target.mostCapability;
  }

  /// A context takes time and memory to make, so asking about a card makes none.
  Handle context() {
    if (Handle known = retained) // So a launch takes no lock.
      return known;
    const std::scoped_lock lock(mutex);
    if (Handle made = nullptr; !retained) {
      driver().retainPrimaryContext(&made, handle);
      retained = made;
    }
    return retained;
  }

  int index;
  std::string_view chosen;
  int handle = 0;
  std::mutex mutex;
  std::atomic<Handle> retained = nullptr;
};

/// One for each card and each choice of target, the empty one included.
using Devices = std::map<std::string_view, std::vector<std::unique_ptr<CudaDevice>>>;

Devices findDevices() {
  int count = 0;
  driver().deviceCount(&count);
  Devices devices;
  auto add = [&](std::string_view target) {
    auto &cards = devices[target];
    for (int i = 0; i < count; ++i)
      cards.push_back(std::make_unique<CudaDevice>(i, target));
  };
  add({});
  for (const CudaTarget &target : cudaTargets)
    add(target.name);
  return devices;
}

} // namespace

} // namespace cuda

Device &cudaDevice(int index, std::string_view target) {
  // Never destroyed, so that a caller's static destructors may still use a device.
  static const auto &byTarget = *new auto(cuda::findDevices());
  const auto found = byTarget.find(target);
  if (found == byTarget.end()) {
    std::string names;
    for (const CudaTarget &known : cudaTargets)
      names += " " + std::string(known.name);
    throw badInput("unknown GPU target '" + std::string(target) + "'; expected one of" + names +
                   " (LANEWISE_CUDA_TARGET sets the default)");
  }
  const auto &devices = found->second;
  if (index < 0 || static_cast<size_t>(index) >= devices.size())
    throw badInput("no GPU " + describe({kDLCUDA, index}) + ": the driver reports " +
                   std::to_string(devices.size()));
  if (!target.empty())
    static_cast<void>(devices[index]->target());
  return *devices[index];
}

} // namespace lanewise
