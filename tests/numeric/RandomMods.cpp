// Seeded random mods over the whole language.
#include "tests/numeric/Numeric.h"

#include <random>
#include <set>

namespace lanewise::numeric {
namespace {

using Rules = std::vector<std::string>;

struct Symbol {
  Rules leaves, branches;
};

/// `$x` stands for an expression of the symbol `x`. Every float stays finite and modest. Only exact
/// floats decide a step, since an error in the last place would change the answer there.
const std::map<char, Symbol> grammar = {
    // Booleans.
    {'b',
     {{"(kv <= q_pos)", "(kv + 40 > q)", "flags[q, kv]", "(ids[q] == ids[kv])", "(kv % 64 < 50)",
       "True", "False", "(d < 90)"},
      {"($i < $i)",
       "($i <= $i)",
       "($i > $i)",
       "($i >= $i)",
       "($i % 3 == $i % 2)",
       "($i != $i)",
       "(-50 < $i <= $i + 99)",
       "($e < $e)",
       "($e >= $i)",
       "($e != $e)",
       "($b and $b)",
       "($b or $b)",
       "(not $b)",
       "($b & $b)",
       "($b | $b)",
       "($b ^ $b)",
       "(~$b)",
       "($b == $b)",
       "($b if $b else $b)",
       "max($b, $b)"}}},
    // Integers of any size.
    {'i',
     {{"kv", "q", "d", "q_pos", "b", "h", "q_len", "kv_len", "(kv + kv_start)", "(q + q_start)",
       "n", "17", "-3", "0x40", "ids[kv]", "bytes[h][q]"},
      {"($i + $i)",
       "($i - $i)",
       "($i * $i)",
       "($i // $i)",
       "($i % $i)",
       "($i // 16)",
       "($i % -7)",
       "($i ** 2)",
       "(-$i)",
       "(+$b)",
       "(~$i)",
       "($i & $i)",
       "($i | $i)",
       "($i ^ $i)",
       "($i << $i)",
       "($i >> $i)",
       "($i * 0x9E3779B97F4A7C1 >> 55)",
       "abs($i)",
       "min($i, $i)",
       "max($i, $i, $i)",
       "clamp($i, -20, $i)",
       "where($b, $i, $i)",
       "($i if $b else $b)",
       "int($e)",
       "floor($i)",
       "ids[$i + z]",
       "bytes[$i + z, $i + z]"}}},
    // Floats that float32 arithmetic gives exactly.
    {'e',
     {{"(kv * 0.25)", "float(q)", "x", "1.5", "(d / 8)"},
      {"($i % 100 / 4)", "($e + $e)", "($e - $e)", "floor($e)", "ceil($e)", "($e // 2)",
       "($e % 4.0)", "min($e, inf)", "abs($e)", "(-$e)"}}},
    // Floats of a few units.
    {'f',
     {{"tanh(score)", "x", ".5", "table[kv - q]", "grid[q, kv]", "table[h]", "sin(score)"},
      {"(($f + $f) / 2)",      "($f - $f)",         "($f * tanh($f))",
       "($f / (2 + abs($f)))", "tanh($f) ** 2",     "(1 + sigmoid($f)) ** -3",
       "(1.5 ** sin($f))",     "exp(-abs($f))",     "exp2(cos($f))",
       "log(1 + abs($f))",     "log2(2 + abs($f))", "sqrt(1 + abs($f))",
       "rsqrt(1 + abs($f))",   "min($f, $f)",       "max($f, $b)",
       "clamp($f, -1, 0.5)",   "where($b, $f, $f)", "($f if $b else -1)",
       "($i % 5 * 0.3)",       "clamp($e, -2, 2)",  "table[$i + z]",
       "grid[$i + z, $i + z]"}}}};

/// Draws each symbol's rules as from a deck, so that none is used twice before all are used once.
class Generator {
public:
  std::string expand(char symbol, int depth) {
    const Symbol &rules = grammar.at(symbol);
    std::string rule = draw(depth == 0 ? rules.leaves : rules.branches), text;
    for (size_t i = 0; i < rule.size(); ++i)
      text += rule[i] == '$' ? expand(rule[++i], depth - 1) : rule.substr(i, 1);
    return text;
  }

  std::set<const std::string *> used;

private:
  const std::string &draw(const Rules &rules) {
    std::vector<const std::string *> &deck = decks[&rules];
    if (deck.empty())
      for (const std::string &rule : rules)
        deck.push_back(&rule);
    std::swap(deck[random() % deck.size()], deck.back());
    const std::string *rule = deck.back();
    deck.pop_back();
    used.insert(rule);
    return *rule;
  }

  std::mt19937_64 random{2024};
  std::map<const Rules *, std::vector<const std::string *>> decks;
};

std::vector<Param> drawMods(Generator &generator) {
  constexpr int count = 16;
  std::vector<Param> params;
  for (int i = 0; i < count; ++i) {
    // This 0 hides an index from the launch, which would refuse a tensor that is too short.
    const std::string zero = "z = min(flags[0, 0], 0); ";
    // Some keys are always kept, so that no mask hides its score mod.
    std::string mask =
        zero + "d = q_pos - kv; kv // 16 == 1 or " + generator.expand('b', 2 + i % 2);
    std::string score = zero + "d = kv - q\\nscore + " + generator.expand('f', 3);
    std::string keys = R"("mask_mod": ")" + mask + R"(", "score_mod": ")" + score + R"(",
      "scalars": {"n": 5, "x": -0.75},
      "aux": {"flags": {"dtype": "bool", "shape": [300, 320]}, "ids": {"dtype": "i32", "shape": [320]},
              "bytes": {"dtype": "i8", "shape": [4, 250]}, "table": {"dtype": "f32", "shape": [301]},
              "grid": {"dtype": "bf16", "shape": [200, 328]}})";
    for (const Param &param : allDevices())
      params.push_back({param.device, std::to_string(i), keys});
  }
  return params;
}

std::vector<Param> randomMods() {
  Generator generator;
  return drawMods(generator);
}

NUMERIC_SUITE(RandomMods, randomMods());

TEST_P(RandomMods, MatchReference) {
  // Their indices leave the tensors on purpose.
  expectOutputsMatch({sharpSpec(GetParam().spec), {2, 2, 1, 150, 290}});
  Case call(sharpSpec(GetParam().spec), {2, 3, 3, 37, 400});
  call.add("kv_lens", DType::I32, {400, 131});
  call.scalars = {{"n", int64_t(-70)}, {"x", 1.25}};
  expectOutputsMatch(call);
}

TEST(RandomModGrammar, EveryRuleIsUsed) {
  Generator generator;
  drawMods(generator);
  for (const auto &[name, symbol] : grammar)
    for (const Rules *rules : {&symbol.leaves, &symbol.branches})
      for (const std::string &rule : *rules)
        EXPECT_TRUE(generator.used.contains(&rule)) << name << ": " << rule;
}

} // namespace
} // namespace lanewise::numeric
