#include "templates/Kit/Ir/Val.h"

#include "templates/Kit/Ir/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise {
namespace {

Val materialise(const Operand &operand, Emitter &e, Type type) {
  if (const auto *value = std::get_if<Val>(&operand.held))
    return *value;
  if (const auto *integer = std::get_if<int64_t>(&operand.held))
    return e.constant(type, *integer);
  return e.real(type, std::get<double>(operand.held));
}

std::pair<Val, Val> unify(const Operand &lhs, const Operand &rhs) {
  const Val &model = std::get<Val>(std::holds_alternative<Val>(lhs.held) ? lhs.held : rhs.held);
  return {materialise(lhs, model.emitter(), model.type()),
          materialise(rhs, model.emitter(), model.type())};
}

template <typename IntOp, typename FloatOp = IntOp>
Val binary(const Operand &lhs, const Operand &rhs) {
  auto [x, y] = unify(lhs, rhs);
  Emitter &e = x.emitter();
  return isa<FloatType>(x.type()) ? e.fold<FloatOp>(x, y) : e.fold<IntOp>(x, y);
}

Val compare(const Operand &lhs, const Operand &rhs, arith::CmpIPredicate integer,
            arith::CmpFPredicate real) {
  auto [x, y] = unify(lhs, rhs);
  Emitter &e = x.emitter();
  return isa<FloatType>(x.type()) ? e.fold<arith::CmpFOp>(real, x, y)
                                  : e.fold<arith::CmpIOp>(integer, x, y);
}

} // namespace

Val Val::to(Type target) const {
  const Type source = type();
  if (source == target)
    return *this;
  const bool wider = target.getIntOrFloatBitWidth() > source.getIntOrFloatBitWidth();
  if (isa<FloatType>(source) && isa<FloatType>(target))
    return wider ? owner->fold<arith::ExtFOp>(target, value)
                 : owner->fold<arith::TruncFOp>(target, value);
  if (isa<FloatType>(source))
    return owner->fold<arith::FPToSIOp>(target, value);
  if (isa<FloatType>(target))
    return owner->fold<arith::SIToFPOp>(target, source.isInteger(1) ? i32() : *this);
  if (!wider)
    return owner->fold<arith::TruncIOp>(target, value);
  return source.isInteger(1) ? owner->fold<arith::ExtUIOp>(target, value)
                             : owner->fold<arith::ExtSIOp>(target, value);
}

Val Val::i32() const { return to(owner->getI32Type()); }
Val Val::i64() const { return to(owner->getI64Type()); }
Val Val::f32() const { return to(owner->getF32Type()); }

Val Val::u64() const {
  return type().isInteger(64) ? *this : owner->fold<arith::ExtUIOp>(owner->getI64Type(), value);
}

Val Val::as(Type target) const { return owner->fold<arith::BitcastOp>(target, value); }

Val operator+(const Operand &lhs, const Operand &rhs) {
  return binary<arith::AddIOp, arith::AddFOp>(lhs, rhs);
}
Val operator-(const Operand &lhs, const Operand &rhs) {
  return binary<arith::SubIOp, arith::SubFOp>(lhs, rhs);
}
Val operator*(const Operand &lhs, const Operand &rhs) {
  return binary<arith::MulIOp, arith::MulFOp>(lhs, rhs);
}
Val operator/(const Operand &lhs, const Operand &rhs) {
  return binary<arith::DivUIOp, arith::DivFOp>(lhs, rhs);
}
Val operator%(const Operand &lhs, const Operand &rhs) { return binary<arith::RemUIOp>(lhs, rhs); }
Val operator>>(const Operand &lhs, const Operand &rhs) { return binary<arith::ShRUIOp>(lhs, rhs); }
Val operator<<(const Operand &lhs, const Operand &rhs) { return binary<arith::ShLIOp>(lhs, rhs); }
Val operator&(const Operand &lhs, const Operand &rhs) { return binary<arith::AndIOp>(lhs, rhs); }
Val operator|(const Operand &lhs, const Operand &rhs) { return binary<arith::OrIOp>(lhs, rhs); }
Val operator^(const Operand &lhs, const Operand &rhs) { return binary<arith::XOrIOp>(lhs, rhs); }
Val operator!(const Val &flag) { return flag ^ flag.emitter().flag(true); }

Val fusibleSum(const Val &lhs, const Val &rhs) {
  return lhs.emitter().fold<arith::AddFOp>(lhs, rhs, arith::FastMathFlags::contract);
}
Val fusibleProduct(const Val &lhs, const Val &rhs) {
  return lhs.emitter().fold<arith::MulFOp>(lhs, rhs, arith::FastMathFlags::contract);
}

Val operator-(const Val &value) {
  return isa<FloatType>(value.type()) ? value.emitter().fold<arith::NegFOp>(value) : 0 - value;
}

Val operator<(const Operand &lhs, const Operand &rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT);
}
Val operator<=(const Operand &lhs, const Operand &rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE);
}
Val operator>(const Operand &lhs, const Operand &rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::sgt, arith::CmpFPredicate::OGT);
}
Val operator>=(const Operand &lhs, const Operand &rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::sge, arith::CmpFPredicate::OGE);
}
Val operator==(const Operand &lhs, const Operand &rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ);
}
Val operator!=(const Operand &lhs, const Operand &rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE);
}

Val isBelow(const Val &value, const Val &end) {
  return value.emitter().fold<arith::CmpIOp>(arith::CmpIPredicate::ult, value, end);
}

Val min(const Operand &lhs, const Operand &rhs) {
  return binary<arith::MinSIOp, arith::MinNumFOp>(lhs, rhs);
}
Val max(const Operand &lhs, const Operand &rhs) {
  return binary<arith::MaxSIOp, arith::MaxNumFOp>(lhs, rhs);
}
Val clamp(const Val &value, const Operand &low, const Operand &high) {
  return min(max(value, low), high);
}

Val ceilDiv(const Operand &lhs, const Operand &rhs) {
  auto [x, y] = unify(lhs, rhs);
  return (x + (y - 1)) / y;
}

Val select(const Val &flag, const Operand &then, const Operand &otherwise) {
  Emitter &e = flag.emitter();
  Type type = e.getI32Type();
  for (const Operand *side : {&then, &otherwise})
    if (std::holds_alternative<double>(side->held))
      type = e.getF32Type();
  for (const Operand *side : {&then, &otherwise})
    if (const auto *value = std::get_if<Val>(&side->held))
      type = value->type();
  const Val x = materialise(then, e, type);
  return e.fold<arith::SelectOp>(flag, x, materialise(otherwise, e, type));
}

Val abs(const Val &value) { return value.emitter().fold<math::AbsFOp>(value); }
Val exp(const Val &value) { return value.emitter().fold<math::ExpOp>(value); }
Val exp2(const Val &value) { return value.emitter().fold<math::Exp2Op>(value); }
Val log(const Val &value) { return value.emitter().fold<math::LogOp>(value); }

Val fma(const Val &lhs, const Operand &rhs, const Operand &addend) {
  const Val factor = unify(lhs, rhs).second;
  return lhs.emitter().fold<math::FmaOp>(lhs, factor, unify(lhs, addend).second);
}

} // namespace lanewise
