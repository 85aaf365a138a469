// A stand-in for libcuda.so.1. Cards 0 and 1 are Hopper and card 2 is Ampere. It runs no code.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace lanewise::test {

/// What the mock puts in a CUtensorMap.
struct MockMap {
  CUtensorMapDataType type;
  void *address;
  std::array<cuuint64_t, 3> sizes;
  std::array<cuuint64_t, 2> strides;
  std::array<cuuint32_t, 3> box;
};

/// What a CUmodule or a CUfunction points to.
struct MockModule {
  std::string image;
  intptr_t context;
  bool isLoaded = true;
};

/// A place in a stream's queue: how many launches came before.
struct MockEvent {
  CUstream stream = nullptr;
  int launches = 0;
};

struct MockStream {
  int queued = 0, finished = 0; ///< Launches. Only a test finishes them.
};

struct MockCard {
  int major, minor, sharedKiB;
};

struct MockDriver {
  MockCard lastCard{8, 0, 163};
  std::deque<MockModule> modules;
  std::deque<MockEvent> events;
  std::map<CUstream, MockStream> streams; ///< Those that a test follows. The rest are always idle.
  int synchronisations = 0;
  std::vector<intptr_t> contexts; ///< The stack. A card's primary context is its index plus 1.
  int modulesLoaded = 0, launches = 0, mapsEncoded = 0, sharedLimit = 0;
  int liveHandles = 0; ///< Allocations, streams, events and graphs.
  bool capturing = false;
  CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL; ///< The thread's.
  std::string image;                                               ///< Of the last module loaded.
  int earlyLaunches = 0; ///< Those that may overlap the kernel before them.
  CUresult launchResult = CUDA_SUCCESS, replaceResult = CUDA_SUCCESS;

  // Of the last launch, which takes a 32-bit word, a map of rank 3 and a 64-bit word.
  CUlaunchConfig config{};
  intptr_t launchContext = 0;
  uint32_t first = 0;
  MockMap map{};
  uint64_t last = 0;
};

MockDriver &mock();

} // namespace lanewise::test
