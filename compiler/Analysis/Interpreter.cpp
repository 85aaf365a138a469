#include "compiler/Analysis/Interpreter.h"

#include "compiler/Analysis/Ranges.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

unsigned widthOf(Value value) { return value.getType().getIntOrFloatBitWidth(); }

APInt bitsOf(Wide value, unsigned width) {
  return APInt(64, static_cast<uint64_t>(value)).trunc(width);
}

int64_t integerOf(const APInt &bits) {
  return bits.getBitWidth() == 1 ? int64_t{bits.isOne()} : bits.getSExtValue();
}

/// `value` in the float type of `op`'s result.
Datum realOf(Operation *op, auto value) {
  return op->getResult(0).getType().isF32() ? Datum(static_cast<float>(value))
                                            : Datum(static_cast<double>(value));
}

/// The result before it wraps. A unary op ignores `y`.
std::optional<Wide> exactInteger(Operation *op, const APInt &x, const APInt &y) {
  using Result = std::optional<Wide>;
  const Wide a = x.getSExtValue(), b = y.getSExtValue();
  const Wide ua = x.getZExtValue(), ub = y.getZExtValue();
  const bool shifts = ub < x.getBitWidth();
  const bool divides = b != 0 && !(x.isMinSignedValue() && b == -1);
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](arith::AddIOp) { return a + b; })
      .Case([&](arith::SubIOp) { return a - b; })
      .Case([&](arith::MulIOp) { return a * b; })
      .Case([&](lw::FloorDivOp) { return floorDiv(a, b); })
      .Case([&](lw::ModOp) { return b == 0 ? 0 : a - floorDiv(a, b) * b; })
      .Case([&](arith::DivSIOp) { return divides ? a / b : Result(); })
      .Case([&](arith::RemSIOp) { return divides ? a % b : Result(); })
      .Case([&](arith::DivUIOp) { return ub != 0 ? ua / ub : Result(); })
      .Case([&](arith::RemUIOp) { return ub != 0 ? ua % ub : Result(); })
      .Case([&](arith::MinSIOp) { return std::min(a, b); })
      .Case([&](arith::MaxSIOp) { return std::max(a, b); })
      .Case([&](arith::MinUIOp) { return std::min(ua, ub); })
      .Case([&](arith::MaxUIOp) { return std::max(ua, ub); })
      .Case([&](arith::AndIOp) { return a & b; })
      .Case([&](arith::OrIOp) { return a | b; })
      .Case([&](arith::XOrIOp) { return a ^ b; })
      .Case([&](arith::ShLIOp) { return shifts ? a << ub : Result(); })
      .Case([&](arith::ShRSIOp) { return shifts ? a >> ub : Result(); })
      .Case([&](arith::ShRUIOp) { return shifts ? ua >> ub : Result(); })
      .Case([&](math::AbsIOp) { return std::max(a, -a); })
      .Case<arith::ExtSIOp, arith::TruncIOp>([&](auto) { return a; })
      .Case([&](arith::ExtUIOp) { return ua; })
      .Case([&](arith::CmpIOp c) { return arith::applyCmpPredicate(c.getPredicate(), x, y); })
      .Default(std::nullopt);
}

Datum onIntegers(Operation *op, int64_t first, int64_t last) {
  const unsigned width = widthOf(op->getOperand(0));
  const APInt x = bitsOf(first, width), y = bitsOf(last, width);
  if (isa<arith::SIToFPOp>(op))
    return realOf(op, x.getSExtValue());
  if (isa<arith::UIToFPOp>(op))
    return realOf(op, x.getZExtValue());
  const std::optional<Wide> exact = exactInteger(op, x, y);
  if (!exact)
    return {};
  const int64_t result = integerOf(bitsOf(*exact, widthOf(op->getResult(0))));
  auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
  return flags && flags.hasNoSignedWrap() && result != *exact ? Datum() : result;
}

