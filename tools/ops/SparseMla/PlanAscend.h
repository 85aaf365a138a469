// A plan in the layout of Ascend's `sparse_flash_mla_metadata`. See docs/cli.md.
#pragma once

#include "tools/ops/SparseMla/Plan.h"

#include <array>

namespace lanewise::harness {

constexpr int64_t ascendCores = 36, ascendMergeCores = 72;

struct AscendPlan {
  struct Attention {
    int32_t enable, batchStart, queryStart, keysStart, batchEnd, queryEnd, keysEnd;
    int32_t firstSlot, mostKeyBlocks;
  };
  struct Merge {
    int32_t enable, batch, query, firstSlot, slots, firstHead, heads, unused;
  };

  std::array<Attention, ascendCores> attention;
  std::array<Merge, ascendMergeCores> merge;
  std::array<int32_t, 124> unused;
};
static_assert(sizeof(AscendPlan) == 1024 * sizeof(int32_t));

/// Plans on the CPU. More than 36 cores or 128 heads is bad input.
AscendPlan planForAscend(PlanCall call, int64_t cores);

} // namespace lanewise::harness
