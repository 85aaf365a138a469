#include "compiler/Frontend/Mod.h"
#include "tests/unit/frontend/Specs.h"

#include <pthread.h>

#include <array>
#include <random>
#include <utility>
#include <vector>

namespace lanewise::test {
namespace {

std::string errorInMod(const std::string &mod, const lw::ModForm &form = lw::maskMod) {
  static const Spec spec = declarations();
  return errorOf([&] { frontend::parseMod(mod, form, spec); });
}

/// Each case is a mask mod, and its error from the line number on.
void expectModsRefused(const std::vector<std::pair<std::string, std::string>> &cases) {
  for (const auto &[mod, error] : cases)
    EXPECT_EQ(firstLine(errorInMod(mod)), "s.json: mask_mod:" + error) << mod;
}

TEST(Mod, ErrorShowsTheLineAndACaret) {
  EXPECT_EQ(errorInMod("kv <= q and docs[q] == doc[kv]"),
            "s.json: mask_mod:1:13: unknown tensor 'docs'; did you mean 'doc'?\n"
            "  kv <= q and docs[q] == doc[kv]\n"
            "              ^~~~");
  EXPECT_EQ(errorInMod("# caf\xC3\xA9\r\nd = q;\r\n\td < spam\r\n"),
            "s.json: mask_mod:3:6: unknown name 'spam'; did you mean 'span'?\n"
            "   d < spam\n"
            "       ^~~~");
}

TEST(Mod, ErrorShowsOnlyPartOfALongLine) {
  const std::string space = repeat(" ", 5000);
  EXPECT_EQ(errorInMod(space + "$" + space),
            "s.json: mask_mod:1:5001: unexpected character '$'\n  ..." + repeat(" ", 100) + "$" +
                repeat(" ", 99) + "...\n  " + repeat(" ", 103) + "^");
}

TEST(Mod, RefusesWrongTokens) {
  expectModsRefused(
      {{"a && b", "1:3: unexpected '&&'; write 'and'"},
       {"a || b", "1:3: unexpected '||'; write 'or'"},
       {"!a", "1:1: unexpected '!'; write 'not'"},
       {"a ? b", "1:3: unexpected '?'; write 'x if c else y'"},
       {"doc[:]", "1:5: unexpected ':'; mods have no slices"},
       {"torch.tanh(q)", "1:6: unexpected '.'; mods have no attributes; call a function by its "
                         "bare name, as in 'tanh(x)'"},
       {"float(\"inf\")", "1:7: unexpected '\"'; mods have no strings; infinity is 'inf'"},
       {"kv \xE2\x89\xA4 q", "1:4: unexpected non-ASCII character"},
       {std::string("q\0", 2), R"(1:2: unexpected character '\x00')"},
       {"1e", "1:1: malformed number '1e'"},
       {"1.0f", "1:1: malformed number '1.0f'"},
       {"1__0", "1:1: malformed number '1__0'"},
       {"0x", "1:1: malformed number '0x'"},
       {"0b12", "1:1: malformed number '0b12'"},
       {"010", "1:1: an integer cannot start with 0; octal starts with '0o'"},
       {"9223372036854775808", "1:1: this integer does not fit 64 signed bits"},
       {"1e39", "1:1: this number does not fit float32; infinity is 'inf'"},
       {"x = -1e39; cap < x", "1:5: this number does not fit float32; infinity is 'inf'"},
       {"1e999", "1:1: this number does not fit float64"}});
}

TEST(Mod, RefusesWrongSyntax) {
  expectModsRefused(
      {{"", "1:1: expected an expression, but found the end of the mod"},
       {"kv <= # what?\n", "1:6: expected an expression, but found the end of the mod"},
       {"(kv <= q", "1:9: expected ')', but found the end of the mod"},
       {"doc[q)", "1:6: expected ']', but found ')'"},
       {"doc[]", "1:5: expected an expression, but found ']'"},
       {"True if True", "1:13: expected 'else', but found the end of the mod"},
       {"kv < q kv", "1:8: expected the end of the mod, but found 'kv'"},
       {"kv in doc", "1:4: expected the end of the mod, but found 'in'"},
       {"True == not True", "1:9: expected an expression, but found 'not'"},
       {"lambda q", "1:1: expected an expression, but found 'lambda'"},
       {"doc[q] = doc[kv]", "1:8: expected the end of the mod, but found '='; did you mean '=='?"},
       {"q = kv", "1:3: the mod ends with a binding, so it has no value; did you mean '=='?"},
       {"d = q d < 1", "1:7: expected ';' after the binding, but found 'd'"}});
}

TEST(Mod, RefusesWrongNames) {
  expectModsRefused({{"true", "1:1: unknown name 'true'; did you mean 'True'?"},
                     {"d = d; True", "1:5: unknown name 'd'"},
                     {"score > 0", "1:1: a mask mod cannot read 'score'; only a score mod can"},
                     {"doc > 0", "1:1: tensor 'doc' must be indexed"},
                     {"abs > 0", "1:1: function 'abs' must be called"},
                     {"table[q]", "1:1: unknown tensor 'table'; declare it in 'aux'"},
                     {"span[q]", "1:1: 'span' is not a tensor, so it cannot be indexed"},
                     {"doc(q)", "1:1: 'doc' is a tensor; index it with square brackets"},
                     {"tahn(q)", "1:1: unknown function 'tahn'; did you mean 'tanh'?"},
                     {"doc = 1; True", "1:1: cannot bind 'doc': it is a tensor"},
                     {"inf = 1; True", "1:1: cannot bind 'inf': it is built in"}});
}

TEST(Mod, ADeclaredNameHidesAFunctionButForACall) {
  for (const std::string_view function : lw::modFunctions) {
    const std::string name(function);
    for (const std::string &keys :
         {R"("scalars": {")" + name + R"(": 1.0}, "score_mod": "abs()" + name + ")\"",
          R"("aux": {")" + name + R"(": {"dtype": "f32", "shape": [4]}}, "score_mod": "abs()" +
              name + "[h])\"",
          R"("score_mod": ")" + name + " = 2; abs(" + name + ")\""})
      EXPECT_EQ(errorOf([&] { parseSpec(specWith(keys), "s.json"); }), "no error") << keys;
  }
}

