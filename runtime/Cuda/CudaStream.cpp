#include "runtime/Cuda/CudaDevice.h"

namespace lanewise::cuda {
namespace {

class CudaStream final : public Stream {
public:
  explicit CudaStream(Handle context) : context(context) {
    const ContextScope scope(context);
    Handle created = nullptr;
    driver().createStream(&created, streamNonBlocking);
    stream = own(created, driver().destroyStream);
  }

  [[nodiscard]] void *handle() const override { return stream.get(); }

  void synchronise() override {
    const ContextScope scope(context);
    driver().synchroniseStream(handle());
  }

  void copy(void *to, const void *from, size_t bytes) override {
    const ContextScope scope(context);
    driver().copy(reinterpret_cast<Address>(to), reinterpret_cast<Address>(from), bytes, handle());
  }

  Work capture(const Work &work) override {
    const ContextScope scope(context);
    Handle created = nullptr;
    driver().instantiateGraph(&created, record(work).get(), 0);
    return [this, instance = own(created, driver().destroyGraphInstance)] {
      const ContextScope replayScope(context);
      driver().launchGraph(instance.get(), handle());
    };
  }

  double time(const Work &work) override {
    const ContextScope scope(context);
    const std::shared_ptr<void> start = newEvent(), end = newEvent();
    driver().recordEvent(start.get(), handle());
    work();
    driver().recordEvent(end.get(), handle());
    driver().synchroniseEvent(end.get());
    float milliseconds = 0;
    driver().elapsedMilliseconds(&milliseconds, start.get(), end.get());
    return milliseconds * 1e-3;
  }

private:
  std::shared_ptr<void> own(Handle owned, const Function<Handle> &destroy) const {
    return cuda::own(context, owned, [&destroy](Handle dead) { destroy.attempt(dead); });
  }

  [[nodiscard]] std::shared_ptr<void> newEvent() const {
    Handle event = nullptr;
    driver().createEvent(&event, 0);
    return own(event, driver().destroyEvent);
  }

  /// The stream leaves capture mode even if `work` throws.
  [[nodiscard]] std::shared_ptr<void> record(const Work &work) const {
    Handle graph = nullptr;
    driver().beginCapture(handle(), captureThreadLocal);
    try {
      work();
    } catch (...) {
      if (driver().endCapture.attempt(handle(), &graph) == success)
        driver().destroyGraph.attempt(graph);
      throw;
    }
    driver().endCapture(handle(), &graph);
    return own(graph, driver().destroyGraph);
  }

  Handle context;
  std::shared_ptr<void> stream;
};

} // namespace

std::unique_ptr<Stream> newStream(Handle context) { return std::make_unique<CudaStream>(context); }

} // namespace lanewise::cuda
