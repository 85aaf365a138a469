// The sparse MLA's reference, against values worked out by hand.
#include "tools/harness/Operation.h"
#include "tools/ops/SparseMla/Check.h"
#include "tools/ops/SparseMla/Inputs.h"
#include "tools/reference/Attention.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lanewise::reference {
namespace {

using Range = std::pair<int64_t, int64_t>;

/// One sequence of 3 queries and 2 heads on 20 tokens, with a window of 4 and 5 entries.
struct MlaProblem {
  explicit MlaProblem(const harness::MlaShape &mla = {}, const std::string &keys = "")
      : spec(parseSpec(R"({"op": "sparse_mla", "dtype": "f32", "head_dim": 128, "cmp_ratio": 4,
          "layout_kv": "PA_BBND", "ori_win_left": 3, "ori_win_right": 0)" +
                           keys + "}",
                       "spec")),
        tensors(
            harness::randomInputs(spec, {.qHeads = 2, .qLen = 3, .kvLen = 20, .own = mla}, {}, 0)) {
    harness::addOutputs(spec, tensors);
  }

  MlaCall call() const { return {spec, harness::viewsOf(tensors)}; }

  void solve() const {
    MlaCall solved = call();
    Mod mask, score = parseScore(spec);
    for (int64_t i = 0; i < solved.rowCount(); ++i) {
      Row row = solved.row(i);
      RowResult result = RowAttention(spec, solved.tensors, mask, score)
                             .attend(row, solved.query(row), sequenceOf(solved, row));
      for (int d = 0; d < spec[key::vHeadDim]; ++d)
        storeReal(spec[key::dtype], solved.out(row) + d * sizeof(float), result.out[d]);
      storeReal(DType::F32, solved.lse(row), result.lse);
    }
  }

  Spec spec;
  harness::Tensors tensors;
};

TEST(MlaReference, RangesFollowTheLengths) {
  EXPECT_EQ(MlaProblem().call().range(Ori, 0, 0), Range(14, 18));
  EXPECT_EQ(MlaProblem().call().range(Cmp, 0, 1), Range(0, 4));
  EXPECT_EQ(MlaProblem().call().range(Cmp, 0, 2), Range(0, 5));
  EXPECT_EQ(MlaProblem({.usedQueries = {1}}).call().range(Ori, 0, 0), Range(16, 20));
  EXPECT_EQ(MlaProblem({.usedQueries = {1}}).call().range(Ori, 0, 1), Range(0, 0));
  EXPECT_EQ(MlaProblem({.cmpLens = {3}}).call().range(Cmp, 0, 0), Range(0, 3));
  EXPECT_EQ(MlaProblem({.cmpLens = {3}, .residuals = {1}}).call().range(Cmp, 0, 0), Range(0, 2));
  EXPECT_EQ(MlaProblem({.cmpLens = {3}, .residuals = {1}}).call().range(Cmp, 0, 1), Range(0, 3));
}

TEST(MlaReference, OneSoftmaxCoversBothSourcesAndRepeats) {
  // A key's weight is its kv: 14 to 17 in the window, and 20 + j for entry j.
  MlaProblem problem({.cmpTopk = 6, .wholeCaches = true}, R"j(, "score_mod": "log(1.0 * kv)")j");
  const Dims list = {3, -1, 4, 3, 0, 99};
  problem.tensors["cmp_sparse_indices"].generate(
      [&](const Dims &at, int64_t) { return list[at[3]]; });
  problem.tensors["ori_kv"].fill(1);
  problem.tensors["cmp_kv"].fill(3);
  problem.solve();
  EXPECT_EQ(problem.call().visible(Cmp, 0, 0), (Dims{3, 3, 0}));
  EXPECT_NEAR(problem.tensors["lse"].get({0, 0, 0, 1}), std::log(62 + 66), 1e-6);
  EXPECT_NEAR(problem.tensors["out"].get({0, 0, 1, 127}), (62 + 3 * 66) / 128.0, 1e-6);
}

TEST(MlaReference, CheckNamesWrongNumbersAndFaults) {
  MlaProblem problem({.oriPageSize = 2});
  problem.solve();
  EXPECT_TRUE(checkMla(problem.call()).passed());
  problem.tensors["out"].set({0, 2, 1, 7}, 9);
  EXPECT_TRUE(
      checkMla(problem.call()).mismatches.at(0).starts_with("out at b=0, h=1, q=2, d=7 is 9"));
  problem.tensors["ori_block_table"].set({0, 7}, 5);
  EXPECT_EQ(checkMla(problem.call()).inputFaults.at(0),
            "ori_block_table[0, 7] is 5, outside the cache's 5 pages");
}

TEST(MlaReference, WorkCountsEachLatentOnce) {
  MlaProblem problem;
  Work work = harness::operationOf(problem.spec).work(problem.spec, problem.tensors, {});
  EXPECT_EQ(work.flop, 2 * (3 * 4 + 4 + 4 + 5) * 2 * 256);
  // Latents, q and out; then lse, a page number for each source, and a length.
  EXPECT_EQ(work.bytes, 4 * ((6 + 5 + 6 + 6) * 128 + 6 + 2 + 1));
}

} // namespace
} // namespace lanewise::reference
