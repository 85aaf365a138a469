#include "runtime/Cuda/CudaDevice.h"

#include "runtime/Error.h"
#include "runtime/Serialise.h"
#include "runtime/Sha256.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace lanewise {
namespace cuda {
namespace {

/// Best first.
constexpr std::array<std::string_view, 2> targets = {"sm_90a", "sm_80"};

/// While a graph is being captured, the driver may refuse calls that allocate, and fail the capture.
/// Loading code queues no work, so it is safe to let this thread do it.
class RelaxedCapture {
public:
  RelaxedCapture() { driver().exchangeCaptureMode(&mode); }
  RelaxedCapture(const RelaxedCapture &) = delete;
  ~RelaxedCapture() { driver().exchangeCaptureMode.attempt(&mode); }

private:
  int mode = captureRelaxed;
};

class CudaDevice final : public Device {
public:
  CudaDevice(int index, std::string_view chosen) : index(index), chosen(chosen) {
    driver().deviceGet(&handle, index);
  }

  [[nodiscard]] DLDevice id() const override { return {kDLCUDA, index}; }

  [[nodiscard]] std::string name() const override {
    std::array<char, 256> text{};
    driver().deviceName(text.data(), text.size() - 1, handle);
    return text.data();
  }

  [[nodiscard]] std::string target() const override {
    for (const std::string_view candidate : targets)
      if ((chosen.empty() || chosen == candidate) && runs(candidate))
        return std::string(candidate);
    throw badInput(describe(id()) + " (" + name() + ") has compute capability " +
                   std::to_string(attribute(capabilityMajor)) + "." +
                   std::to_string(attribute(capabilityMinor)) + ", but " +
                   (chosen == "sm_90a" ? "sm_90a needs 9.0 (Hopper)"
                                       : "Lanewise's GPU kernels need 8.0 (Ampere) or later"));
  }

  [[nodiscard]] bool runs(std::string_view other) const override {
    const int major = attribute(capabilityMajor);
    if (other == "sm_90a")
      return major == 9 && attribute(capabilityMinor) == 0;
    return other == "sm_80" && major >= 8;
  }

  [[nodiscard]] int cores() const override { return attribute(multiprocessorCount); }

  std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) override {
    Handle primary = context();
    const ContextScope scope(primary);
    const RelaxedCapture relaxed;
    const Digest key = sha256(serialise(kernel));
    const std::scoped_lock lock(mutex);
    std::shared_ptr<const LoadedKernel> &loaded = kernels[key];
    if (!loaded)
      // Only sm_80 kernels carry PTX, and their cubins run on 8.x alone.
      loaded = loadKernel(primary, kernel, !kernel.ptx.empty() && attribute(capabilityMajor) != 8);
    return loaded;
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    const ContextScope scope(context());
    Address address = 0;
    driver().allocate(&address, std::max<size_t>(bytes, 1));
    return own(context(), reinterpret_cast<void *>(address),
               [](void *memory) { driver().free.attempt(reinterpret_cast<Address>(memory)); });
  }

  void upload(void *to, const void *from, size_t bytes) override {
    transfer(bytes, [&] { driver().upload(reinterpret_cast<Address>(to), from, bytes); });
  }

  void download(void *to, const void *from, size_t bytes) override {
    transfer(bytes, [&] { driver().download(to, reinterpret_cast<Address>(from), bytes); });
  }

  void fill(void *to, uint8_t byte, size_t bytes) override {
    transfer(bytes, [&] { driver().fill(reinterpret_cast<Address>(to), byte, bytes); });
  }

  std::unique_ptr<Stream> newStream() override { return cuda::newStream(context()); }

private:
  [[nodiscard]] int attribute(int which) const {
    int value = 0;
    driver().deviceAttribute(&value, which, handle);
    return value;
  }

  /// A context takes time and memory to make, so asking about a card makes none.
  Handle context() {
    const std::scoped_lock lock(mutex);
    if (!retained)
      driver().retainPrimaryContext(&retained, handle);
    return retained;
  }

  /// The driver's own transfers neither wait for non-blocking streams nor always finish on return.
  void transfer(size_t bytes, const std::function<void()> &start) {
    const ContextScope scope(context());
    driver().synchroniseContext();
    if (bytes == 0)
      return;
    start();
    driver().synchroniseContext();
  }

  int index;
  std::string_view chosen;
  int handle = 0;
  std::mutex mutex;
  Handle retained = nullptr;
  /// Modules are never unloaded, so each is loaded only once.
  std::map<Digest, std::shared_ptr<const LoadedKernel>> kernels;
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
  std::ranges::for_each(targets, add);
  return devices;
}

} // namespace

std::shared_ptr<void> own(Handle context, Handle handle, std::function<void(Handle)> destroy) {
  return {handle, [context, destroy = std::move(destroy)](Handle owned) {
            // After a device fault or at exit this fails, and the driver reclaims the handle.
            if (!owned || driver().pushContext.attempt(context) != success)
              return;
            destroy(owned);
            Handle popped = nullptr;
            driver().popContext.attempt(&popped);
          }};
}

} // namespace cuda

Device &cudaDevice(int index, std::string_view target) {
  // Never destroyed, so that a caller's static destructors may still use a device.
  static const auto &byTarget = *new auto(cuda::findDevices());
  const auto found = byTarget.find(target);
  if (found == byTarget.end())
    throw badInput("unknown GPU target '" + std::string(target) +
                   "'; expected sm_90a or sm_80 (LANEWISE_CUDA_TARGET sets the default)");
  const auto &devices = found->second;
  if (index < 0 || static_cast<size_t>(index) >= devices.size())
    throw badInput("no GPU " + describe({kDLCUDA, index}) + ": the driver reports " +
                   std::to_string(devices.size()));
  if (!target.empty())
    static_cast<void>(devices[index]->target());
  return *devices[index];
}

} // namespace lanewise
