// The backward pass over dtypes, dims, layouts and lengths.
#include "tests/numeric/Backward.h"

namespace lanewise::numeric {
namespace {

std::vector<Param> backwardDims() {
  const std::tuple<std::string, int, int> kinds[] = {
      {"f16", 16, 16},    {"bf16", 40, 72}, {"f16", 96, 96}, {"f16", 128, 128},
      {"bf16", 192, 128}, {"f16", 64, 256}, {"f32", 256, 24}};
  std::vector<Param> params;
  for (const Param &param : realDevices())
    for (const auto &[dtype, dim, vDim] : kinds)
      if (dtype != "f32" || param.device == "cpu")
        params.push_back(
            {param.device, dtype + "_d" + std::to_string(dim) + "_v" + std::to_string(vDim),
             backwardSpec(dtype, dim, causal + R"(, "v_head_dim": )" + std::to_string(vDim))});
  return params;
}

BACKWARD_SUITE(BackwardDims, backwardDims());
BACKWARD_SUITE(BackwardShapes, realDevices());

TEST_P(BackwardDims, MatchReference) { expectMatch({GetParam().spec, {1, 2, 1, 150, 270}}); }

TEST_P(BackwardShapes, RaggedLengths) {
  for (auto [qLen, kvLen] : {std::pair{256, 256}, {1, 333}, {131, 449}, {211, 67}, {1, 1}})
    expectMatch({sharp(causal), {1, 2, 2, qLen, kvLen}});
}

TEST_P(BackwardShapes, GroupedHeads) {
  for (auto [qHeads, kvHeads] : {std::pair{6, 2}, {7, 1}})
    expectMatch({sharp(causal), {2, qHeads, kvHeads, 70, 150}});
}

TEST_P(BackwardShapes, FewKeysAndManyQueries) {
  for (int64_t keys : {1, 77})
    expectMatch({backwardSpec("bf16", 128, R"("layout": "bshd")"), {1, 2, 1, 700, keys}});
}

TEST_P(BackwardShapes, EveryTensorHasItsOwnStrides) {
  Case call(sharp(causal), {2, 4, 2, 70, 140});
  addLseGradient(call);
  for (int64_t i = 0; const char *name : {"q", "k", "v", "out", "d_out", "d_q", "d_k", "d_v"}) {
    ++i;
    call[name] = rearranged(
        call[name], i % 2 == 0 ? std::vector<size_t>{0, 2, 1, 3} : std::vector<size_t>{1, 0, 2, 3},
        8 * i);
  }
  call["lse"] = rearranged(call["lse"], {0, 2, 1}, 3);
  call["d_lse"] = call["d_lse"].view(call["d_lse"].shape, {1, 0, 2});
  expectMatch(call);
}

TEST_P(BackwardShapes, BroadcastKeysAndValues) {
  Case call(sharp(causal), {3, 4, 2, 70, 140});
  call.add("kv_lens", DType::I32, {131, 20, 100});
  for (const char *name : {"k", "v"})
    call[name].strides[0] = 0;
  expectGradients(call);
  for (const char *name : {"d_k", "d_v"})
    call[name] = HostTensor(call[name].dtype, slice(call[name], 0, 0, 1).shape);
  expectMatch(call);
}

TEST_P(BackwardShapes, NaNPastKvLens) {
  expectMatch({sharp(causal), decode(2, 1, 70, {300, 0, 1, 128, 129, 64})});
}

TEST_P(BackwardShapes, PackedWithSpareTokensAndWrongHints) {
  Shape shape = ragged(2, 1, {1, 270, 63, 0, 65, 9, 128}, {1, 270, 200, 50, 33, 0, 129});
  shape.spareTokens = 150;
  Case call(sharp(packed), shape);
  call.add("sinks", DType::F32, {2, -inf});
  addLseGradient(call);
  expectGradients(call);
  call.scalars = {{"max_seqlen_q", int64_t(1)}, {"max_seqlen_kv", int64_t(1)}};
  expectMatch(call);
}

TEST_P(BackwardShapes, PackedTokensBeforeTheFirstSequence) {
  Case call(sharp(packed), ragged(2, 1, {70, 50}, {70, 50}));
  for (const char *name : {"cu_seqlens_q", "cu_seqlens_kv"})
    call[name].set({0}, 5);
  for (const char *name : {"q", "k", "v", "out", "d_out"})
    slice(call[name], 0, 0, 5).poison();
  expectGradients(call);
}

TEST_P(BackwardShapes, NaNInTheNeighbouringSequences) {
  Case call(sharp(packed + andDeterministic), ragged(2, 1, {30, 70, 50}, {30, 70, 50}));
  expectMatch(call);
  const harness::Tensors clean = harness::snapshot(call.spec, call.tensors);
  for (auto [begin, end] : {std::pair{0, 30}, {100, 150}})
    for (const std::string name : {"q", "k", "v", "out", "d_out", "lse"})
      slice(call[name], name == "lse" ? 1 : 0, begin, end).poison();
  launch(call);
  for (const char *name : {"d_q", "d_k", "d_v"})
    expectEqualBits(slice(call[name], 0, 30, 100), slice(clean.at(name), 0, 30, 100));
}

TEST_P(BackwardShapes, WildSequenceStarts) {
  for (const std::string name : {"cu_seqlens_q", "cu_seqlens_kv"}) {
    for (const std::vector<double> &starts : wildStarts(150)) {
      Case call(sharp(packed), ragged(2, 1, {30, 70, 50}, {30, 70, 50}));
      call.add(name, DType::I32, starts);
      expectCaught(call, name);
    }
  }
}

TEST_P(BackwardShapes, EmptySizes) {
  for (const Shape &shape : {Shape{0, 2, 1, 9, 9}, {2, 2, 1, 0, 140}, {2, 2, 1, 70, 0}}) {
    Case call(sharp(causal), shape);
    call.add("sinks", DType::F32, {1, -inf});
    expectGradients(call);
  }
  expectMatch({sharp(packed), ragged(2, 1, {0, 0}, {0, 20})});
}

TEST_P(BackwardShapes, NoGridLimitShows) {
  for (const Shape &shape : {Shape{65536, 1, 1, 1, 2}, {1, 1, 1, 65536, 3}})
    expectMatch({backwardSpec("f16", 16, R"("causal": false)"), shape});
}

TEST_P(BackwardShapes, LongEnoughToBeSampled) {
  const Case call(sharp(causal), {1, 2, 1, 2500, 2500});
  const harness::Tensors before = harness::snapshot(call.spec, call.tensors);
  launch(call);
  const reference::CheckReport report =
      harness::check(call.spec, before, call.tensors, {}, {.budget = 3e8});
  EXPECT_EQ(report.mismatches, std::vector<std::string>());
}

} // namespace
} // namespace lanewise::numeric