/// A unary op ignores `b`.
template <typename Real> Datum onFloats(Operation *op, Real a, Real b) {
  const auto ordered = [&](Real value) { return std::isunordered(a, b) ? NAN : value; };
  return TypeSwitch<Operation *, Datum>(op)
      .Case([&](arith::AddFOp) { return a + b; })
      .Case([&](arith::SubFOp) { return a - b; })
      .Case([&](arith::MulFOp) { return a * b; })
      .Case([&](arith::DivFOp) { return a / b; })
      .Case([&](arith::RemFOp) { return std::fmod(a, b); })
      .Case([&](arith::NegFOp) { return -a; })
      .Case([&](arith::MinimumFOp) { return ordered(std::fmin(a, b)); })
      .Case([&](arith::MaximumFOp) { return ordered(std::fmax(a, b)); })
      .Case([&](arith::MinNumFOp) { return std::fmin(a, b); })
      .Case([&](arith::MaxNumFOp) { return std::fmax(a, b); })
      .Case([&](math::PowFOp) { return std::pow(a, b); })
      .Case([&](math::AbsFOp) { return std::abs(a); })
      .Case([&](math::FloorOp) { return std::floor(a); })
      .Case([&](math::CeilOp) { return std::ceil(a); })
      .Case([&](math::SqrtOp) { return std::sqrt(a); })
      .Case([&](math::RsqrtOp) { return 1 / std::sqrt(a); })
      .Case([&](math::ExpOp) { return std::exp(a); })
      .Case([&](math::Exp2Op) { return std::exp2(a); })
      .Case([&](math::LogOp) { return std::log(a); })
      .Case([&](math::Log2Op) { return std::log2(a); })
      .Case([&](math::TanhOp) { return std::tanh(a); })
      .Case([&](math::SinOp) { return std::sin(a); })
      .Case([&](math::CosOp) { return std::cos(a); })
      .Case([&](arith::ExtFOp) { return realOf(op, a); })
      .Case([&](arith::TruncFOp) { return realOf(op, a); })
      .Case([&](arith::FPToSIOp cast) {
        const float limit = std::ldexp(1.0F, static_cast<int>(widthOf(cast)) - 1);
        return a >= -limit && a < limit ? static_cast<int64_t>(a) : Datum();
      })
      .Case([&](arith::CmpFOp c) {
        return int64_t{arith::applyCmpPredicate(c.getPredicate(), APFloat(a), APFloat(b))};
      })
      .Default(Datum());
}

Datum evaluate(Operation *op, ArrayRef<Datum> in, Reader read) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return datumOf(constant.getValue());
  if (isa<arith::SelectOp>(op)) {
    const auto *condition = std::get_if<int64_t>(&in[0]);
    return condition ? in[*condition ? 1 : 2] : in[1] == in[2] ? in[1] : Datum();
  }
  if (isa<arith::AndIOp, arith::OrIOp>(op) && widthOf(op->getResult(0)) == 1)
    if (const Datum decisive = int64_t{isa<arith::OrIOp>(op)}; llvm::is_contained(in, decisive))
      return decisive;

  SmallVector<int64_t, 4> integers;
  SmallVector<double, 2> floats;
  for (const Datum &operand : in) {
    if (const auto *integer = std::get_if<int64_t>(&operand))
      integers.push_back(*integer);
    else if (const auto *real = std::get_if<float>(&operand))
      floats.push_back(*real);
    else if (const auto *wide = std::get_if<double>(&operand))
      floats.push_back(*wide);
    else
      return {};
  }
  if (isa<lw::AuxLoadOp, lw::ScalarLoadOp>(op)) {
    const Datum loaded = read(op, integers);
    if (const auto *real = std::get_if<float>(&loaded))
      return realOf(op, *real);
    const auto *wide = std::get_if<double>(&loaded);
    return wide ? realOf(op, *wide) : loaded;
  }
  if (integers.empty() == floats.empty())
    return {};
  if (floats.empty())
    return onIntegers(op, integers.front(), integers.back());
  if (op->getOperand(0).getType().isF64())
    return onFloats(op, floats.front(), floats.back());
  return onFloats(op, static_cast<float>(floats.front()), static_cast<float>(floats.back()));
}

} // namespace

Datum datumOf(Attribute number) {
  if (auto integer = dyn_cast<IntegerAttr>(number))
    return integerOf(integer.getValue());
  if (auto real = dyn_cast<FloatAttr>(number))
    return real.getType().isF64() ? Datum(real.getValueAsDouble())
                                  : Datum(static_cast<float>(real.getValueAsDouble()));
  return {};
}

SmallVector<Datum> interpret(Block &block, ArrayRef<Datum> arguments, Reader read) {
  DenseMap<Value, Datum> values;
  for (auto [name, value] : llvm::zip_equal(block.getArguments(), arguments))
    values[name] = value;
  const auto operandsOf = [&](Operation *op) {
    SmallVector<Datum> operands;
    for (Value operand : op->getOperands())
      operands.push_back(values.lookup(operand));
    return operands;
  };
  for (Operation &op : block.without_terminator())
    if (op.getNumResults() == 1)
      values.try_emplace(op.getResult(0), evaluate(&op, operandsOf(&op), read));
  return operandsOf(block.getTerminator());
}

} // namespace lanewise
