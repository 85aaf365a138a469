#include "tests/support/SmoothMods.h"

#include <random>

namespace lanewise::harness {
namespace {

/// `$` stands for an expression. Every value stays within a few units.
const std::vector<std::string> smoothBranches = {
    "($ + $) / 2",
    "$ - $",
    "$ * tanh($)",
    "$ / (2 + abs($))",
    "sin($) ** 2",
    "(1 + sigmoid($)) ** cos($)",
    "exp(-abs($))",
    "exp2(cos($))",
    "log(1 + abs($))",
    "log2(2 + sin($))",
    "sqrt(1 + abs($))",
    "rsqrt(2 + cos($))",
    "min($, $)",
    "max($, $)",
    "clamp($, -1, 0.5)",
    "where(kv % 3 == 0, $, $)",
    "silu($)",
    "softplus($)",
    "-$",
    "$ + floor(q / 64 + 0.01) - ceil(kv / 128 - 0.001)",
    "$ + (pair[q, kv] % 0.75)",
    "$ * fmod(kv / 8, 2 + abs(head[h]))",
    "float(double($) * 0.5)"};
const std::vector<std::string> smoothLeaves = {"score",       "head[h]",  "score", "table[kv - q]",
                                               "pair[q, kv]", "table[q]", "score", "table[kv]"};

/// Deals the branches in turn, and draws the leaves.
struct SmoothGenerator {
  std::string expand(int depth) {
    if (depth == 0)
      return smoothLeaves[random() % smoothLeaves.size()];
    std::string text = "(";
    for (char c : smoothBranches[dealt++ * 7 % smoothBranches.size()])
      text += c == '$' ? expand(depth - 1) : std::string(1, c);
    return text + ")";
  }

  std::mt19937_64 random{16};
  size_t dealt = 0;
};

} // namespace

std::vector<std::string> smoothMods(int count) {
  SmoothGenerator generator;
  std::vector<std::string> mods(count);
  for (std::string &mod : mods) {
    mod = R"("score_mod": "score + )" + generator.expand(3);
    mod += " - " + generator.expand(2) + R"(", "aux": {"head": {"dtype": "f32", "shape": [4]},
      "table": {"dtype": "f32", "shape": [200]}, "pair": {"dtype": "f32", "shape": [200, 200]}})";
  }
  return mods;
}

} // namespace lanewise::harness
