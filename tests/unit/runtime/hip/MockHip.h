// A stand-in for libamdhip64. Cards 0 and 1 are gfx942 and card 2 is gfx90a. It runs no code.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lanewise::test {

// Values of hipError_t.
constexpr int hipInvalidValue = 1, hipNoDevice = 100, hipInvalidImage = 200, hipNotReady = 600,
              hipLaunchFailure = 719;

struct MockHip {
  int cards = 3, current = 0, lastError = 0, launchResult = 0;
  int modulesLoaded = 0, modulesUnloaded = 0, launches = 0;
  int liveHandles = 0; ///< Allocations, streams, events and graphs.
  bool capturing = false, busy = false;
  int captured = 0;       ///< The launches in the last graph.
  int captureMode = 0;    ///< The thread's.
  std::string_view image; ///< Of the last module loaded: like HIP, the mock keeps no copy.

  // Of the last launch, which takes a 32-bit word and a 64-bit word.
  std::array<unsigned, 3> grid{}, block{};
  unsigned sharedBytes = 0;
  void *stream = nullptr;
  int launchCard = -1;
  uint32_t first = 0;
  uint64_t last = 0;
};

MockHip &mockHip();

} // namespace lanewise::test
