// The reference's gradients, judged by finite differences; and what its check catches.
#include "tools/ops/AttentionBackward/Gradients.h"
#include "tests/support/SmoothMods.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/ops/AttentionBackward/Forward.h"
#include "tools/reference/Attention.h"
#include "tools/reference/Dropout.h"
#include "tools/reference/Philox.h"

#include <gtest/gtest.h>

namespace lanewise::reference {
namespace {

struct Training {
  Training(const std::string &keys, const harness::Shape &shape, const std::string &dtype = "f32")
      : spec(parseSpec(R"({"op": "attention_backward", "head_dim": 8, "dtype": ")" + dtype +
                           "\", " + keys + "}",
                       "spec")),
        tensors(harness::randomInputs(spec, shape, {}, 0)) {
    harness::addOutputs(spec, tensors);
  }

  Call call() const { return {spec, harness::viewsOf(tensors)}; }

  /// Writes the reference's own results to the outputs.
  void solve() const {
    for (const std::string &name : harness::outputNames(spec, tensors))
      tensors.at(name).fill(0);
    visitGradients(call(), {},
                   [&](const std::string &name, std::byte *first, std::span<const Sum> sums) {
                     const DType dtype = tensors.at(name).dtype;
                     for (size_t i = 0; i < sums.size(); ++i)
                       storeReal(dtype, first + i * bytesOf(dtype), sums[i].exact);
                   });
  }

  /// The number whose gradients by `out` and `lse` are `d_out` and `d_lse`.
  double loss() const {
    const Call forward = call();
    const Mod mask = parseMask(spec), score = parseScore(spec);
    RowAttention attention(spec, forward.tensors, mask, score);
    double sum = 0;
    for (int64_t i = 0; i < forward.rowCount(); ++i) {
      const Row row = forward.row(i);
      const RowResult result = attention.attend(row, forward.query(row), Sequence(forward, row));
      sum += result.lse * tensors.at("d_lse").get({row.b, row.h, row.q});
      for (int64_t d = 0; double out : result.out)
        sum += out * tensors.at("d_out").get({row.b, row.h, row.q, d++});
    }
    return sum;
  }

  std::string mismatches(const CheckOptions &options = {}) const {
    return testing::PrintToString(harness::check(spec, tensors, tensors, {}, options).mismatches);
  }

  Spec spec;
  harness::Tensors tensors;
};

/// The slopes of `value` just below and just above the number in `element`.
std::pair<double, double> slopesAround(float &element, const std::function<double()> &value) {
  constexpr float step = 0x1p-10;
  const float centre = element;
  const double middle = value();
  auto slopeTo = [&](float moved) {
    element = moved;
    const double rise = value() - middle;
    element = centre;
    return rise / (double(moved) - centre);
  };
  return {slopeTo(centre - step), slopeTo(centre + step)};
}

float *floatsOf(const View &tensor) { return reinterpret_cast<float *>(tensor.data); }

TEST(Derivatives, OfRandomModsMatchFiniteDifferences) {
  int compared = 0, kinks = 0;
  for (const std::string &keys : harness::smoothMods(40)) {
    const Training problem(keys, {1, 1, 1, 1, 1});
    const Views views = harness::viewsOf(problem.tensors);
    const Mod mod = parseScore(problem.spec);
    ModEvaluator evaluator(mod, views);
    for (int64_t kv = 0; kv < 200; kv += 23) {
      auto score = float(harness::RandomStream(0, keys).normal(kv));
      auto value = [&] {
        const double input = score;
        evaluator.run({.h = kv % 4, .q = kv * 7 % 200}, kv, 1, &input);
        return evaluator.bounded(0, 0).value;
      };
      value();
      std::map<float *, double> derivatives = {{&score, evaluator.derivative().value}};
      for (size_t id = 0; id < mod.nodes.size(); ++id)
        if (mod.nodes[id].kind == Node::Kind::Load)
          derivatives[floatsOf(views.at(mod.nodes[id].name)) + evaluator.placeOf(id, 0)] +=
              evaluator.derivative(id).value;
      for (auto [element, derivative] : derivatives) {
        const auto [below, above] = slopesAround(*element, value);
        const double tolerance = 5e-3 * (1 + std::abs(derivative));
        const bool kink = std::abs(above - below) > tolerance;
        ++(kink ? kinks : compared);
        EXPECT_TRUE(kink || std::abs(derivative - (below + above) / 2) < tolerance)
            << derivative << " is not " << above << " at kv=" << kv << " of " << keys;
      }
    }
  }
  EXPECT_GT(compared, 20 * kinks);
}

TEST(Derivatives, AtKinksArePyTorchs) {
  const std::pair<std::string, double> atZero[] = {
      {"abs(score)", 0},
      {"max(score, 0)", 0.5},
      {"min(3 * score, score)", 2},
      {"clamp(score, 0, 1)", 1},
      {"clamp(score, -1, 0)", 1},
      {"clamp(0, score, 1)", 0},
      {"where(score > 0, sqrt(score - 1), 2 * score)", 2},
      {"floor(score) + int(score)", 0},
      {"7 % (score + 2)", -3},
      {"fmod(-7, score + 2)", 3},
      {"score ** 0", 0},
      {"0.0 ** score", 0}};
  for (const auto &[text, derivative] : atZero) {
    const Mod mod = parseScore(Training(R"("score_mod": ")" + text + "\"", {}).spec);
    const Views none;
    ModEvaluator evaluator(mod, none);
    const double score = 0;
    evaluator.run({}, 0, 1, &score);
    evaluator.bounded(0, 0);
    EXPECT_EQ(evaluator.derivative().value, derivative) << text;
  }
}

