// The masks and score mods that models use.
#include "tests/numeric/Numeric.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Mods, allDevices());

TEST_P(Mods, WindowOnBothSides) { expectMatchAtRaggedShapes(sharpSpec(R"("window": [70, 9])")); }

TEST_P(Mods, WindowOfOneKey) { expectMatchAtRaggedShapes(sharpSpec(R"("window": [0, 0])")); }

TEST_P(Mods, NaNBehindEveryWindow) {
  const std::string json = sharpSpec(R"("causal": true, "window": [100, null])");
  const std::vector<double> lengths = {700, 613, 357, 90};
  for (int64_t qLen : {1, 28, 200}) {
    Case call(json, {4, 2, 1, qLen, 700});
    call.add("kv_lens", DType::I32, lengths);
    for (int64_t b = 0; b < 4; ++b) {
      call.poisonKeys(b, 0, int64_t(lengths[b]) - qLen - 100);
      call.poisonKeys(b, int64_t(lengths[b]), 700);
    }
    expectMatch(call);
  }
}

TEST_P(Mods, Alibi) {
  expectMatchAtRaggedShapes(
      sharpSpec(R"j("causal": true, "score_mod": "score + exp2(-2 * (h + 1)) * (kv - q_pos)")j"));
}

TEST_P(Mods, Softcap) {
  const std::string json =
      sharpSpec(R"j("score_mod": "cap * tanh(score / cap)", "scalars": {"cap": 30.0})j");
  expectMatchAtRaggedShapes(json);
  Case call(json, {1, 2, 2, 100, 200});
  call.scalars["cap"] = 0.75;
  expectMatch(call);
}

// A real model's scores reach the cap, which multiplies any error of tanh.
TEST_P(Mods, SoftcapOfLargeScores) {
  expectMatch({sharpSpec(R"j("causal": true, "scale": 1.0, "score_mod": "50 * tanh(score / 50)")j"),
               {1, 2, 2, 200, 200}});
}

TEST_P(Mods, SoftcapOfSmallScoresBesideLargeOnes) {
  Case call(sharpSpec(R"j("causal": true, "score_mod": "50 * tanh(score / 50)")j"),
            {1, 2, 2, 200, 200});
  call["q"].generate([](const Dims &at, int64_t place) {
    return (at[2] % 8 == 7 ? 40 : 0.01) * double(place % 3 - 1);
  });
  expectMatch(call);
}

// A row has one score, which its LSE then shows. They rise in small steps to twice the cap.
TEST_P(Mods, SoftcapOfEveryArgument) {
  Case call(sharpSpec(R"j("score_mod": "50 * tanh((score + q / 4) / 50)")j"), {1, 1, 1, 400, 1});
  call["q"].fill(0);
  launch(call);
  for (int64_t row = 1; row < 400; ++row) {
    const double score = 50 * std::tanh(double(row) / 200);
    EXPECT_NEAR(call["lse"].get({0, 0, row}), score, score * (onGpu() ? 0x1p-16 : 0x1p-19)) << row;
  }
}

TEST_P(Mods, SoftcapsOfEverySize) {
  Case call(sharpSpec(R"j("score_mod": "-tanh((score + kv / 64) * gain) * cap + 1",
    "scalars": {"cap": 1.0, "gain": 1.0})j"),
            {1, 2, 2, 100, 200});
  for (const auto [cap, gain] :
       {std::pair{20.0, 0.01}, {-20.0, -0.01}, {1e9, 1e-9}, {1e-9, 1e9}, {0.0, 0.0}, {3.0, 1.0}}) {
    SCOPED_TRACE(cap);
    call.scalars["cap"] = cap;
    call.scalars["gain"] = gain;
    expectMatch(call);
  }
}

TEST_P(Mods, EveryCompareOfKvBothWaysRound) {
  expectMatchAtRaggedShapes(
      sharpSpec(R"j("mask_mod": ")j"
                "kv < q - 90 and q - 200 <= kv or kv == q or "
                "(q + 9 < kv and q + 70 > kv and kv != q + 30) or "
                "(kv - q > 99 and not q - kv >= -120 and 130 != kv - q and h == 1)"
                " or (7 - kv >= 0 and 3 - kv != 0) or 300 - kv == q\""));
}

