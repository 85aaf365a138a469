// Paged caches: page sizes, arrangements, head dims and e4m3.
#include "tests/numeric/Numeric.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Paged, allDevices());

TEST_P(Paged, LengthsAroundPageAndTileEdges) {
  const Dims lengths = {0, 1, 15, 16, 17, 63, 64, 65, 127, 128, 129, 257};
  for (int64_t qLen : {1, 70})
    expectMatch({sharpSpec(paged), decode(2, 1, qLen, lengths)});
}

TEST_P(Paged, PageSizes) {
  for (const char *keys :
       {R"("layout": "packed", "page_size": 1, "causal": true)",
        R"("layout": "bhsd", "page_size": 3)", R"("layout": "bhsd", "page_size": 32)",
        R"("layout": "packed", "page_size": 64, "causal": true)",
        R"("layout": "bshd", "page_size": 256, "causal": true)"})
    for (int64_t qLen : {1, 140})
      expectMatch({sharpSpec(keys), decode(4, 2, qLen, {700, 256, 2})});
}

TEST_P(Paged, PageOrderChangesNoBit) {
  for (int64_t qLen : {1, 100}) {
    Shape shape = decode(4, 2, qLen, {300});
    Case first(sharpSpec(paged), shape);
    shape.pageSeed = 7;
    Case second(sharpSpec(paged), shape);
    ASSERT_FALSE(std::ranges::equal(first["block_table"].memory(), second["block_table"].memory()));
    expectMatch(first);
    launch(second);
    for (const char *name : {"out", "lse"})
      expectEqualBits(first[name], second[name]);
  }
}

TEST_P(Paged, RowsSharePages) {
  for (int64_t qLen : {1, 70}) {
    Case call(sharpSpec(paged), decode(4, 2, qLen, {300, 200, 150}));
    const HostTensor prefix = slice(call["block_table"], 1, 0, 9);
    copy(gather(prefix, {0, 0, 0}), prefix);
    call["block_table"].set({1, 10}, prefix.get({0, 2})); // One row uses a page twice.
    expectMatch(call);
  }
}

TEST_P(Paged, KeysAndValuesInOneTensor) {
  for (int64_t qLen : {1, 70}) {
    Shape shape = decode(4, 2, qLen, {300, 41});
    shape.fusedKv = true;
    expectMatch({sharpSpec(paged), shape});
  }
}

TEST_P(Paged, StridedCachesAndTable) {
  for (int64_t qLen : {1, 70}) {
    Case call(sharpSpec(paged), decode(4, 2, qLen, {300, 41}));
    call["k"] = rearranged(call["k"], {0, 2, 1, 3}, 0);
    call["v"] = rearranged(call["v"], {2, 1, 0, 3}, 8);
    call["block_table"] = rearranged(call["block_table"], {0, 1}, 3);
    expectMatch(call);
  }
}

TEST_P(Paged, FreedPagesBehindTheWindow) {
  const Dims lengths = {1700, 613, 357, 90};
  for (int64_t qLen : {1, 5, 150}) {
    // The keys behind every window are NaN already.
    Case call(sharpSpec(paged + R"(, "window": [100, null])"), decode(4, 2, qLen, lengths));
    expectMatch(call);
    for (int64_t b = 0; b < 4; ++b)
      for (int64_t page = 0; (page + 1) * 16 <= lengths[b] - qLen - 100; ++page)
        call["block_table"].set({b, page}, page % 2 ? -1 : 2e9);
    expectMatch(call);
  }
}

TEST_P(Paged, ProductionShapes) {
  expectMatch({specOf("bf16", 256, chunked), ragged(4, 1, {17}, {32})});
  expectMatch({specOf("bf16", 256, chunked), ragged(4, 1, {17}, {17})});
  expectMatch({specOf("bf16", 256, paged), decode(4, 1, 1, {45455})});
  expectMatch({specOf("bf16", 256, packed), ragged(4, 1, {2048, 2048}, {2048, 2048})});
}

