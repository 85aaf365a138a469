// The reference's own reading of the mod language. It takes mods that the compiler has accepted,
// and so has no diagnostics of its own.
#pragma once

#include "tools/reference/Call.h"
#include "tools/reference/Rounding.h"
#include "tools/reference/Slopes.h"

#include <string_view>

namespace lanewise::reference {

/// One operation. Booleans are the integers 0 and 1.
struct Node {
  enum class Kind {
    Constant,
    Name,
    Load,
    Select,
    IntegerOp,
    RealOp,
    RealTest, ///< A `RealOp` that gives a boolean.
    ToReal,
    ToInteger
  };
  enum class Type { Bool, Integer, Real };

  Kind kind = Kind::Constant;
  Type type = Type::Integer;
  std::vector<size_t> operands;
  std::string name; ///< Of a `Name` or of a `Load`'s tensor.
  int64_t integer = 0;
  double real = 0;
  int64_t (*integerOp)(int64_t, int64_t) = nullptr;
  double (*realOp)(double, double) = nullptr;
  Rounding rounding = nullptr; ///< Of a `RealOp`.
  Slopes slopes = nullptr;     ///< Likewise.
  /// A real that decides a step (a comparison, `floor`, an index) is always float32, as the
  /// language says: more precision would not refine the answer but change it.
  bool float32 = false;
  bool wide = false; ///< A real that the language makes a double, which is never rounded.
};

/// Operands come before their users, and `result` is the mod's value. An absent mod has no nodes.
struct Mod {
  std::vector<Node> nodes;
  size_t result = 0;
};

Mod parseMask(const Spec &spec);
Mod parseScore(const Spec &spec);
/// Any mod of the spec's op whose value is a float.
Mod parseReal(const Spec &spec, std::string_view text);

} // namespace lanewise::reference
