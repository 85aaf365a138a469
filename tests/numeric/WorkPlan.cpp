// The plan that launches with the same lengths share.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(WorkPlan, allDevices());

TEST_P(WorkPlan, IsKeptUntilALengthOrASizeChanges) {
  Case call(sharpSpec(chunked), ragged(4, 2, {1, 0, 2}, {700, 9, 40}));
  HostTensor plan(DType::U8, {256 + 64 * 3});
  plan.generate([](const Dims &, int64_t) { return 0; });
  call.tensors["work_plan"] = plan;
  expectMatch(call);

  // A plan that is kept is not written, so a mark in its first total stays.
  constexpr int64_t total = 4;
  const double pieces = plan.get({total});
  EXPECT_GT(pieces, 0);
  plan.set({total}, pieces + 1);
  expectMatch(call);
  EXPECT_EQ(plan.get({total}), pieces + 1);

  call["kv_lens"].set({2}, 17);
  expectMatch(call);
  EXPECT_EQ(plan.get({total}), pieces);
  call["cu_seqlens_q"].set({1}, 2);
  call["cu_seqlens_q"].set({2}, 2);
  expectMatch(call);
  call.scalars = {{"partition_size", 256}};
  expectMatch(call);
}

TEST_P(WorkPlan, MustHaveRoomForEachSequence) {
  Case call(sharpSpec(chunked), ragged(4, 2, {1, 1}, {9, 9}));
  call.tensors["work_plan"] = HostTensor(DType::U8, {256 + 64});
  expectRefused(call, "64 more for each sequence");
}

} // namespace
} // namespace lanewise::numeric
