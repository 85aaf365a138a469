// New keys and values written into a cache.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Append, allDevices());

const Shape newTokens = decode(6, 2, 19, {19, 100, 48});

TEST_P(Append, DenseCaches) {
  for (const std::string &json :
       {sharpSpec("", "append"),
        specOf("bf16", 192, R"("layout": "bshd", "v_head_dim": 128)" + andInterleaved, "append")})
    for (const Shape &shape : {newTokens, decode(2, 2, 1, {1, 33}), decode(2, 1, 0, {5})})
      expectMatch({json, shape});
}

TEST_P(Append, PagesOfThree) {
  expectMatch({specOf("f16", 72, R"("page_size": 3)" + andHalves, "append"), newTokens});
}

TEST_P(Append, PackedTokens) {
  Shape shape = ragged(4, 2, {0, 1, 150, 0, 17, 1}, {0, 16, 150, 9, 33, 17});
  shape.spareTokens = 5;
  expectMatch({sharpSpec(packedRows + andInterleaved, "append"), shape});
}

TEST_P(Append, RotatesSomeOrAllColumns) {
  for (const std::string &keys : {pagedRows + andHalves, packedRows + andInterleaved}) {
    for (int64_t rotaryDim : {16, 48, 64}) {
      for (bool rotateQ : {false, true}) {
        Shape shape = newTokens;
        shape.rotaryDim = rotaryDim;
        shape.rotateQ = rotateQ;
        expectMatch({sharpSpec(keys, "append"), shape});
      }
    }
  }
}

TEST_P(Append, RotatesQueriesInPlaceAndAtTheStart) {
  for (const std::string &keys : {pagedRows + andHalves, packedRows + andInterleaved}) {
    for (int64_t atStart : {0, 1}) {
      Case call(sharpSpec(keys, "append"), newTokens);
      call.scalars["rotate_q_at_start"] = atStart;
      call["q_out"] = call["q"];
      expectMatch(call);
    }
  }
}

TEST_P(Append, FusedCacheAndStridedInputs) {
  Shape shape = newTokens;
  shape.fusedKv = true;
  Case call(sharpSpec(pagedRows + andHalves, "append"), shape);
  for (const char *name : {"k_new", "q"})
    call[name] = rearranged(call[name], {0, 1, 2, 3}, 8);
  for (const char *name : {"v_new", "q_out"})
    call[name] = rearranged(call[name], {2, 0, 1, 3}, 0);
  for (const char *name : {"rotary_cos", "block_table"})
    call[name] = rearranged(call[name], {0, 1}, 8);
  expectMatch(call);
}

TEST_P(Append, SkipsIdleRows) {
  Case call(sharpSpec(pagedRows + andHalves, "append"), decode(2, 2, 1, {20, 33}));
  const harness::Tensors before = harness::snapshot(call.spec, call.tensors);
  call["kv_lens"].fill(0);
  launch(call);
  for (const char *name : {"k", "v"})
    expectEqualBits(call[name], before.at(name));
}

TEST_P(Append, E4m3WithOneScaleAndOneAHead) {
  for (bool scalePerHead : {false, true}) {
    Shape shape = newTokens;
    shape.scalePerHead = scalePerHead;
    expectMatch({sharpSpec(pagedRows + andHalves + andE4m3, "append"), shape});
  }
}

TEST_P(Append, E4m3RoundsToEvenAndSaturates) {
  const std::vector<std::pair<double, double>> stored = {
      {17, 16},   {19, 20},     {17.25, 18},  {464, 448},
      {1e4, 448}, {-inf, -448}, {0x1p-10, 0}, {0x3p-10, 0x1p-8}};
  Case call(sharpSpec(pagedRows + andHalves + andE4m3, "append"), decode(1, 1, 1, {1}));
  call["v_scale"].fill(2);
  call["v_new"].generate([&](const Dims &, int64_t d) { return 2 * stored[d % 8].first; });
  launch(call);
  const auto page = int64_t(call["block_table"].get({0, 0}));
  for (int64_t d = 0; d < 64; ++d)
    EXPECT_EQ(call["v"].get({page, 0, 0, d}), stored[d % 8].second) << stored[d % 8].first;
}

} // namespace
} // namespace lanewise::numeric