TEST(Gradients, MatchFiniteDifferencesOfAttention) {
  Training problem(R"j("causal": true, "v_head_dim": 16, "dropout": 0.25, "mask_mod": "kv != h",
    "score_mod": "2 * tanh(score * t[h]) + t[(kv - q) // 2]", "aux": {"t": {"dtype": "f32", "shape": [5]}})j",
                   {2, 4, 2, 3, 5});
  harness::Tensors &tensors = problem.tensors;
  harness::fillNormal(harness::addTensor(tensors, "sinks", DType::F32, {4}), 0, "sinks");
  harness::fillNormal(harness::addTensor(tensors, "d_lse", DType::F32, {2, 4, 3}), 0, "d_lse");
  harness::addOutputs(problem.spec, tensors);
  harness::runForward(problem.spec, tensors);
  problem.solve();
  for (const std::string name : {"q", "k", "v", "sinks", "t"}) {
    for (int64_t i = 0; i < tensors[name].count(); ++i) {
      const auto [below, above] =
          slopesAround(floatsOf(tensors[name])[i], [&] { return problem.loss(); });
      ASSERT_NEAR(floatsOf(tensors["d_" + name])[i], (below + above) / 2, 1e-3) << name << i;
    }
  }
}

TEST(Gradients, TheCheckCatchesOneWrongElement) {
  for (auto [dtype, error] : {std::pair{"f32", 2e-4}, {"f16", 0.03}, {"bf16", 0.25}}) {
    Training problem(
        R"("score_mod": "score + t[kv]", "aux": {"t": {"dtype": "f32", "shape": ["?"]}})",
        {1, 2, 1, 40, 50}, dtype);
    problem.solve();
    ASSERT_EQ(problem.mismatches(), "{}");
    for (const std::string name : {"d_q", "d_k", "d_v", "d_t"}) {
      problem.solve();
      problem.tensors[name].set({0}, problem.tensors[name].get({0}) + error);
      EXPECT_NE(problem.mismatches().find(name + "[0"), std::string::npos) << dtype << name;
    }
  }
}

TEST(Gradients, WhatNoScoreAddsToMustBeZero) {
  harness::Shape shape{.qLen = 9, .kvLen = 30, .spareTokens = 2};
  Training problem(R"("layout": "packed", "window": [3, 0])", shape);
  for (auto [token, words] :
       {std::pair{0, "no score adds to it"}, {31, "belongs to no sequence"}}) {
    problem.solve();
    ASSERT_EQ(problem.mismatches(), "{}");
    problem.tensors["d_v"].set({token}, 1e-30);
    EXPECT_NE(problem.mismatches().find(words), std::string::npos) << problem.mismatches();
  }
}

TEST(Gradients, ASampleIsExactAndTheRestIsSearchedForNaN) {
  Training problem(R"("causal": true)", {3, 4, 2, 60, 60});
  problem.solve();
  const CheckOptions options{.budget = 1e6};
  const CheckReport report =
      harness::check(problem.spec, problem.tensors, problem.tensors, {}, options);
  EXPECT_TRUE(report.passed());
  EXPECT_LT(report.rowsChecked, report.rows / 4);
  problem.tensors["d_k"].set({1, 1, 17, 3}, std::nan(""));
  EXPECT_NE(problem.mismatches(options).find("d_k[1, 1, 17, 3] is nan"), std::string::npos);
}

TEST(Gradients, WorkIsFiveMatmuls) {
  const Training problem(R"("causal": true, "v_head_dim": 16)", {1, 2, 1, 4, 4});
  EXPECT_EQ(harness::operationOf(problem.spec).work(problem.spec, problem.tensors, {}).flop,
            20 * 2 * (3 * 8 + 2 * 16));
}

TEST(DropoutDraws, AreHalvesOfPhiloxWordsAndKeepTheirShare) {
  Training problem(R"("dropout": 0.25)", {});
  problem.tensors["dropout_seed"].set({0}, 0x500000007);
  problem.tensors["dropout_seed"].set({1}, 0x300000009);
  const PhiloxWords mixed = philox({9, 3, 2, 0}, {7, 5}, 10);
  const Dropout dropout(problem.spec, harness::viewsOf(problem.tensors), {.b = 2, .h = 6, .q = 27});
  int kept = 0;
  for (uint32_t kv = 17; kv < 32 * 4000; kv += 32) {
    const uint32_t draw = philox({kv - 16, 19, 6, 0}, {mixed[0], mixed[1]}, 10)[2] >> 16;
    ASSERT_EQ(dropout.factor(kv), draw >= 16384 ? 1 / 0.75F : 0);
    kept += dropout.factor(kv) > 0 ? 1 : 0;
  }
  EXPECT_NEAR(kept, 3000, 100);
}

} // namespace
} // namespace lanewise::reference
