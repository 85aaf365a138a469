// Scalars in IR with C++'s operators, so that index arithmetic reads as arithmetic.
#pragma once

#include "mlir/IR/Value.h"

#include <concepts>
#include <variant>

namespace lanewise {

class Emitter;

/// A value, and the emitter that operators on it build with.
class Val {
public:
  Val() = default;
  Val(Emitter &emitter, mlir::Value value) : owner(&emitter), value(value) {}

  operator mlir::Value() const { return value; }
  bool exists() const { return static_cast<bool>(value); }
  Emitter &emitter() const { return *owner; }
  mlir::Type type() const { return value.getType(); }

  /// Converts between numeric types. Integers are signed, except `i1`.
  Val to(mlir::Type target) const;
  Val i32() const;
  Val i64() const;
  Val f32() const;
  /// Widens an integer that is not negative, which costs less than `i64`.
  Val u64() const;
  /// The same bits as another type.
  Val as(mlir::Type target) const;

protected:
  Emitter *owner = nullptr;
  mlir::Value value;
};

/// A Val, or a literal that takes the type of the Val beside it.
struct Operand {
  Operand(const Val &value) : held(value) {}
  Operand(std::integral auto literal) : held(static_cast<int64_t>(literal)) {}
  Operand(double literal) : held(literal) {}

  std::variant<Val, int64_t, double> held;
};

Val operator+(const Operand &lhs, const Operand &rhs);
Val operator-(const Operand &lhs, const Operand &rhs);
Val operator*(const Operand &lhs, const Operand &rhs);
/// Integer division, remainder and `>>` are for operands that are not negative.
Val operator/(const Operand &lhs, const Operand &rhs);
Val operator%(const Operand &lhs, const Operand &rhs);
Val operator>>(const Operand &lhs, const Operand &rhs);
Val operator<<(const Operand &lhs, const Operand &rhs);
Val operator&(const Operand &lhs, const Operand &rhs);
Val operator|(const Operand &lhs, const Operand &rhs);
Val operator^(const Operand &lhs, const Operand &rhs);
Val operator!(const Val &flag);
Val operator-(const Val &value);
/// Of floats. Where such a sum takes such a product, the two may be rounded once.
Val fusibleSum(const Val &lhs, const Val &rhs);
Val fusibleProduct(const Val &lhs, const Val &rhs);

Val operator<(const Operand &lhs, const Operand &rhs);
Val operator<=(const Operand &lhs, const Operand &rhs);
Val operator>(const Operand &lhs, const Operand &rhs);
Val operator>=(const Operand &lhs, const Operand &rhs);
Val operator==(const Operand &lhs, const Operand &rhs);
Val operator!=(const Operand &lhs, const Operand &rhs);

/// Whether an integer is from 0 up to `end`, which is not negative.
Val isBelow(const Val &value, const Val &end);

Val min(const Operand &lhs, const Operand &rhs);
Val max(const Operand &lhs, const Operand &rhs);
Val clamp(const Val &value, const Operand &low, const Operand &high);
Val ceilDiv(const Operand &lhs, const Operand &rhs);
/// Two literals give an `i32` or an `f32`.
Val select(const Val &flag, const Operand &then, const Operand &otherwise);

Val abs(const Val &value);
Val exp(const Val &value);
Val exp2(const Val &value);
Val log(const Val &value);
Val fma(const Val &lhs, const Operand &rhs, const Operand &addend);

} // namespace lanewise
