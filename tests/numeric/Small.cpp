// Every template and layout, at sizes that suit a sanitizer and the CPU model of a GPU.
#include "tests/numeric/State.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Small, allDevices());

TEST_P(Small, Dense) { expectMatch({sharpSpec(causal), {1, 2, 1, 140, 270}}); }

TEST_P(Small, DenseBias) {
  expectMatch({specOf("bf16", 64, R"("layout": "bshd", "score_mod": "score + bias[h, q, kv]",
    "aux": {"bias": {"dtype": "bf16", "shape": ["?", "?", "?"]}})"),
               {1, 1, 1, 70, 136}});
}

TEST_P(Small, ColumnsAndDiagonals) {
  const std::string mod =
      R"j(, "score_mod": "score * gain[b, kv] + table[h, clamp(kv - q_pos, -90, 90) + 90]",
    "aux": {"gain": {"dtype": "f32", "shape": ["?", "?"]}, "table": {"dtype": "f16", "shape": ["?", 181]}})j";
  expectMatch({sharpSpec(causal + mod), {1, 2, 1, 140, 270}});
  expectMatch({sharpSpec(packed + mod), ragged(2, 1, {70, 3}, {150, 9})});
}

// The scores are all within half the cap, then near it, and then far past it.
TEST_P(Small, SoftcapNearAndFar) {
  Case call(sharpSpec(R"j("score_mod": "cap * tanh(score / cap)", "scalars": {"cap": 10.0})j"),
            {1, 1, 1, 70, 140});
  expectMatch(call);
  for (const double cap : {5.0, 1.0}) {
    call.scalars["cap"] = cap;
    expectMatch(call);
  }
}

TEST_P(Small, SoftcapOfAConstant) {
  expectMatch({sharpSpec(R"j("score_mod": "4 * tanh(score / 4)")j"), {1, 1, 1, 70, 140}});
}

// The second slope is too steep for the short way, and the third falls towards the query.
TEST_P(Small, Ramps) {
  const std::string mod = R"j(, "score_mod": "score - (q_pos - kv) * slope[h] / 2",
    "aux": {"slope": {"dtype": "f32", "shape": ["?"]}})j";
  for (Case call : {Case(sharpSpec(causal + mod), {1, 3, 1, 70, 270}),
                    Case(sharpSpec(packed + mod), ragged(3, 3, {70, 3}, {150, 9}))}) {
    call.add("slope", DType::F32, {0.3, 5e6, -0.4});
    expectMatch(call);
  }
}

// These scores are exact, and would not be once divided by this scale.
TEST_P(Small, RampFarFromItsOrigin) {
  Case call(
      specOf(
          "f16", 64,
          R"j("scale": 0.0883, "score_mod": "score + 0.5 * (kv + far)", "scalars": {"far": 0})j"),
      {1, 1, 1, 70, 300});
  call["q"].fill(0);
  for (const int64_t far : {20000, 400000, -400000}) {
    call.scalars["far"] = far;
    expectMatch(call);
  }
}

TEST_P(Small, RampsBothWaysFromTheQuery) {
  for (const std::string gap : {"q_pos - kv", "kv - q - 130"}) {
    Case call(sharpSpec(R"("score_mod": "score - slope[h] * abs()" + gap + R"j()",
      "aux": {"slope": {"dtype": "f32", "shape": ["?"]}})j"),
              {1, 3, 1, 70, 400});
    call.add("slope", DType::F32, {0.01, 3.3e6, -0.02});
    expectMatch(call);
  }
}

// The kernel can foresee the first mod's leaps, but not the second's.
TEST_P(Small, ScoresThatLeap) {
  for (const std::string step : {"(kv // 100)", "step[kv]"}) {
    Case call(sharpSpec(R"("score_mod": "score + leap[q] * )" + step + R"(", "aux": {
      "leap": {"dtype": "f32", "shape": ["?"]}, "step": {"dtype": "f32", "shape": [400]}})"),
              {1, 1, 1, 70, 400});
    call["leap"].generate([](const Dims &at, int64_t) { return 12.0 * double(at[0] % 5 - 2); });
    call["step"].generate([](const Dims &at, int64_t) { return std::floor(double(at[0]) / 100); });
    expectMatch(call);
  }
}

TEST_P(Small, DocumentsWithWideIds) {
  Case call(sharpSpec(R"("mask_mod": "kv <= q and doc[q] == doc[kv]",
    "aux": {"doc": {"dtype": "i64", "shape": ["?"]}})"),
            {1, 1, 1, 400, 400});
  call["doc"].generate([](const Dims &index, int64_t) { return index[0] < 10 ? 0 : 0x1p32; });
  expectMatch(call);
}

