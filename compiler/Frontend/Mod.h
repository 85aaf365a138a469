// A parsed and type-checked mod. docs/mods.md defines the language.
#pragma once

#include "compiler/Frontend/Diagnostic.h"
#include "templates/Kit/Spec/Spec.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise::frontend {

constexpr int maxModNesting = 64; ///< Bounds the parser's recursion.
constexpr int maxModNodes = 16384;

/// In the order of promotion.
enum class ModType : uint8_t { Bool, Int, Float, Double };

enum class ModOp : uint8_t {
  Constant, ///< `value`.
  Name,     ///< The built-in `name`.
  Scalar,   ///< The scalar `name`.
  Load,     ///< An element of the tensor `name`.
  Convert,
  Negate,
  Invert, ///< Logical on a bool and bitwise on an int, as And, Or and Xor are.
  And,
  Or,
  Xor,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Remainder, ///< C's `fmod`.
  Power,
  PowerByConstant, ///< The exponent is `value`.
  ShiftLeft,
  ShiftRight,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
  Select, ///< The condition comes first, and is not converted.
  Min,
  Max,
  Abs,
  Math ///< The float function `name`.
};

/// An index into `Mod::nodes`.
using NodeId = uint32_t;

struct ModNode {
  ModOp op = ModOp::Constant;
  ModType type = ModType::Int;
  ModType operandType = ModType::Int; ///< What the operands are converted to first.
  std::vector<NodeId> operands;
  Span span;
  std::string name;
  Number value;
};

/// A flat list, so that nothing need recurse over a mod. Nodes are in source order, except that
/// each follows its operands. The uses of a binding share its node.
struct Mod {
  SourceText source;
  std::vector<ModNode> nodes;
  NodeId result = 0;
};

/// Reads `text`, which must outlive the result, with the spec's op, tensors and scalars.
/// Throws Error.
Mod parseMod(std::string_view text, const lw::ModForm &form, const Spec &spec);

} // namespace lanewise::frontend
