// Precedence climbing. A chain that groups to the left is a loop, so only nesting recurses.
#include "compiler/Frontend/Mod.h"
#include "compiler/Frontend/ModChecker.h"
#include "compiler/Frontend/ModLexer.h"

#include <array>

namespace lanewise::frontend {
namespace {

/// Loosest first.
enum class Level : uint8_t {
  Conditional,
  Or,
  And,
  Not,
  Comparison,
  BitOr,
  BitXor,
  BitAnd,
  Shift,
  Sum,
  Product,
  Unary,
  Power
};

struct Infix {
  std::string_view symbol;
  Level level;
  ModOp op;
};

constexpr auto infixes = std::to_array<Infix>({
    {"if", Level::Conditional, ModOp::Select},
    {"or", Level::Or, ModOp::Or},
    {"and", Level::And, ModOp::And},
    {"<", Level::Comparison, ModOp::Less},
    {"<=", Level::Comparison, ModOp::LessEqual},
    {">", Level::Comparison, ModOp::Greater},
    {">=", Level::Comparison, ModOp::GreaterEqual},
    {"==", Level::Comparison, ModOp::Equal},
    {"!=", Level::Comparison, ModOp::NotEqual},
    {"|", Level::BitOr, ModOp::Or},
    {"^", Level::BitXor, ModOp::Xor},
    {"&", Level::BitAnd, ModOp::And},
    {"<<", Level::Shift, ModOp::ShiftLeft},
    {">>", Level::Shift, ModOp::ShiftRight},
    {"+", Level::Sum, ModOp::Add},
    {"-", Level::Sum, ModOp::Subtract},
    {"*", Level::Product, ModOp::Multiply},
    {"/", Level::Product, ModOp::Divide},
    {"//", Level::Product, ModOp::FloorDivide},
    {"%", Level::Product, ModOp::Modulo},
    {"**", Level::Power, ModOp::Power},
});

/// The loosest operator that a right operand may hold. `**` groups to the right and takes a sign.
Level rightOf(Level level) {
  return level == Level::Power ? Level::Unary : static_cast<Level>(static_cast<int>(level) + 1);
}

class Parser {
public:
  Parser(const SourceText &source, const lw::ModForm &form, const Spec &spec)
      : source(source), tokens(lexMod(source)), checker(source, form, spec) {}

  Mod parse() {
    while (peek().kind == Token::Kind::Name && tokens[cursor + 1].text == "=")
      parseBinding();
    const Term result = parseExpression(Level::Conditional);
    accept(";");
    if (peek().kind != Token::Kind::End)
      failExpecting("the end of the mod");
    return checker.finish(result);
  }

private:
  [[nodiscard]] const Token &peek() const { return tokens[cursor]; }
  const Token &take() { return tokens[cursor++]; }
  [[nodiscard]] bool endsBinding() const { return inBinding && peek().startsLine; }
  [[nodiscard]] Span spanFrom(size_t begin) const { return {begin, tokens[cursor - 1].span.end}; }

  bool accept(std::string_view symbol) {
    const bool found = peek().text == symbol;
    cursor += found ? 1 : 0;
    return found;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol))
      failExpecting(quote(symbol));
  }

  [[noreturn]] void failExpecting(std::string_view wanted) const {
    const Token &found = peek();
    source.fail(found.span,
                "expected " + std::string(wanted) + ", but found " +
                    (found.kind == Token::Kind::End ? "the end of the mod" : quote(found.text)) +
                    (found.text == "=" ? "; did you mean '=='?" : ""));
  }

  [[noreturn]] void failNesting() const {
    source.fail(peek().span,
                "the mod is nested more than " + std::to_string(maxModNesting) + " deep");
  }

  void parseBinding() {
    const Token &name = take();
    const Token &equals = take();
    inBinding = true;
    checker.bind(name, parseExpression(Level::Conditional));
    if (!accept(";") && !endsBinding() && peek().kind != Token::Kind::End)
      failExpecting("';' after the binding");
    if (peek().kind == Token::Kind::End)
      source.fail(equals.span,
                  "the mod ends with a binding, so it has no value; did you mean '=='?");
    inBinding = false;
  }

  /// The operator at the cursor, if it binds at least as tightly as `loosest`.
  [[nodiscard]] const Infix *peekInfix(Level loosest) const {
    for (const Infix &infix : infixes)
      if (infix.symbol == peek().text && infix.level >= loosest && !endsBinding())
        return &infix;
    return nullptr;
  }

  Term parseExpression(Level loosest) {
    if (nesting++ > maxModNesting)
      failNesting();
    Term left = parsePrefixed(loosest);
    while (const Infix *infix = peekInfix(loosest)) {
      if (infix->level == Level::Conditional) {
        left = parseConditional(left);
      } else if (infix->level == Level::Comparison) {
        left = parseComparisons(left);
      } else {
        take();
        left =
            checker.binary(infix->op, infix->symbol, left, parseExpression(rightOf(infix->level)));
      }
    }
    --nesting;
    return left;
  }

  Term parseConditional(Term chosen) {
    take();
    const Term condition = parseExpression(Level::Or);
    expect("else");
    const Term otherwise = parseExpression(Level::Conditional);
    return checker.select(condition, chosen, otherwise, spanFrom(chosen.span.begin));
  }

  Term parseComparisons(Term left) {
    Term chain;
    for (bool first = true; const Infix *infix = peekInfix(Level::Comparison); first = false) {
      take();
      const Term right = parseExpression(rightOf(Level::Comparison));
      const Term link = checker.binary(infix->op, infix->symbol, left, right);
      chain = first ? link : checker.binary(ModOp::And, "and", chain, link);
      left = right;
    }
    return chain;
  }

  Term parsePrefixed(Level loosest) {
    const Token &token = peek();
    if (loosest <= Level::Not && accept("not"))
      return checker.unary(token, parseExpression(Level::Not));
    if (accept("-") || accept("+") || accept("~"))
      return checker.unary(token, parseExpression(Level::Unary));
    if (accept("(")) {
      const Term inner = parseExpression(Level::Conditional);
      expect(")");
      return {inner.node, spanFrom(token.span.begin)};
    }
    if (token.kind == Token::Kind::Literal || token.text == "True" || token.text == "False")
      return checker.literal(take());
    if (token.kind != Token::Kind::Name)
      failExpecting("an expression");
    return parseNamed();
  }

  Term parseNamed() {
    const Token &name = take();
    std::vector<Term> items;
    if (!endsBinding() && accept("(")) {
      if (!accept(")"))
        parseList(items, ")");
      return checker.call(name, items, spanFrom(name.span.begin));
    }
    while (accept("["))
      parseList(items, "]");
    return items.empty() ? checker.name(name)
                         : checker.load(name, items, spanFrom(name.span.begin));
  }

  /// Appends one or more items, and takes the closing bracket.
  void parseList(std::vector<Term> &items, std::string_view close) {
    items.push_back(parseExpression(Level::Conditional));
    while (accept(",") && peek().text != close)
      items.push_back(parseExpression(Level::Conditional));
    expect(close);
  }

  const SourceText &source;
  std::vector<Token> tokens;
  ModChecker checker;
  size_t cursor = 0;
  int nesting = 0;
  bool inBinding = false;
};

} // namespace

Mod parseMod(std::string_view text, const lw::ModForm &form, const Spec &spec) {
  const SourceText source{spec.origin + ": " + std::string(form.key), text};
  return Parser(source, form, spec).parse();
}

} // namespace lanewise::frontend
