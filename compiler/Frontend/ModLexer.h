#pragma once

#include "compiler/Frontend/Diagnostic.h"
#include "runtime/Artifact/Artifact.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace lanewise::frontend {

struct Token {
  enum class Kind : uint8_t { Name, Literal, Symbol, End }; ///< A keyword is a Symbol.

  Kind kind = Kind::End;
  std::string_view text;
  Span span;
  Number value;            ///< Of a Literal.
  bool startsLine = false; ///< It follows a line break outside brackets.
};

/// The last token is an End. Throws Error.
std::vector<Token> lexMod(const SourceText &source);

} // namespace lanewise::frontend
