#include "tests/unit/frontend/Specs.h"

#include <cmath>

namespace lanewise::test {
namespace {

Spec mlaSpec(const std::string &members, int headDim = 512) {
  return parseSpec(R"({"op": "sparse_mla", "dtype": "bf16", "head_dim": )" +
                       std::to_string(headDim) + (members.empty() ? "" : ", " + members) + "}",
                   "s.json");
}

Spec planSpec(const std::string &members) {
  return parseSpec(R"({"op": "sparse_mla_metadata", )" + members + "}", "s.json");
}

constexpr auto reachKeys = std::to_array<const char *>(
    {R"("cmp_ratio": 4)", R"("ori_mask_mode": 0)", R"("ori_mask_mode": 3)", R"("cmp_mask_mode": 0)",
     R"("ori_win_left": 0)", R"("ori_win_right": 0)", R"("layout_q": "TND")",
     R"("layout_kv": "TND")", R"("layout_kv": "PA_BBND")"});

void expectChanges(const Spec &changed, const Spec &plain) {
  const std::string normal = normalise(changed);
  EXPECT_NE(normal, normalise(plain));
  EXPECT_EQ(normalise(parseSpec(normal, "normal")), normal);
}

TEST(MlaSpec, FillsInDefaults) {
  EXPECT_EQ(normalise(mlaSpec(R"("example": {"has_cmp_kv": 0, "cmp_topk": 0})", 256)),
            normalise(mlaSpec(R"("v_head_dim": 256, "softmax_scale": 0.0625, "cmp_ratio": 1,
                "ori_mask_mode": 4, "cmp_mask_mode": 3, "ori_win_left": -1, "ori_win_right": -1,
                "layout_q": "BSND", "layout_kv": "BSND", "score_mod": null)",
                              256)));
  EXPECT_EQ(mlaSpec("", 576)[key::vHeadDim], 512);
  EXPECT_EQ(mlaSpec("", 448)[key::vHeadDim], 384);
  EXPECT_EQ(mlaSpec("", 576)[key::scale], 1 / std::sqrt(576));
}

TEST(MlaSpec, EveryKeyChangesTheNormalForm) {
  for (const char *key : reachKeys) {
    expectChanges(mlaSpec(key), mlaSpec(""));
    expectChanges(planSpec(key), planSpec(R"("cmp_ratio": 1)"));
  }
  for (const char *key : {R"("v_head_dim": 128)", R"("softmax_scale": 1)", R"("score_mod": "kv")",
                          R"("scalars": {"k": 1})"})
    expectChanges(mlaSpec(key), mlaSpec(""));
}

TEST(MlaSpec, TakesTheScaleAndTheWindowFromScalars) {
  const std::string scalars = R"("scalars": {"s": 0.5, "w": 7})";
  for (const char *key : {R"(, "ori_win_left": "w")", R"(, "ori_win_right": "w")"}) {
    expectChanges(mlaSpec(scalars + key), mlaSpec(scalars));
    expectChanges(planSpec(scalars + key), planSpec(scalars));
    const std::string causal = scalars + R"(, "ori_mask_mode": 3)";
    EXPECT_EQ(normalise(mlaSpec(causal + key)), normalise(mlaSpec(causal)));
  }
  expectChanges(mlaSpec(scalars + R"(, "softmax_scale": "s")"), mlaSpec(scalars));
}

TEST(MlaSpec, DropsASideThatHidesNothing) {
  EXPECT_EQ(normalise(mlaSpec(R"("ori_win_left": 9223372036854775807)")), normalise(mlaSpec("")));
  EXPECT_EQ(normalise(mlaSpec(R"("ori_mask_mode": 3, "ori_win_left": 7, "ori_win_right": 7)")),
            normalise(mlaSpec(R"("ori_mask_mode": 3)")));
}

TEST(MlaSpec, NamesEachFault) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("ori_mask_mode": 1)",
       "ori_mask_mode: must be 0 (no mask), 3 (causal) or 4 (a window), but is 1"},
      {R"("ori_mask_mode": 4294967299)", "but is 4294967299"},
      {R"("cmp_mask_mode": 4)", "cmp_mask_mode: must be 0 (no mask) or 3 (causal), but is 4"},
      {R"("layout_q": "PA_BBND")", "layout_q: must be 'BSND' or 'TND', but is 'PA_BBND'"},
      {R"("layout_kv": "BNSD")", "layout_kv: must be 'BSND', 'TND' or 'PA_BBND', but is 'BNSD'"},
      {R"("cmp_ratio": 0)", "cmp_ratio: must be an integer from 1 to 536870912, but is 0"},
      {R"("cmp_ratio": 2.5)", "cmp_ratio: must be an integer from 1"},
      {R"("ori_win_left": -2)", "ori_win_left: must be an integer from 0, or -1 for an open side"},
      {R"("ori_win_right": "0")",
       "ori_win_right: must be a number, or the name of one of the spec's scalars"},
      {R"("v_head_dim": 192)", "v_head_dim: must be a multiple of 128 up to 512 and head_dim"},
      {R"("softmax_scale": 1e39)", "softmax_scale: must be a number that is finite in float32"},
      {R"("mask_mod": "True")", "'mask_mod' belongs to op 'attention', not to 'sparse_mla'"},
      {R"("scalars": {"metadata": 1})", "'metadata' is reserved: it is an argument of the op"},
      {R"("example": {"ori_page_size": 0})", "ori_page_size: must be an integer from 1"},
      {R"("example": {"has_cmp_kv": 2})", "has_cmp_kv: must be an integer from 0 to 1"}};
  for (const auto &fault : cases) {
    const std::string error = errorOf([&] { mlaSpec(fault.first); });
    EXPECT_NE(error.find(fault.second), std::string::npos) << error;
  }
  EXPECT_EQ(errorOf([] { mlaSpec("", 640); }),
            "s.json: head_dim: must be a multiple of 64 from 128 to 576, but is 640");
  EXPECT_NE(errorOf([] { mlaSpec(R"("v_head_dim": 256)", 192); }), "no error");
  EXPECT_EQ(errorOf([] { planSpec(R"("softmax_scale": 1)"); }),
            "s.json: the key 'softmax_scale' belongs to op 'sparse_mla', not to "
            "'sparse_mla_metadata'");
}

} // namespace
} // namespace lanewise::test
