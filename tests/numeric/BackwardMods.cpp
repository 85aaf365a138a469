// The backward pass under masks and score mods, and the gradients of the tensors that they read.
#include "tests/numeric/Backward.h"
#include "tests/support/SmoothMods.h"

namespace lanewise::numeric {
namespace {

/// Specs that need no more than random inputs.
std::vector<Param> backwardMods() {
  std::map<std::string, std::string> specs = {
      {"window", R"("window": [70, 9])"},
      {"intricate_mask_by_head",
       R"j("mask_mod": "(kv + 2 * q + h) % 5 != 0 and (kv // 64 + q // 32 + h + b) % 3 != 0")j"},
      {"dense_mask",
       R"("mask_mod": "t[h, q, kv]", "aux": {"t": {"dtype": "bool", "shape": ["?", "?", "?"]}})"},
      {"alibi", causal + ", " + modOver("score + exp2(-1 - h) * (kv - q_pos)")},
      {"sigmoid_of_large_negatives",
       modOver("score + sigmoid(40 * score - 90) + softplus(-200 + score)")},
      {"nan_on_the_side_not_taken",
       modOver("where(score > 1, sqrt(score), where(score < -1, -log(-score), score))")},
      {"infinite_slope_at_minus_infinity",
       modOver("score + log(t[kv] * t[kv] * (kv % 3) + (kv % 3))", {{"t", 1}})},
      {"nan_slope_where_masked",
       causal + ", " + modOver("score * sqrt(q_pos - kv + 0.5) / 8 * t[h]", {{"t", 1}})},
      {"negative_buckets",
       modOver("score + t[(kv - q) // 4] + u[h, (kv - q) % 7]", {{"t", 1}, {"u", 2}})},
      {"buckets_from_a_tensor", R"j("score_mod": "score + t[bucket[kv - q + q_len], h]", "aux": {
         "t": {"dtype": "bf16", "shape": [8, "?"]}, "bucket": {"dtype": "i32", "shape": ["?"]}})j"},
      {"true_gather", R"j("score_mod": "score + t[ids[q], ids[kv]]", "aux": {
         "t": {"dtype": "f64", "shape": [8, 8]}, "ids": {"dtype": "i64", "shape": ["?"]}})j"},
      {"two_loads_of_one_tensor", modOver("score * t[b, q] + t[b, kv] * t[0, 0]", {{"t", 2}})},
      {"packed_by_token",
       R"("layout": "packed", )" +
           modOver("score * t[q_start + q] + u[kv_start + kv, h]", {{"t", 1}, {"u", 2}})}};
  for (int i = 0; const std::string &keys : harness::smoothMods(5))
    specs["random_" + std::to_string(i++)] = keys;
  std::vector<Param> params;
  for (const Param &param : realDevices())
    for (const auto &[label, keys] : specs)
      params.push_back({param.device, label, keys});
  return params;
}

BACKWARD_SUITE(BackwardOfMods, backwardMods());
BACKWARD_SUITE(BackwardMods, realDevices());

TEST_P(BackwardOfMods, MatchReference) {
  expectMatch({sharp(GetParam().spec), {2, 2, 1, 70, 150}});
}

// Every score is 0, and so on each kink.
TEST_P(BackwardMods, Ties) {
  Case call(
      sharp(modOver("abs(score) + max(score, t[kv]) + 2 * min(t[kv], 0) + 4 * clamp(score, 0, 1)",
                    {{"t", 1}})),
      {1, 1, 1, 70, 140});
  call["q"].fill(0);
  call["t"].generate([](const Dims &at, int64_t) { return at[0] % 3 - 1; });
  expectGradients(call);
}

TEST_P(BackwardMods, DenseBiasWithAxesOfSizeOne) {
  Case call(sharp(causal + ", " + modOver("score + t[b, h, q, kv]", {{"t", 4}})),
            {2, 2, 1, 70, 131});
  for (const Dims &shape : {Dims{2, 2, 70, 131}, {1, 2, 70, 131}, {2, 1, 1, 131}, {1, 1, 70, 1}}) {
    harness::fillNormal(call["t"] = HostTensor(DType::F32, shape), 1, "t");
    refresh(call);
    expectOutputsMatch(call);
  }
}

TEST_P(BackwardMods, IndicesAreWrappedAndClamped) {
  Case call(sharp(modOver("score + t[kv - q + int(shift[0])]", {{"t", 1}, {"shift", 1}})),
            {1, 1, 1, 140, 140});
  call["t"] = slice(call["t"], 0, 0, 50);
  refresh(call);
  expectOutputsMatch(call);
  expectAll(call["d_shift"], 0);
}

TEST_P(BackwardMods, FrozenAndMaskTensorsGetNoGradient) {
  const Case call(sharp(modOver("score * gain[h] + t[kv]", {{"gain", 1}, {"t", 1}, {"m", 1}}) +
                        R"(, "mask_mod": "m[kv] > -1", "frozen": ["gain"])"),
                  {1, 2, 1, 70, 140});
  EXPECT_EQ(harness::outputNames(call.spec, call.tensors),
            (harness::Names{"d_q", "d_k", "d_v", "d_t"}));
  expectMatch(call);
}

TEST_P(BackwardMods, LearntTensorOfAnEmptyCall) {
  Case call(sharp(modOver("score + t[h, kv - q + q_len]", {{"t", 2}})), {1, 2, 1, 0, 140});
  launch(call);
  expectAll(call["d_t"], 0);
}

// A tile that is loaded spreads its NaN, even at a weight of 0.
TEST_P(BackwardMods, TilesThatTheMaskEmptiesAreSkipped) {
  Case call(
      sharp(R"("mask_mod": "doc[q] == doc[kv]", "aux": {"doc": {"dtype": "i32", "shape": ["?"]}})"),
      {1, 1, 1, 256, 768});
  call["doc"].generate(
      [](const Dims &at, int64_t) { return at[0] < 512 && at[0] >= 256 ? 9 : at[0] % 256 / 100; });
  call.poisonKeys(0, 256, 512);
  expectGradients(call);
}

TEST_P(BackwardMods, NaNBehindTheWindow) {
  Case call(sharp(R"("window": [70, 9])"), {1, 2, 1, 140, 500});
  call.poisonKeys(0, 0, 290);
  expectGradients(call);
}

} // namespace
} // namespace lanewise::numeric
