#include "tests/unit/analysis/Harness.h"

#include <cmath>
#include <gtest/gtest.h>

namespace lanewise::test {
namespace {

/// A mod of the score `s` and the element `t`, after `-lw-differentiate`.
class Differentiated {
public:
  explicit Differentiated(const std::string &text)
      : module(parseSpec(R"({"op": "attention_backward", "dtype": "bf16", "head_dim": 64,
                             "aux": {"table": {"dtype": "f32", "shape": ["?"]}},
                             "score_mod": "s = double(score); t = double(table[kv]); )" +
                             text + "\"}",
                         "test"),
               "lw-differentiate") {}

  /// Its value, and its derivatives by `s` and by `t`.
  std::array<double, 3> at(float s, float t) {
    llvm::SmallVector<Datum> arguments(lw::Score, int64_t{0});
    arguments.emplace_back(s);
    const auto results =
        interpret(module.op().getScore().front(), arguments,
                  [&](mlir::Operation *, llvm::ArrayRef<int64_t>) { return Datum(t); });
    return {std::get<float>(results[0]), std::get<float>(results[1]), std::get<float>(results[2])};
  }

private:
  Module module;
};

std::string expression(Random &random, int depth) {
  if (depth == 0)
    return random.pick({"s", "s", "t", "t", "double(0.75)"});
  std::string text;
  for (const char letter : std::string(random.pick({"R + R",
                                                    "R - R",
                                                    "R * R",
                                                    "R / (2 + sin(R))",
                                                    "-R",
                                                    "abs(R)",
                                                    "min(R, R)",
                                                    "max(R, R)",
                                                    "clamp(R, -1.0, R)",
                                                    "where(R < R, R, R)",
                                                    "exp(tanh(R))",
                                                    "exp2(cos(R))",
                                                    "log(1 + abs(R))",
                                                    "log2(2 + sin(R))",
                                                    "sqrt(2 + cos(R))",
                                                    "rsqrt(1 + R ** 2)",
                                                    "sigmoid(R)",
                                                    "silu(R)",
                                                    "softplus(R)",
                                                    "(2 + sin(R)) ** tanh(R)",
                                                    "R % (2 + cos(R))",
                                                    "fmod(3 * R, 2 + cos(R))",
                                                    "floor(R) * R"})))
    text += letter == 'R' ? "(" + expression(random, depth - 1) + ")" : std::string(1, letter);
  return text;
}

TEST(Differentiate, RandomModsMatchFiniteDifferences) {
  constexpr float step = 0x1p-9F;
  constexpr int trials = 300, samples = 4;
  Random random(11);
  int compared = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const std::string text = expression(random, 1 + trial % 3);
    Differentiated mod(text);
    for (int sample = 0; sample < samples; ++sample) {
      const float s = static_cast<float>(random.below(4096) - 2048) / 1024,
                  t = static_cast<float>(random.below(4096) - 2048) / 1024;
      const auto here = mod.at(s, t);
      for (const int by : {1, 2}) {
        const auto slope = [&](float way) {
          return (mod.at(by == 1 ? s + way : s, by == 2 ? t + way : t)[0] - here[0]) / way;
        };
        const double right = slope(step), left = slope(-step),
                     size = 1 + std::abs(here[0]) + std::abs(right);
        if (std::abs(right - left) > 4e-3 * size) // A kink, a jump or a sharp bend.
          continue;
        ASSERT_NEAR(here[by], (right + left) / 2, 2.5e-3 * size)
            << text << " by " << by << " at " << s << ", " << t;
        ++compared;
      }
    }
  }
  EXPECT_GT(compared, trials * samples * 2 * 8 / 10);
}

TEST(Differentiate, KinksArePyTorchs) {
  struct Case {
    const char *text;
    float s, t;
    double byS, byT;
  };
  for (const Case &c : {Case{"abs(s)", 0, 0, 0, 0},
                        {"max(s, t)", 1, 1, 0.5, 0.5},
                        {"min(s, t)", 1, 1, 0.5, 0.5},
                        {"clamp(s, t, 2.0)", 1, 1, 1, 0},
                        {"clamp(s, 0.0, t)", 1, 1, 1, 0},
                        {"where(s > 0, sqrt(s), t)", -1, 0, 0, 1},
                        {"s ** t", 0, 0, 0, 0},
                        {"sigmoid(float(s))", -200, 0, 0, 0},
                        {"softplus(float(s))", 0, 0, 0.5, 0}}) {
    const auto found = Differentiated(c.text).at(c.s, c.t);
    EXPECT_EQ(found[1], c.byS) << c.text;
    EXPECT_EQ(found[2], c.byT) << c.text;
  }
}

} // namespace
} // namespace lanewise::test
