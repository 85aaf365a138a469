// The inputs and the reference for packed and paged calls, merges and appends. No kernel runs here.
#include "tests/support/Poison.h"
#include "tools/harness/Operation.h"
#include "tools/reference/Attention.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

namespace lanewise::harness {
namespace {

using reference::Call;
using reference::CheckReport;

const std::string packed = R"("layout": "packed", )", paged = R"("page_size": 4, )",
                  e4m3 = R"("kv_dtype": "e4m3", )";

struct Serving {
  Serving(const std::string &op, const std::string &keys, const Shape &shape)
      : spec(parseSpec("{" + keys + R"("dtype": "f32", "head_dim": 16, "op": ")" + op + "\"}",
                       "spec")),
        tensors(randomInputs(spec, shape, {}, 0)) {
    addOutputs(spec, tensors);
    freeze();
  }

  HostTensor &operator[](const std::string &name) { return tensors.at(name); }
  /// What is written after this counts as a launch's work.
  void freeze() { before = snapshot(spec, tensors); }
  Call call() const { return {spec, viewsOf(tensors)}; }
  reference::Work work() const { return operationOf(spec).work(spec, tensors, {}); }

  /// The first fault, else the first mismatch, else "".
  std::string verdict(const Scalars &scalars = {}) const {
    CheckReport report = check(spec, before, tensors, scalars);
    const Names &causes = report.inputFaults.empty() ? report.mismatches : report.inputFaults;
    return causes.empty() ? "" : causes.front();
  }

  void attend() const {
    Call solved = call();
    reference::Mod mask = reference::parseMask(spec), score = reference::parseScore(spec);
    for (int64_t i = 0; i < solved.rowCount(); ++i) {
      reference::Row row = solved.row(i);
      auto result = reference::RowAttention(spec, solved.tensors, mask, score)
                        .attend(row, solved.query(row), {solved, row});
      std::vector<float> out(result.out.begin(), result.out.end());
      std::memcpy(solved.out(row), out.data(), out.size() * sizeof(float));
      reference::storeReal(DType::F32, solved.lse(row), result.lse);
    }
  }

