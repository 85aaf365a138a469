// The export of a plan, read as its consumer would: block by block.
#include "tools/ops/SparseMla/PlanAscend.h"

#include "tests/numeric/MlaPlan.h"

#include <cstring>
#include <numeric>
#include <set>
#include <utility>

namespace lanewise::numeric {
namespace {

using harness::AscendPlan;
using harness::PlanPoint;
using harness::PlanWork;

/// For each query that is cut, the workspace slots that its parts are written to.
using Slots = std::map<PlanPoint, Dims>;

/// Walks the queries in order. The enabled cores must hand over exactly, and finish the work.
Slots expectCovered(const AscendPlan &plan, const PlanWork &work, int64_t cores, int64_t width) {
  Slots slots;
  PlanPoint at;
  int64_t core = 0, most = 0;
  for (; core + width <= cores && plan.attention[core].enable == 1; core += width) {
    const AscendPlan::Attention &record = plan.attention[core];
    EXPECT_EQ(std::memcmp(&record, &plan.attention[core + width - 1], sizeof record), 0);
    EXPECT_TRUE(at == PlanPoint(record.batchStart, record.queryStart, record.keysStart));
    const PlanPoint end{record.batchEnd, record.queryEnd, record.keysEnd};
    EXPECT_TRUE(work.has(end) && at <= end);
    int64_t slot = record.firstSlot, load = 0, keyBlocks = 0;
    while (at < end) {
      if (at.block == work.queryBlocks(at.batch)) {
        at = {at.batch + 1};
        continue;
      }
      const bool endsHere = at.batch == end.batch && at.block == end.block;
      if (at.keys > 0 || endsHere)
        slots[{at.batch, at.block}].push_back(slot++);
      keyBlocks += (endsHere ? end.keys : work.keyBlocks(at)) - at.keys;
      load += int(at.keys == 0);
      at = endsHere ? end : PlanPoint{at.batch, at.block + 1};
    }
    EXPECT_TRUE(load + keyBlocks > 0 || work.total() == 0);
    EXPECT_LE(load + keyBlocks, work.total() / (cores / width) + 2);
    most = std::max(most, keyBlocks);
  }
  EXPECT_TRUE(core > 0 && at == PlanPoint{work.batch()});
  for (int64_t c = 0; c < harness::ascendCores; ++c) {
    EXPECT_EQ(plan.attention[c].enable, int(c < core));
    EXPECT_EQ(plan.attention[c].mostKeyBlocks, width == 2 && c < cores / 2 * 2 ? most : 0);
  }
  return slots;
}

/// Each head of each cut query is merged once, from the slots that its parts were written to.
void expectMerged(const AscendPlan &plan, const Slots &slots, int64_t heads) {
  std::map<PlanPoint, int64_t> merged;
  int64_t enabled = 0;
  for (const AscendPlan::Merge &record : plan.merge) {
    if (record.enable == 0)
      continue;
    EXPECT_EQ(&record - plan.merge.data(), enabled++);
    const PlanPoint query{record.batch, record.query};
    ASSERT_TRUE(slots.contains(query));
    Dims read(record.slots);
    std::iota(read.begin(), read.end(), record.firstSlot);
    EXPECT_EQ(read, slots.at(query));
    EXPECT_EQ(record.firstHead, merged[query]);
    EXPECT_GT(record.heads, 0);
    merged[query] += record.heads;
  }
  std::set<int64_t> written;
  for (const auto &[query, parts] : slots) {
    EXPECT_EQ(merged[query], heads);
    for (int64_t slot : parts)
      EXPECT_TRUE(written.insert(slot).second) << "slot " << slot << " is written twice";
  }
  EXPECT_EQ(enabled, std::min(harness::ascendMergeCores, std::ssize(slots) * heads));
}

TEST(MlaPlanAscend, RandomCallsKeepTheRules) {
  size_t merges = 0;
  for (const std::string &keys : planKeySets()) {
    for (uint64_t seed = 0; seed < 24; ++seed) {
      SCOPED_TRACE(keys + ", seed " + std::to_string(seed));
      harness::PlanCall call = randomPlanCall(keys, seed % 4 == 0 ? 3 : 128, seed);
      const int64_t cores = Dims{36, 2, 25}[seed % 3];
      const AscendPlan plan = planForAscend(call, cores);
      const int64_t heads = std::get<int64_t>(std::exchange(call.scalars["num_heads_q"], 1));
      const Slots slots =
          expectCovered(plan, {call.spec, call.tensors, call.scalars}, cores, heads > 64 ? 2 : 1);
      expectMerged(plan, slots, heads);
      merges += slots.size();
    }
  }
  EXPECT_GT(merges, 200);
}

} // namespace
} // namespace lanewise::numeric
