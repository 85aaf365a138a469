// The wording that the front end's errors share.
#pragma once

#include "runtime/Error.h"

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace lanewise::frontend {

/// The bytes from `begin` up to `end`.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

/// Both count from 1, and a column counts characters.
struct Position {
  unsigned line = 1;
  unsigned column = 1;
};

struct SourceText {
  std::string name; ///< What comes before the line and column in an error.
  std::string_view text;

  [[nodiscard]] std::string_view at(Span span) const {
    return text.substr(span.begin, span.end - span.begin);
  }
  [[nodiscard]] Position positionOf(size_t offset) const;

  /// Throws "name:line:column: message", then the line, then a caret under the span.
  [[noreturn]] void fail(Span span, std::string_view message) const;
};

/// A user's text in single quotes, cut short if long, with all but printable ASCII escaped.
std::string quote(std::string_view text);

/// "; did you mean 'x'?" for the nearest candidate, or nothing if none is near.
std::string didYouMean(std::string_view word, std::span<const std::string_view> candidates);

} // namespace lanewise::frontend
