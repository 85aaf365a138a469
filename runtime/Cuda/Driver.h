// The part of NVIDIA's driver API that Lanewise uses. It is opened at run time, so building needs
// no CUDA Toolkit and running on the CPU needs no driver.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace lanewise::cuda {

using Result = int;
using Address = uint64_t;
/// A context, module, function, stream, event or graph.
using Handle = void *;

constexpr Result success = 0;

// CUdevice_attribute.
constexpr int multiprocessorCount = 16, capabilityMajor = 75, capabilityMinor = 76;
// CUfunction_attribute.
constexpr int maxDynamicSharedBytes = 8;
// CUlaunchAttributeID.
constexpr int programmaticStreamSerialisation = 6;
// CUjit_option.
constexpr int jitErrorLog = 5, jitErrorLogBytes = 6;
// CUstream_flags and CUstreamCaptureMode.
constexpr int streamNonBlocking = 1, captureThreadLocal = 1, captureRelaxed = 2;
// CUtensorMapDataType.
constexpr int mapU8 = 0, mapU16 = 1, mapI32 = 3, mapI64 = 5, mapF16 = 6, mapF32 = 7, mapBF16 = 9;
// CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion and CUtensorMapFloatOOBfill.
constexpr int interleaveNone = 0, swizzle128 = 3, promoteL2By128 = 2, fillZeros = 0;

struct alignas(128) EncodedMap {
  std::array<uint64_t, 16> opaque;
};

/// A CUlaunchAttribute whose value is an int.
struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  unsigned gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes;
  Handle stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// The driver's name and description of a result.
std::string explain(Result result);
[[noreturn]] void fail(const char *symbol, Result result);
/// Bad input if there is no driver, or if it lacks the symbol.
void *findSymbol(const char *symbol);

template <typename... Params> class Function {
public:
  explicit Function(const char *symbol)
      : symbol(symbol), address(reinterpret_cast<Result (*)(Params...)>(findSymbol(symbol))) {}

  Result attempt(Params... params) const { return address(params...); }

  /// Throws a device Error on failure.
  void operator()(Params... params) const {
    if (const Result result = address(params...); result != success)
      fail(symbol, result);
  }

private:
  const char *symbol;
  Result (*address)(Params...);
};

/// Every symbol is in drivers from CUDA 12.0 on.
struct Driver {
  Function<int *> deviceCount{"cuDeviceGetCount"};
  Function<int *, int> deviceGet{"cuDeviceGet"};
  Function<char *, int, int> deviceName{"cuDeviceGetName"};
  Function<int *, int, int> deviceAttribute{"cuDeviceGetAttribute"};

  Function<Handle *, int> retainPrimaryContext{"cuDevicePrimaryCtxRetain"};
  Function<Handle *> currentContext{"cuCtxGetCurrent"};
  Function<Handle> pushContext{"cuCtxPushCurrent_v2"};
  Function<Handle *> popContext{"cuCtxPopCurrent_v2"};
  Function<> synchroniseContext{"cuCtxSynchronize"};

  Function<Handle *, const void *, unsigned, int *, void **> loadModule{"cuModuleLoadDataEx"};
  Function<Handle *, Handle, const char *> getFunction{"cuModuleGetFunction"};
  Function<Handle, int, int> setFunctionAttribute{"cuFuncSetAttribute"};
  Function<EncodedMap *, int, uint32_t, void *, const uint64_t *, const uint64_t *,
           const uint32_t *, const uint32_t *, int, int, int, int>
      encodeMap{"cuTensorMapEncodeTiled"};
  Function<const LaunchConfig *, Handle, void **, void **> launch{"cuLaunchKernelEx"};

  Function<Address *, size_t> allocate{"cuMemAlloc_v2"};
  Function<Address> free{"cuMemFree_v2"};
  Function<Address, const void *, size_t> upload{"cuMemcpyHtoD_v2"};
  Function<void *, Address, size_t> download{"cuMemcpyDtoH_v2"};
  Function<Address, Address, size_t, Handle> copy{"cuMemcpyDtoDAsync_v2"};
  Function<Address, unsigned char, size_t> fill{"cuMemsetD8_v2"};

  Function<Handle *, unsigned> createStream{"cuStreamCreate"};
  Function<Handle> destroyStream{"cuStreamDestroy_v2"};
  Function<Handle> synchroniseStream{"cuStreamSynchronize"};

  Function<int *> exchangeCaptureMode{"cuThreadExchangeStreamCaptureMode"};
  Function<Handle, int> beginCapture{"cuStreamBeginCapture_v2"};
  Function<Handle, Handle *> endCapture{"cuStreamEndCapture"};
  Function<Handle *, Handle, unsigned long long> instantiateGraph{"cuGraphInstantiateWithFlags"};
  Function<Handle, Handle> launchGraph{"cuGraphLaunch"};
  Function<Handle> destroyGraph{"cuGraphDestroy"};
  Function<Handle> destroyGraphInstance{"cuGraphExecDestroy"};

  Function<Handle *, unsigned> createEvent{"cuEventCreate"};
  Function<Handle> destroyEvent{"cuEventDestroy_v2"};
  Function<Handle, Handle> recordEvent{"cuEventRecord"};
  Function<Handle> synchroniseEvent{"cuEventSynchronize"};
  Function<float *, Handle, Handle> elapsedMilliseconds{"cuEventElapsedTime"};
};

/// Opens and starts the driver on first use. No driver or no GPU is bad input.
const Driver &driver();

/// Makes a context current on this thread, and then restores the caller's.
class ContextScope {
public:
  explicit ContextScope(Handle context);
  ContextScope(const ContextScope &) = delete;
  ~ContextScope();

private:
  bool pushed = false;
};

} // namespace lanewise::cuda
