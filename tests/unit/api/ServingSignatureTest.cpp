#include "tests/unit/api/Launch.h"

namespace lanewise::test {
namespace {

Launch launchOf(const std::string &op, const std::string &keys) {
  return {R"({"dtype": "bf16", "head_dim": 64, "op": ")" + op + '"' + keys + "}", "sm_90a"};
}

Launch packed() {
  Launch launch = launchOf("attention", R"(, "layout": "packed")");
  launch.set("q", {10, 6, 64}).set("out", {10, 6, 64}).set("cu_seqlens_q", {4});
  launch.set("k", {20, 2, 64}).set("v", {20, 2, 64}).set("cu_seqlens_kv", {4});
  return launch;
}

/// Three packed sequences over nine pages, with the two tensors of tokens that are named.
Launch paged(const std::string &op, const std::string &keys, const char *first,
             const char *second) {
  Launch launch = launchOf(op, R"(, "layout": "packed", "page_size": 16)" + keys);
  launch.set(first, {10, 2, 64}).set(second, {10, 2, 64}).set("cu_seqlens_q", {4});
  launch.set("k", {9, 16, 2, 64}).set("v", {9, 16, 2, 64});
  launch.set("block_table", {3, 5}).set("kv_lens", {3});
  return launch;
}

Launch chunked(const std::string &keys = "") { return paged("attention", keys, "q", "out"); }
Launch append(const std::string &keys = "") { return paged("append", keys, "k_new", "v_new"); }

Launch rotary() {
  Launch launch = append(R"(, "rotary": "halves")");
  launch.set("rotary_cos", {99, 16}).set("rotary_sin", {99, 16});
  launch.set("q", {10, 6, 64}).set("q_out", {10, 6, 64});
  return launch;
}

Launch merge() {
  Launch launch = launchOf("merge", "");
  launch.set("out_a", {2, 3, 5, 64}).set("out_b", {2, 3, 5, 64}).set("out", {2, 3, 5, 64});
  launch.set("lse_a", {2, 3, 5}).set("lse_b", {2, 3, 5});
  return launch;
}

Launch e4m3() {
  Launch launch = chunked(R"(, "kv_dtype": "e4m3")");
  launch.set("k_scale", {1}).set("v_scale", {2}, {3});
  return launch;
}

/// One wrong tensor, and its error after its name.
struct Fault {
  std::string tensor;
  Sizes sizes;
  std::string cause;
  Sizes strides;
};

void expectRefused(Launch (*valid)(), const std::vector<Fault> &faults) {
  EXPECT_EQ(valid().verdict(), "");
  for (const auto &[tensor, sizes, cause, strides] : faults)
    EXPECT_TRUE(refuses(valid().set(tensor, sizes, strides), "'" + tensor + "' " + cause)) << cause;
}

TEST(Signature, OfPackedAttention) {
  expectRefused(packed, {{"q", {1, 10, 6, 64}, "must have rank 3"},
                         {"q", {1 << 20, 1 << 10, 64}, "is too large: tokens * heads"},
                         {"out", {9, 6, 64}, "must have q's length on axis 0"},
                         {"out", {10, 2, 64}, "must have q's head count on axis 1"},
                         {"v", {21, 2, 64}, "must have k's length on axis 0"},
                         {"lse", {10, 6}, "must have q's head count on axis 0"},
                         {"lse", {6, 9}, "must have q's length on axis 1"},
                         {"cu_seqlens_q", {0}, "must have batch + 1 entries"},
                         {"cu_seqlens_q", {lw::maxExtent + 2}, "must have batch + 1 entries"},
                         {"cu_seqlens_q", {4}, "must have a last stride of 1", {2}},
                         {"cu_seqlens_kv", {3}, "must have cu_seqlens_q's size"}});
  EXPECT_EQ(packed().set("lse", {6, 10}, {1, 6}).verdict(), "");
  EXPECT_EQ(packed().set("cu_seqlens_q", {1}).set("cu_seqlens_kv", {1}).verdict(), "");
  EXPECT_TRUE(refuses(packed().drop("cu_seqlens_kv"), "'cu_seqlens_kv' is missing"));
  EXPECT_TRUE(packed().set("kv_lens", {3}).verdict().starts_with("unknown tensor 'kv_lens'"));
}

TEST(Signature, OfPagedAttention) {
  expectRefused([] { return chunked(); },
                {{"k", {9, 8, 2, 64}, "must have page_size = 16 on axis 1"},
                 {"v", {9, 8, 2, 64}, "must have page_size = 16 on axis 1"},
                 {"v", {8, 16, 2, 64}, "must have k's page count on axis 0"},
                 {"v", {9, 16, 1, 64}, "must have k's head count on axis 2"},
                 {"block_table", {4, 5}, "must have the batch size, one less than cu_seqlens_q's"},
                 {"block_table", {3, 5}, "must have a last stride of 1", {1, 3}},
                 {"block_table", {3, 5}, "must have no negative stride", {-5, 1}},
                 {"block_table", {3, lw::maxExtent + 1}, "must have no size above"},
                 {"kv_lens", {4}, "must have the batch size"}});
  EXPECT_EQ(chunked().set("k", {9, 16, 2, 64}, {2048, 64, 1024, 1}).verdict(), "");
  EXPECT_EQ(chunked().set("block_table", {3, lw::maxExtent}, {0, 1}).verdict(), "");
  EXPECT_TRUE(refuses(chunked().drop("kv_lens"), "'kv_lens' is missing"));
  EXPECT_TRUE(chunked().set("cu_seqlens_kv", {4}).verdict().starts_with("unknown tensor 'cu_seq"));

  Launch decode = launchOf("attention", R"(, "page_size": 1)");
  decode.set("q", {3, 6, 1, 64}).set("out", {3, 6, 1, 64}).set("kv_lens", {3});
  decode.set("k", {9, 1, 2, 64}).set("v", {9, 1, 2, 64});
  EXPECT_EQ(decode.set("block_table", {3, 5}).verdict(), "");
  EXPECT_TRUE(refuses(decode.set("block_table", {2, 5}), "'block_table' must have q's batch size"));
}

TEST(Signature, OfAnE4m3Cache) {
  const Sizes k = {9, 16, 2, 64};
  expectRefused(e4m3, {{"k_scale", {3}, "must have a size of 1 or k's head count"},
                       {"v_scale", {2}, "must have no negative stride", {-1}},
                       {"k",
                        k,
                        "must have strides, but for the last, that are multiples of 8 (8 bytes)",
                        {4096, 256, 68, 1}}});
  EXPECT_EQ(e4m3().set("k", k, {4096, 256, 72, 1}, 8).verdict(), "");
  EXPECT_TRUE(refuses(e4m3().set("k", k, {}, 4), "'k' must start at a multiple of 8 bytes"));
  EXPECT_TRUE(refuses(e4m3().drop("v_scale"), "'v_scale' is missing"));
}

TEST(Signature, OfAppend) {
  expectRefused([] { return append(); },
                {{"v_new", {9, 2, 64}, "must have k_new's length"},
                 {"v_new", {10, 1, 64}, "must have k_new's head count"},
                 {"v", {9, 16, 2, 64}, "is written, so its elements must not", {0, 128, 64, 1}}});
  EXPECT_TRUE(refuses(append().set("k", {9, 16, 1, 64}).set("v", {9, 16, 1, 64}),
                      "'k' must have k_new's head count on axis 2"));
  EXPECT_TRUE(append().set("q", {10, 6, 64}).verdict().starts_with("unknown tensor 'q'"));

  Launch dense = launchOf("append", R"(, "layout": "bshd")");
  dense.set("k_new", {3, 1, 2, 64}).set("v_new", {3, 1, 2, 64});
  dense.set("k", {3, 50, 2, 64}).set("v", {3, 50, 2, 64});
  EXPECT_TRUE(refuses(dense, "'kv_lens' is missing"));
  EXPECT_EQ(dense.set("kv_lens", {3}).verdict(), "");
  EXPECT_TRUE(refuses(dense.set("v", {2, 50, 2, 64}), "'v' must have k_new's batch size"));
}

TEST(Signature, AppendTakesInterleavedCaches) {
  const auto views = [](const Sizes &strides, uintptr_t bytesApart) {
    const Sizes sizes = {9, 16, 2, 64};
    return append()
        .set("k", sizes, strides)
        .setOver("v", "k", sizes, strides, bytesApart)
        .verdict();
  };
  const std::string overlaps = "tensor 'k' is written, so it must not overlap 'v'";
  const Sizes byPage = {4096, 128, 64, 1}, byRow = {4096, 256, 128, 1};
  EXPECT_EQ(views(byPage, 4096), "");
  EXPECT_EQ(views(byRow, 128), "");
  EXPECT_EQ(views(byPage, 0), overlaps);
  EXPECT_EQ(views(byPage, 8192), overlaps);
  EXPECT_EQ(views(byRow, 64), overlaps);
}

TEST(Signature, OfRotaryAppend) {
  const std::string width = "must have rotary_dim / 2 on axis 1";
  expectRefused(rotary, {{"rotary_cos", {0, 16}, "must have at least one position"},
                         {"rotary_cos", {99, 0}, width},
                         {"rotary_cos", {99, 12}, width},
                         {"rotary_cos", {99, 40}, width},
                         {"rotary_sin", {98, 16}, "must have rotary_cos's size on axis 0"},
                         {"rotary_sin", {99, 16}, "must have a last stride of 1", {32, 2}},
                         {"q", {9, 6, 64}, "must have k_new's length"},
                         {"q", {10, 1 << 27, 64}, "is too large"},
                         {"q_out", {10, 2, 64}, "must have q's head count"}});
  EXPECT_EQ(rotary().drop("q").drop("q_out").verdict(), "");
  EXPECT_TRUE(refuses(rotary().drop("q"), "'q_out' is given, so 'q' must be too"));
  EXPECT_TRUE(refuses(rotary().drop("q_out"), "'q' is given, so 'q_out' must be too"));
  EXPECT_EQ(rotary().setOver("q_out", "q", {10, 6, 64}).scalar("rotate_q_at_start", 1).verdict(),
            "");
  EXPECT_EQ(rotary().scalar("rotate_q_at_start", 2).verdict(),
            "scalar 'rotate_q_at_start' must be from 0 to 1; it is 2");
}

TEST(Signature, OfMerge) {
  expectRefused(merge, {{"out_a", {1 << 10, 1 << 10, 1 << 10, 64}, "is too large: the product"},
                        {"out_b", {2, 3, 4, 64}, "must have out_a's size on axis 2"},
                        {"out", {2, 3, 5, 32}, "must have head_dim = 64 on axis 3"},
                        {"lse_a", {2, 5, 3}, "must have out_a's size on axis 1"},
                        {"lse_b", {2, 3, 5}, "must have no negative stride", {15, 5, -1}},
                        {"lse", {1, 3, 5}, "must have out_a's size on axis 0"}});
  EXPECT_EQ(merge().set("lse", {2, 3, 5}, {15, 1, 3}).verdict(), "");
}

TEST(Signature, InPlaceMeansTheSameView) {
  const Sizes rows = {2, 3, 5, 64}, lse = {2, 3, 5};
  EXPECT_EQ(merge().setOver("out", "out_a", rows).setOver("lse", "lse_a", lse).verdict(), "");
  EXPECT_EQ(merge().setOver("out", "out_b", rows).setOver("lse", "lse_b", lse).verdict(), "");
  const std::string inexact = "tensor 'out' is written, so it must not overlap 'out_a' unless it "
                              "has the same address, shape and strides";
  EXPECT_EQ(merge().setOver("out", "out_a", rows, {}, 128).verdict(), inexact);
  EXPECT_EQ(merge().setOver("out", "out_a", rows, {960, 64, 192, 1}).verdict(), inexact);
  EXPECT_EQ(merge().setOver("lse", "out_a", lse).verdict(),
            "tensor 'lse' is written, so it must not overlap 'out_a'");
  EXPECT_EQ(packed().setOver("out", "q", {10, 6, 64}).verdict(),
            "tensor 'out' is written, so it must not overlap 'q'");
}

} // namespace
} // namespace lanewise::test
