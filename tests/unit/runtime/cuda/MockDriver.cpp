#include "tests/unit/runtime/cuda/MockDriver.h"

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace lanewise::test {

MockDriver &mock() {
  static MockDriver state;
  return state;
}

} // namespace lanewise::test

using namespace lanewise::test;

namespace {

CUresult inContext() { return mock().contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS; }

bool isRefusedByACapture() {
  return mock().capturing && mock().captureMode != CU_STREAM_CAPTURE_MODE_RELAXED;
}

MockStream *followed(CUstream stream) {
  const auto found = mock().streams.find(stream);
  return found == mock().streams.end() ? nullptr : &found->second;
}

template <typename T, typename Value> CUresult give(T *result, Value value) {
  *result = (T)value; // Handles are pointers, and the mock's are integers.
  return CUDA_SUCCESS;
}

template <typename T> CUresult create(T *handle, intptr_t value = 64) {
  ++mock().liveHandles;
  give(handle, value);
  return inContext();
}

CUresult destroy() {
  --mock().liveHandles;
  return inContext();
}

CUresult synchronise() {
  ++mock().synchronisations;
  return inContext();
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  std::memcpy(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from), bytes);
  return inContext();
}

} // namespace

// The runtime uses the first versions of these, which every driver has.
#undef cuEventElapsedTime
#undef cuCtxSynchronize

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult, const char **text) { return give(text, "MOCK_ERROR"); }
CUresult cuGetErrorString(CUresult, const char **text) { return give(text, "mock failure"); }
CUresult cuDeviceGetCount(int *count) { return give(count, 3); }
CUresult cuDeviceGet(CUdevice *device, int index) { return give(device, index); }

