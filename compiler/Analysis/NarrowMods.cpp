// Rewrites each op of a mod in turn, and never reassociates: templates hoist whatever ignores kv,
// and the user's grouping decides what that is.
#include "compiler/Analysis/Division.h"
#include "compiler/Analysis/Indices.h"
#include "compiler/Analysis/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_NARROWMODS
#include "compiler/Analysis/Passes.h.inc"

namespace {

/// Appends a narrowed copy of a block's ops to the block, then erases the originals. The analyses
/// speak of the originals.
class Narrower {
public:
  explicit Narrower(const Mod &mod)
      : block(mod.region->front()), ranges(block), indices(mod),
        builder(ImplicitLocOpBuilder::atBlockEnd(mod.region->getLoc(), &block)),
        i32(builder.getI32Type()) {}

  void run() {
    const auto originals = llvm::to_vector(llvm::make_pointer_range(block));
    for (Value argument : block.getArguments())
      if (isWide(argument))
        narrowed[argument] = arith::TruncIOp::create(builder, i32, argument);
    for (Operation *op : originals) {
      builder.setLoc(op->getLoc());
      if (const Value value = op->getNumResults() == 1 ? rewrite(op) : nullptr)
        define(op->getResult(0), value);
      else
        builder.clone(*op, copies);
    }
    for (Operation *op : llvm::reverse(originals))
      op->erase();
  }

private:
  static bool isWide(Value value) { return value.getType().isInteger(64); }
  bool fits(Value value) const { return isWide(value) && ranges[value].fits(32); }
  bool allFit(Operation *op) const {
    const auto safe = [&](Value value) { return !isWide(value) || fits(value); };
    return llvm::all_of(op->getOperands(), safe) && safe(op->getResult(0));
  }

  void define(Value original, Value value) {
    if (value.getType() != original.getType()) {
      narrowed[original] = value;
      value = arith::ExtSIOp::create(builder, original.getType(), value);
    }
    copies.map(original, value);
  }

  /// The copy of `value`, as an `i32` if it is an `i64` that fits one.
  Value narrow(Value value) {
    if (!fits(value))
      return copies.lookupOrDefault(value);
    Value &known = narrowed[value];
    if (!known)
      known = arith::TruncIOp::create(builder, i32, copies.lookup(value));
    return known;
  }