TEST_P(Mods, BiasWithItsAxesInAnyOrderOrBroadcast) {
  Case call(sharpSpec(R"("causal": true, "score_mod": "score + bias[q, h - 1, b, kv]",
    "aux": {"bias": {"dtype": "bf16", "shape": ["?", "?", "?", "?*8"]}})"),
            {2, 3, 1, 200, 300});
  const auto resize = [&](const Dims &shape) {
    call["bias"].shape = shape;
    call.restride("bias", {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1});
  };
  for (const Dims &shape : {Dims{200, 3, 2, 304}, {1, 3, 1, 304}}) {
    resize(shape);
    expectOutputsMatch(call);
  }
  for (const Dims &shape : {Dims{200, 3, 2, 200}, {150, 2, 2, 304}}) {
    resize(shape);
    expectRefused(call, "tensor 'bias' is too short");
  }
  // Now only the device knows the keys, so an index clamps inside a tile.
  resize({200, 2, 2, 200});
  call.add("kv_lens", DType::I32, {300, 300});
  expectOutputsMatch(call);
}

TEST_P(Mods, RelativeTable) {
  expectMatchAtRaggedShapes(sharpSpec(R"(
    "score_mod": "score + near[h, clamp(kv - q_pos, -32, 31) + 32] + all[kv - q]",
    "aux": {"near": {"dtype": "bf16", "shape": ["?", 64]}, "all": {"dtype": "f32", "shape": ["?"]}})"));
}

TEST_P(Mods, LoadsByRowColumnHeadAndTable) {
  expectMatchAtRaggedShapes(sharpSpec(R"(
    "score_mod": "score * gain[h] + row[b, q] + column[b, kv] + pair[id[q], id[kv]] + row[0, -1]",
    "aux": {"gain": {"dtype": "f32", "shape": ["?"]}, "row": {"dtype": "f16", "shape": ["?", "?"]},
            "column": {"dtype": "bf16", "shape": ["?", "?*8"]}, "id": {"dtype": "u8", "shape": ["?"]},
            "pair": {"dtype": "f32", "shape": ["?", "?"]}})"));
}

TEST_P(Mods, Documents) {
  const std::string json = sharpSpec(R"("mask_mod": "kv <= q and doc[b, q] == doc[b, kv]",
    "aux": {"doc": {"dtype": "i32", "shape": ["?", "?"]}})");
  expectMatchAtRaggedShapes(json);
  Case call(json, {2, 2, 1, 900, 900});
  expectMatch(call);
  // Ids that are not sorted, so that a tile's least and greatest say little.
  call["doc"].generate([](const Dims &index, int64_t) { return index[1] / 50 * 7 % 5 - 2; });
  expectMatch(call);
}

TEST_P(Mods, Prefix) {
  Case call(
      sharpSpec(R"("mask_mod": "kv <= q_pos or kv < shared + own[b]", "scalars": {"shared": 0},
    "aux": {"own": {"dtype": "i64", "shape": ["?"]}})"),
      {3, 2, 1, 400, 400});
  call.add("own", DType::I64, {0, 128, 301});
  for (int64_t shared : {int64_t(0), int64_t(-129), int64_t(1) << 40}) {
    call.scalars["shared"] = shared;
    expectMatch(call);
  }
}

TEST_P(Mods, StridedMaskSkipsTilesInTheMiddle) {
  const std::string json = sharpSpec(R"("mask_mod": "(kv // 200 + q // 150 + h) % 3 == 0")");
  expectMatch({json, {1, 3, 1, 500, 1300}});
}

TEST_P(Mods, SeeEachRowsLength) {
  Case call(sharpSpec(R"("mask_mod": "kv >= kv_len // 3 and kv - q_pos < q_len // 4",
    "score_mod": "score + (kv_len - kv) * 0.01 * (h - b) + q_start - kv_start")"),
            {3, 6, 2, 50, 300});
  call.add("kv_lens", DType::I32, {300, 17, 190});
  expectMatch(call);
}

TEST_P(Mods, DenseMask) {
  expectMatchAtRaggedShapes(sharpSpec(R"("mask_mod": "keep[b, q, kv]",
    "aux": {"keep": {"dtype": "bool", "shape": ["?", "?", "?*32"]}})"));
}

TEST_P(Mods, DeclaredStridesAndOffset) {
  expectMatchAtRaggedShapes(sharpSpec(R"(
    "score_mod": "score + shared[h, q, kv] + turned[q, kv] + shifted[q, kv]",
    "aux": {"shared": {"dtype": "f16", "shape": ["?", "?", "?"], "strides": [0, "?*8", 1]},
            "turned": {"dtype": "f32", "shape": [256, 512], "strides": [1, 256]},
            "shifted": {"dtype": "bf16", "shape": ["?", 512], "offset": 3}})"));
}

TEST_P(Mods, IndicesClampOnlyWhereMasked) {
  // The bias covers the 100 kept keys of the 90 live queries, and the mask drops the rest.
  Case call(sharpSpec(R"("mask_mod": "q < 90 and kv < 100", "score_mod": "score + bias[q, kv]",
    "aux": {"bias": {"dtype": "bf16", "shape": ["?", "?"]}})"),
            {1, 2, 1, 200, 300});
  for (int64_t columns : {100, 104}) {
    call["bias"].shape = {90, columns};
    call.restride("bias", {columns, 1});
    expectMatch(call);
  }
}

TEST_P(Mods, IndicesWrapAndClampWhereKept) {
  Case call(sharpSpec(R"("score_mod": "score + bias[q, kv] + bias[q - 100, kv - 200]",
    "layout": "packed", "aux": {"bias": {"dtype": "bf16", "shape": [48, 72]}})"),
            ragged(2, 1, {200}, {300}));
  EXPECT_EQ(expectOutputsMatch(call).inputFaults.size(), 1U);
}

/// Aligned rows reach the kernel's wide loads, and the others its narrow ones.
std::vector<Param> biasTypes() {
  std::vector<Param> params;
  for (const Param &param : allDevices())
    for (const char *dtype : {"f64", "f32", "f16", "bf16", "i64", "i32", "i16", "i8", "u8", "bool"})
      params.push_back({param.device, dtype});
  return params;
}

NUMERIC_SUITE(DenseBias, biasTypes());

TEST_P(DenseBias, AlignedAndNot) {
  const std::string &dtype = GetParam().label;
  // Integers span their type's sign bit, and a boolean is any byte.
  const std::map<std::string, std::pair<double, const char *>> integers = {
      {"i64", {-1e12, "1e-12"}}, {"i32", {-2e9, "1e-9"}}, {"i16", {-3e4, "1e-4"}},
      {"i8", {-120, "0.02"}},    {"u8", {255, "0.01"}},   {"bool", {3, "2"}}};
  auto integer = integers.find(dtype);
  std::string factor = integer == integers.end() ? "" : std::string(" * ") + integer->second.second;
  const std::string json =
      sharpSpec(R"("score_mod": "score + bias[h, q, kv])" + factor +
                R"(", "aux": {"bias": {"shape": ["?", "?", "?"], "dtype": ")" + dtype + "\"}}");
  for (auto [qLen, kvLen] : {std::pair{256, 256}, {130, 400}, {77, 202}, {140, 333}, {1, 48}}) {
    Case call(json, {2, 2, 1, qLen, kvLen});
    if (integer != integers.end())
      call["bias"].generate([&](const Dims &, int64_t place) {
        return integer->second.first * double(place * place % 101 - (dtype[0] == 'i' ? 50 : 0)) /
               100;
      });
    expectMatch(call);
  }
}

} // namespace
} // namespace lanewise::numeric
