#include "runtime/Error.h"
#include "tools/reference/ModBuilder.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <limits>

namespace lanewise::reference {
namespace {

using Id = ModBuilder::Id;
using Words = std::vector<std::string_view>;

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWordPart(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool isHex(std::string_view text) { return text.starts_with("0x") || text.starts_with("0X"); }

bool startsNumber(std::string_view text) {
  return !text.empty() &&
         (isDigit(text[0]) || (text[0] == '.' && text.size() > 1 && isDigit(text[1])));
}

size_t tokenLength(std::string_view text) {
  bool number = startsNumber(text);
  auto continues = [&](size_t i) {
    if (isWordPart(text[i]) || !number)
      return isWordPart(text[i]);
    bool afterExponent = i > 0 && (text[i - 1] == 'e' || text[i - 1] == 'E') && !isHex(text);
    return text[i] == '.' || (afterExponent && (text[i] == '+' || text[i] == '-'));
  };
  size_t length = 0;
  while (length < text.size() && continues(length))
    ++length;
  if (length > 0)
    return length;
  for (std::string_view pair : {"**", "//", "<<", ">>", "<=", ">=", "==", "!="})
    if (text.starts_with(pair))
      return 2;
  return 1;
}

/// Whether the tokens since the last `;` are a binding that needs no more.
bool endsWithWholeBinding(const Words &tokens) {
  Words statement(std::find(tokens.rbegin(), tokens.rend(), ";").base(), tokens.end());
  if (statement.size() < 3 || statement[1] != "=")
    return false;
  auto count = [&](std::string_view token) { return std::ranges::count(statement, token); };
  if (count("(") != count(")") || count("[") != count("]") || count("if") != count("else"))
    return false;
  std::string_view last = statement.back();
  if (last == "and" || last == "or" || last == "not" || last == "else")
    return false;
  return last == ")" || last == "]" || startsNumber(last) || isWordPart(last[0]);
}

/// A line break that ends a binding becomes `;`. Two empty tokens at the end let the parser always
/// look one ahead.
Words tokenise(std::string_view text) {
  Words tokens;
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '#')
      length = std::min(text.find_first_of("\r\n"), text.size());
    else if (text[0] == '\\')
      length = text.starts_with("\\\r\n") ? 3 : std::min<size_t>(2, text.size());
    else if ((text[0] == '\n' || text[0] == '\r') && endsWithWholeBinding(tokens))
      tokens.emplace_back(";");
    else if (std::isspace(static_cast<unsigned char>(text[0])) == 0)
      length = tokens.emplace_back(text.substr(0, tokenLength(text))).size();
    text.remove_prefix(length);
  }
  tokens.resize(tokens.size() + 2);
  return tokens;
}

Number parseNumber(std::string_view token) {
  std::string text(token);
  std::erase(text, '_');
  for (auto [letters, base] : {std::pair{"xX", 16}, {"oO", 8}, {"bB", 2}})
    if (text.find_first_of(letters) == 1)
      return int64_t(std::strtoull(text.c_str() + 2, nullptr, base));
  if (text.find_first_of(".eE") != std::string::npos)
    return std::strtod(text.c_str(), nullptr);
  return int64_t(std::strtoull(text.c_str(), nullptr, 10));
}

/// Recursive descent over Python's expression grammar, loosest rule first.
class Parser {
public:
  Parser(const Spec &spec, std::string_view text, ModBuilder &build)
      : spec(spec), tokens(tokenise(text)), build(build) {}

  Id parse() {
    while (tokens[next + 1] == "=") {
      std::string_view name = tokens[next];
      next += 2;
      Id value = expression();
      bindings[name] = value;
      expect(";");
      accept({";"});
    }
    Id result = expression();
    accept({";"});
    if (!tokens[next].empty())
      fail();
    return result;
  }

private:
  [[noreturn]] void fail() const {
    throw Error(Error::Kind::Internal,
                "the reference cannot read the mod at '" + std::string(tokens[next]) + "'");
  }

  /// The next token, consumed, if it is one of `choices`.
  std::optional<std::string_view> accept(const Words &choices) {
    if (std::ranges::find(choices, tokens[next]) == choices.end())
      return std::nullopt;
    return tokens[next++];
  }

  void expect(std::string_view token) {
    if (!accept({token}))
      fail();
  }

  Id expression() {
    Id then = disjunction();
    if (!accept({"if"}))
      return then;
    Id condition = disjunction();
    expect("else");
    return build.select(condition, then, expression());
  }

  /// Operands joined from the left by any of `operators`.
  template <class Operand> Id joined(const Words &operators, Operand operand) {
    Id lhs = operand();
    while (auto op = accept(operators))
      lhs = build.binary(*op, lhs, operand());
    return lhs;
  }

  Id disjunction() {
    return joined({"or"}, [&] { return joined({"and"}, [&] { return negation(); }); });
  }

  Id negation() { return accept({"not"}) ? build.unary("not", negation()) : comparison(); }

  Id comparison() {
    Id lhs = arithmetic(0);
    std::optional<Id> all;
    while (auto op = accept({"<", "<=", ">", ">=", "==", "!="})) {
      Id rhs = arithmetic(0);
      Id link = build.binary(*op, lhs, rhs);
      all = all ? build.binary("and", *all, link) : link;
      lhs = rhs;
    }
    return all.value_or(lhs);
  }

  Id arithmetic(size_t level) {
    static const std::vector<Words> levels = {{"|"},        {"^"},      {"&"},
                                              {"<<", ">>"}, {"+", "-"}, {"*", "/", "//", "%"}};
    if (level == levels.size())
      return factor();
    return joined(levels[level], [&] { return arithmetic(level + 1); });
  }

  Id factor() {
    if (auto op = accept({"-", "+", "~"}))
      return build.unary(*op, factor());
    Id base = primary();
    return accept({"**"}) ? build.binary("**", base, factor()) : base;
  }

  void list(std::string_view closer, std::vector<Id> &items) {
    while (!accept({closer})) {
      items.push_back(expression());
      if (tokens[next] != closer)
        expect(",");
    }
  }

  Id primary() {
    if (accept({"("})) {
      Id inner = expression();
      expect(")");
      return inner;
    }
    if (tokens[next].empty())
      fail();
    std::string_view token = tokens[next++];
    if (startsNumber(token))
      return build.literal(parseNumber(token));
    std::vector<Id> items;
    if (accept({"("})) {
      list(")", items);
      return build.call(token, items);
    }
    if (bindings.contains(token))
      return bindings.at(token);
    if (!spec.aux.contains(std::string(token)))
      return named(token);
    while (accept({"["}))
      list("]", items);
    return build.load(std::string(token), items);
  }

  Id named(std::string_view name) {
    if (name == "True" || name == "False")
      return build.boolean(name == "True");
    if (name == "inf")
      return build.literal(std::numeric_limits<double>::infinity());
    return build.name(std::string(name));
  }

  const Spec &spec;
  Words tokens;
  size_t next = 0;
  ModBuilder &build;
  std::map<std::string_view, Id> bindings;
};

} // namespace

Mod parseReal(const Spec &spec, std::string_view text) {
  ModBuilder build(spec);
  return build.finish(build.toReal(Parser(spec, text, build).parse()));
}

Mod parseMask(const Spec &spec) {
  if (spec[key::maskMod].empty())
    return {};
  ModBuilder build(spec);
  return build.finish(Parser(spec, spec[key::maskMod], build).parse());
}

Mod parseScore(const Spec &spec) {
  return spec[key::scoreMod].empty() ? Mod() : parseReal(spec, spec[key::scoreMod]);
}

} // namespace lanewise::reference