  Spec spec;
  Tensors tensors, before;
};

#define EXPECT_VERDICT(problem, start)                                                             \
  EXPECT_EQ((problem).verdict().substr(0, std::strlen(start)), start)

const Shape uneven{3, 2, 1, 0, 0, /*qLens=*/{2, 0, 3}, /*kvLens=*/{5, 1, 14}};

TEST(Packed, RowsSeeTheirOwnSequenceAlone) {
  Shape shape = uneven;
  shape.spareTokens = 1;
  Serving problem("attention", packed + R"("score_mod": "100 * q_start + kv_start", )", shape);
  problem["v"].generate([](const Dims &index, int64_t) { return index[0]; });
  problem.attend();
  EXPECT_EQ(problem["lse"].shape, (Dims{2, 6}));
  EXPECT_FLOAT_EQ(problem["out"].get({1, 1, 0}), 2);    // The mean of 0 to 4.
  EXPECT_FLOAT_EQ(problem["out"].get({2, 0, 0}), 12.5); // Of 6 to 19.
  EXPECT_FLOAT_EQ(problem["lse"].get({1, 4}), 206 + std::log(14));
  EXPECT_EQ(problem.verdict(), "");
  EXPECT_EQ(problem.work().flop, 2 * (2 * 5 + 3 * 14) * 4 * 16);
  problem["out"].set({5, 1, 3}, 0);
  EXPECT_VERDICT(problem, "out at token 5, h=1 belongs to no sequence");
  problem["cu_seqlens_kv"].set({3}, 22);
  EXPECT_VERDICT(problem, "cu_seqlens_kv[3] is 22, outside [0, 21]");
  problem["cu_seqlens_q"].set({2}, 1);
  EXPECT_VERDICT(problem, "cu_seqlens_q[2] is 1, so it falls from the 2");
}

TEST(Paged, PlacementChangesNoResult) {
  Serving unpaged("attention", packed, uneven);
  unpaged.attend();
  Shape moved = uneven;
  moved.pageSeed = 1;
  moved.fusedKv = true;
  Serving a("attention", packed + paged, uneven), b("attention", packed + paged, moved);
  EXPECT_TRUE(a["block_table"].firstDifference(b["block_table"]));
  EXPECT_TRUE(b["k"].sharesMemory(b["v"]));
  for (Serving *problem : {&a, &b}) {
    problem->attend();
    EXPECT_EQ(problem->verdict(), "");
    EXPECT_FALSE((*problem)["out"].firstDifference(unpaged["out"]));
  }
}

TEST(Paged, OnlyLiveKeysHoldNumbersOrNeedPages) {
  Serving problem("attention", packed + paged + R"("window": [2, 0], )", uneven);
  int numbers = 0;
  for (int64_t slot = 0; slot < problem["k"].shape[0] * 4; ++slot)
    numbers += std::isnan(problem["k"].get({slot / 4, slot % 4})) ? 0 : 1;
  EXPECT_EQ(numbers, 4 + 1 + 5);
  problem["block_table"].set({2, 1}, -7);
  problem.attend();
  EXPECT_EQ(problem.verdict(), "");
  problem["block_table"].set({2, 2}, 9);
  EXPECT_VERDICT(problem, "block_table[2, 2] is 9, outside the cache's 9 pages");
  problem["kv_lens"].set({0}, 21);
  EXPECT_VERDICT(problem, "kv_lens[0] is 21, outside [0, 20], the keys that a row of the block");
}

TEST(Paged, E4M3IsDequantisedByHead) {
  Serving problem("attention", paged + e4m3 + R"("scale": 1, )", {1, 2, 2, 1, 1});
  problem["q"].fill(1);
  problem["k"].fill(2);
  problem["v"].fill(3);
  problem["k_scale"].set({1}, 0.25);
  problem["v_scale"].set({1}, 5);
  problem.attend();
  EXPECT_EQ(problem["lse"].get({0, 1}), 8);
  EXPECT_EQ(problem["out"].get({0, 1}), 15);
  EXPECT_EQ(check(problem.spec, problem.before, problem.tensors).plainError, 0);
}

TEST(Merge, WeighsPartsAndIgnoresEmptyOnes) {
  Serving problem("merge", "", {1, 1, 1, 3});
  problem["out"] = problem["out_a"];
  auto setRows = [&](const char *name, const std::array<double, 3> &rows) {
    problem[name].generate([&](const Dims &index, int64_t) { return rows[index[2]]; });
  };
  setRows("out_a", {4, NAN, NAN});
  setRows("lse_a", {0, -INFINITY, -INFINITY});
  setRows("out_b", {8, 8, NAN});
  setRows("lse_b", {std::log(3), 1, -INFINITY});
  poisonOutputs(problem.spec, problem.tensors);
  problem.freeze();
  setRows("out", {7, 8, 0});
  setRows("lse", {std::log(4), 1, -INFINITY});
  EXPECT_EQ(problem.verdict(), "");
  problem["lse"].set({0, 0, 1}, 1.00001);
  EXPECT_VERDICT(problem, "lse at [0, 0, 1] is");
  problem["out"].set({0, 0, 0, 5}, 7.00001);
  EXPECT_VERDICT(problem, "out at [0, 0, 0], d=5 is");
}

TEST(Append, QuantisesAndTouchesNothingElse) {
  Serving problem("append", paged + e4m3, {.qLen = 1, .kvLen = 6, .fusedKv = true});
  problem["k_new"].fill(34); // 17 lies halfway between 16 and 18.
  problem["v_new"].fill(-1e6);
  problem["k_scale"].fill(2);
  int64_t page = problem["block_table"].integer({0, 1});
  auto store = [&](const char *name, double value) {
    for (int64_t d = 0; d < 16; ++d)
      problem[name].set({page, 1, 0, d}, value);
  };
  store("k", 18);
  store("v", -448);
  EXPECT_VERDICT(problem, "k at new token 0 of row 0, h=0, d=0 is 18");
  store("k", 16);
  EXPECT_EQ(problem.verdict(), "");
  problem["k"].data[-1] = {};
  EXPECT_VERDICT(problem, "byte -1 from the start of k is outside");
  problem["v"].set({page, 2, 0, 15}, 0);
  EXPECT_NE(problem.verdict().find("2, 0] belongs to no new token"), std::string::npos);
}

TEST(Append, RotatesTheRightPairsAtTheRightPositions) {
  for (bool halves : {false, true}) {
    Serving problem("append", halves ? R"("rotary": "halves", )" : R"("rotary": "interleaved", )",
                    {1, 1, 1, 2, 2});
    problem["rotary_cos"].fill(0);
    problem["rotary_sin"].generate([](const Dims &index, int64_t) { return index[0] + 1; });
    for (const char *name : {"q", "k_new", "v_new", "v"})
      problem[name].generate([](const Dims &index, int64_t) { return index[3]; });
    auto turned = [&](int64_t d) {
      return halves ? (d < 8 ? -(d + 8) : d - 8) : (d % 2 == 0 ? -(d + 1) : d - 1);
    };
    problem["k"].generate([&](const Dims &i, int64_t) { return turned(i[3]) * (i[2] + 1); });
    problem["q_out"].generate([&](const Dims &i, int64_t) { return turned(i[3]); });
    EXPECT_EQ(problem.verdict({{"rotate_q_at_start", int64_t{1}}}), "");
    EXPECT_VERDICT(problem, "q_out at new token 1 of row 0");
    problem.before["rotary_cos"].shape[0] = 1;
    EXPECT_NE(problem.verdict().find("position 1, outside the rotary table"), std::string::npos);
  }
}

TEST(Append, NamesBadPositionsPagesAndSharedSlots) {
  Serving problem("append", paged, {2, 1, 1, 2, 0, {}, /*kvLens=*/{3, 4}});
  problem["block_table"].set({1, 0}, -1);
  EXPECT_VERDICT(problem, "block_table[1, 0] is -1, outside");
  problem["kv_lens"].set({0}, 1);
  EXPECT_VERDICT(problem, "kv_lens[0] is 1, so new token 0 of row 0 has position -1, outside");
  problem["kv_lens"].set({0}, 3);
  problem["block_table"].set({1, 0}, problem["block_table"].get({0, 0}));
  EXPECT_VERDICT(problem,
                 "block_table makes new token 1 of row 0 and token 0 of row 1 share slot 2");
}

} // namespace
} // namespace lanewise::harness
