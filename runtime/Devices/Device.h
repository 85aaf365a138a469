// The one interface to a back end: launches need `load`, and tools and tests need the rest.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace lanewise {

/// Limits that let a launch keep its arguments on the stack.
constexpr size_t maxKernelArgs = 512, maxTensorMaps = 24, maxMapRank = 5;

/// A kernel's code, ready to run on one device.
class LoadedKernel {
public:
  virtual ~LoadedKernel() = default;
  /// `words` holds the values of the arguments' formulas, in order: one for a WordArg; and for a
  /// TensorMap its address, sizes, byte strides and box. `blocks` is positive. With `early` the
  /// kernel may start before the stream's previous one is done.
  virtual void launch(int32_t blocks, std::span<const int64_t> words, void *stream,
                      bool early) const = 0;
};

/// A queue of work. On the CPU all work is done by the time its call returns.
class Stream {
public:
  using Work = std::function<void()>;

  virtual ~Stream() = default;
  /// For lw_arguments::stream.
  [[nodiscard]] virtual void *handle() const = 0;
  virtual void synchronise() = 0;
  /// Queues a copy within the device.
  virtual void copy(void *to, const void *from, size_t bytes) = 0;
  /// Records what `work` queues here as a graph, without running it, and returns a function
  /// that queues a replay; it must not outlive the stream. On the CPU that is `work` itself.
  virtual Work capture(const Work &work) = 0;
  /// The seconds that the device spends on what `work` queues here. Waits for it.
  virtual double time(const Work &work) = 0;
};

/// Every method is safe from any thread, and throws Error.
class Device {
public:
  /// Devices live as long as the process. No driver or no such device is bad input.
  /// A `target`, which the device must run, stands in for its best one. For an NVIDIA GPU it
  /// defaults to LANEWISE_CUDA_TARGET.
  static Device &get(DLDevice id, std::string_view target = {});
  /// By "cpu", "cuda", "cuda:N", "hip" or "hip:N".
  static Device &get(std::string_view name, std::string_view target = {});
  /// The first GPU if there is one that Lanewise has a target for, else the CPU.
  static Device &preferred();

  virtual ~Device() = default;

  [[nodiscard]] virtual DLDevice id() const = 0;
  /// The maker's name for it: "NVIDIA H100 80GB HBM3".
  [[nodiscard]] virtual std::string name() const = 0;
  /// "CUDA 13.0".
  [[nodiscard]] virtual std::string driverVersion() const { return "none"; }
  /// What to compile for: the chosen target, or its best. Bad input for a card that has none.
  [[nodiscard]] virtual std::string target() const = 0;
  /// Whether it can load code that was compiled for `other`.
  [[nodiscard]] virtual bool runs(std::string_view other) const { return other == target(); }
  /// Multiprocessors, or threads.
  [[nodiscard]] virtual int cores() const = 0;

  /// The result does not refer to `kernel`.
  virtual std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) = 0;

  /// Never null, and aligned to 256 bytes. Freed with its last owner.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// These three wait for all earlier work on the device, and are done when they return.
  virtual void upload(void *to, const void *from, size_t bytes) = 0;
  virtual void download(void *to, const void *from, size_t bytes) = 0;
  virtual void fill(void *to, uint8_t byte, size_t bytes) = 0;

  virtual std::unique_ptr<Stream> newStream() = 0;
};

/// "cpu", "cuda:0", "hip:0", or the DLPack numbers of a device that has no back end.
std::string describe(DLDevice id);

} // namespace lanewise
