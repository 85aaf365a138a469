// The reference judges every kernel, so here it is judged against values worked out by hand.
#include "tools/harness/Inputs.h"
#include "tools/ops/Attention/Check.h"
#include "tools/reference/Attention.h"
#include "tools/reference/Check.h"
#include "tools/reference/Survey.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lanewise::reference {
namespace {

using harness::HostTensor;
using harness::Tensors;

constexpr double inf = std::numeric_limits<double>::infinity();

Spec specWith(const std::string &keys, const std::string &dtype = "f32") {
  return parseSpec(R"({"op": "attention", "head_dim": 8, "dtype": ")" + dtype + "\"" +
                       (keys.empty() ? "" : ", " + keys) + "}",
                   "spec");
}

struct Problem {
  Problem(Spec given, const harness::Shape &shape)
      : spec(std::move(given)), tensors(harness::randomInputs(spec, shape, {}, 0)) {
    harness::addOutputs(spec, tensors);
  }

  Call call() const { return {spec, harness::viewsOf(tensors)}; }

  /// Writes the reference's own results to the outputs.
  void solve() const {
    Call solved = call();
    Mod mask = parseMask(spec), score = parseScore(spec);
    for (int64_t i = 0; i < solved.rowCount(); ++i) {
      Row row = solved.row(i);
      RowResult result = RowAttention(spec, solved.tensors, mask, score)
                             .attend(row, solved.query(row), Sequence(solved, row));
      for (int d = 0; d < spec[key::vHeadDim]; ++d)
        storeReal(spec[key::dtype], solved.out(row) + d * bytesOf(spec[key::dtype]), result.out[d]);
      storeReal(DType::F32, solved.lse(row), result.lse);
    }
  }

  HostTensor &operator[](const std::string &name) { return tensors[name]; }

  Spec spec;
  Tensors tensors;
};

TEST(Element, RoundsToNearestEven) {
  EXPECT_EQ(roundTo(DType::BF16, 1 + 0x1p-8), 1);
  EXPECT_EQ(roundTo(DType::BF16, 1 + 0x3p-8), 1 + 0x1p-6);
  EXPECT_EQ(roundTo(DType::F16, 65519), 65504);
  EXPECT_EQ(roundTo(DType::F16, -65520), -inf);
  EXPECT_EQ(roundTo(DType::F16, 0x3p-25), 0x1p-23);
  EXPECT_EQ(roundTo(DType::F16, 0x1p-25), 0);
  EXPECT_EQ(roundTo(DType::F8E4M3, 450), 448);
  EXPECT_TRUE(std::isnan(roundTo(DType::F8E4M3, 500)));
  EXPECT_EQ(roundTo(DType::F32, 0.1), 0.1F);
  EXPECT_EQ(roundToPrecision(DType::F16, 0x1.0021p100), 0x1.004p100);
}

TEST(Element, EveryHalfRoundTrips) {
  for (DType type : {DType::F16, DType::BF16}) {
    for (int bits = 0; bits < 1 << 16; ++bits) {
      uint16_t before = bits, after = 0;
      double value = loadReal(type, reinterpret_cast<std::byte *>(&before));
      storeReal(type, reinterpret_cast<std::byte *>(&after), value);
      ASSERT_TRUE(std::isnan(value) || before == after) << bits;
    }
  }
}

