#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace lanewise {

/// Builds `arith` ops, alike on scalars and vectors. A number as an operand takes the other's type.
class Arithmetic : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;
  using Float = mlir::arith::CmpFPredicate;
  using Int = mlir::arith::CmpIPredicate;

  /// Inserts before `op`.
  explicit Arithmetic(mlir::Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  template <class Op, class... Args> Value make(Args &&...args) {
    return Op::create(*this, std::forward<Args>(args)...);
  }

  /// `element`, or a vector of it if `shape` is one.
  static mlir::Type like(mlir::Type shape, mlir::Type element);

  /// An integer or a float, in every lane of `type`.
  Value number(mlir::Type type, double value);

  template <class Op> Value apply(Value a, Value b) { return make<Op>(a, b); }
  template <class Op> Value apply(Value a, double b) { return make<Op>(a, number(a.getType(), b)); }
  template <class Op> Value apply(double a, Value b) { return make<Op>(number(b.getType(), a), b); }

  /// Applies a cast that changes the element type to `element`.
  template <class Op> Value cast(Value a, mlir::Type element) {
    return make<Op>(like(a.getType(), element), a);
  }

  Value addf(auto a, auto b) { return apply<mlir::arith::AddFOp>(a, b); }
  Value subf(auto a, auto b) { return apply<mlir::arith::SubFOp>(a, b); }
  Value mulf(auto a, auto b) { return apply<mlir::arith::MulFOp>(a, b); }
  Value divf(auto a, auto b) { return apply<mlir::arith::DivFOp>(a, b); }
  Value addi(auto a, auto b) { return apply<mlir::arith::AddIOp>(a, b); }
  Value subi(auto a, auto b) { return apply<mlir::arith::SubIOp>(a, b); }
  Value muli(auto a, auto b) { return apply<mlir::arith::MulIOp>(a, b); }
  Value andi(auto a, auto b) { return apply<mlir::arith::AndIOp>(a, b); }
  Value ori(auto a, auto b) { return apply<mlir::arith::OrIOp>(a, b); }
  Value shl(auto a, auto b) { return apply<mlir::arith::ShLIOp>(a, b); }
  Value shr(auto a, auto b) { return apply<mlir::arith::ShRUIOp>(a, b); }

  Value is(Value a, Float how, Value b) { return make<mlir::arith::CmpFOp>(how, a, b); }
  Value is(Value a, Int how, Value b) { return make<mlir::arith::CmpIOp>(how, a, b); }
  Value is(Value a, auto how, double b) { return is(a, how, number(a.getType(), b)); }

  Value pick(Value flag, Value a, Value b) { return make<mlir::arith::SelectOp>(flag, a, b); }
  Value pick(Value flag, double a, Value b) { return pick(flag, number(b.getType(), a), b); }

  /// An `f32`'s bits as an `i32`, and back.
  Value bitsOf(Value a) { return cast<mlir::arith::BitcastOp>(a, getI32Type()); }
  Value floatOf(Value a) { return cast<mlir::arith::BitcastOp>(a, getF32Type()); }
};

} // namespace lanewise
