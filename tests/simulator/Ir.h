// A kernel's per-thread IR, read from MLIR's generic form so that the model needs no MLIR.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise::simulator {

/// A scalar, or a vector of `count` of them. A tensor map is a 64-bit integer.
struct Type {
  enum class Kind { Integer, E4M3, F16, BF16, F32, F64 };
  Kind kind = Kind::Integer;
  int bits = 64;
  int count = 1;
};

struct Value {
  int id = 0;
  Type type;
};

struct Op;

/// A region's only block.
struct Region {
  std::vector<Value> arguments;
  std::vector<Op> ops;
};

struct Op {
  /// The text of an attribute's value, without its type. Empty if there is none.
  [[nodiscard]] std::string_view attribute(std::string_view key) const;
  [[nodiscard]] bool has(std::string_view key) const {
    return attributes.find(key) != std::string::npos;
  }
  /// Of an integer, boolean or enumeration.
  [[nodiscard]] int64_t integer(std::string_view key) const;
  [[nodiscard]] std::vector<int64_t> integers(std::string_view key) const;

  std::string name;
  int line = 0;
  std::vector<Value> operands, results;
  std::vector<Region> regions;
  std::string attributes;
};

Type parseType(std::string_view text);

/// The items of a list, split at the commas outside brackets.
std::vector<std::string_view> splitList(std::string_view text);

/// The body of the first function in `text`.
Region parseKernel(std::string_view text);

} // namespace lanewise::simulator
