// Bad input to a sparse MLA: what a launch refuses, and what only the device sees.
#include "tests/numeric/Mla.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(MlaFaults, allDevices());

Case served() {
  return {narrow, mlaShape(8, {2, 1, 3}, {3000, 40, 200},
                           {.oriPageSize = 16,
                            .cmpPageSize = 16,
                            .usedQueries = {2, 1, 3},
                            .cmpLens = {750, 10, 50},
                            .residuals = {0, 0, 0},
                            .wholeCaches = true})};
}

TEST_P(MlaFaults, UnsupportedKeysAreNamed) {
  Case call = served();
  for (auto [key, value] : {std::pair{"ori_mask_mode", "1"},
                            {"cmp_mask_mode", "4"},
                            {"layout_q", R"("PA_BBND")"},
                            {"layout_kv", R"("BNSD")"},
                            {"cmp_ratio", "0"}}) {
    call.json = mlaSpec("f16", 128, "\"" + std::string(key) + "\": " + value);
    expectRefused(call, key);
  }
}

TEST_P(MlaFaults, MissingTensorsAreNamed) {
  for (const char *name : {"cu_seqlens_q", "ori_block_table", "seqused_ori_kv", "cmp_kv"}) {
    Case call = served();
    call.tensors.erase(name);
    expectRefused(call, name);
  }
}

TEST_P(MlaFaults, AScaleOrASideOutOfRange) {
  Case call(mlaSpec("f16", 128, R"("softmax_scale": "s", "ori_win_right": "right",
                                   "scalars": {"s": 0.1, "right": 1})"),
            mlaShape(8, {3}, {150}));
  call.scalars = {{"s", 0.0}};
  expectRefused(call, "scalar 's' must be from 2^-20");
  call.scalars = {{"right", int64_t{-1}}};
  expectRefused(call, "scalar 'right' must be from 0");
}

TEST_P(MlaFaults, WildPages) {
  for (const std::string source : {"ori", "cmp"}) {
    Case call = served();
    for (double page : {-1.0, double(call[source + "_kv"].shape[0]), 0x1p21, least, most}) {
      SCOPED_TRACE(page);
      call[source + "_block_table"].set({1, 0}, page);
      expectCaught(call, source + "_block_table");
    }
  }
}

TEST_P(MlaFaults, WildLengths) {
  for (const char *name : {"seqused_q", "seqused_ori_kv", "seqused_cmp_kv", "cmp_residual_kv"}) {
    Case call = served();
    for (double length : {-1.0, 5000.0, least, most}) {
      SCOPED_TRACE(length);
      call[name].set({2}, length);
      expectCaught(call, name);
    }
  }
}

TEST_P(MlaFaults, WildLengthsOfDenseCaches) {
  for (const char *name : {"seqused_cmp_kv", "seqused_ori_kv"}) {
    Case call(mlaSpec("f16", 128, R"("cmp_ratio": 3, "ori_mask_mode": 0, "cmp_mask_mode": 0)"),
              mlaShape(8, Dims(4, 2), Dims(4, 90)));
    call.add(name, DType::I32, {most, -1, 91, least});
    expectCaught(call, name);
  }
}

TEST_P(MlaFaults, ADenseCompressedCacheThatIsTooShort) {
  Case call(mlaSpec("f16", 128, R"("cmp_ratio": 3)"), mlaShape(8, {2}, {90}));
  call.tensors.erase("seqused_ori_kv");
  call["cmp_kv"] = slice(call["cmp_kv"], 1, 0, 29);
  expectRefused(call, "'cmp_kv' must have an entry for every cmp_ratio = 3 tokens");
  call.add("seqused_cmp_kv", DType::I32, {29});
  expectMatch(call);
}

TEST_P(MlaFaults, WildStarts) {
  const std::string json =
      mlaSpec("f16", 128, R"("layout_q": "TND", "layout_kv": "TND", "cmp_ratio": 2)");
  for (auto [name, tensor] : {std::pair{"cu_seqlens_q", "q"},
                              {"cu_seqlens_ori_kv", "ori_kv"},
                              {"cu_seqlens_cmp_kv", "cmp_kv"}}) {
    Case call(json, mlaShape(8, {2, 1, 3}, {600, 40, 70}));
    for (const std::vector<double> &starts : wildStarts(double(call[tensor].shape[0]))) {
      SCOPED_TRACE(testing::PrintToString(starts));
      call.add(name, DType::I32, starts);
      expectCaught(call, name);
    }
  }
}

} // namespace
} // namespace lanewise::numeric