  /// A copy of `op` whose operands and result are `i32` wherever they fit.
  Operation *narrowCopy(Operation *op) {
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value v) { return narrow(v); });
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    if (fits(op->getResult(0)))
      copy->getResult(0).setType(i32);
    return copy;
  }

  /// The new value of `op`, or null to copy it as it is.
  Value rewrite(Operation *op) {
    const Value result = op->getResult(0);
    if (isa<IntegerType>(result.getType()))
      if (const std::optional<int64_t> value = ranges[result].constant())
        return arith::ConstantIntOp::create(builder, fits(result) ? i32 : result.getType(), *value);
    if (isa<lw::FloorDivOp, lw::ModOp>(op))
      return division(op);
    if (auto load = dyn_cast<lw::AuxLoadOp>(op))
      return narrowLoad(load);
    if (isa<lw::LaunchValueOp>(op))
      return narrowCopy(op)->getResult(0);
    if (isa<lw::AssumeNarrowOp>(op))
      return assumed(op->getOperand(0));
    if (!allFit(op))
      return isa<arith::CmpIOp>(op) ? mixedComparison(cast<arith::CmpIOp>(op)) : nullptr;
    if (!commutesWithExtension(op))
      return nullptr;
    return fits(result) && isSumOrProduct(op) ? exactCopy(op) : narrowCopy(op)->getResult(0);
  }

  static bool isSumOrProduct(Operation *op) {
    return isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op);
  }

  /// That it does not wrap lets the back end fold a lane's offset into a comparison.
  Value exactCopy(Operation *op) {
    Operation *copy = narrowCopy(op);
    copy->getResult(0).setType(i32);
    copy->setAttr("overflowFlags", builder.getAttr<arith::IntegerOverflowFlagsAttr>(
                                       arith::IntegerOverflowFlags::nsw));
    return copy->getResult(0);
  }

  Value assumed(Value value) {
    Operation *op = value.getDefiningOp();
    if (isSumOrProduct(op) && llvm::all_of(op->getOperands(), [&](Value x) { return fits(x); }))
      return exactCopy(op);
    return arith::TruncIOp::create(builder, i32, copies.lookupOrDefault(value));
  }

  /// Whether `op` gives the same on 32 bits as on 64, when its operands and result fit.
  bool commutesWithExtension(Operation *op) const {
    if (isa<arith::ShLIOp, arith::ShRSIOp>(op))
      return ranges[op->getOperand(1)].within({0, 31});
    if (isa<arith::ExtUIOp, arith::ExtSIOp>(op))
      return op->getOperand(0).getType().isInteger(1);
    return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
               arith::XOrIOp, arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::SelectOp,
               arith::CmpIOp, arith::SIToFPOp, math::AbsIOp>(op);
  }

  Value division(Operation *op) {
    const auto operand = [&](unsigned i) {
      const Value value = op->getOperand(i);
      return RangedValue{allFit(op) ? narrow(value) : copies.lookupOrDefault(value), ranges[value]};
    };
    const RangedValue lhs = operand(0), rhs = operand(1);
    auto fixed = op->getOperand(1).getDefiningOp<lw::LaunchValueOp>();
    const Division result = fixed && fixed.getPositive() && allFit(op)
                                ? buildLaunchDivision(builder, lhs, rhs.value, fixed.getFormula())
                                : buildFloorDivision(builder, lhs, rhs);
    return isa<lw::ModOp>(op) ? result.remainder : result.quotient;
  }

  Value narrowLoad(lw::AuxLoadOp load) {
    auto copy = cast<lw::AuxLoadOp>(narrowCopy(load));
    copy.setNonNegative(llvm::map_to_vector(load.getIndices(), [&](Value index) {
      return ranges[index].nonNegative() || indices.isNonNegative(index);
    }));
    return copy;
  }

  /// Compares a narrow value that varies with the lane against a wide one that does not, as in
  /// `q - kv <= w`. Clamped to just outside the other's range, the wide one compares the same, and
  /// the clamp leaves the kv loop.
  Value mixedComparison(arith::CmpIOp op) {
    using enum arith::CmpIPredicate;
    const bool wideFirst = !fits(op.getLhs());
    const Value wide = op->getOperand(wideFirst ? 0 : 1), small = op->getOperand(wideFirst ? 1 : 0);
    const Range limits = ranges[small] + Range{-1, 1};
    if (!limits.fits(32) || llvm::is_contained({ult, ule, ugt, uge}, op.getPredicate()) ||
        !(indices.axesOf(small) & LaneAxis) || indices.axesOf(wide) & LaneAxis)
      return nullptr;
    const auto constant = [&](Wide value) {
      return arith::ConstantIntOp::create(builder, static_cast<int64_t>(value), 64);
    };
    Value clamped = arith::MaxSIOp::create(builder, copies.lookup(wide), constant(limits.lo));
    clamped = arith::MinSIOp::create(builder, clamped, constant(limits.hi));
    clamped = arith::TruncIOp::create(builder, i32, clamped);
    const Value other = narrow(small);
    return arith::CmpIOp::create(builder, op.getPredicate(), wideFirst ? clamped : other,
                                 wideFirst ? other : clamped);
  }

  Block &block;
  const Ranges ranges;
  const Indices indices;
  ImplicitLocOpBuilder builder;
  const Type i32;
  IRMapping copies;                ///< Each of its original's type.
  DenseMap<Value, Value> narrowed; ///< The `i32` forms made so far.
};

/// `abs(x) <= w` becomes `x <= w and x >= -w`, which a kernel settles for a whole row at once where
/// x moves with kv.
void splitDistances(const Mod &mod) {
  using enum arith::CmpIPredicate;
  Block &block = mod.region->front();
  const Ranges ranges(block);
  const Indices indices(mod);
  for (auto op : llvm::to_vector(block.getOps<arith::CmpIOp>())) {
    Operation *size = op.getLhs().getDefiningOp();
    const Value x = size ? absoluteOperand(size) : nullptr;
    const arith::CmpIPredicate how = op.getPredicate();
    if (!x || !llvm::is_contained({slt, sle, sgt, sge}, how) || !ranges[x].fits(32) ||
        !x.getType().isInteger(64) || !(indices.axesOf(x) & LaneAxis) ||
        indices.axesOf(op.getRhs()) & LaneAxis)
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    const Value zero = arith::ConstantIntOp::create(b, x.getType(), 0);
    const Value above = arith::CmpIOp::create(b, how, x, op.getRhs());
    const Value below =
        arith::CmpIOp::create(b, how, arith::SubIOp::create(b, zero, op.getRhs()), x);
    op.replaceAllUsesWith(how == slt || how == sle ? Value(arith::AndIOp::create(b, above, below))
                                                   : arith::OrIOp::create(b, above, below));
  }
}

struct NarrowMods : impl::NarrowModsBase<NarrowMods> {
  void runOnOperation() override {
    llvm::SetVector<Operation *> owners;
    for (const Mod &mod : modsOf(getOperation()))
      if (!mod.region->empty()) {
        if (mod.form && mod.form->isMask)
          splitDistances(mod);
        Narrower(mod).run();
        owners.insert(mod.region->getParentOp());
      }
    llvm::for_each(owners, simplifyMods);
  }
};

} // namespace
} // namespace lanewise