TEST(ReferenceMod, FollowsTheLanguage) {
  const std::pair<const char *, double> cases[] = {
      {"b * 1000 + h * 100 + q * 10 + kv", 1237},
      {"q_pos + q_len * kv_len", 7 + 60},
      {"score * 2", 1},
      {"-7 // 2 * 10 + -7 % 2", -39},
      {"7 // -2 * 10 + 7 % -2", -41},
      {"kv // 0 + kv % 0", 0},
      {"int((1 << 63) // -1 < 0)", 1},
      {"-7.5 // 2 + -7.5 % 2", -3.5},
      {"-2 ** 2 + 2 ** -1 + 2 ** 3 ** 2", 508.5},
      {"3 ** 41 % 1000", 171}, // Wraps.
      {"(1 << 64) + (-8 >> 70) + (5 << -1)", 4},
      {"1 | 6 ^ 3 & 5 << 1", 5},
      {"~5 + ~True", -6},
      {"(1 < kv <= 7) + (1 < kv < 7) * 2", 1},
      {"1 if not True or False and True else 2 if kv == 7 else 3", 2},
      {"int(-2.9) + int(0 / 0) + (int(inf) > 1 << 62)", -1},
      {"min(0 / 0, 2, 3) + clamp(9, 0, 4) + abs(-1)", 7},
      {"floor(-0.5) + ceil(0.25) + rsqrt(4) + sigmoid(0) + log2(8)", 4},
      {"0x1e+1 + 0b11 + 0o10 + 1_0 + .5 + 2. + 25e-1", 57},
      {"floor(kv * 0.7 * 10)", 49},
      {"q = q + 1; x = q * 2 # doubled\\n- x + q_pos;", -1},
      {"x = (1\\n- 3) if True\\nelse 0\\nx", -2},
      {"int(16777217 == 16777216.0)", 1}};
  for (auto [text, value] : cases) {
    Mod mod = parseScore(specWith(R"("score_mod": ")" + std::string(text) + "\""));
    Views none;
    ModEvaluator evaluator(mod, none);
    double score = 0.5;
    evaluator.run({.b = 1, .h = 2, .q = 3, .qLen = 6, .kvLen = 10}, 7, 1, &score);
    EXPECT_EQ(evaluator.score(0), value) << text;
  }
}

TEST(ReferenceAttention, MatchesAWorkedExample) {
  // Scores are ln(1), ln(2) and ln(3), and the sink adds 2 to the sum.
  Problem problem(specWith(R"j("causal": true, "score_mod": "log(kv + 1)")j"), {1, 1, 1, 4, 3});
  problem["v"].generate([](const Dims &index, int64_t) { return 8 * index[2] + 8; });
  problem["sinks"] = HostTensor(DType::F32, {1});
  problem["sinks"].fill(std::log(2));
  problem.solve();
  const double sums[] = {2, 3, 5, 8}, weighted[] = {0, 8, 40, 112};
  for (int q = 0; q < 4; ++q) {
    EXPECT_NEAR(problem["out"].get({0, 0, q, 5}), weighted[q] / sums[q], 1e-6);
    EXPECT_NEAR(problem["lse"].get({0, 0, q}), std::log(sums[q]), 1e-6);
  }
}

TEST(ReferenceAttention, ScalesDotsAndGroupsHeads) {
  Problem problem(specWith(R"("scale": 0.5, "layout": "bshd", "window": [0, 0])"),
                  {1, 4, 2, 1, 200});
  problem["q"].fill(1);
  problem["k"].generate([](const Dims &index, int64_t) { return index[1] + 1000 * index[2]; });
  problem.solve();
  for (int h = 0; h < 4; ++h) {
    int group = h / 2;
    EXPECT_EQ(problem["lse"].get({0, h, 0}), 4 * (199 + 1000 * group));
    EXPECT_EQ(problem["out"].get({0, 0, h, 3}), problem["v"].get({0, 199, group, 3}));
  }
}

TEST(Check, PassesTheRightAnswerAndLocatesAWrongOne) {
  for (auto [dtype, error] : {std::pair{"f32", 1e-5}, {"f16", 5e-3}, {"bf16", 4e-2}}) {
    Problem problem(specWith("", dtype), {2, 2, 1, 40, 50});
    EXPECT_EQ(check(problem.call()).mismatches.size(), 2U) << "poison must fail";
    problem.solve();
    EXPECT_TRUE(check(problem.call()).passed());
    problem["out"].set({1, 0, 7, 3}, problem["out"].get({1, 0, 7, 3}) + error);
    problem["lse"].set({0, 1, 9}, problem["lse"].get({0, 1, 9}) + 3e-5);
    CheckReport report = check(problem.call());
    ASSERT_EQ(report.mismatches.size(), 2U) << dtype;
    EXPECT_TRUE(report.mismatches[0].starts_with("out at b=1, h=0, q=7, d=3 is"));
    EXPECT_TRUE(report.mismatches[1].starts_with("lse at b=0, h=1, q=9 is"));
  }
}