std::vector<Param> headDims() {
  std::vector<Param> params;
  for (const Param &param : allDevices()) {
    for (int dim = 8; dim <= 256; dim += 8)
      if (param.device.starts_with("cuda") || dim == 8 || dim == 40 || dim == 136 || dim == 256)
        params.push_back({param.device, "d" + std::to_string(dim),
                          specOf(dim % 24 == 16 && dim != 256 ? "f16" : "bf16", dim, chunked)});
    params.push_back(
        {param.device, "d192_128", specOf("bf16", 192, chunked + R"(, "v_head_dim": 128)")});
  }
  return params;
}

NUMERIC_SUITE(PagedHeadDims, headDims());

TEST_P(PagedHeadDims, MatchReference) {
  for (const Dims &qLens : {Dims{1, 1}, Dims{2, 70}})
    expectMatch({GetParam().spec, ragged(4, 2, qLens, {530, 75})});
}

NUMERIC_SUITE(E4m3, allDevices());

TEST_P(E4m3, OneScaleAndOneAHead) {
  for (bool scalePerHead : {false, true}) {
    for (int64_t qLen : {1, 70}) {
      Shape shape = decode(6, 3, qLen, {900, 77, 0});
      shape.scalePerHead = scalePerHead;
      expectMatch({sharpSpec(paged + andE4m3), shape});
    }
  }
}

TEST_P(E4m3, StridedScalesAndFusedCache) {
  Shape shape = decode(6, 3, 2, {200, 77});
  shape.fusedKv = true;
  Case call(sharpSpec(paged + andE4m3), shape);
  HostTensor scales(DType::F32, {3}, {5}, 1);
  copy(call["k_scale"], scales);
  call["k_scale"] = scales;
  call["v_scale"] = slice(call["v_scale"], 0, 1, 2);
  expectMatch(call);
}

TEST_P(E4m3, EveryCodeIsReadExactly) {
  // With one key the output is its value. The four heads hold all 254 finite codes.
  Case call(sharpSpec(paged + andE4m3), decode(4, 4, 1, {1}));
  const auto page = int64_t(call["block_table"].get({0, 0}));
  for (int64_t code = 0; code < 256; ++code)
    *call["v"].at({page, 0, code / 64, code % 64}) = std::byte(code % 128 == 127 ? 0 : code);
  call["v_scale"].fill(0.5);
  launch(call);
  for (int64_t h = 0; h < 4; ++h)
    for (int64_t d = 0; d < 64; ++d)
      ASSERT_NEAR(call["out"].get({0, 0, h, d}), call["v"].get({page, 0, h, d}) / 2,
                  1e-6 * std::abs(call["v"].get({page, 0, h, d})));
}

TEST_P(E4m3, ScoreModSeesScaledScores) {
  const std::string json =
      specOf("bf16", 128, chunked + andE4m3 + R"j(, "score_mod": "2 * tanh(score / 2)")j");
  for (const Dims &qLens : {Dims{1, 1}, Dims{1, 140}})
    expectMatch({json, ragged(4, 2, qLens, {600, 200})});
}

TEST_P(E4m3, ScalesForEachSequence) {
  Case call(sharpSpec(packed + andE4m3), ragged(4, 2, {1, 2}, {60, 77}));
  call.add("k_scale", DType::F32, {0.01, 0.02, 0.005, 0.015});
  call.add("v_scale", DType::F32, {0.02, 0.01, 0.04, 0.03});
  expectMatch(call);
}

TEST_P(E4m3, Unpaged) {
  for (int64_t qLen : {1, 70}) {
    expectMatch({specOf("bf16", 72, causal + andE4m3), decode(4, 2, qLen, {600, 77})});
    expectMatch({sharpSpec(packed + andE4m3), ragged(4, 2, {qLen, 2}, {600, 77})});
  }
}

} // namespace
} // namespace lanewise::numeric