// Over only a dozen rows, plain attention's largest error is too noisy to be a yardstick.
TEST_P(Small, DenseDecode) { expectMatch({sharpSpec(causal), decode(6, 2, 5, {600, 5})}); }

TEST_P(Small, Packed) {
  Shape shape = ragged(2, 1, {70, 0, 3}, {70, 9, 140});
  shape.spareTokens = 3;
  expectMatch({sharpSpec(packed), shape});
}

TEST_P(Small, PagedDecode) { expectMatch({sharpSpec(paged), decode(4, 2, 1, {300, 0, 17})}); }

TEST_P(Small, FewRowsWithModsAndSinks) {
  Case call(specOf("bf16", 128, paged + andRowMods), decode(3, 1, 2, {700, 20}));
  call.add("sinks", DType::F32, {5, -inf, 0});
  expectMatch(call);
}

TEST_P(Small, SplitDecodeWithModsAndSinks) {
  Case call(sharpSpec(paged + andRowMods), decode(3, 1, 5, {200, 20}));
  call.add("sinks", DType::F32, {5, -inf, 0});
  call.scalars["partition_size"] = int64_t(64);
  expectMatch(call);
}

TEST_P(Small, MixedChunks) { expectMatch({sharpSpec(chunked), ragged(2, 1, {70, 1}, {150, 270})}); }

TEST_P(Small, WideHeads) { expectMatch({specOf("bf16", 256, chunked), ragged(4, 1, {17}, {32})}); }

TEST_P(Small, E4m3) {
  for (int64_t qLen : {1, 40})
    expectMatch({sharpSpec(paged + andE4m3), decode(4, 2, qLen, {140})});
}

TEST_P(Small, MergeInPlace) {
  Case call(sharpSpec("", "merge"), {2, 3, 3, 7, 7});
  call["out"] = call["out_a"];
  call["lse"] = call["lse_a"];
  expectMatch(call);
}

TEST_P(Small, Append) {
  expectMatch({sharpSpec("", "append"), decode(2, 2, 3, {3, 20})});
  expectMatch(
      {sharpSpec(packedRows + andInterleaved, "append"), ragged(4, 2, {18, 0, 1}, {20, 4, 17})});
  expectMatch({sharpSpec(pagedRows + andHalves + andE4m3, "append"), decode(4, 2, 2, {17, 2})});
}

TEST_P(Small, StateOfMamba2) {
  const std::string json =
      stateSpec("bf16", "bf16", 64, 128, andSoftplus + R"(, "weight_dtype": "f32")");
  for (const std::string &algorithm : algorithmsOf(GetParam()))
    expectMatch(fused(stateCase(withAlgorithm(json, algorithm), 2, {.heads = 2})));
}

TEST_P(Small, StateOfMamba1WithMods) {
  const std::string json = stateSpec("f32", "f32", 50, 24, andStateMods);
  for (const std::string &algorithm : algorithmsOf(GetParam()))
    expectMatch(moddedCase(withAlgorithm(json, algorithm), 2,
                           {.heads = 2, .dtPerHead = false, .aPerHead = false}));
}

TEST_P(Small, StateInInt16WithWildSlots) {
  for (const std::string &algorithm : algorithmsOf(GetParam())) {
    const Case call = padded(
        stateCase(
            withAlgorithm(raggedStateSpec("i16"), algorithm), 4,
            {.heads = 1, .indexDType = DType::I64, .destinations = true, .intermediates = true}),
        0);
    harness::misplaceRow(call.tensors, 2);
    EXPECT_GT(expectOutputsMatch(call).rowsChecked, 0);
  }
}

TEST_P(Small, StateRoundsAlikeInEveryAlgorithm) {
  std::optional<HostTensor> first;
  for (const std::string &algorithm : algorithmsOf(GetParam())) {
    Case call =
        stateCase(withAlgorithm(raggedStateSpec("f16"), algorithm), 2, {.heads = 2, .randSeed = 9});
    expectMatch(call);
    if (first)
      expectEqualBits(call["state"], *first);
    else
      first = call["state"];
  }
}

TEST_P(Small, StateOfPackedSpeculation) {
  expectMatch(stateCase(
      raggedStateSpec("i16", andFourTokens), 3,
      {.heads = 1, .lengths = {4, 0, 2}, .acceptedTokens = {2, 1, 0}, .intermediates = true}));
}

TEST_P(Small, StateByTheAutomaticAlgorithm) {
  Case call = stateCase(stateSpec("f16", "f32", 130, 16), 2, {.heads = 1});
  harness::dropSingleHeads(call.tensors);
  expectMatch(call);
}

} // namespace
} // namespace lanewise::numeric
