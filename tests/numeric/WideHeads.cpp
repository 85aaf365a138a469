// Head dims past 256, which a GPU takes in slices.
#include "tests/numeric/Backward.h"

namespace lanewise::numeric {
namespace {

BACKWARD_SUITE(WideHeads, allDevices());

TEST_P(WideHeads, Prefill) { expectMatch({specOf("bf16", 512, causal), {1, 2, 1, 150, 170}}); }

TEST_P(WideHeads, SlicesThatOverlap) {
  expectMatch(
      {specOf("f16", 320, chunked + R"(, "v_head_dim": 264)"), ragged(2, 1, {70, 1}, {90, 600})});
}

TEST_P(WideHeads, Decode) {
  for (const int64_t heads : {8, 16})
    expectMatch({specOf("bf16", 512, paged), decode(heads, 1, 1, {530, 3})});
}

TEST_P(WideHeads, Backward) {
  Case call(backwardSpec("bf16", 512, causal), {1, 2, 1, 70, 70});
  addLseGradient(call);
  expectGradients(call);
}

TEST_P(WideHeads, BackwardInOrderWithALearntBias) {
  const std::string keys = packed + R"(, "v_head_dim": 392, "deterministic": true,
      "score_mod": "score + bias[h, kv - q + 80]", "aux": {"bias": {"dtype": "f32", "shape": ["?", "?"]}})";
  Case call(backwardSpec("f16", 264, keys), ragged(2, 1, {66, 3}, {70, 9}));
  call.add("sinks", DType::F32, {1, -1});
  expectGradients(call);
}

TEST_P(WideHeads, BackwardOfOneWideSide) {
  for (const auto &[depth, width] : {std::pair{64, "512"}, {384, "64"}})
    expectMatch(
        {backwardSpec("bf16", depth, std::string(R"("v_head_dim": )") + width), {1, 1, 1, 40, 66}});
}

} // namespace
} // namespace lanewise::numeric
