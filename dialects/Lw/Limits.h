// What specs and lw modules must both obey. Nothing here needs LLVM.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lanewise::lw {

/// No length, batch size, head count or aux size is larger; a launch checks it. The names of a mod
/// lie in [0, maxExtent], and `Q` and `Kv` less than a tile beyond it in a ragged tile's padding.
constexpr int64_t maxExtent = int64_t{1} << 29;

/// The sum of two integers within this of 0 fits 32 bits.
constexpr int64_t narrowLimit = (int64_t{1} << 30) - 1;
/// Bounds a declared stride or offset, and the product of an aux tensor's declared sizes.
constexpr int64_t maxElements = int64_t{1} << 40;

/// The rows of an op, such as its query tokens in all times its heads, number fewer than this.
constexpr int64_t maxRows = int64_t{1} << 30;

constexpr int maxPageSize = 1 << 20;

/// A scale in this range is left to the softmax, where it costs nothing. One that a launch gives
/// has to be in it.
constexpr double leastScale = 0x1p-20, greatestScale = 0x1p20;

/// `partition_size` is a multiple of the first, and the rotated columns of the second.
constexpr int partitionStep = 16, rotaryStep = 16;

constexpr int maxAuxRank = 5;
constexpr int maxAuxTensors = 16;
constexpr int maxScalars = 32;
constexpr int maxNameLength = 64;

constexpr std::string_view headDimRule = "a multiple of 8 from 8 to 512";
constexpr bool isHeadDim(int64_t dim) { return dim >= 8 && dim <= 512 && dim % 8 == 0; }

/// In FP8 a head dim is a multiple of this.
constexpr int fp8HeadStep = 16;
constexpr std::string_view scaleBlockRule = "a power of two from 64 to 65536";
constexpr bool isScaleBlock(int64_t tokens) {
  return tokens >= 64 && tokens <= 65536 && (tokens & (tokens - 1)) == 0;
}

/// None is reserved, so a new one breaks no spec: a declaration or a binding hides the name, and a
/// call still means the function.
constexpr auto modFunctions = std::to_array<std::string_view>(
    {"where", "min",  "max",     "abs",    "clamp", "exp",      "exp2", "log",
     "log2",  "tanh", "sigmoid", "sqrt",   "rsqrt", "sin",      "cos",  "floor",
     "ceil",  "int",  "float",   "double", "fmod",  "softplus", "silu"});

/// All of Python's, so that a mod is always valid Python.
constexpr auto keywords = std::to_array<std::string_view>(
    {"False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
     "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
     "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
     "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"});

template <typename Names> bool isAmong(std::string_view name, const Names &names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

constexpr bool isDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool isNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || isDigit(c);
}

} // namespace lanewise::lw
