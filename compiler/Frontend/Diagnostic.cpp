#include "compiler/Frontend/Diagnostic.h"

#include <algorithm>
#include <cctype>
#include <vector>

namespace lanewise::frontend {
namespace {

constexpr size_t maxQuoted = 64;
constexpr size_t excerptReach = 100; ///< Bytes shown on each side of a caret.

bool isPrintable(char c) { return c >= ' ' && c <= '~'; }
bool continuesCharacter(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

/// One printable column a character, so that a caret lines up and a terminal sees no control code.
std::string shown(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '\t')
      result += ' ';
    else if (!continuesCharacter(c))
      result += isPrintable(c) ? c : '?';
  }
  return result;
}

/// Insertions, deletions, replacements and swaps of neighbours, with case ignored.
size_t editDistance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

} // namespace

Position SourceText::positionOf(size_t offset) const {
  Position position;
  for (size_t i = 0; i < std::min(offset, text.size()); ++i) {
    if (text[i] == '\n' || (text[i] == '\r' && text.substr(i, 2) != "\r\n"))
      position = {position.line + 1, 1};
    else if (!continuesCharacter(text[i]))
      ++position.column;
  }
  return position;
}

void SourceText::fail(Span span, std::string_view message) const {
  const size_t caret = std::min(span.begin, text.size());
  const size_t lineBegin = text.substr(0, caret).find_last_of("\r\n") + 1;
  const size_t lineEnd = std::min(text.find_first_of("\r\n", caret), text.size());
  const size_t begin = caret - std::min(caret - lineBegin, excerptReach);
  const size_t end = std::min(lineEnd, caret + excerptReach);
  const std::string before = (begin > lineBegin ? "..." : "") + shown(at({begin, caret}));
  const std::string after = shown(at({caret, end})) + (end < lineEnd ? "..." : "");
  const size_t width = shown(at({caret, std::clamp(span.end, caret, end)})).size();
  const Position position = positionOf(caret);
  throw badInput(name + ":" + std::to_string(position.line) + ":" +
                 std::to_string(position.column) + ": " + std::string(message) + "\n  " + before +
                 after + "\n  " + std::string(before.size(), ' ') + "^" +
                 std::string(std::max<size_t>(width, 1) - 1, '~'));
}

std::string quote(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string result = "'";
  for (const char c : text.substr(0, maxQuoted)) {
    const auto byte = static_cast<unsigned char>(c);
    result +=
        isPrintable(c) ? std::string{c} : std::string{'\\', 'x', hex[byte / 16], hex[byte % 16]};
  }
  return result + (text.size() > maxQuoted ? "...'" : "'");
}

std::string didYouMean(std::string_view word, std::span<const std::string_view> candidates) {
  if (word.size() > maxQuoted)
    return "";
  std::string hint;
  size_t least = (word.size() + 1) / 3 + 1;
  for (const std::string_view candidate : candidates) {
    const size_t distance = candidate.size() > maxQuoted ? least : editDistance(word, candidate);
    if (distance < least) {
      least = distance;
      hint = "; did you mean " + quote(candidate) + "?";
    }
  }
  return hint;
}

} // namespace lanewise::frontend
