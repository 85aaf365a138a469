// All of a GPU's Device that is the same under NVIDIA's driver and AMD's HIP.
#pragma once

#include "runtime/Devices/Device.h"
#include "runtime/Devices/Gpu/Modules.h"

namespace lanewise::gpu {

class GpuDevice : public Device {
public:
  /// Makes the card this thread's current one, and then restores the caller's.
  class Scope {
  public:
    explicit Scope(GpuDevice &device) : device(device), previous(device.enter()) {}
    Scope(const Scope &) = delete;
    ~Scope() { device.leave(previous); }

  private:
    GpuDevice &device;
    int previous;
  };

  explicit GpuDevice(const Api &api) : api(api), modules(api) {}

  std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) final;
  std::shared_ptr<void> allocate(size_t bytes) final;
  void upload(void *to, const void *from, size_t bytes) final;
  void download(void *to, const void *from, size_t bytes) final;
  void fill(void *to, uint8_t byte, size_t bytes) final;
  std::unique_ptr<Stream> newStream() final;

  /// Gives `handle` to `destroy`, with the card current, when its last owner goes.
  std::shared_ptr<void> own(Handle handle, std::function<void(Handle)> destroy);

  const Api &api;
  Modules modules;

private:
  /// Gives what `leave` needs to undo it.
  virtual int enter() = 0;
  virtual void leave(int previous) noexcept = 0;

  /// Runs with the card current.
  virtual std::shared_ptr<Module> loadModule(const Kernel &kernel) = 0;

  void transfer(size_t bytes, const std::function<void()> &start);
};

} // namespace lanewise::gpu
