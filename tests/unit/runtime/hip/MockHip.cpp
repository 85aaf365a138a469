#include "tests/unit/runtime/hip/MockHip.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace lanewise::test;

namespace {

MockHip state;

constexpr int captureThreadLocal = 1, captureRelaxed = 2, captureUnsupported = 900;

int failWith(int error) { return state.lastError = error; }

template <typename T> int give(T *result, T value) {
  *result = value;
  return 0;
}

int create(void **handle) {
  ++state.liveHandles;
  return give<void *>(handle, &state);
}

int destroy() {
  --state.liveHandles;
  return 0;
}

int copy(void *to, const void *from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

/// A module or function is its card's number plus 1.
void *handleOnCard() { return reinterpret_cast<void *>(intptr_t{state.current} + 1); }

} // namespace

MockHip &lanewise::test::mockHip() { return state; }

extern "C" {

int hipInit(unsigned) { return 0; }
int hipGetLastError() { return std::exchange(state.lastError, 0); }
const char *hipGetErrorName(int) { return "hipErrorMock"; }
const char *hipGetErrorString(int) { return "mock failure"; }
int hipGetDevice(int *card) { return give(card, state.current); }
int hipRuntimeGetVersion(int *version) { return give(version, 60241134); }
int hipSetDevice(int card) { return give(&state.current, card); }

int hipGetDeviceCount(int *count) {
  return state.cards > 0 ? give(count, state.cards) : failWith(hipNoDevice);
}

/// The size and offsets are those of hip_runtime_api.h.
int hipGetDevicePropertiesR0600(char *properties, int card) {
  std::memset(properties, 0x55, 1472);
  std::snprintf(properties, 256, "Mock %d", card);
  const int cores = card == 0 ? 304 : 228;
  std::memcpy(properties + 388, &cores, sizeof cores);
  std::snprintf(properties + 1160, 256, "%s:sramecc+:xnack-", card == 2 ? "gfx90a" : "gfx942");
  return 0;
}

int hipModuleLoadData(void **module, const void *image) {
  if (state.capturing && state.captureMode != captureRelaxed)
    return failWith(captureUnsupported);
  if (std::strcmp(static_cast<const char *>(image), "bad") == 0)
    return failWith(hipInvalidImage);
  state.image = static_cast<const char *>(image);
  ++state.modulesLoaded;
  return give(module, handleOnCard());
}

int hipModuleUnload(void *module) {
  ++state.modulesUnloaded;
  return module == handleOnCard() ? 0 : failWith(hipInvalidValue);
}

int hipModuleGetFunction(void **function, void *module, const char *name) {
  return std::strcmp(name, "entry") == 0 ? give(function, module) : failWith(hipInvalidValue);
}

int hipModuleLaunchKernel(void *function, unsigned gridX, unsigned gridY, unsigned gridZ,
                          unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                          void *stream, void **params, void **extra) {
  if (function != handleOnCard() || extra)
    return failWith(hipInvalidValue);
  ++(state.capturing ? state.captured : state.launches);
  state.grid = {gridX, gridY, gridZ};
  state.block = {blockX, blockY, blockZ};
  state.sharedBytes = sharedBytes;
  state.stream = stream;
  state.launchCard = state.current;
  std::memcpy(&state.first, params[0], sizeof state.first);
  std::memcpy(&state.last, params[1], sizeof state.last);
  return state.launchResult == 0 ? 0 : failWith(state.launchResult);
}

int hipMalloc(void **memory, size_t bytes) {
  ++state.liveHandles;
  return give(memory, std::malloc(bytes));
}

int hipFree(void *memory) {
  std::free(memory);
  return destroy();
}

int hipMemsetD8(void *to, unsigned char byte, size_t bytes) {
  std::memset(to, byte, bytes);
  return 0;
}

int hipThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, state.captureMode);
  return 0;
}

int hipStreamBeginCapture(void *, int mode) {
  state.capturing = true;
  state.captured = 0;
  return mode == captureThreadLocal ? 0 : failWith(hipInvalidValue);
}

int hipStreamEndCapture(void *, void **graph) {
  state.capturing = false;
  return create(graph);
}

int hipGraphLaunch(void *, void *) {
  state.launches += state.captured;
  return 0;
}

int hipMemcpyHtoD(void *to, const void *from, size_t bytes) { return copy(to, from, bytes); }
int hipMemcpyDtoH(void *to, void *from, size_t bytes) { return copy(to, from, bytes); }
int hipMemcpyDtoDAsync(void *to, void *from, size_t bytes, void *) { return copy(to, from, bytes); }
int hipDeviceSynchronize() { return 0; }
int hipStreamCreateWithFlags(void **stream, unsigned) { return create(stream); }
int hipStreamDestroy(void *) { return destroy(); }
int hipStreamIsCapturing(void *, int *status) { return give(status, state.capturing ? 1 : 0); }
int hipStreamSynchronize(void *) { return 0; }
int hipGraphInstantiateWithFlags(void **made, void *, unsigned long long) { return create(made); }
int hipGraphDestroy(void *) { return destroy(); }
int hipGraphExecDestroy(void *) { return destroy(); }
int hipEventCreateWithFlags(void **event, unsigned) { return create(event); }
int hipEventDestroy(void *) { return destroy(); }
int hipEventRecord(void *, void *) { return 0; }
int hipEventQuery(void *) { return state.busy ? failWith(hipNotReady) : 0; }
int hipEventSynchronize(void *) { return 0; }
int hipEventElapsedTime(float *milliseconds, void *, void *) { return give(milliseconds, 2.0F); }

} // extern "C"
