#include "compiler/Frontend/ModLexer.h"

#include "dialects/Lw/Limits.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace lanewise::frontend {
namespace {

constexpr auto symbols = std::to_array<std::string_view>(
    {"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%",
     "&",  "|",  "^",  "~",  "<",  ">",  "=",  "(",  ")", "[", "]", ",", ";"});

/// Spellings from other languages, and from parts of Python that mods lack.
constexpr auto foreignSymbols = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"&&", "write 'and'"},
     {"||", "write 'or'"},
     {"!", "write 'not'"},
     {"?", "write 'x if c else y'"},
     {":", "mods have no slices"},
     {".", "mods have no attributes; call a function by its bare name, as in 'tanh(x)'"},
     {"\"", "mods have no strings; infinity is 'inf'"},
     {"'", "mods have no strings; infinity is 'inf'"}});

int baseOf(std::string_view literal) {
  if (literal.size() < 2 || literal[0] != '0')
    return 10;
  switch (literal[1]) {
  case 'x':
  case 'X':
    return 16;
  case 'o':
  case 'O':
    return 8;
  case 'b':
  case 'B':
    return 2;
  default:
    return 10;
  }
}

class Lexer {
public:
  explicit Lexer(const SourceText &source) : source(source) {}

  Token next() {
    const size_t lastEnd = offset;
    Token token;
    token.startsLine = skipSpace() && brackets == 0;
    const size_t begin = offset;
    if (offset == source.text.size())
      return {.span = {lastEnd, lastEnd}};
    if (lw::isDigit(peek()) || (peek() == '.' && lw::isDigit(peek(1)))) {
      token.kind = Token::Kind::Literal;
      token.value = lexNumber();
    } else if (lw::isNameCharacter(peek())) {
      while (lw::isNameCharacter(peek()))
        ++offset;
      const bool isKeyword = lw::isAmong(source.at({begin, offset}), lw::keywords);
      token.kind = isKeyword ? Token::Kind::Symbol : Token::Kind::Name;
    } else {
      token.kind = Token::Kind::Symbol;
      lexSymbol();
    }
    token.span = {begin, offset};
    token.text = source.at(token.span);
    return token;
  }

private:
  [[nodiscard]] std::string_view rest() const { return source.text.substr(offset); }
  [[nodiscard]] char peek(size_t ahead = 0) const {
    return ahead < rest().size() ? rest()[ahead] : '\0';
  }

  /// Returns whether it passed a line break.
  bool skipSpace() {
    bool broke = false;
    while (true) {
      const char c = peek();
      if (c == '#') {
        offset += std::min(rest().find_first_of("\r\n"), rest().size());
      } else if (c == '\\' && (peek(1) == '\n' || peek(1) == '\r')) {
        offset += rest().starts_with("\\\r\n") ? 3 : 2;
      } else if (c == ' ' || c == '\t' || c == '\n' || c == '\r') {
        broke = broke || c == '\n' || c == '\r';
        ++offset;
      } else {
        return broke;
      }
    }
  }

  void lexSymbol() {
    for (const auto &[symbol, advice] : foreignSymbols)
      if (rest().starts_with(symbol) && !rest().starts_with("!="))
        source.fail({offset, offset + symbol.size()},
                    "unexpected " + quote(symbol) + "; " + std::string(advice));
    for (const std::string_view symbol : symbols) {
      if (!rest().starts_with(symbol))
        continue;
      if (symbol == "(" || symbol == "[")
        ++brackets;
      else if (symbol == ")" || symbol == "]")
        --brackets;
      offset += symbol.size();
      return;
    }
    if (static_cast<unsigned char>(peek()) > 0x7F)
      source.fail({offset, offset + 1}, "unexpected non-ASCII character");
    source.fail({offset, offset + 1}, "unexpected character " + quote(rest().substr(0, 1)));
  }

  Number lexNumber() {
    const size_t begin = offset;
    const int base = baseOf(rest());
    std::string digits;
    while (lw::isNameCharacter(peek()) || peek() == '.' ||
           (base == 10 && (peek() == '+' || peek() == '-') &&
            (digits.back() == 'e' || digits.back() == 'E'))) {
      // An underscore between digits is dropped; any other stays, to make the number malformed.
      const bool separates =
          peek() == '_' && (base == 10 ? lw::isDigit(digits.back()) && lw::isDigit(peek(1))
                                       : lw::isNameCharacter(peek(1)) && peek(1) != '_');
      if (!separates)
        digits += peek();
      ++offset;
    }
    const Span span{begin, offset};
    if (base != 10)
      return convert<int64_t>(digits.substr(2), span, base);
    if (digits.find_first_of(".eE") != std::string::npos)
      return convert<double>(digits, span, std::chars_format::general);
    const auto value = convert<int64_t>(digits, span, base);
    if (digits[0] == '0' && value != 0)
      source.fail(span, "an integer cannot start with 0; octal starts with '0o'");
    return value;
  }

  template <typename T>
  [[nodiscard]] T convert(const std::string &digits, Span span, auto format) const {
    T value{};
    const char *end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, value, format);
    if (stop != end || error == std::errc::invalid_argument)
      source.fail(span, "malformed number " + quote(source.at(span)));
    if (error != std::errc())
      source.fail(span, std::is_integral_v<T> ? "this integer does not fit 64 signed bits"
                                              : "this number does not fit float64");
    return value;
  }

  const SourceText &source;
  size_t offset = 0;
  int brackets = 0;
};

} // namespace

std::vector<Token> lexMod(const SourceText &source) {
  Lexer lexer(source);
  std::vector<Token> tokens;
  while (tokens.empty() || tokens.back().kind != Token::Kind::End)
    tokens.push_back(lexer.next());
  return tokens;
}

} // namespace lanewise::frontend
