// Extreme scores and scales: the kinds of input that attention kernels get wrong.
#include "runtime/Cache/Cache.h"
#include "tests/numeric/Numeric.h"
#include "tools/harness/Random.h"

namespace lanewise::numeric {
namespace {

const std::string f32Bias = R"("score_mod": "score + bias[h, q, kv]",
  "aux": {"bias": {"dtype": "f32", "shape": ["?", "?", "?"]}})";

NUMERIC_SUITE(HardCases, allDevices());

TEST_P(HardCases, VeryNegativeScoresAfterAMaskedTile) {
  Case call(specOf("bf16", 64, causal), {1, 14, 2, 88, 448});
  call["q"].fill(5);
  call["k"].fill(-5); // Each score is 64 * -25 / 8 = -200.
  call["v"].fill(1);
  expectMatch(call);
  expectAll(call["out"], 1);
}

TEST_P(HardCases, NoKeysAtAll) {
  Case call(sharpSpec(), {2, 2, 1, 70, 0});
  launch(call);
  expectAll(call["out"], 0);
  expectAll(call["lse"], -inf);
}

TEST_P(HardCases, WhollyMaskedRows) {
  Case call(sharpSpec(R"j("mask_mod": "q % 3 != 1 and kv >= first", "scalars": {"first": 290})j"),
            {1, 2, 1, 150, 300});
  expectMatch(call);
  EXPECT_EQ(call["out"].get({0, 1, 4, 9}), 0);
  EXPECT_EQ(call["lse"].get({0, 1, 4}), -inf);
  call.scalars["first"] = int64_t(300);
  launch(call);
  expectAll(call["out"], 0);
  expectAll(call["lse"], -inf);
}

TEST_P(HardCases, MinusInfinityScores) {
  Case call(sharpSpec(f32Bias), {1, 2, 1, 130, 400});
  // Whole rows, rows that start with many tiles of -inf, and rows that end with them.
  call["bias"].generate([](const Dims &index, int64_t) {
    int64_t kind = index[1] % 4, kv = index[2];
    return kind == 0 || (kind == 1 && kv < 390) || (kind == 2 && kv > 2) ? -inf : 0;
  });
  expectMatch(call);
  call["bias"].fill(-inf);
  launch(call);
  expectAll(call["out"], 0);
  expectAll(call["lse"], -inf);
}

TEST_P(HardCases, HugeFiniteBias) {
  for (double huge : {-1e30, -3e38, 1e30, 3e38}) {
    SCOPED_TRACE(huge);
    Case call(sharpSpec(f32Bias), {1, 2, 1, 130, 400});
    // The bias absorbs the score, so a whole row of it gives the mean of V.
    call["bias"].generate([&](const Dims &index, int64_t) {
      int64_t kind = index[1] % 4, kv = index[2];
      return kind == 0 || (kind == 1 && kv < 390) || (kind == 2 && kv > 200) ? huge : 0;
    });
    expectMatch(call);
    EXPECT_FLOAT_EQ(float(call["lse"].get({0, 0, 0})), float(huge));
  }
}

TEST_P(HardCases, ScoresThatSpanTheWholeRange) {
  Case call(sharpSpec(f32Bias), {1, 1, 1, 70, 400});
  call["bias"].generate(
      [](const Dims &index, int64_t) { return index[2] == 5 * index[1] ? 3e38 : -3e38; });
  expectMatch(call);
}

TEST_P(HardCases, ScoresThatKeepRising) {
  // Slopes on both sides of any threshold below which a kernel may put off rescaling.
  Case call(sharpSpec(f32Bias), {1, 1, 1, 64, 1500});
  call["bias"].generate([](const Dims &index, int64_t) { return 0.002 * index[1] * index[2]; });
  expectMatch(call);
}

// The leaps fall on both sides of what bf16's weights may rise by without a new row max.
TEST_P(HardCases, LeapsInBf16WithHugeAndTinyValues) {
  for (const double size : {1.0, 0x1p64, 0x1p-96}) {
    Case call(specOf("bf16", 64, f32Bias), {1, 1, 1, 64, 500});
    call["bias"].generate([](const Dims &index, int64_t) {
      const int64_t row = index[1], leaps = index[2] / 200;
      return 0.5 * double(row * leaps);
    });
    call["v"].generate([&](const Dims &, int64_t place) { return size * double(1 + place % 7); });
    expectMatch(call);
  }
}

TEST_P(HardCases, ARowsBitsIgnoreItsNeighboursLeaps) {
  Case call(sharpSpec(f32Bias), {1, 1, 1, 130, 700});
  auto outputWith = [&](double leap) {
    call["bias"].generate([&](const Dims &index, int64_t) {
      const int64_t row = index[1], kv = index[2];
      return row % 2 == 0 ? 0.001 * double(row * kv) : leap * double(kv / 150 % 3 * kv);
    });
    expectMatch(call);
    return call["out"].clone();
  };
  const HostTensor calm = outputWith(0);
  for (const double leap : {0.1, 1e20}) {
    const HostTensor stirred = outputWith(leap);
    for (int64_t row = 0; row < 130; row += 2)
      for (int64_t col = 0; col < 64; ++col)
        ASSERT_EQ(stirred.get({0, 0, row, col}), calm.get({0, 0, row, col})) << row << " " << leap;
  }
}

// With no product to drift, the LSE's tolerance is at its tightest.
TEST_P(HardCases, OneKeyFarAboveTheMaxOfTheFirstTile) {
  Case call(sharpSpec(f32Bias), {1, 2, 1, 400, 400});
  call["q"].fill(0);
  call["bias"].generate([](const Dims &index, int64_t) {
    const int64_t row = index[1], kv = index[2];
    return kv == 200 ? 0.013 * double(index[0]) : kv % 399 == 0 ? -0.0301 * double(row) : -40;
  });
  expectMatch(call);
}

TEST_P(HardCases, OneKeyFarAboveTheMaxOfTheFirstTileInBf16) {
  Case call(specOf("bf16", 64, f32Bias), {1, 2, 1, 400, 400});
  call["q"].fill(0);
  call["bias"].generate([](const Dims &index, int64_t) {
    const int64_t row = index[1], kv = index[2];
    return kv == 200 ? 0.013 * double(index[0]) : kv % 399 == 0 ? -0.0602 * double(row) : -60;
  });
  expectMatch(call);
}

TEST_P(HardCases, RampsOfEverySlope) {
  Case call(specOf("f16", 128, R"j("score_mod": "score + slope[h] * (kv - q + far)",
    "scalars": {"far": 0}, "mask_mod": "kv <= q",
    "aux": {"slope": {"dtype": "f32", "shape": ["?"]}})j"),
            {1, 8, 1, 300, 300});
  call.add("slope", DType::F32, {0, 1e-40, 1, -1, 1.001, 12345.678, 1e30, -1e30});
  expectMatch(call);
  call.add("slope", DType::F32, {0.987, -0.987, 0.0123, 3.21, -45.6, 7.7e5, 0.707, 0.0039});
  for (const int64_t far : {0, 100, -777}) {
    call.scalars["far"] = far;
    expectMatch(call);
  }
  // These scores are exact in float32, and so large that the row max must come off before the
  // scale.
  call.add("slope", DType::F32, {0.5, 1, -1, 0.25, 2, -0.5, 0, 1});
  call["q"].fill(0);
  for (const int64_t far : {100000, -100000}) {
    call.scalars["far"] = far;
    expectMatch(call);
  }
}

TEST_P(HardCases, HugeInputs) {
  for (const std::string &json : {specOf("f16", 64, causal), specOf("bf16", 64, causal)}) {
    Case call(json, {1, 2, 1, 130, 300});
    for (const char *name : {"q", "k", "v"})
      harness::fillNormal(call[name], 2, name, 1e4);
    // Scores near 1e8 make softmax pick one key. Plain attention rounds them into ties, so its
    // error is no measure here.
    reference::CheckReport report = expectMatch(call);
    EXPECT_LE(report.outError, report.outRounding);
  }
}

TEST_P(HardCases, ZeroScale) { expectMatchAtRaggedShapes(sharpSpec(causal + R"(, "scale": 0)")); }

TEST_P(HardCases, NegativeScale) {
  expectMatchAtRaggedShapes(sharpSpec(causal + R"(, "scale": -0.25)"));
}

TEST_P(HardCases, HugeScale) {
  // The scale times log2(e) overflows float32, though no score does.
  Case call(specOf("bf16", 64, causal + R"(, "scale": 3e38)"), {1, 2, 1, 70, 200});
  for (const char *name : {"q", "k"})
    harness::fillNormal(call[name], 2, name, 0.01);
  reference::CheckReport report = expectMatch(call);
  EXPECT_LE(report.outError, report.outRounding);
}

TEST_P(HardCases, OneCompileForEveryBiasSize) {
  std::optional<int64_t> compiles;
  for (int64_t length : {1024, 1002, 777}) {
    expectMatch({sharpSpec(f32Bias), {1, 2, 2, length, length}});
    compiles = compiles.value_or(Cache::global().compileCount());
    EXPECT_EQ(Cache::global().compileCount(), *compiles) << "at length " << length;
  }
}

TEST_P(HardCases, GraphReplayedWithTwoLiveRows) {
  Case call(sharpSpec(causal), {16, 4, 2, 1, 600});
  call.add("kv_lens", DType::I32, std::vector<double>(16, 600));
  expectReplayMatches(call, [&] {
    auto lengthOf = [](int64_t b) { return b == 0 ? 301 : b == 1 ? 77 : 0; };
    call["kv_lens"].generate([&](const Dims &index, int64_t) { return lengthOf(index[0]); });
    for (int64_t b = 0; b < 16; ++b)
      call.poisonKeys(b, lengthOf(b), 600);
  });
}

TEST_P(HardCases, RepeatedLaunchesGiveEqualBits) {
  Case call(sharpSpec(causal), {2, 4, 2, 500, 500});
  launch(call);
  HostTensor first = call["out"].clone();
  for (int i = 0; i < 5; ++i) {
    launch(call);
    ASSERT_TRUE(std::ranges::equal(call["out"].memory(), first.memory()));
  }
}

} // namespace
} // namespace lanewise::numeric