CUresult cuDriverGetVersion(int *version) { return give(version, 12080); }

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  std::snprintf(name, size, "Mock %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    return give(value, device == 0 ? 132 : 114);
  const MockCard card = device == 2 ? mock().lastCard : MockCard{9, 0, 227};
  if (which == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    return give(value, card.sharedKiB * 1024);
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return give(value, card.major);
  return which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? give(value, card.minor)
                                                               : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return give(context, intptr_t{device} + 1);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return give(context, mock().contexts.empty() ? 0 : mock().contexts.back());
}

CUresult cuCtxPushCurrent(CUcontext context) {
  mock().contexts.push_back(reinterpret_cast<intptr_t>(context));
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  cuCtxGetCurrent(context);
  mock().contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  if (count != 2 || options[0] != CU_JIT_ERROR_LOG_BUFFER ||
      options[1] != CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES || inContext() != CUDA_SUCCESS)
    return CUDA_ERROR_INVALID_VALUE;
  if (isRefusedByACapture())
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (std::strcmp(static_cast<const char *>(image), "bad") == 0) {
    std::snprintf(static_cast<char *>(values[0]), reinterpret_cast<size_t>(values[1]), "line 1");
    return CUDA_ERROR_INVALID_PTX;
  }
  if (std::strcmp(static_cast<const char *>(image), "foreign cubin") == 0)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  mock().image = static_cast<const char *>(image);
  ++mock().modulesLoaded;
  return give(module, &mock().modules.emplace_back(mock().image, mock().contexts.back()));
}

CUresult cuModuleUnload(CUmodule module) {
  if (isRefusedByACapture())
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  reinterpret_cast<MockModule *>(module)->isLoaded = false;
  return inContext();
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *) {
  if (reinterpret_cast<MockModule *>(module)->image == "lazily refused cubin")
    return CUDA_ERROR_INVALID_IMAGE;
  return give(function, module);
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute which, int value) {
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    mock().sharedLimit = value;
  return inContext();
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  ++mock().mapsEncoded;
  if (reinterpret_cast<uintptr_t>(map) % alignof(CUtensorMap) != 0 ||
      reinterpret_cast<uintptr_t>(address) % 16 != 0 || rank != 3 ||
      std::count(steps, steps + 3, 1) != 3 || std::count(sizes, sizes + 3, 0) != 0 ||
      strides[0] % 16 != 0 || strides[1] % 16 != 0 || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      swizzle != CU_TENSOR_MAP_SWIZZLE_128B || promotion != CU_TENSOR_MAP_L2_PROMOTION_L2_128B ||
      fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
    return CUDA_ERROR_INVALID_VALUE;
  const MockMap fields{type,
                       address,
                       {sizes[0], sizes[1], sizes[2]},
                       {strides[0], strides[1]},
                       {box[0], box[1], box[2]}};
  std::memcpy(map, &fields, sizeof fields);
  return inContext();
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *map, void *address) {
  if (mock().replaceResult != CUDA_SUCCESS)
    return mock().replaceResult;
  std::memcpy(reinterpret_cast<char *>(map) + offsetof(MockMap, address), &address, sizeof address);
  return inContext();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params,
                          void **) {
  const auto &module = *reinterpret_cast<MockModule *>(function);
  if (inContext() != CUDA_SUCCESS || module.context != mock().contexts.back() || !module.isLoaded)
    return CUDA_ERROR_INVALID_HANDLE;
  if (MockStream *stream = followed(config->hStream))
    ++stream->queued;
  ++mock().launches;
  if (config->numAttrs == 1 &&
      config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
    mock().earlyLaunches += config->attrs->value.programmaticStreamSerializationAllowed;
  mock().config = *config;
  mock().launchContext = mock().contexts.back();
  std::memcpy(&mock().first, params[0], sizeof mock().first);
  std::memcpy(&mock().map, params[1], sizeof mock().map);
  std::memcpy(&mock().last, params[2], sizeof mock().last);
  return mock().launchResult;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return create(address, reinterpret_cast<intptr_t>(std::malloc(bytes)));
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(reinterpret_cast<void *>(address));
  return destroy();
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return copy(to, reinterpret_cast<CUdeviceptr>(from), bytes);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return copy(reinterpret_cast<CUdeviceptr>(to), from, bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(to, from, bytes);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t bytes) {
  std::memset(reinterpret_cast<void *>(to), byte, bytes);
  return inContext();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  std::swap(*mode, mock().captureMode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode mode) {
  mock().capturing = true;
  return mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL ? inContext() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamEndCapture(CUstream, CUgraph *graph) {
  mock().capturing = false;
  return create(graph);
}

CUresult cuGraphLaunch(CUgraphExec, CUstream) {
  ++mock().launches;
  return inContext();
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
  return give(status,
              mock().capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  return create(event, reinterpret_cast<intptr_t>(&mock().events.emplace_back()));
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  *reinterpret_cast<MockEvent *>(event) = {stream, followed(stream) ? followed(stream)->queued : 0};
  return inContext();
}

CUresult cuEventQuery(CUevent event) {
  if (isRefusedByACapture())
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  const auto &place = *reinterpret_cast<MockEvent *>(event);
  const MockStream *stream = followed(place.stream);
  return stream && stream->finished < place.launches ? CUDA_ERROR_NOT_READY : inContext();
}

CUresult cuCtxSynchronize() { return synchronise(); }
CUresult cuStreamCreate(CUstream *stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy(CUstream) { return destroy(); }
CUresult cuStreamSynchronize(CUstream) { return synchronise(); }
CUresult cuGraphInstantiate(CUgraphExec *made, CUgraph, unsigned long long) { return create(made); }
CUresult cuGraphDestroy(CUgraph) { return destroy(); }
CUresult cuGraphExecDestroy(CUgraphExec) { return destroy(); }
CUresult cuEventDestroy(CUevent) { return destroy(); }
CUresult cuEventSynchronize(CUevent) { return synchronise(); }
CUresult cuEventElapsedTime(float *milliseconds, CUevent, CUevent) { return give(milliseconds, 2); }

} // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
