#include "runtime/Devices/Hip/HipDevice.h"

#include "runtime/Devices/Gpu/GpuDevice.h"
#include "runtime/Devices/Hip/Runtime.h"

#include <algorithm>
#include <limits>

namespace lanewise {
namespace hip {
namespace {

constexpr std::string_view onlyTarget = "gfx942";

class HipKernel final : public Module {
public:
  HipKernel(GpuDevice &device, const Kernel &kernel)
      : Module(device.modules), device(device), code(kernel.code), threads(kernel.threads) {
    Handle module = nullptr;
    if (const Result result = runtime().loadModule.attempt(&module, code.data()); result != success)
      throw Error(Error::Kind::Device, "HIP cannot load kernel '" + kernel.name +
                                           "': " + runtime().library.explain(result));
    handle = module;
    if (const Result result = runtime().getFunction.attempt(&function, module, kernel.name.c_str());
        result != success) {
      unload();
      throw Error(Error::Kind::Device, "HIP finds no kernel '" + kernel.name +
                                           "': " + runtime().library.explain(result));
    }
  }

  ~HipKernel() override { unload(); } // Before `code` goes.

  void launch(int32_t blocks, std::span<const int64_t> words, void *stream,
              bool /*early*/) const override {
    if (uint64_t{threads} * blocks > std::numeric_limits<uint32_t>::max())
      throw badInput("the tensors are too large: they need " + std::to_string(blocks) +
                     " blocks of " + std::to_string(threads) +
                     " threads, and HIP launches fewer than 2^32 threads");
    // HIP reads as many low bytes as each parameter has.
    std::array<void *, maxKernelArgs> params;
    for (size_t i = 0; i < words.size(); ++i)
      params[i] = const_cast<int64_t *>(&words[i]);
    const GpuDevice::Scope scope(device);
    noteLaunch(stream);
    // The descriptor already asks for all the shared memory.
    runtime().launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, params.data(), nullptr);
  }

private:
  GpuDevice &device;
  std::string code; ///< HIP keeps a pointer to the image.
  unsigned threads;
  Handle function = nullptr;
};

class HipDevice final : public GpuDevice {
public:
  explicit HipDevice(int index) : GpuDevice(runtime()), index(index) {
    runtime().properties(&properties, index);
  }

  [[nodiscard]] DLDevice id() const override { return {kDLROCM, index}; }
  [[nodiscard]] std::string name() const override { return properties.name.data(); }
  [[nodiscard]] int cores() const override { return properties.cores; }

  [[nodiscard]] std::string driverVersion() const override {
    int number = 0;
    runtime().version(&number);
    return "HIP " + std::to_string(number / 10'000'000) + "." +
           std::to_string(number / 100'000 % 100);
  }

  [[nodiscard]] std::string target() const override {
    if (!runs(onlyTarget))
      throw badInput(describe(id()) + " (" + name() + ") is a " + std::string(architecture()) +
                     ", but Lanewise's AMD kernels need gfx942 (MI300)");
    return std::string(onlyTarget);
  }

  [[nodiscard]] bool runs(std::string_view other) const override {
    return other == onlyTarget && architecture() == onlyTarget;
  }

private:
  [[nodiscard]] std::string_view architecture() const {
    const std::string_view full = properties.architecture.data();
    return full.substr(0, full.find(':'));
  }

  int enter() override {
    int previous = 0;
    runtime().currentDevice(&previous);
    if (previous != index)
      runtime().setDevice(index);
    return previous;
  }

  void leave(int previous) noexcept override {
    if (previous != index)
      runtime().setDevice.attempt(previous);
  }

  std::shared_ptr<Module> loadModule(const Kernel &kernel) override {
    const auto isMap = [](const KernelArg &arg) { return std::holds_alternative<TensorMap>(arg); };
    if (kernel.format != CodeFormat::AmdCodeObject || std::ranges::any_of(kernel.args, isMap))
      throw badInput("kernel '" + kernel.name + "' is not code for an AMD GPU");
    return std::make_shared<HipKernel>(*this, kernel);
  }

  int index;
  Properties properties{};
};

std::vector<std::unique_ptr<HipDevice>> findDevices() {
  int count = 0;
  runtime().deviceCount(&count);
  std::vector<std::unique_ptr<HipDevice>> devices;
  devices.reserve(count);
  for (int i = 0; i < count; ++i)
    devices.push_back(std::make_unique<HipDevice>(i));
  return devices;
}

} // namespace
} // namespace hip

Device &hipDevice(int index, std::string_view target) {
  // Never destroyed, so that a caller's static destructors may still use a device.
  static const auto &devices = *new auto(hip::findDevices());
  if (index < 0 || static_cast<size_t>(index) >= devices.size())
    throw badInput("no GPU " + describe({kDLROCM, index}) + ": HIP reports " +
                   std::to_string(devices.size()));
  Device &device = *devices[index];
  if (!target.empty() && !device.runs(target))
    throw badInput(describe(device.id()) + " (" + device.name() + ") cannot run the target '" +
                   std::string(target) + "'");
  return device;
}

} // namespace lanewise
