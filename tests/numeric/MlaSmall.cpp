// The sparse MLA at sizes that suit a sanitizer and the CPU model of a GPU.
#include "tests/numeric/Mla.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(SmallMla, allDevices());

TEST_P(SmallMla, Wide) { expectMatch({mlaSpec("bf16", 512, hca), mlaShape(64, {1}, {300})}); }

TEST_P(SmallMla, PlainDecode) {
  expectMatch(
      {mlaSpec("bf16", 576, plainMla + R"(, "v_head_dim": 512)"), mlaShape(16, {1}, {150})});
}

TEST_P(SmallMla, CutBetweenCores) {
  Case call(narrow, mlaShape(24, {1}, {2200}, {.oriPageSize = 16, .cmpPageSize = 7}));
  addSinks(call);
  expectMatch(call);
}

TEST_P(SmallMla, ListsModsAndEmptyRows) {
  Shape shape =
      mlaShape(70, {2, 0, 1, 1}, {500, 9, 0, 6},
               {.oriTopk = 9, .cmpTopk = 70, .topkLengths = true, .usedQueries = {1, 0, 1, 1}});
  shape.spareTokens = 1;
  expectMatch({mlaSpec("f16", 128, csa + andMlaMod), shape});
}

TEST_P(SmallMla, QuantisedLatents) {
  const MlaShape listed{.oriPageSize = 16, .cmpPageSize = 2, .oriTopk = 20, .cmpTopk = 70};
  expectMatch({mlaSpec("bf16", 512, csa + R"(, "kv_format": "deepseek_v4")"),
               mlaShape(8, {1}, {400}, listed)});
  Case call(mlaSpec("bf16", 576, plainMla + R"(, "kv_format": "deepseek_v32")"),
            mlaShape(8, {1}, {75}, {.oriPageSize = 16}));
  expectMatch(call);
  call["ori_block_table"].set({0, 1}, 2e9);
  expectCaught(call, "ori_block_table");
}

// The long row is cut between cores, and the last has no key.
TEST_P(SmallMla, StatisticsLeaveOutTheSinks) {
  Case call(mlaSpec("f16", 128, plainMla + R"(, "statistics": true)"),
            mlaShape(40, {1, 1, 1}, {700, 30, 0}));
  addSinks(call);
  call["sinks"].set({3}, 60);
  expectMatch(call);
}

TEST_P(SmallMla, WildIndices) {
  Case call(narrow, mlaShape(8, {1, 1}, {40, 40}, {.oriPageSize = 16, .cmpTopk = 8}));
  call["cmp_sparse_indices"].set({0, 0, 1}, 2e9);
  call["ori_block_table"].set({0, 1}, 2e9);
  call["seqused_ori_kv"].set({1}, 2e9);
  call["cu_seqlens_q"].set({2}, 2e9);
  expectCaught(call, "ori_block_table");
}

TEST_P(SmallMla, ScaleAndWindowOfEachLaunch) {
  Case call(mlaSpec("f16", 128, R"("cmp_ratio": 4, "softmax_scale": "s", "ori_win_left": "left",
      "ori_win_right": "right", "scalars": {"s": 0.1, "left": 9, "right": 1})"),
            mlaShape(8, {3}, {150}, {.wholeCaches = true}));
  expectMatch(call);
  for (auto [scale, left, right] :
       {std::tuple<double, int64_t, int64_t>{0x1p-20, 0, 0}, {0.3, (1 << 29) - 1, (1 << 29) - 1}}) {
    call.scalars = {{"s", scale}, {"left", left}, {"right", right}};
    expectMatch(call);
  }
}

} // namespace
} // namespace lanewise::numeric
