// Dtypes, head dims, lengths, head counts, strides and the optional tensors.
#include "runtime/Cache/Cache.h"
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

std::vector<Param> dtypesAndDims() {
  std::vector<Param> params;
  for (const Param &param : allDevices()) {
    const std::string &device = param.device;
    auto add = [&](const std::string &dtype, int dim, const std::string &keys) {
      params.push_back({device, dtype + "_d" + std::to_string(dim), specOf(dtype, dim, keys)});
    };
    for (const std::string dtype : {"bf16", "f16", "f32"})
      for (int dim : {64, 128, 256})
        if (dtype != "f32" || device == "cpu")
          add(dtype, dim, (dtype == "f16") == (dim == 128) ? "" : causal);
    add("f16", 8, causal);
    add("bf16", 72, "");
    add("f16", 96, causal);
    add("bf16", 192, causal + R"(, "v_head_dim": 128)");
  }
  return params;
}

NUMERIC_SUITE(DTypesAndDims, dtypesAndDims());

TEST_P(DTypesAndDims, MatchReference) { expectMatchAtRaggedShapes(GetParam().spec); }

NUMERIC_SUITE(Shapes, allDevices());

TEST_P(Shapes, LengthsAroundTileEdges) {
  const std::vector<int64_t> lengths = {0, 1, 2, 63, 64, 65, 127, 128, 129, 191, 192, 193, 257};
  for (const std::string &json : {sharpSpec(), sharpSpec(causal)})
    for (int64_t qLen : lengths)
      for (int64_t kvLen : lengths)
        if (!HasFailure())
          expectMatch({json, {1, 2, 1, qLen, kvLen}});
}

TEST_P(Shapes, GroupedHeads) {
  for (int64_t group : {1, 3, 7})
    for (int64_t qLen : {1, 70})
      expectMatch({sharpSpec(causal), {2, 2 * group, 2, qLen, 150}});
}

TEST_P(Shapes, EmptyBatch) { expectMatch({sharpSpec(), {0, 2, 2, 16, 16}}); }

TEST_P(Shapes, MoreTilesThanCores) {
  expectMatch({sharpSpec(causal), {onGpu() ? 9 : 3, onGpu() ? 21 : 3, 3, 600, 700}});
}

// Fewer tiles would go to the variant for short prompts.
TEST_P(Shapes, TallestTilesWithMods) {
  const int64_t heads = device && onGpu() ? 100 : 1;
  for (const std::string &keys :
       {causal + R"j(, "score_mod": "20 * tanh(score / 20) + (kv - q_pos) * 0.01")j",
        causal + R"(, "q_dtype": "e4m3", "kv_dtype": "e4m3", "scale_block": 128)"})
    expectMatch({specOf("bf16", 128, keys), {2, heads, 1, 530, 600}});
}

TEST_P(Shapes, LongRows) { expectMatch({sharpSpec(causal), {1, 2, 1, 130, 9001}}); }

TEST_P(Shapes, NewShapesNeverCompile) {
  expectMatch({sharpSpec(), {1, 1, 1, 64, 64}});
  int64_t compiles = Cache::global().compileCount();
  for (const Shape &shape : {Shape{3, 6, 2, 1, 777}, {1, 5, 5, 200, 3}, {2, 8, 1, 129, 130}})
    expectMatch({sharpSpec(), shape});
  EXPECT_EQ(Cache::global().compileCount(), compiles);
}

TEST_P(Shapes, WithoutLse) {
  Case call(sharpSpec(causal), {2, 2, 1, 150, 150});
  call.tensors.erase("lse");
  expectMatch(call);
}

TEST_P(Shapes, Sinks) {
  // Queries outnumber keys, so the first rows have nothing but their sink.
  for (auto [qLen, kvLen] : {std::pair{200, 140}, {1, 700}, {5, 0}}) {
    Case call(sharpSpec(causal), {2, 6, 2, qLen, kvLen});
    call.add("sinks", DType::F32, {0, 4.5, -3, -inf, 200, -1e30});
    expectMatch(call);
  }
}

TEST_P(Shapes, NaNPastKvLens) {
  const std::vector<double> lengths = {0, 1, 63, 64, 65, 128, 191, 299, 300};
  for (const std::string &json : {sharpSpec(), sharpSpec(causal)}) {
    for (int64_t qLen : {1, 70}) {
      Case call(json, {int64_t(lengths.size()), 2, 1, qLen, 300});
      call.add("kv_lens", DType::I32, lengths);
      for (size_t b = 0; b < lengths.size(); ++b)
        call.poisonKeys(int64_t(b), int64_t(lengths[b]), 300);
      expectMatch(call);
    }
  }
}

std::vector<Param> layouts() {
  std::vector<Param> params;
  for (const Param &param : allDevices()) {
    params.push_back(
        {param.device, "bhsd", specOf(param.device == "cpu" ? "f32" : "f16", 64, causal)});
    params.push_back({param.device, "bshd", specOf("bf16", 64, causal + R"(, "layout": "bshd")")});
  }
  return params;
}

NUMERIC_SUITE(Strides, layouts());

const Shape stridedShape{3, 4, 2, 77, 141};

TEST_P(Strides, Dense) { expectMatchAtRaggedShapes(GetParam().spec); }

TEST_P(Strides, Padded) {
  Case call(GetParam().spec, stridedShape);
  for (int64_t padding = 8; const char *name : {"q", "k", "v", "out"}) {
    call.restride(name, stridesOf(call[name].shape, {0, 1, 2, 3}, padding), padding);
    padding += 8;
  }
  call.restride("lse", stridesOf(call["lse"].shape, {0, 1, 2}, 3), 1);
  expectMatch(call);
}

TEST_P(Strides, Permuted) {
  Case call(GetParam().spec, stridedShape);
  call.restride("q", stridesOf(call["q"].shape, {0, 2, 1, 3}, 0));
  call.restride("k", stridesOf(call["k"].shape, {2, 0, 1, 3}, 0));
  call.restride("v", stridesOf(call["v"].shape, {1, 2, 0, 3}, 0));
  call.restride("out", stridesOf(call["out"].shape, {2, 1, 0, 3}, 0));
  call.restride("lse", stridesOf(call["lse"].shape, {2, 0, 1}, 0));
  expectMatch(call);
}

TEST_P(Strides, Broadcast) {
  for (size_t axis = 0; axis < 3; ++axis) {
    for (const char *name : {"q", "k", "v"}) {
      Case call(GetParam().spec, stridedShape);
      Dims strides = call[name].strides;
      strides[axis] = 0;
      call.restride(name, strides);
      expectMatch(call);
    }
  }
}

} // namespace
} // namespace lanewise::numeric
