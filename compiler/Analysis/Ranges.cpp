#include "compiler/Analysis/Ranges.h"

#include "compiler/Analysis/Mods.h"
#include "dialects/Lw/Masks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <algorithm>

using namespace mlir;

namespace lanewise {
namespace {

/// `q` and `kv` pass the sequence's end by less than a tile.
constexpr Range nameRange{0, lw::maxExtent + 1024};

using MaybeRange = std::optional<Range>;

Range hull(Range a, Range b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

/// The range of a function that is monotone in each argument while the other is held.
Range corners(Range a, Range b, function_ref<Wide(Wide, Wide)> f) {
  const auto [lo, hi] = std::minmax({f(a.lo, b.lo), f(a.lo, b.hi), f(a.hi, b.lo), f(a.hi, b.hi)});
  return {lo, hi};
}

Range quotient(Range a, Range b) {
  Range result = corners(a, {b.lo, b.lo}, floorDiv);
  if (b.lo < 0)
    result = hull(result, corners(a, {b.lo, std::min<Wide>(b.hi, -1)}, floorDiv));
  if (b.hi > 0)
    result = hull(result, corners(a, {std::max<Wide>(b.lo, 1), b.hi}, floorDiv));
  return b.contains(0) ? hull(result, {0, 0}) : result;
}

Range remainder(Range a, Range b) {
  const Wide hi = std::max<Wide>(b.hi - 1, 0);
  return {std::min<Wide>(b.lo + 1, 0), a.nonNegative() ? std::min(hi, a.hi) : hi};
}

/// The values of the narrowest two's complement integer that holds both ranges.
Range sameBits(Range a, Range b) {
  const Range both = hull(a, b);
  Wide limit = 1;
  while (both.hi >= limit || both.lo < -limit)
    limit *= 2;
  return {both.nonNegative() ? 0 : -limit, limit - 1};
}

Range conjunction(Range a, Range b) {
  if (a.nonNegative() && b.nonNegative())
    return {0, std::min(a.hi, b.hi)};
  if (a.nonNegative() || b.nonNegative())
    return {0, a.nonNegative() ? a.hi : b.hi};
  return sameBits(a, b);
}

MaybeRange comparison(arith::CmpIOp op, Range a, Range b) {
  using enum arith::CmpIPredicate;
  if (op.getLhs().getType().isInteger(1))
    return {};
  const auto ordered = [&](auto holds) { return corners(a, b, holds); };
  switch (op.getPredicate()) {
  case slt:
    return ordered(std::less<>());
  case sle:
    return ordered(std::less_equal<>());
  case sgt:
    return ordered(std::greater<>());
  case sge:
    return ordered(std::greater_equal<>());
  default:
    return {};
  }
}

MaybeRange elementRange(lw::AuxLoadOp load) {
  lw::AuxOp tensor = tensorOf(load);
  const auto type = tensor ? dyn_cast<IntegerType>(tensor.getElement()) : nullptr;
  if (!type || type.getWidth() >= 64)
    return {};
  if (type.isUnsigned())
    return Range{0, (Wide{1} << type.getWidth()) - 1};
  return Range::ofWidth(type.getWidth());
}

/// The exact range of an op on two integers, before any wrapping.
MaybeRange binaryRange(Operation *op, Range a, Range b) {
  const Wide width = op->getOperand(0).getType().getIntOrFloatBitWidth();
  const auto when = [](bool valid, auto range) { return valid ? range() : MaybeRange(); };
  const bool shifts = b.within({0, width - 1});
  const bool signs = width > 1, noSigns = a.nonNegative() && b.nonNegative();
  const auto least = [&] { return Range{std::min(a.lo, b.lo), std::min(a.hi, b.hi)}; };
  const auto greatest = [&] { return Range{std::max(a.lo, b.lo), std::max(a.hi, b.hi)}; };
  const auto scale = [&] { return Range{Wide{1} << b.lo, Wide{1} << b.hi}; };
  const auto shifted = [&] { return quotient(a, scale()); };
  return TypeSwitch<Operation *, MaybeRange>(op)
      .Case([&](arith::AddIOp) { return a + b; })
      .Case([&](arith::SubIOp) { return a + Range{-b.hi, -b.lo}; })
      .Case([&](arith::MulIOp) { return a * b; })
      .Case([&](lw::FloorDivOp) { return quotient(a, b); })
      .Case([&](lw::ModOp) { return remainder(a, b); })
      .Case([&](arith::MinSIOp) { return when(signs, least); })
      .Case([&](arith::MaxSIOp) { return when(signs, greatest); })
      .Case([&](arith::MinUIOp) { return noSigns ? least() : conjunction(a, b); })
      .Case([&](arith::AndIOp) { return conjunction(a, b); })
      .Case<arith::OrIOp, arith::XOrIOp>([&](auto) { return sameBits(a, b); })
      .Case([&](arith::ShLIOp) { return when(shifts, [&] { return a * scale(); }); })
      .Case([&](arith::ShRSIOp) { return when(shifts, shifted); })
      .Case([&](arith::CmpIOp compare) { return comparison(compare, a, b); })
      .Default(std::nullopt);
}

MaybeRange unaryRange(Operation *op, Range a) {
  const bool fromBool = op->getOperand(0).getType().isInteger(1);
  if (isa<lw::AssumeNarrowOp>(op))
    return Range{std::clamp<Wide>(a.lo, -lw::narrowLimit, lw::narrowLimit),
                 std::clamp<Wide>(a.hi, -lw::narrowLimit, lw::narrowLimit)};
  if (isa<arith::ExtSIOp>(op))
    return fromBool ? Range{-a.hi, -a.lo} : a;
  if (isa<arith::TruncIOp>(op) || (isa<arith::ExtUIOp>(op) && a.nonNegative()))
    return a;
  return {};
}

MaybeRange exactRange(Operation *op, const Ranges &ranges) {
  if (auto load = dyn_cast<lw::AuxLoadOp>(op))
    return elementRange(load);
  if (auto value = dyn_cast<lw::LaunchValueOp>(op))
    return Range{value.getPositive() ? 1 : -lw::narrowLimit, lw::narrowLimit};
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    const APInt bits = cast<IntegerAttr>(constant.getValue()).getValue();
    const Wide value = bits.getBitWidth() == 1 ? Wide{bits.isOne()} : bits.getSExtValue();
    return Range{value, value};
  }
  SmallVector<Range, 3> in;
  for (Value operand : op->getOperands()) {
    if (!isa<IntegerType>(operand.getType()))
      return {};
    in.push_back(ranges[operand]);
  }
  if (absoluteOperand(op))
    return Range{std::max<Wide>({in[0].lo, -in[0].hi, 0}), std::max(-in[0].lo, in[0].hi)};
  if (isa<arith::SelectOp>(op))
    return in[0].constant() ? in[in[0].lo ? 1 : 2] : hull(in[1], in[2]);
  if (in.size() == 1)
    return unaryRange(op, in[0]);
  return in.size() == 2 ? binaryRange(op, in[0], in[1]) : std::nullopt;
}

} // namespace

Wide floorDiv(Wide lhs, Wide rhs) {
  if (rhs == 0)
    return 0;
  return lhs / rhs - (lhs % rhs != 0 && (lhs < 0) != (rhs < 0));
}

Value absoluteOperand(Operation *op) {
  if (!isa<math::AbsIOp, arith::MaxSIOp>(op) || op->getResult(0).getType().isInteger(1))
    return nullptr;
  const Value x = op->getOperand(0);
  const auto minusX = m_Op<arith::SubIOp>(m_Zero(), matchers::m_Val(x));
  return isa<math::AbsIOp>(op) || matchPattern(op->getOperand(1), minusX) ? x : nullptr;
}

Range Range::ofWidth(unsigned width) {
  const Wide half = Wide{1} << (width - 1);
  return width == 1 ? Range{0, 1} : Range{-half, half - 1};
}

Range operator+(Range lhs, Range rhs) { return {lhs.lo + rhs.lo, lhs.hi + rhs.hi}; }
Range operator*(Range lhs, Range rhs) { return corners(lhs, rhs, std::multiplies<>()); }

Ranges::Ranges(Block &block) {
  for (const BlockArgument argument : block.getArguments())
    if (const auto type = dyn_cast<IntegerType>(argument.getType()))
      ranges[argument] = argument.getArgNumber() < lw::boundsArguments
                             ? nameRange
                             : Range::ofWidth(type.getWidth()); // A probe's.
  for (Operation &op : block)
    for (Value result : op.getResults()) {
      const auto type = dyn_cast<IntegerType>(result.getType());
      if (!type)
        continue;
      const MaybeRange exact = exactRange(&op, *this);
      const bool fits = exact && exact->fits(type.getWidth());
      if (!fits)
        wrapping.insert(result);
      ranges[result] = fits ? *exact : Range::ofWidth(type.getWidth());
    }
}

} // namespace lanewise
