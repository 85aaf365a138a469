// A mistake in a sparse MLA's lengths or pages. The CPU refuses the launch. A GPU gives NaN for the
// queries that it touches, and the others what they would have had.
#include "tests/numeric/Mla.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

class SmallMlaRowFaults : public NumericTest {
protected:
  /// The sequences have queries 0, 1 and 2, and 3. `spoil` puts a fault that `tensor` is blamed for
  /// in the queries from `first` up to `end`.
  void expectNaNQueries(const std::string &tensor, int64_t first, int64_t end, int64_t topk,
                        const std::function<void(Case &)> &spoil) {
    SCOPED_TRACE(tensor);
    Case call(mlaSpec("f16", 128, csa), mlaShape(8, {1, 2, 1}, {20, 640, 9},
                                                 {.oriPageSize = 16,
                                                  .cmpPageSize = 8,
                                                  .cmpTopk = topk,
                                                  .topkLengths = topk > 0,
                                                  .wholeCaches = true}));
    addSinks(call);
    if (topk > 0) { // Only the second query of the long sequence lists entry 100.
      slice(call["cmp_sparse_indices"], 0, 1, 3).fill(0);
      call["cmp_topk_length"].set({2, 0}, double(topk));
      call["cmp_sparse_indices"].set({2, 0, topk - 1}, 100);
    }
    expectMatch(call);
    const HostTensor out = call["out"].clone(), lse = call["lse"].clone();
    spoil(call);
    expectCaught(call, tensor);
    for (int64_t q = 0; onGpu() && q < 4; ++q) {
      const bool spoilt = q >= first && q < end;
      for (int64_t h = 0; h < 8; ++h) {
        expectNaNOrNear(spoilt, call["lse"].get({0, q, h}), lse.get({0, q, h}));
        for (int64_t d : {0, 77, 127})
          expectNaNOrNear(spoilt, call["out"].get({q, h, d}), out.get({q, h, d}));
      }
    }
  }

private:
  /// Other lengths make another plan, which rounds otherwise.
  static void expectNaNOrNear(bool spoilt, double got, double sound) {
    if (spoilt)
      EXPECT_TRUE(std::isnan(got)) << got;
    else
      EXPECT_NEAR(got, sound, 0x1p-9);
  }
};

INSTANTIATE_TEST_SUITE_P(, SmallMlaRowFaults,
                         testing::Values(Param{"cpu"}, Param{"cuda"}, Param{"model_sm90a"}),
                         nameOf);

TEST_P(SmallMlaRowFaults, PageOutsideTheCache) {
  // Token 511 is in the window of the first query alone, and behind it nothing matters.
  expectNaNQueries("ori_block_table", 1, 2, 0, [](Case &call) {
    call["ori_block_table"].set({1, 30}, -1);
    call["ori_block_table"].set({1, 31}, double(call["ori_kv"].shape[0]));
  });
  expectNaNQueries("cmp_block_table", 1, 3, 0,
                   [](Case &call) { call["cmp_block_table"].set({1, 19}, -1); });
}

TEST_P(SmallMlaRowFaults, ListedPageOutsideTheCache) {
  expectNaNQueries("cmp_block_table", 2, 3, 4,
                   [](Case &call) { call["cmp_block_table"].set({1, 12}, least); });
}

TEST_P(SmallMlaRowFaults, LengthOutsideItsTensor) {
  for (auto [name, lengths] : {std::pair<const char *, std::vector<double>>{"seqused_q", {1, 3, 1}},
                               {"seqused_q", {1, -1, 1}},
                               {"seqused_ori_kv", {20, most, 9}},
                               {"seqused_cmp_kv", {5, -1, 2}},
                               {"cmp_residual_kv", {0, 4, 1}}})
    expectNaNQueries(name, 1, 3, 0, [&](Case &call) { call.add(name, DType::I32, lengths); });
  expectNaNQueries("seqused_ori_kv", 1, 3, 0, [](Case &call) {
    call["cmp_block_table"] = slice(call["cmp_block_table"], 1, 0, 19);
  });
  expectNaNQueries("cu_seqlens_q", 3, 4, 0, [](Case &call) { call["cu_seqlens_q"].set({3}, 5); });
  for (double length : {-1, 5})
    expectNaNQueries("cmp_topk_length", 2, 3, 4,
                     [&](Case &call) { call["cmp_topk_length"].set({2, 0}, length); });
}

} // namespace
} // namespace lanewise::numeric
