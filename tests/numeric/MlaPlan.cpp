// A sparse MLA's planner, and the kernels that run from its plans.
#include "tests/numeric/MlaPlan.h"

#include "dialects/Lw/Limits.h"
#include "tests/numeric/Mla.h"
#include "tests/simulator/Model.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Launch.h"
#include "tools/harness/Random.h"
#include "tools/ops/SparseMla/Inputs.h"

namespace lanewise::numeric {

using harness::Plan;
using harness::PlanCall;
using harness::PlanWork;

const std::vector<std::string> &planKeySets() {
  static const std::vector<std::string> sets = {
      csa,
      R"("layout_q": "BSND", "layout_kv": "BSND", "cmp_ratio": 3, "ori_mask_mode": 3)",
      R"("layout_q": "TND", "layout_kv": "TND", "ori_mask_mode": 0, "cmp_mask_mode": 0)",
      R"("layout_q": "BSND", "layout_kv": "PA_BBND", "cmp_ratio": 128, "ori_win_left": 300)",
      R"("layout_q": "TND", "layout_kv": "BSND", "cmp_ratio": 2, "ori_win_right": 5)",
      R"("layout_q": "BSND", "layout_kv": "TND", "cmp_ratio": 7, "ori_win_left": 0, "cmp_mask_mode": 0)"};
  return sets;
}

PlanCall randomPlanCall(const std::string &keys, int64_t mostHeads, uint64_t seed) {
  const Spec spec = parseSpec(mlaSpec("f16", 128, keys), "spec");
  const harness::RandomStream random(seed, keys);
  uint64_t draw = 0;
  auto upTo = [&](int64_t most) { return random.below(most + 1, draw++); };
  auto oneIn = [&](int64_t n) { return upTo(n - 1) == 0; };
  auto among = [&](const Dims &values) { return values[upTo(std::ssize(values) - 1)]; };

  Shape shape{upTo(among({2, 8, 70})), 1 + upTo(mostHeads - 1)};
  shape.spareTokens = upTo(2);
  auto &mla = shape.own.emplace<MlaShape>();
  mla.hasOri = !oneIn(5);
  mla.hasCmp = !mla.hasOri || !oneIn(4);
  mla.oriTopk = mla.hasOri && oneIn(4) ? 1 + upTo(400) : 0;
  mla.cmpTopk = *mla.hasCmp && oneIn(2) ? among({1, 128, 129, 512, 2000}) : 0;
  mla.topkLengths = oneIn(2);
  const int64_t mostQueries = among({1, 8, 40}), mostKeys = among({5, 600, 20'000, 1 << 22});
  const bool used = oneIn(3), cmpLens = *mla.hasCmp && oneIn(3),
             residuals = *mla.hasCmp && oneIn(3);
  for (int64_t b = 0; b < shape.batch; ++b) {
    shape.qLens.push_back(oneIn(5) ? 0 : 1 + upTo(mostQueries - 1));
    shape.kvLens.push_back(oneIn(5) ? 0 : upTo(mostKeys));
    if (used)
      mla.usedQueries.push_back(upTo(shape.qLens.back()));
    if (cmpLens)
      mla.cmpLens.push_back(upTo(mostKeys));
    if (residuals)
      mla.residuals.push_back(upTo(spec[mla::cmpRatio] - 1));
  }
  mla.oriPageSize = mla.cmpPageSize = 1 << 16; // Small tables, which the planner does not read.
  return {spec, harness::randomMlaOutline(spec, shape, seed)};
}

namespace {

/// A planner's call, as the fixtures take it.
Case caseOf(PlanCall call, int64_t cores) {
  call.addMetadata(cores);
  Case planning(call.json, {});
  planning.tensors = call.tensors;
  planning.scalars = call.scalars;
  return planning;
}

NUMERIC_SUITE(MlaPlan, allDevices());
NUMERIC_SUITE(SmallMlaPlan, allDevices());

// The check holds a plan to `findPlanFault`.
TEST_P(MlaPlan, RandomCallsKeepTheRulesAndEqualTheCpus) {
  const Dims coreCounts = {1, 2, 3, 36, 132, 1000, lw::maxPlanCores};
  size_t merges = 0;
  for (const std::string &keys : planKeySets()) {
    for (uint64_t seed = 0; seed < 42; ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      const PlanCall call = randomPlanCall(keys, 200, seed);
      const int64_t cores = coreCounts[seed % coreCounts.size()];
      Case planning = caseOf(call, cores);
      expectMatch(planning);
      const Plan plan(planning["metadata"]);
      merges += plan.merges().size();
      if (onGpu() && plan.gang == 1)
        EXPECT_TRUE(plan.cuts == planOnCpu(call, cores).second.cuts) << keys;
    }
  }
  EXPECT_GT(merges, 1000);
}

TEST_P(MlaPlan, CostsPast32Bits) {
  Shape shape{40, 128, 1, 30, lw::maxLatents};
  const Spec spec = parseSpec(mlaSpec("f16", 128, planKeySets()[1]), "spec");
  const PlanCall call(spec, harness::randomMlaOutline(spec, shape, 0));
  ASSERT_GT(PlanWork(call.spec, call.tensors, call.scalars).total(), int64_t{1} << 32);
  for (int64_t cores : {1, 2, 7, lw::maxPlanCores})
    expectMatch(caseOf(call, cores));
}

TEST(MlaPlanRules, EveryChangedWordIsCaught) {
  const Spec spec = parseSpec(mlaSpec("f16", 128, planKeySets()[1]), "spec");
  const PlanCall call(spec, harness::randomMlaOutline(spec, {2, 64, 1, 1, 4000}, 0));
  const auto [work, plan] = planOnCpu(call, 7);
  ASSERT_EQ(plan.merges().size(), 2);
  for (int64_t c = 0; c <= plan.cores(); ++c) {
    for (int word = 0; word < lw::CutWords; ++word) {
      // A cut may move by a few key blocks and still keep the rules.
      for (int64_t step : word == lw::CutKeys ? Dims{-9, 9} : Dims{-1, 1}) {
        Plan changed = plan;
        auto &[at, first, parts] = changed.cuts[c];
        *std::array{&at.batch, &at.block, &at.keys, &first, &parts}[word] += step;
        EXPECT_NE(findPlanFault(work, changed), "") << "cut " << c << ", word " << word;
      }
    }
  }
}

/// Uneven rows over both caches. At 36 and 132 cores most query blocks are cut.
Case attention(const Dims &qLens, const Dims &kvLens, int64_t heads, int64_t topk) {
  Case call(mlaSpec("f16", 128, csa),
            mlaShape(heads, qLens, kvLens, {.cmpTopk = topk, .topkLengths = true}));
  addSinks(call);
  return call;
}

HostTensor planOf(const Case &call, int64_t cores) {
  PlanCall planning(call.spec, call.tensors);
  HostTensor metadata = planning.addMetadata(cores);
  Device &cpu = Device::get("cpu");
  harness::runOnce(CompiledKernel(planning.json, cpu.id()), cpu, planning.tensors,
                   planning.scalars);
  return metadata;
}

TEST_P(MlaPlan, AnyCoreCountGivesTheUnsplitResult) {
  for (int64_t topk : {0, 500}) {
    Case call = attention({2, 0, 1, 3}, {3000, 700, 0, 1500}, topk == 0 ? 70 : 5, topk);
    for (int64_t cores : {1, 2, 36, 132, lw::maxPlanCores}) {
      SCOPED_TRACE(std::to_string(cores) + " cores");
      call.tensors["metadata"] = planOf(call, cores);
      EXPECT_TRUE(cores < 36 || !Plan(call["metadata"]).merges().empty());
      expectMatch(call);
    }
  }
}

TEST_P(MlaPlan, APlanForOtherLengthsGivesTheSameResult) {
  Case call = attention({2, 0, 1, 3}, {3000, 700, 0, 1500}, 5, 0);
  for (const Case &other :
       {attention({2, 0, 1, 3}, {9000, 0, 5000, 10}, 5, 0),
        attention({1, 4, 3, 1}, {600, 2000, 2000, 4000}, 5, 0), attention({3}, {2500}, 70, 0),
        attention({0}, {0}, 5, 0), attention({1, 1, 1, 1, 1, 1}, Dims(6, 1200), 5, 300)}) {
    for (int64_t cores : {5, 132}) {
      SCOPED_TRACE(reference::toString(other.shape.kvLens) + " on " + std::to_string(cores));
      call.tensors["metadata"] = planOf(other, cores);
      expectMatch(call);
    }
  }
}

/// Odd seeds give more cores. Low ones give only small words, which clamping leaves as they are.
void addGarbage(Case &call, uint64_t seed) {
  const Dims words = {0, 0, 1, 1, 2, 3, 4, 7, 36, -1, 1 << 30, INT32_MAX, INT32_MIN};
  const harness::RandomStream random(seed, "metadata");
  harness::addTensor(call.tensors, "metadata", DType::I32, {seed % 2 ? 37 : 4, lw::CutWords})
      .generate([&](const Dims &, int64_t place) {
        return words[random.below(seed < 6 ? 7 : std::ssize(words), place)];
      });
}

TEST_P(MlaPlan, GarbageTouchesOnlyTheOutputs) {
  Case call = attention({2, 0, 1, 3}, {3000, 700, 0, 1500}, 70, 0);
  for (uint64_t seed = 0; seed < 12; ++seed) {
    addGarbage(call, seed);
    harness::Tensors inputs;
    for (const auto &[name, tensor] : call.tensors)
      if (name != "out" && name != "lse")
        inputs[name] = tensor.clone();
    launch(call);
    for (const auto &[name, was] : inputs)
      EXPECT_EQ(call[name].firstDifference(was), std::nullopt) << name << ", seed " << seed;
  }
}

TEST_P(SmallMlaPlan, PlansAndRuns) {
  Case call = attention({1, 0, 2}, {1100, 50, 300}, 3, 0);
  Case planning = caseOf({call.spec, call.tensors}, 5);
  expectMatch(planning);
  expectEqualBits(planning["metadata"], planOf(call, 5));
  call.tensors["metadata"] = planning["metadata"];
  EXPECT_FALSE(Plan(call["metadata"]).merges().empty());
  expectMatch(call);
}

TEST_P(SmallMlaPlan, GangsTakeHeadsAndQueriesTogether) {
  for (const auto [heads, queries, cores] : {std::array{70, 1, 6}, {3, 3, 9}, {70, 2, 8}}) {
    Case call(mlaSpec("f16", 128, R"("layout_q": "BSND", "layout_kv": "BSND", "ori_mask_mode": 3)"),
              {1, heads, 1, queries, 385});
    Case planning = caseOf({call.spec, call.tensors}, cores);
    expectMatch(planning);
    const Plan plan(planning["metadata"]);
    EXPECT_EQ(plan.gang, onGpu() ? (heads > 64 ? 2 : 1) * queries : 1);
    EXPECT_FALSE(plan.merges().empty());
    call.tensors["metadata"] = planning["metadata"];
    expectMatch(call);
  }
}

TEST(MlaPlanRules, EqualBlocksStayWholeWhereThatCostsLittle) {
  const Spec spec = parseSpec(mlaSpec("f16", 128, planKeySets()[1]), "spec");
  const auto merges = [&](int64_t batch) {
    const PlanCall call(spec, harness::randomMlaOutline(spec, {batch, 64, 1, 1, 3000}, 0));
    return planOnCpu(call, 66).second.merges().size();
  };
  EXPECT_EQ(merges(64), 0);
  EXPECT_GT(merges(50), 0);
}

// The model faults at any access outside the tensors and the workspace.
TEST(MlaPlanOnTheModel, GarbageStaysInBounds) {
  Case call = attention({1, 0, 2}, {300, 50, 100}, 3, 0);
  simulator::Model model("sm_90a");
  for (uint64_t seed : {0, 6, 8}) {
    addGarbage(call, seed);
    EXPECT_NO_THROW(
        runOnce(simulator::compileForModel(call.json, {"sm_90a"}), model, call.tensors, {}))
        << "seed " << seed;
  }
}

TEST_P(SmallMlaPlan, QueriesEndWithTheirListLengths) {
  const Case call = attention({1, 0, 2}, {1100, 50, 300}, 3, 200);
  const HostTensor expected = planOf(call, 5);
  Case planning = caseOf({call.spec, call.tensors}, 5);
  planning["cu_seqlens_q"].set({3}, 5000);
  expectContained(planning, "cu_seqlens_q");
  expectEqualBits(planning["metadata"], expected);
}

} // namespace
} // namespace lanewise::numeric