TEST(Check, NaNFailsEvenWhenTheReferenceAgrees) {
  Problem problem(specWith(""), {1, 1, 1, 2, 2});
  problem["v"].poison();
  problem.solve();
  EXPECT_FALSE(check(problem.call()).passed());
}

TEST(Check, ASampleStillFindsEveryNaN) {
  Problem problem(specWith(""), {1, 1, 1, 500, 4});
  problem.solve();
  CheckReport report = check(problem.call(), {.budget = 1});
  EXPECT_TRUE(report.passed());
  EXPECT_EQ(report.rowsChecked, 16);
  for (int64_t q : {123, 124}) {
    problem.solve();
    problem["out"].set({0, 0, q, 1}, std::nan(""));
    EXPECT_FALSE(check(problem.call(), {.budget = 1}).passed());
  }
}

TEST(Check, ReportsOnlyIndicesThatMatter) {
  auto faults = [](const std::string &mods) {
    Problem problem(specWith(mods + R"(, "aux": {"t": {"dtype": "f32", "shape": [4]}})"),
                    {1, 1, 1, 1, 6});
    return check(problem.call()).inputFaults;
  };
  EXPECT_EQ(faults(R"("score_mod": "t[kv]")"),
            std::vector<std::string>{
                "t[4] is outside the shape [4] at the kept position b=0, h=0, q=0, kv=4"});
  EXPECT_EQ(faults(R"("mask_mod": "t[-kv] < 99")").size(), 1U);
  EXPECT_TRUE(faults(R"("score_mod": "t[kv]", "mask_mod": "kv < 4")").empty());
  EXPECT_TRUE(faults(R"("score_mod": "t[kv] if kv < 4 else t[kv - 8]")").empty());
  EXPECT_TRUE(faults(R"("mask_mod": "kv > 3 or t[kv] < 99")").empty());
}

TEST(Survey, CountsKeptScoresAndBytes) {
  for (const char *mask : {R"("window": [2, 0])", R"("mask_mod": "q_pos - 2 <= kv <= q_pos")"}) {
    Work work = measureWork(Problem(specWith(mask), {2, 4, 2, 5, 100}).call());
    EXPECT_EQ(work.flop, 2 * 4 * 5 * 3 * 4 * 8);
    // 40 rows of q, out and lse; 7 keys and values in each of 4 sequences.
    EXPECT_EQ(work.bytes, 40 * (32 + 32 + 4) + 4 * 7 * (32 + 32));
  }
}

TEST(Survey, SizesAuxTensorsByTheirIndices) {
  Problem problem(specWith(R"("score_mod": "bias[h, q // 2, kv] + near[kv - q] + by[ids[kv] + 10]",
    "aux": {"bias": {"dtype": "f16", "shape": ["?", "?", "?*8"]}, "by": {"dtype": "f32", "shape": ["?"]},
            "near": {"dtype": "f32", "shape": ["?"]}, "ids": {"dtype": "i32", "shape": ["?"]}})"),
                  {1, 3, 1, 300, 201});
  EXPECT_EQ(problem["bias"].shape, (Dims{3, 150, 208}));
  EXPECT_EQ(problem["near"].shape, Dims{299});
  EXPECT_EQ(problem["by"].shape, Dims{int64_t(problem["ids"].get({200})) + 11});
  for (int kv = 1; kv < 201; ++kv)
    EXPECT_LE(problem["ids"].get({kv - 1}), problem["ids"].get({kv}));
  EXPECT_GT(problem["ids"].get({200}), problem["ids"].get({0}));
}

} // namespace
} // namespace lanewise::reference
