#include "runtime/Devices/Gpu/GpuDevice.h"

#include "runtime/Artifact/Archive.h"

#include <algorithm>

namespace lanewise::gpu {
namespace {

/// While a graph is being captured, the driver may refuse calls that allocate, and fail the
/// capture. Loading or unloading code queues no work, so it is safe to let this thread do it.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const Api &api) : api(api) { api.exchangeCaptureMode(&mode); }
  RelaxedCapture(const RelaxedCapture &) = delete;
  ~RelaxedCapture() { api.exchangeCaptureMode.attempt(&mode); }

private:
  const Api &api;
  int mode = captureRelaxed;
};

/// The code says all that its PTX does, which is long.
Digest keyOf(Kernel kernel) {
  kernel.ptx.clear();
  archive::Writer writer;
  writer(kernel);
  return sha256(writer.bytes);
}

} // namespace

std::shared_ptr<const LoadedKernel> GpuDevice::load(const Kernel &kernel) {
  const Scope scope(*this);
  const RelaxedCapture relaxed(api);
  return modules.get(keyOf(kernel), [&] { return loadModule(kernel); });
}

std::shared_ptr<void> GpuDevice::allocate(size_t bytes) {
  const Scope scope(*this);
  Address address = 0;
  api.allocate(&address, std::max<size_t>(bytes, 1));
  return own(reinterpret_cast<void *>(address),
             [this](void *memory) { api.free.attempt(reinterpret_cast<Address>(memory)); });
}

void GpuDevice::upload(void *to, const void *from, size_t bytes) {
  transfer(bytes, [&] { api.upload(reinterpret_cast<Address>(to), from, bytes); });
}

void GpuDevice::download(void *to, const void *from, size_t bytes) {
  transfer(bytes, [&] { api.download(to, reinterpret_cast<Address>(from), bytes); });
}

void GpuDevice::fill(void *to, uint8_t byte, size_t bytes) {
  transfer(bytes, [&] { api.fill(reinterpret_cast<Address>(to), byte, bytes); });
}

std::shared_ptr<void> GpuDevice::own(Handle handle, std::function<void(Handle)> destroy) {
  return {handle, [this, destroy = std::move(destroy)](Handle owned) {
            if (!owned)
              return;
            try {
              const Scope scope(*this);
              destroy(owned);
            } catch (const Error &) {
              return; // After a device fault or at exit, the driver reclaims the handle itself.
            }
          }};
}

/// The driver's own transfers neither wait for non-blocking streams nor always finish on return.
void GpuDevice::transfer(size_t bytes, const std::function<void()> &start) {
  const Scope scope(*this);
  api.synchroniseDevice();
  if (bytes == 0)
    return;
  start();
  api.synchroniseDevice();
}

} // namespace lanewise::gpu
