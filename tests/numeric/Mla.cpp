// The sparse MLA's uses, masks, layouts and sizes.
#include "tests/numeric/Mla.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Mla, allDevices());

const std::string wide = mlaSpec("bf16", 512, hca);

TEST_P(Mla, WindowOnly) {
  expectMatch({wide, mlaShape(64, {1, 2, 1}, {1000, 129, 5}, {.hasCmp = false})});
}

TEST_P(Mla, WindowAndEveryEntry) {
  // The second row's entry is complete only at its last query.
  Case call(wide, mlaShape(64, {2, 3, 1}, {20000, 128, 127}));
  addSinks(call);
  expectMatch(call);
}

TEST_P(Mla, WindowAndTopEntries) {
  expectMatch({narrow, mlaShape(64, {2, 3, 1}, {9000, 700, 3}, {.cmpTopk = 512})});
  expectMatch({wide, mlaShape(64, {2}, {20000}, {.cmpTopk = 100})});
}

TEST_P(Mla, PlainDecode) {
  const std::string json = mlaSpec("bf16", 576, plainMla + R"(, "v_head_dim": 512)");
  expectMatch({json, mlaShape(128, {1, 1}, {300, 65}, {.oriPageSize = 64})});
  expectMatch({json, mlaShape(16, {2, 2, 2}, {1100, 0, 1}, {.oriPageSize = 64})});
}

TEST_P(Mla, OneToEightQueries) {
  expectMatch(
      {narrow, mlaShape(16, {1, 2, 3, 4, 5, 6, 7, 8}, {64, 65, 127, 128, 129, 256, 517, 8})});
}

TEST_P(Mla, Prefill) {
  for (int64_t topk : {0, 24})
    expectMatch({narrow, mlaShape(4, {150, 37}, {150, 400}, {.cmpTopk = topk})});
}

TEST_P(Mla, HeadCounts) {
  for (int64_t heads : {1, 16, 64, 70, 128}) {
    Case call(narrow, mlaShape(heads, heads == 1 ? Dims{30, 9} : Dims{2, 1}, {700, 40}));
    addSinks(call);
    expectMatch(call);
  }
}

TEST_P(Mla, PageSizes) {
  for (auto [ori, cmp] : {std::pair{1, 128}, {16, 1}, {37, 16}, {128, 5}})
    for (int64_t topk : {0, 70})
      expectMatch({narrow, mlaShape(8, {3, 2}, {900, 131},
                                    {.oriPageSize = ori, .cmpPageSize = cmp, .cmpTopk = topk})});
}

TEST_P(Mla, PagesInTwoOrdersGiveEqualBits) {
  Shape shape = mlaShape(8, {3, 2}, {900, 131}, {.oriPageSize = 16, .cmpPageSize = 16});
  Case first(narrow, shape);
  shape.pageSeed = 7;
  Case second(narrow, shape);
  expectMatch(first);
  launch(second);
  for (const char *name : {"out", "lse"})
    expectEqualBits(first[name], second[name]);
}

// With fewer query blocks than cores, every core takes a part of one.
TEST_P(Mla, LongRowsAreCutBetweenCores) {
  for (const Shape &shape : {mlaShape(16, {1}, {40000}), mlaShape(70, {1, 1, 1}, {9, 12000, 0}),
                             mlaShape(16, {1}, {40000}, {.cmpTopk = 3000})}) {
    Case call(narrow, shape);
    addSinks(call);
    expectMatch(call);
    call.tensors.erase("lse");
    expectMatch(call);
  }
}

TEST_P(Mla, EmptySequences) {
  // The last row has more queries than keys, so its first ones see nothing.
  Shape shape = mlaShape(16, {0, 2, 0, 0, 3, 6, 0}, {50, 0, 0, 300, 300, 2, 9});
  shape.spareTokens = 3;
  Case call(narrow, shape);
  expectMatch(call);
  expectAll(slice(call["out"], 0, 0, 2), 0);
  expectAll(slice(call["lse"], 1, 5, 9), -inf);
  addSinks(call);
  expectMatch(call);
  expectMatch({narrow, mlaShape(16, {0, 0}, {50, 0})});
  expectMatch({narrow, mlaShape(16, {2, 1}, {0, 0})});
}

TEST_P(Mla, StridedTensors) {
  Case call(narrow, mlaShape(16, {3, 2}, {900, 131}, {.cmpTopk = 70, .topkLengths = true}));
  for (const char *name : {"q", "out"})
    call[name] = rearranged(call[name], {1, 0, 2}, 8);
  for (const char *name : {"ori_kv", "cmp_kv"})
    call[name] = rearranged(call[name], {0, 1, 2, 3}, 8);
  call["lse"] = rearranged(call["lse"], {2, 1, 0}, 1);
  call["cmp_sparse_indices"] = rearranged(call["cmp_sparse_indices"], {0, 1, 2}, 1);
  for (const char *name : {"ori_block_table", "cmp_topk_length"})
    call[name] = rearranged(call[name], {0, 1}, 1);
  expectMatch(call);
}

