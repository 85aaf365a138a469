// The calls in which NVIDIA's driver and AMD's HIP differ only by name. Each library is opened at
// run time, so building needs neither and running on the CPU needs no driver.
#pragma once

#include "runtime/Error.h"

#include <cstddef>
#include <cstdint>
#include <string>

namespace lanewise::gpu {

using Result = int;
using Address = uint64_t;
/// A context, module, function, stream, event or graph.
using Handle = void *;

constexpr Result success = 0;

// A stream's flags and its capture modes.
constexpr int streamNonBlocking = 1, captureThreadLocal = 1, captureRelaxed = 2;
// A stream's capture status, and an event's flag.
constexpr int notCapturing = 0, eventWithoutTiming = 2;
/// The handle that stands for a stream of each thread's own.
constexpr uintptr_t streamPerThread = 2;

struct Library {
  bool isHip;
  /// Bad input if there is no library, or if it lacks the symbol.
  void *(*findSymbol)(const char *symbol);
  /// The library's name and description of a result.
  std::string (*explain)(Result result);
};

template <typename... Params> class Function {
public:
  Function(const Library &library, const char *symbol)
      : library(&library), symbol(symbol),
        address(reinterpret_cast<Result (*)(Params...)>(library.findSymbol(symbol))) {}
  Function(const Library &library, const char *cudaSymbol, const char *hipSymbol)
      : Function(library, library.isHip ? hipSymbol : cudaSymbol) {}

  Result attempt(Params... params) const { return address(params...); }

  /// For a failure that nobody is told of. HIP would keep it as the thread's last error.
  [[nodiscard]] bool succeeds(Params... params) const {
    const Result result = address(params...);
    if (result != success && library->isHip)
      library->explain(result);
    return result == success;
  }

  /// Throws a device Error on failure.
  void operator()(Params... params) const {
    if (const Result result = address(params...); result != success)
      throw Error(Error::Kind::Device,
                  std::string(symbol) + " failed: " + library->explain(result));
  }

private:
  const Library *library;
  const char *symbol;
  Result (*address)(Params...);
};

struct Api {
  explicit Api(const Library &library) : library(library) {}

  const Library &library;

  Function<int *> deviceCount{library, "cuDeviceGetCount", "hipGetDeviceCount"};
  Function<> synchroniseDevice{library, "cuCtxSynchronize", "hipDeviceSynchronize"};
  Function<Handle *, Handle, const char *> getFunction{library, "cuModuleGetFunction",
                                                       "hipModuleGetFunction"};
  Function<Handle> unloadModule{library, "cuModuleUnload", "hipModuleUnload"};

  Function<Address *, size_t> allocate{library, "cuMemAlloc_v2", "hipMalloc"};
  Function<Address> free{library, "cuMemFree_v2", "hipFree"};
  Function<Address, const void *, size_t> upload{library, "cuMemcpyHtoD_v2", "hipMemcpyHtoD"};
  Function<void *, Address, size_t> download{library, "cuMemcpyDtoH_v2", "hipMemcpyDtoH"};
  Function<Address, Address, size_t, Handle> copy{library, "cuMemcpyDtoDAsync_v2",
                                                  "hipMemcpyDtoDAsync"};
  Function<Address, unsigned char, size_t> fill{library, "cuMemsetD8_v2", "hipMemsetD8"};

  Function<Handle *, unsigned> createStream{library, "cuStreamCreate", "hipStreamCreateWithFlags"};
  Function<Handle> destroyStream{library, "cuStreamDestroy_v2", "hipStreamDestroy"};
  Function<Handle> synchroniseStream{library, "cuStreamSynchronize", "hipStreamSynchronize"};

  Function<int *> exchangeCaptureMode{library, "cuThreadExchangeStreamCaptureMode",
                                      "hipThreadExchangeStreamCaptureMode"};
  Function<Handle, int *> captureStatus{library, "cuStreamIsCapturing", "hipStreamIsCapturing"};
  Function<Handle, int> beginCapture{library, "cuStreamBeginCapture_v2", "hipStreamBeginCapture"};
  Function<Handle, Handle *> endCapture{library, "cuStreamEndCapture", "hipStreamEndCapture"};
  Function<Handle *, Handle, unsigned long long> instantiateGraph{
      library, "cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"};
  Function<Handle, Handle> launchGraph{library, "cuGraphLaunch", "hipGraphLaunch"};
  Function<Handle> destroyGraph{library, "cuGraphDestroy", "hipGraphDestroy"};
  Function<Handle> destroyGraphInstance{library, "cuGraphExecDestroy", "hipGraphExecDestroy"};

  Function<Handle *, unsigned> createEvent{library, "cuEventCreate", "hipEventCreateWithFlags"};
  Function<Handle> destroyEvent{library, "cuEventDestroy_v2", "hipEventDestroy"};
  Function<Handle, Handle> recordEvent{library, "cuEventRecord", "hipEventRecord"};
  Function<Handle> queryEvent{library, "cuEventQuery", "hipEventQuery"};
  Function<Handle> synchroniseEvent{library, "cuEventSynchronize", "hipEventSynchronize"};
  Function<float *, Handle, Handle> elapsedMilliseconds{library, "cuEventElapsedTime",
                                                        "hipEventElapsedTime"};
};

} // namespace lanewise::gpu