TEST(Mod, RefusesWrongTypes) {
  expectModsRefused(
      {{"q - kv", "1:1: a mask mod's value must be a boolean, but this is an integer"},
       {"doc[q, kv]", "1:1: tensor 'doc' has rank 1, but is given 2 indices"},
       {"bias[h]", "1:1: tensor 'bias' has rank 3, but is given 1 index"},
       {"doc[q / 2]", "1:5: an index must be an integer, but this is a float; use '//' or 'int'"},
       {"keep[q] and doc[q]",
        "1:13: an operand of 'and' must be a boolean, but this is an integer"},
       {"cap or True", "1:1: an operand of 'or' must be a boolean, but this is a float"},
       {"not q", "1:5: the operand of 'not' must be a boolean, but this is an integer"},
       {"True if q else False", "1:9: a condition must be a boolean, but this is an integer"},
       {"where(cap, True, False)", "1:7: a condition must be a boolean, but this is a float"},
       {"q & 1.0", "1:5: '&' takes integers or booleans, but this is a float"},
       {"cap << 1", "1:1: '<<' takes integers or booleans, but this is a float"},
       {"~cap", "1:2: '~' takes integers or booleans, but this is a float"},
       {"abs()", "1:1: 'abs' takes 1 argument, but is given 0"},
       {"clamp(q, 1)", "1:1: 'clamp' takes 3 arguments, but is given 2"},
       {"min(q)", "1:1: 'min' takes 2 or more arguments, but is given 1"}});
  EXPECT_EQ(firstLine(errorInMod("kv < q", lw::scoreMod)),
            "s.json: score_mod:1:1: a score mod's value must be a number, but this is a boolean");
}

void checkLimits() {
  const auto expect = [](const std::string &mod, const std::string &error) {
    const std::string found = firstLine(errorInMod(mod, lw::scoreMod));
    EXPECT_TRUE(found.ends_with(error)) << found;
  };
  expect(repeat("abs(", 64) + "q" + repeat(")", 64), "no error");
  expect(repeat("(", 65) + "q" + repeat(")", 65), "the mod is nested more than 64 deep");
  for (const char *opening : {"(", "abs(", "doc[", "-", "not ", "q ** ", "q if True else "})
    expect(repeat(opening, 10000) + "q", "the mod is nested more than 64 deep");
  for (const std::string &mod : {"q" + repeat(" + q", 8191), repeat("q = q + q; ", 16000) + "q"})
    expect(mod, "no error");
  for (const std::string &mod : {"q" + repeat(" + q", 8192), repeat("a = h; ", 16384) + "q",
                                 "q" + repeat(" < q", 10000), "max(" + repeat("q, ", 9000) + ")"})
    expect(mod, "the mod has more than 16384 operations and operands");
}

TEST(Mod, EnforcesItsLimitsOnASmallStack) {
#ifdef __SANITIZE_ADDRESS__
  constexpr size_t stackBytes = size_t{1} << 20U; // ASan pads every variable.
#else
  constexpr size_t stackBytes = size_t{128} << 10U;
#endif
  pthread_attr_t attributes{};
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, stackBytes), 0);
  pthread_t thread{};
  const auto run = [](void *) -> void * {
    checkLimits();
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, run, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Mod, AnyRunOfTokensParsesOrGetsALocatedError) {
  const auto pieces = std::to_array<const char *>(
      {"q",      "doc",   "min",   "(",    ")",  "[",  "]",  ",", "1",
       ".5",     "e",     "_",     "-",    "**", "<",  "=",  ";", " if ",
       " else ", " not ", " and ", "True", "\n", "\r", "\\", "#", " "});
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string mod;
    for (size_t length = random() % 8; length > 0; --length)
      mod += pieces[random() % pieces.size()];
    const std::string error = errorInMod(mod, lw::scoreMod);
    EXPECT_TRUE(error == "no error" ||
                (error.starts_with("s.json: score_mod:") && error.find('^') != std::string::npos))
        << mod;
  }
}

} // namespace
} // namespace lanewise::test