TEST_P(Mla, GraphReplayedWithOtherLengths) {
  Case call(narrow, mlaShape(16, Dims(8, 2), Dims(8, 3000), {.wholeCaches = true}));
  expectReplayMatches(call, [&] {
    const Dims starts = {0, 0, 0, 1, 1, 1, 6, 6, 6}, lengths = {0, 9, 2999, 0, 0, 77, 0, 0};
    call["cu_seqlens_q"].generate([&](const Dims &, int64_t b) { return starts[b]; });
    call["seqused_ori_kv"].generate([&](const Dims &, int64_t b) { return lengths[b]; });
  });
}

TEST_P(Mla, CachePast32Bits) {
  if (!onGpu())
    GTEST_SKIP() << "its caches take 4 GB each";
  for (const char *name : {"ori_kv", "cmp_kv"}) {
    Case call(wide, mlaShape(64, {2, 1}, {40000, 300}));
    const HostTensor compact = call[name];
    Dims strides = compact.strides;
    // The last three pages lie past 2^31 elements, and only two are spare.
    strides[0] = ((int64_t(1) << 31) / (compact.shape[0] - 3) / 512 + 1) * 512;
    call[name] = HostTensor(compact.dtype, compact.shape, strides);
    copy(compact, call[name]);
    expectMatch(call);
  }
}

/// Each pair of layouts, with masks and widths of its own.
std::vector<Param> everyLayout() {
  auto layouts = [](const std::string &q, const std::string &kv) {
    return R"("layout_q": ")" + q + R"(", "layout_kv": ")" + kv + R"(", )";
  };
  const std::pair<std::string, std::string> specs[] = {
      {"dense_dense",
       mlaSpec("f16", 128, R"("cmp_ratio": 3, "ori_mask_mode": 0, "cmp_mask_mode": 0)")},
      {"dense_packed",
       mlaSpec("bf16", 256, layouts("BSND", "TND") + R"("ori_win_left": 5, "ori_win_right": 3)")},
      {"dense_paged", mlaSpec("bf16", 576, plainMla + R"(, "v_head_dim": 512)")},
      {"packed_dense",
       mlaSpec("f16", 384, layouts("TND", "BSND") + R"("cmp_ratio": 5, "ori_win_right": 2)")},
      {"packed_packed", mlaSpec("f16", 192,
                                layouts("TND", "TND") + R"("cmp_ratio": 7, "ori_win_left": 70,
         "softmax_scale": 0.2)" + andMlaMod)},
      {"packed_paged", narrow}};
  std::vector<Param> params;
  for (const Param &device : allDevices())
    for (const auto &[label, json] : specs)
      params.push_back({device.device, label, json});
  return params;
}

NUMERIC_SUITE(MlaLayouts, everyLayout());

TEST_P(MlaLayouts, SourcesAndLengths) {
  const int64_t ratio = parseSpec(GetParam().spec, "spec")[mla::cmpRatio];
  const Dims cmpLens = {140, 1, 0};
  for (const MlaShape &mla : std::initializer_list<MlaShape>{
           {.hasCmp = true},
           {.hasCmp = false},
           {.hasOri = false, .hasCmp = true},
           {.hasCmp = true, .usedQueries = {2, 0, 1}, .cmpLens = cmpLens},
           {.hasCmp = true, .cmpLens = cmpLens, .residuals = {ratio - 1, 0, ratio / 2}},
           {.hasCmp = true, .oriTopk = 20, .cmpTopk = 33, .topkLengths = true}}) {
    Shape shape = mlaShape(6, {5, 3, 1}, {200, 2, 70}, mla);
    shape.spareTokens = 2;
    expectMatch({GetParam().spec, shape});
  }
}

TEST_P(MlaLayouts, CompressedEntriesAlone) {
  Case call(GetParam().spec, mlaShape(6, {5, 3}, {300, 300},
                                      {.hasOri = false, .hasCmp = true, .wholeCaches = true}));
  call.tensors.erase("seqused_ori_kv");
  if (call.spec[mla::layoutKv] != mla::MlaLayout::PaBbnd)
    expectMatch(call);
  call.add("seqused_cmp_kv", DType::I32, {40, 1});
  expectMatch(call);
}

TEST_P(MlaLayouts, UsedLengthsCutTheCaches) {
  Case call(GetParam().spec,
            mlaShape(6, {5, 3}, {200, 200}, {.hasCmp = true, .wholeCaches = true}));
  call.tensors.erase("seqused_ori_kv");
  if (call.spec[mla::layoutKv] != mla::MlaLayout::PaBbnd)
    expectMatch(call);
  call.add("seqused_ori_kv", DType::I32, {131, 4});
  expectMatch(call);
}

} // namespace
} // namespace lanewise::numeric
