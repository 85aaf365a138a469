// The part of NVIDIA's driver API that Lanewise uses.
#pragma once

#include "runtime/Devices/Gpu/Api.h"

#include <array>

namespace lanewise::cuda {

using namespace gpu;

// CUdevice_attribute.
constexpr int multiprocessorCount = 16, capabilityMajor = 75, capabilityMinor = 76;
constexpr int mostSharedBytes = 97;
// CUfunction_attribute.
constexpr int maxDynamicSharedBytes = 8;
// CUlaunchAttributeID.
constexpr int programmaticStreamSerialisation = 6;
// CUjit_option.
constexpr int jitErrorLog = 5, jitErrorLogBytes = 6;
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

/// Every symbol is in drivers from CUDA 12.0 on.
struct Driver : Api {
  using Api::Api;

  Function<int *> version{library, "cuDriverGetVersion"};
  Function<int *, int> deviceGet{library, "cuDeviceGet"};
  Function<char *, int, int> deviceName{library, "cuDeviceGetName"};
  Function<int *, int, int> deviceAttribute{library, "cuDeviceGetAttribute"};

  Function<Handle *, int> retainPrimaryContext{library, "cuDevicePrimaryCtxRetain"};
  Function<Handle *> currentContext{library, "cuCtxGetCurrent"};
  Function<Handle> pushContext{library, "cuCtxPushCurrent_v2"};
  Function<Handle *> popContext{library, "cuCtxPopCurrent_v2"};

  Function<Handle *, const void *, unsigned, int *, void **> loadModule{library,
                                                                        "cuModuleLoadDataEx"};
  Function<Handle, int, int> setFunctionAttribute{library, "cuFuncSetAttribute"};
  Function<EncodedMap *, int, uint32_t, void *, const uint64_t *, const uint64_t *,
           const uint32_t *, const uint32_t *, int, int, int, int>
      encodeMap{library, "cuTensorMapEncodeTiled"};
  Function<EncodedMap *, void *> replaceMapAddress{library, "cuTensorMapReplaceAddress"};
  Function<const LaunchConfig *, Handle, void **, void **> launch{library, "cuLaunchKernelEx"};
};

/// Opens and starts the driver on first use. No driver or no GPU is bad input.
const Driver &driver();

} // namespace lanewise::cuda
