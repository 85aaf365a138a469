// Q, K and V of e4m3. The reference's plain attention is then the FP8 baseline.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

const std::string fp8 = R"("q_dtype": "e4m3", "kv_dtype": "e4m3", )";
const std::string byBlock = fp8 + R"("scale_block": 64, )";

NUMERIC_SUITE(SmallFp8, allDevices());

TEST_P(SmallFp8, Dense) {
  const std::string json = specOf("bf16", 128, fp8 + causal);
  expectMatch({json, {2, 2, 1, 140, 270}});
  Shape oneScale{1, 4, 2, 2, 700};
  oneScale.scalePerHead = false;
  expectMatch({json, oneScale});
}

TEST_P(SmallFp8, PackedInBlocksWithMods) {
  const std::string json = specOf("f16", 48, byBlock + packed + andRowMods);
  for (const Dims &qLens : {Dims{1, 0, 2}, Dims{70, 0, 67}})
    expectMatch({json, ragged(2, 1, qLens, {150, 9, 600})});
}

TEST_P(SmallFp8, PagedInBlocksBehindAWindow) {
  const std::string json = specOf("bf16", 64, byBlock + chunked + R"(, "window": [200, 0])");
  for (const Dims &qLens : {Dims{1, 1}, Dims{3, 90}}) {
    Case call(json, ragged(4, 2, qLens, {530, 91}));
    call.add("sinks", DType::F32, {0, 3, -inf, 20});
    expectMatch(call);
    call.scalars["partition_size"] = int64_t{128};
    expectMatch(call);
  }
}

// The scales are by kv head for Q too, and some are of a size or sign that the softmax cannot take.
TEST_P(SmallFp8, AnyScale) {
  Case call(specOf("bf16", 128, fp8 + causal), {1, 8, 4, 20, 140});
  const std::array ofQ = {-0.06, 0.0, 1e-30, 400.0}, ofK = {0.06, 0.06, 3e27, 1.0};
  call["q_scale"] = HostTensor(DType::F32, {1, 4, 1}, {0, 3, 0}, 1);
  call["q_scale"].generate([&](const Dims &, int64_t head) { return ofQ.at(head); });
  call["k_scale"].generate([&](const Dims &, int64_t head) { return ofK.at(head); });
  expectMatch(call);
}

// One key has most of a row's weight, which the baseline does not round at all.
TEST_P(SmallFp8, WideScores) {
  for (const double gain : {0.5, 4.0, 1e4}) {
    Case call(specOf("bf16", 128, fp8 + causal), {1, 1, 1, 70, 400});
    call["q_scale"].fill(gain);
    expectMatch(call);
  }
}

// Every weight is the same. A sum of 13 bits would drop all the small values that follow the large.
TEST_P(SmallFp8, AccuracyDoesNotDecayWithLength) {
  const int64_t keys = 1 << 17;
  Case call(specOf("f16", 16, fp8 + R"("layout": "bshd")"),
            {1, 1, 1, 1, device ? keys : keys / 16});
  call["q"].fill(0);
  call["v"].generate([](const Dims &at, int64_t) { return at[1] < 128 ? 448 : 0.1171875; });
  call.scalars["partition_size"] = keys;
  expectMatch(call);
}

NUMERIC_SUITE(Fp8, allDevices());

TEST_P(Fp8, HeadDims) {
  for (const auto &[depth, width] : {std::pair{80, 144}, {256, 256}})
    expectMatch(
        {specOf("bf16", depth, fp8 + causal + R"(, "v_head_dim": )" + std::to_string(width)),
         {1, 1, 1, 70, 140}});
}

TEST_P(Fp8, BiasAndMaskFromTensors) {
  expectMatch({specOf("bf16", 128, byBlock + R"j("mask_mod": "keep[q, kv]",
    "score_mod": "20 * tanh(score / 20) + bias[h, q, kv]",
    "aux": {"keep": {"dtype": "bool", "shape": ["?", "?"]},
            "bias": {"dtype": "bf16", "shape": ["?", "?", "?"]}})j"),
               {1, 1, 1, 130, 208}});
}

TEST_P(Fp8, Alibi) {
  Case call(specOf("bf16", 64, fp8 + causal + R"j(, "score_mod": "score - (q_pos - kv) * slope[h]",
    "aux": {"slope": {"dtype": "f32", "shape": ["?"]}})j"),
            {1, 2, 1, 70, 300});
  call.add("slope", DType::F32, {0.3, 0.004});
  expectMatch(call);
}

NUMERIC_SUITE(LargeFp8, realDevices());

TEST_P(LargeFp8, RaggedShapes) {
  for (const std::string &keys : {fp8 + causal, byBlock + chunked})
    expectMatchAtRaggedShapes(specOf("bf16", 128, keys));
}

TEST_P(LargeFp8, ShortAndLong) {
  for (const int64_t keys : {1 << 10, 1 << 17})
    expectMatch({specOf("bf16", 128, fp8 + causal), {1, 1, 1, 200, keys}});
}

TEST_P(LargeFp8, ScalesThatDoNotFitAreRefused) {
  const auto refuses = [&](const std::string &keys, const char *name, const Dims &sizes,
                           const char *cause) {
    Case call(specOf("bf16", 128, keys), {2, 4, 2, 100, 200});
    call[name] = HostTensor(DType::F32, sizes);
    expectRefused(call, cause);
  };
  refuses(fp8 + causal, "q_scale", {2, 3, 1}, "1 or q's or k's head count");
  refuses(fp8 + causal, "v_scale", {3, 2, 1}, "1 or the batch size");
  refuses(fp8 + causal, "k_scale", {2, 2, 4}, "there is no scale_block");
  refuses(byBlock + chunked, "k_scale", {2, 2, 3}, "a row of the block table holds over 64");
  refuses(byBlock + chunked, "q_scale", {1, 4, 2}, "q's tokens over 64");
}

} // namespace
} // namespace lanewise::numeric
