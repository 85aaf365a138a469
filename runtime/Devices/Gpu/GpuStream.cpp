#include "runtime/Devices/Gpu/GpuDevice.h"

namespace lanewise::gpu {
namespace {

class GpuStream final : public Stream {
public:
  explicit GpuStream(GpuDevice &device) : device(device), api(device.api) {
    const GpuDevice::Scope scope(device);
    Handle created = nullptr;
    api.createStream(&created, streamNonBlocking);
    stream = own(created, api.destroyStream);
  }

  [[nodiscard]] void *handle() const override { return stream.get(); }

  void synchronise() override {
    const GpuDevice::Scope scope(device);
    api.synchroniseStream(handle());
  }

  void copy(void *to, const void *from, size_t bytes) override {
    const GpuDevice::Scope scope(device);
    api.copy(reinterpret_cast<Address>(to), reinterpret_cast<Address>(from), bytes, handle());
  }

  Work capture(const Work &work) override {
    const GpuDevice::Scope scope(device);
    Handle created = nullptr;
    api.instantiateGraph(&created, record(work).get(), 0);
    return [this, instance = own(created, api.destroyGraphInstance)] {
      const GpuDevice::Scope replayScope(device);
      api.launchGraph(instance.get(), handle());
    };
  }

  double time(const Work &work) override {
    const GpuDevice::Scope scope(device);
    const std::shared_ptr<void> start = newEvent(), end = newEvent();
    api.recordEvent(start.get(), handle());
    work();
    api.recordEvent(end.get(), handle());
    api.synchroniseEvent(end.get());
    float milliseconds = 0;
    api.elapsedMilliseconds(&milliseconds, start.get(), end.get());
    return milliseconds * 1e-3;
  }

private:
  std::shared_ptr<void> own(Handle owned, const Function<Handle> &destroy) const {
    return device.own(owned, [&destroy](Handle dead) { destroy.attempt(dead); });
  }

  [[nodiscard]] std::shared_ptr<void> newEvent() const {
    Handle event = nullptr;
    api.createEvent(&event, 0);
    return own(event, api.destroyEvent);
  }

  /// The stream leaves capture mode even if `work` throws.
  [[nodiscard]] std::shared_ptr<void> record(const Work &work) const {
    Handle graph = nullptr;
    api.beginCapture(handle(), captureThreadLocal);
    try {
      work();
    } catch (...) {
      if (api.endCapture.attempt(handle(), &graph) == success)
        api.destroyGraph.attempt(graph);
      throw;
    }
    api.endCapture(handle(), &graph);
    return own(graph, api.destroyGraph);
  }

  GpuDevice &device;
  const Api &api;
  std::shared_ptr<void> stream;
};

} // namespace

std::unique_ptr<Stream> GpuDevice::newStream() { return std::make_unique<GpuStream>(*this); }

} // namespace lanewise::gpu
