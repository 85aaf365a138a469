#include "tests/unit/api/Launch.h"

namespace lanewise::test {
namespace {

/// Valid arguments for attention with head dims 64 and 128, until a test changes them.
struct Call : Launch {
  explicit Call(const std::string &extraKeys = "", const char *target = "sm_90a")
      : Launch(R"({"op": "attention", "dtype": "bf16", "head_dim": 64, "v_head_dim": 128)" +
                   extraKeys + "}",
               target) {
    shape(2, 6, 2, 10, 20);
  }

  Launch &shape(int64_t batch, int64_t qHeads, int64_t kvHeads, int64_t qLen, int64_t kvLen) {
    set("q", {batch, qHeads, qLen, 64}).set("out", {batch, qHeads, qLen, 128});
    return set("k", {batch, kvHeads, kvLen, 64}).set("v", {batch, kvHeads, kvLen, 128});
  }
};

Call withBias(const std::string &declaration) {
  return Call(R"(, "aux": {"bias": {"dtype": "bf16", )" + declaration + "}}");
}

TEST(Signature, TakesWhatTheKernelsHandle) {
  EXPECT_EQ(Call().verdict(), "");
  EXPECT_EQ(Call().shape(0, 6, 2, 10, 20).verdict(), "");
  EXPECT_EQ(Call().shape(2, 6, 2, 0, 0).verdict(), "");
  EXPECT_EQ(Call().shape(65536, 32, 1, 1, 1 << 20).verdict(), "");
  EXPECT_EQ(Call().set("k", {2, 2, 20, 64}, {0, 64, 384, 1}).verdict(), "");
  EXPECT_EQ(Call().shape(1, 6, 2, 10, 20).set("q", {1, 6, 10, 64}, {-3, 640, 64, 1}).verdict(), "");
  EXPECT_EQ(
      Call().set("lse", {2, 6, 10}, {60, 1, 6}).set("sinks", {6}).set("kv_lens", {2}).verdict(),
      "");
  EXPECT_EQ(Call("", "cpu").set("q", {2, 6, 10, 64}, {3900, 650, 65, 1}, 2).verdict(), "");
}

TEST(Signature, RefusesShapesThatDisagree) {
  EXPECT_TRUE(refuses(Call().set("q", {2, 6, 10, 32}), "'q' must have head_dim = 64 on axis 3"));
  EXPECT_TRUE(refuses(Call().set("v", {2, 2, 20, 64}), "'v' must have v_head_dim = 128"));
  EXPECT_TRUE(refuses(Call().set("k", {1, 2, 20, 64}), "'k' must have q's batch size"));
  EXPECT_TRUE(refuses(Call().shape(2, 6, 4, 10, 20), "'k' must have a head count that divides"));
  EXPECT_TRUE(refuses(Call().shape(2, 6, 0, 10, 20), "'k' must have at least one head"));
  EXPECT_TRUE(refuses(Call().set("v", {2, 1, 20, 128}), "'v' must have k's head count"));
  EXPECT_TRUE(refuses(Call().set("v", {2, 2, 21, 128}), "'v' must have k's length on axis 2"));
  EXPECT_TRUE(refuses(Call().set("out", {2, 6, 9, 128}), "'out' must have q's length"));
  EXPECT_TRUE(refuses(Call().set("lse", {2, 10, 6}), "'lse' must have q's head count"));
  EXPECT_TRUE(refuses(Call().set("sinks", {2}), "'sinks' must have q's head count"));
  EXPECT_TRUE(refuses(Call().set("kv_lens", {3}), "'kv_lens' must have q's batch size"));
  EXPECT_TRUE(refuses(Call().shape(1, 1, 1, 1, lw::maxExtent + 1), "'k' must have no size above"));
  EXPECT_EQ(Call().shape(1 << 15, 1 << 14, 1, 1, 1).verdict(), "");
  EXPECT_TRUE(refuses(Call().shape(1 << 15, 1 << 14, 1, 2, 1), "'q' is too large: tokens * heads"));
}

TEST(Signature, FollowsTheLayout) {
  const std::string bshd = R"(, "layout": "bshd")";
  EXPECT_EQ(Call(bshd).shape(2, 10, 20, 6, 2).set("lse", {2, 6, 10}).verdict(), "");
  EXPECT_TRUE(refuses(Call(bshd), "'k' must have a head count that divides q's on axis 2"));
}

TEST(Signature, RefusesStridesAndAddresses) {
  const Sizes k = {2, 2, 20, 64};
  EXPECT_TRUE(refuses(Call().set("k", k, {8, 8, 8, 2}), "'k' must have a last stride of 1"));
  EXPECT_TRUE(refuses(Call().set("k", k, {8, -8, 8, 1}), "'k' must have no negative stride"));
  EXPECT_TRUE(
      refuses(Call().set("k", k, {8, 8, 68, 1}), "'k' must have strides, but for the last"));
  EXPECT_TRUE(refuses(Call().set("k", k, {1LL << 39, 8, 8, 1}), "'k' must have strides below"));
  EXPECT_TRUE(refuses(Call().set("k", k, {}, 8), "'k' must start at a multiple of 16 bytes"));
  EXPECT_TRUE(refuses(Call().set("sinks", {6}, {2}), "'sinks' must have a last stride of 1"));
}

TEST(Signature, HoldsAnAuxTensorToItsDeclaration) {
  Call dense = withBias(R"("shape": [3, "?*4"])");
  EXPECT_TRUE(refuses(dense, "'bias' is missing"));
  EXPECT_EQ(dense.set("bias", {3, 12}).verdict(), "");
  EXPECT_TRUE(refuses(dense.set("bias", {3, 0}), "'bias' must not be empty"));
  EXPECT_TRUE(refuses(dense.set("bias", {4, 12}), "'bias' must have size 3 on axis 0"));
  EXPECT_TRUE(
      refuses(dense.set("bias", {3, 10}), "'bias' must have a size that is a multiple of 4"));
  EXPECT_TRUE(refuses(dense.set("bias", {3, 12}, {16, 1}), "'bias' must be row-major and dense"));

  Call strided = withBias(R"("shape": ["?", "?"], "strides": ["?*8", 1])");
  EXPECT_EQ(strided.set("bias", {3, 5}, {0, 1}).verdict(), "");
  EXPECT_EQ(strided.set("bias", {1, 1}, {3, 7}).verdict(), "");
  EXPECT_TRUE(refuses(strided.set("bias", {3, 5}), "'bias' must have a stride that is a multiple"));
  EXPECT_TRUE(refuses(strided.set("bias", {3, 5}, {16, 2}), "'bias' must have stride 1 on axis 1"));
}

TEST(Signature, AlignsAnAuxTensorToTheRunItPromises) {
  const std::vector<std::pair<std::string, Sizes>> startsThatFit = {
      {R"("shape": ["?", 64])", {0}},
      {R"("shape": ["?", "?*4"])", {0, 8}},
      {R"("shape": ["?", "?"])", {0, 2, 4, 6, 8, 10, 12, 14}},
      {R"("shape": ["?", 64], "offset": 11)", {6}},
      {R"("shape": ["?", 64], "offset": "?*2")", {0, 4, 8, 12}},
      {R"("shape": ["?", 64], "strides": ["?*4", 1])", {0, 8}}};
  for (const auto &[declaration, expected] : startsThatFit) {
    Call call = withBias(declaration);
    Sizes fit;
    for (int64_t start = 0; start < 16; ++start)
      if (call.set("bias", {3, 64}, {}, start).verdict().empty())
        fit.push_back(start);
    EXPECT_EQ(fit, expected) << declaration;
  }
}

TEST(Signature, HasTheScalars) {
  const Call call(R"(, "scalars": {"cap": 0.5, "span": -3})");
  std::map<std::string, Number> defaults;
  for (const ScalarParam &scalar : call.signature.scalars)
    defaults[scalar.name] = scalar.fallback;
  const int64_t zero = 0;
  EXPECT_EQ(defaults, (std::map<std::string, Number>{{"cap", 0.5},
                                                     {"span", int64_t{-3}},
                                                     {"max_seqlen_q", zero},
                                                     {"max_seqlen_kv", zero},
                                                     {"partition_size", zero}}));
}

TEST(Signature, BoundsTheLaunchScalars) {
  for (const std::string name : {"max_seqlen_q", "max_seqlen_kv", "partition_size"}) {
    const std::string error = "scalar '" + name + "' must be " +
                              (name == "partition_size" ? "a multiple of 16 " : "") +
                              "from 0 to 536870912; it is ";
    EXPECT_EQ(Call().scalar(name, lw::maxExtent).verdict(), "");
    EXPECT_EQ(Call().scalar(name, -16).verdict(), error + "-16");
    EXPECT_EQ(Call().scalar(name, lw::maxExtent + 16).verdict(), error + "536870928");
  }
  EXPECT_EQ(Call().scalar("max_seqlen_q", 17).verdict(), "");
  EXPECT_EQ(Call().scalar("partition_size", 24).verdict(),
            "scalar 'partition_size' must be a multiple of 16 from 0 to 536870912; it is 24");
}

} // namespace
} // namespace lanewise::test
