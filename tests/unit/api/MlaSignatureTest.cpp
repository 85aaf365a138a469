#include "tests/unit/api/Launch.h"

namespace lanewise::test {
namespace {

std::string layouts(const std::string &q, const std::string &kv) {
  return R"("layout_q": ")" + q + R"(", "layout_kv": ")" + kv + R"("})";
}

/// Three sequences of two queries with four heads, and no source yet.
Launch mla(const std::string &q, const std::string &kv) {
  Launch launch(R"({"op": "sparse_mla", "dtype": "f16", "head_dim": 192, )" + layouts(q, kv),
                "sm_90a");
  if (q == "TND")
    launch.set("q", {6, 4, 192}).set("out", {6, 4, 128}).set("cu_seqlens_q", {4});
  else
    launch.set("q", {3, 2, 4, 192}).set("out", {3, 2, 4, 128});
  return launch;
}

Launch dense() {
  Launch launch = mla("BSND", "BSND");
  launch.set("ori_kv", {3, 50, 1, 192});
  return launch;
}

Launch packedMla() {
  Launch launch = mla("TND", "TND");
  launch.set("cmp_kv", {50, 1, 192}).set("cu_seqlens_cmp_kv", {4});
  return launch;
}

Launch pagedMla() {
  Launch launch = mla("TND", "PA_BBND");
  launch.set("ori_kv", {9, 16, 1, 192}).set("ori_block_table", {3, 5}).set("seqused_ori_kv", {3});
  launch.set("cmp_kv", {7, 3, 1, 192}).set("cmp_block_table", {3, 2});
  return launch;
}

Launch plan(const std::string &q, const std::string &kv) {
  Launch launch(R"({"op": "sparse_mla_metadata", )" + layouts(q, kv), "sm_90a");
  launch.set("metadata", {133, 5}).scalar("num_heads_q", 4);
  if (q == "TND")
    launch.set("cu_seqlens_q", {4});
  else
    launch.scalar("batch_size", 3).scalar("max_seqlen_q", 2);
  return launch;
}

TEST(MlaSignature, TakesEachForm) {
  Launch all = dense();
  all.set("cmp_kv", {3, 12, 1, 192}).set("lse", {3, 1, 2, 4}).set("sinks", {4});
  for (const std::string source : {"ori", "cmp"})
    all.set(source + "_sparse_indices", {3, 2, 1, 7})
        .set(source + "_topk_length", {3, 2, 1})
        .set("seqused_" + source + "_kv", {3});
  EXPECT_EQ(all.set("seqused_q", {3}).set("cmp_residual_kv", {3}).set("metadata", {2, 5}).verdict(),
            "");
  EXPECT_EQ(packedMla().set("seqused_ori_kv", {3}).set("lse", {1, 6, 4}).verdict(), "");
  EXPECT_EQ(pagedMla().set("cmp_sparse_indices", {6, 1, 0}).set("metadata", {4097, 5}).verdict(),
            "");
  EXPECT_EQ(mla("BSND", "TND").set("ori_kv", {50, 1, 192}).set("cu_seqlens_ori_kv", {4}).verdict(),
            "");
}

TEST(MlaSignature, RefusesATensorWithoutTheOneThatItServes) {
  const auto expectNeeds = [](Launch launch, const std::string &name, const Sizes &sizes,
                              const std::string &needed) {
    EXPECT_TRUE(
        refuses(launch.set(name, sizes), "'" + name + "' is given, but '" + needed + "' is not"));
  };
  expectNeeds(dense(), "cmp_sparse_indices", {3, 2, 1, 7}, "cmp_kv");
  expectNeeds(dense(), "ori_topk_length", {3, 2, 1}, "ori_sparse_indices");
  expectNeeds(dense(), "cmp_residual_kv", {3}, "cmp_kv");
  expectNeeds(dense(), "seqused_cmp_kv", {3}, "cmp_kv");
  expectNeeds(packedMla(), "cu_seqlens_ori_kv", {4}, "ori_kv");
  EXPECT_TRUE(
      refuses(pagedMla().drop("cmp_kv"), "'cmp_block_table' is given, but 'cmp_kv' is not"));
}

TEST(MlaSignature, NamesWhatIsMissing) {
  EXPECT_TRUE(refuses(dense().drop("ori_kv"), "'ori_kv' is missing, and so is 'cmp_kv'"));
  EXPECT_TRUE(refuses(packedMla().drop("cu_seqlens_cmp_kv"),
                      "'cu_seqlens_cmp_kv' is missing: layout_kv 'TND' needs it when 'cmp_kv'"));
  EXPECT_TRUE(refuses(pagedMla().drop("ori_block_table"), "'ori_block_table' is missing"));
  EXPECT_TRUE(refuses(pagedMla().drop("seqused_ori_kv"), "'seqused_ori_kv' is missing"));
  Launch compressed = pagedMla();
  EXPECT_EQ(compressed.drop("ori_kv").drop("ori_block_table").verdict(), "");
  EXPECT_TRUE(refuses(compressed.drop("seqused_ori_kv"), "'seqused_cmp_kv' is missing"));
  EXPECT_EQ(compressed.set("seqused_cmp_kv", {3}).verdict(), "");
}

TEST(MlaSignature, NamesATensorOfAnotherLayout) {
  for (const char *name : {"ori_block_table", "cu_seqlens_ori_kv", "cu_seqlens_q"})
    EXPECT_NE(dense().set(name, {4}).verdict().find(name), std::string::npos) << name;
}

TEST(MlaSignature, RefusesWrongShapes) {
  const std::vector<std::tuple<Launch (*)(), std::string, Sizes, std::string>> faults = {
      {dense, "ori_kv", {3, 50, 2, 192}, "must have one kv head on axis 2"},
      {dense, "ori_kv", {2, 50, 1, 192}, "must have q's batch size on axis 0"},
      {dense, "ori_kv", {3, 50, 1, 128}, "must have head_dim = 192"},
      {dense, "out", {3, 2, 4, 192}, "must have v_head_dim = 128"},
      {dense, "out", {3, 2, 5, 128}, "must have q's head count"},
      {dense, "lse", {3, 1, 4, 2}, "must have q's length on axis 2"},
      {dense, "sinks", {1}, "must have q's head count"},
      {dense, "seqused_q", {4}, "must have q's batch size"},
      {dense, "ori_sparse_indices", {3, 1, 1, 7}, "must have q's length on axis 1"},
      {dense, "metadata", {1, 5}, "must have the shape (cores + 1, 5), for 1 to 4096 cores"},
      {dense, "metadata", {4098, 5}, "must have the shape"},
      {dense, "metadata", {37, 9}, "must have the shape"},
      {packedMla, "cmp_kv", {50, 2, 192}, "must have one kv head on axis 1"},
      {packedMla, "cu_seqlens_cmp_kv", {3}, "must have batch + 1 entries"},
      {packedMla, "cmp_sparse_indices", {6, 2, 7}, "must have one kv head on axis 1"},
      {pagedMla, "cmp_kv", {7, 0, 1, 192}, "must have a page size of at least 1"},
      {pagedMla, "cmp_block_table", {4, 2}, "must have the batch size"}};
  for (const auto &[make, name, sizes, cause] : faults)
    EXPECT_TRUE(refuses(make().set(name, sizes), "'" + name + "' " + cause));
  EXPECT_TRUE(refuses(dense().set("metadata", {3, 5}, {8, 1}), "'metadata' must be dense"));
  EXPECT_TRUE(refuses(dense().set("ori_kv", {3, 50, 1, 192}, {}, 2),
                      "'ori_kv' must start at a multiple of 16"));
}

TEST(MlaPlanSignature, TakesIntegersInPlaceOfShapes) {
  EXPECT_EQ(plan("BSND", "BSND").scalar("cmp_topk", 7).set("cmp_topk_length", {3, 2, 1}).verdict(),
            "");
  EXPECT_EQ(plan("TND", "PA_BBND").set("seqused_ori_kv", {3}).scalar("max_seqlen_q", 2).verdict(),
            "");
  EXPECT_EQ(plan("TND", "TND").scalar("has_ori_kv", 0).set("cu_seqlens_cmp_kv", {4}).verdict(), "");
}

TEST(MlaPlanSignature, NamesEachFault) {
  const auto plain = [] { return plan("BSND", "BSND"); };
  EXPECT_EQ(plain().scalar("has_ori_kv", 0).scalar("has_cmp_kv", 0).verdict(),
            "scalar 'has_ori_kv' is 0, and so is 'has_cmp_kv': at least one must be 1; it is 0");
  EXPECT_EQ(plain().scalar("has_cmp_kv", 0).scalar("cmp_topk", 7).verdict(),
            "scalar 'cmp_topk' must be 0 when 'has_cmp_kv' is 0; it is 7");
  Launch huge = plain();
  for (const char *name : {"batch_size", "max_seqlen_q", "num_heads_q"})
    huge.scalar(name, 1 << 29);
  EXPECT_TRUE(huge.verdict().starts_with("scalar 'batch_size' is too large"));
  EXPECT_TRUE(refuses(plain().set("seqused_q", {2}), "'seqused_q' must have 'batch_size'"));
  EXPECT_TRUE(refuses(plain().set("ori_topk_length", {3, 2, 1}),
                      "'ori_topk_length' is given, but 'ori_topk' is 0"));
  EXPECT_TRUE(refuses(plain().scalar("ori_topk", 7).set("ori_topk_length", {3, 1, 1}),
                      "'ori_topk_length' must have 'max_seqlen_q' on axis 1"));
  EXPECT_TRUE(
      refuses(plan("TND", "TND").set("cu_seqlens_ori_kv", {4}),
              "'cu_seqlens_cmp_kv' is missing: layout_kv 'TND' needs it when 'has_cmp_kv'"));
  EXPECT_TRUE(refuses(plan("TND", "PA_BBND"), "'seqused_ori_kv' is missing"));
}

} // namespace
} // namespace lanewise::test
