#include "tests/unit/cpu/TileKernel.h"

#include "llvm/ADT/APFloat.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <random>

namespace lanewise {
namespace {

using Floats = std::vector<float>;

/// Runs `ops`, which make `%z` from `%x` and `%y`, on each pair: as vectors or else as scalars.
Floats apply(const std::string &ops, Floats x, Floats y, bool vectors = true) {
  const size_t count = x.size();
  const size_t padded = (count + 15) / 16 * 16;
  x.resize(padded);
  y.resize(padded);
  Floats z(padded);
  runTileKernel(fill(R"(
    %t = tile.map : () -> tensor<16x$COLSxf32> {
    ^bb0(%row: i32, %col: i32):
      %px = at %a[%block, $LANE] 64 4
      %py = at %b[%block, $LANE] 64 4
      %x = tile.read %px : f32
      %y = tile.read %py : f32
      $OPS
      tile.yield %z : f32
    }
    tile.store %t {element = f32, cols = $COLS : i32} : tensor<16x$COLSxf32> {
    ^bb0(%row: i32):
      %p = at %out[%block, %row] 64 $STEP
      tile.yield %p, %true : i64, i1
    })",
                     {{"OPS", ops},
                      {"LANE", vectors ? "%row" : "%col"},
                      {"COLS", vectors ? "1" : "16"},
                      {"STEP", vectors ? "4" : "0"}}),
                x.data(), y.data(), z.data(), static_cast<int>(padded / 16));
  z.resize(count);
  return z;
}

Floats specials() {
  Floats values;
  for (const float size : {0.F, 1.F, 0.5F, 2.F, 2.5F, 3.F, 127.F, 127.9F, 128.F, 88.7F, 0x1p-149F,
                           FLT_MIN, 0x1p23F - 0.5F, 0x1p23F + 1, FLT_MAX, INFINITY, NAN})
    values.insert(values.end(), {size, -size});
  return values;
}

Floats samples() {
  Floats values = specials();
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(random())));
    for (const float range : {2.F, 130.F, 1e6F})
      values.push_back(std::uniform_real_distribution(-range, range)(random));
  }
  return values;
}

bool isWithin(float got, double exact, double ulps) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded))
    return std::isnan(got);
  if (std::isinf(rounded) || exact == 0)
    return got == rounded && std::signbit(got) == std::signbit(rounded);
  return std::abs(got - exact) <= ulps * std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
}

double flush(double value) { return std::abs(value) < FLT_MIN ? std::copysign(0, value) : value; }

struct Function {
  const char *name;
  double (*exact)(double);
  double ulps;
  float range = INFINITY;
};

using Math = EachIsa;
LANEWISE_FOR_EACH_ISA(Math);

TEST_P(Math, FunctionsAreWithinAFewUlp) {
  const std::vector<Function> functions = {
      {"exp2", [](double x) { return flush(std::exp2(x)); }, 3},
      {"exp", [](double x) { return flush(std::exp(x)); }, 4},
      {"log2", std::log2, 4},
      {"log", std::log, 4},
      {"tanh", std::tanh, 3},
      {"sin", std::sin, 3, 1e6},
      {"cos", std::cos, 3, 1e6},
      {"sqrt", std::sqrt, 0.5},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }, 2},
      {"floor", std::floor, 0},
      {"ceil", std::ceil, 0},
      {"absf", std::fabs, 0}};
  const Floats x = samples();
  for (const Function &f : functions)
    for (const bool vectors : {true, false}) {
      const Floats z = apply(fill("%z = math.$F %x : f32", {{"F", f.name}}), x, x, vectors);
      for (size_t i = 0; i < x.size(); ++i)
        if (std::abs(x[i]) <= f.range || !std::isfinite(x[i]))
          ASSERT_TRUE(isWithin(z[i], f.exact(x[i]), f.ulps))
              << f.name << "(" << std::hexfloat << x[i] << ") = " << z[i];
    }
}

TEST_P(Math, BinaryFunctionsFollowCAtSpecialValues) {
  Floats x, y;
  for (const float first : specials())
    for (const float second : specials()) {
      x.push_back(first);
      y.push_back(second);
    }
  const Floats power = apply("%z = math.powf %x, %y : f32", x, y);
  const Floats most = apply("%z = arith.maxnumf %x, %y : f32", x, y);
  const Floats least = apply("%z = arith.minnumf %x, %y : f32", x, y);
  const Floats fused = apply("%z = math.fma %x, %y, %x : f32", x, y);
  auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  for (size_t i = 0; i < x.size(); ++i) {
    SCOPED_TRACE(testing::Message() << x[i] << ", " << y[i]);
    EXPECT_PRED2(same, most[i], std::fmax(x[i], y[i]));
    EXPECT_PRED2(same, least[i], std::fmin(x[i], y[i]));
    EXPECT_PRED2(same, fused[i], std::fma(x[i], y[i], x[i]));
    // The rounding of y · log2|x| moves the result by this much, over the edge of the range too.
    const double exact = flush(std::pow(double{x[i]}, double{y[i]}));
    const double octaves = std::abs(std::log2(std::abs(exact)));
    if (std::abs(exact) != FLT_MAX)
      EXPECT_PRED3(isWithin, power[i], exact, 4 + 2 * octaves);
  }
}

TEST_P(Math, SmallIntegerPowersAreProducts) {
  const Floats x = {-3, 0, 10, -0.5};
  auto power = [&](const std::string &y) {
    return apply("%n = arith.constant " + y + " : f32\n%z = math.powf %x, %n : f32", x, x);
  };
  EXPECT_EQ(power("0.0"), Floats({1, 1, 1, 1}));
  EXPECT_EQ(power("5.0"), Floats({-243, 0, 1e5, -0.03125}));
  EXPECT_EQ(power("-1.0"), Floats({-1.F / 3, INFINITY, 0.1F, -2}));
}

float roundTo(const llvm::fltSemantics &format, float x) {
  llvm::APFloat value(x);
  bool inexact = false;
  value.convert(format, llvm::APFloat::rmNearestTiesToEven, &inexact);
  return value.convertToFloat();
}

TEST_P(Math, HalvesRoundToNearestEven) {
  // Every f16 and bf16, every tie between two, and the floats next to each.
  Floats x;
  for (uint32_t high = 0; high < 1U << 20; ++high)
    for (const uint32_t low : {0U, 1U, 0xfffU})
      x.push_back(std::bit_cast<float>(high << 12 | low));
  for (const bool isF16 : {true, false}) {
    const Floats z = apply(fill("%h = arith.truncf %x : f32 to $T\n%z = arith.extf %h : $T to f32",
                                {{"T", isF16 ? "f16" : "bf16"}}),
                           x, x);
    const auto &format = isF16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
    for (size_t i = 0; i < x.size(); ++i)
      ASSERT_TRUE(isWithin(z[i], roundTo(format, x[i]), 0)) << std::hexfloat << x[i];
  }
}

TEST_P(Math, ArithmeticOnHalvesRoundsEachStep) {
  EXPECT_EQ(apply(R"(%h = arith.truncf %x : f32 to bf16
                     %one = arith.constant 1.0 : bf16
                     %sum = arith.addf %h, %one : bf16
                     %z = arith.extf %sum : bf16 to f32)",
                  {256, 258, -3}, {}),
            Floats({256, 260, -2}));
}

} // namespace
} // namespace lanewise
