#include "dialects/Lw/Masks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise::lw {
namespace {

std::optional<int64_t> constantOf(Value value) {
  APInt bits;
  return matchPattern(value, m_ConstantInt(&bits)) ? std::optional(bits.getSExtValue())
                                                   : std::nullopt;
}

} // namespace

MaskForm::MaskForm(Block &mask) {
  for (const BlockArgument name : mask.getArguments()) {
    const unsigned number = name.getArgNumber();
    facts[name] = {1U << number, false, number == Q || number == Kv ? Grain::Fine : Grain::Blocks};
  }
  facts[mask.getArgument(Kv)].linear = true;
  for (Operation &op : mask.without_terminator()) {
    if (op.getNumResults() != 1)
      continue;
    if (isa<AssumeNarrowOp>(op)) {
      facts.try_emplace(op.getResult(0), facts.lookup(op.getOperand(0)));
      continue;
    }
    Facts found{.opaque = defeatsIntervals(&op), .loaded = isa<AuxLoadOp>(op)};
    const bool source = found.opaque;
    for (const Value operand : op.getOperands()) {
      found.names |= facts.lookup(operand).names;
      found.opaque |= isOpaque(operand);
      found.loaded |= facts.lookup(operand).loaded;
    }
    const Value result = op.getResult(0);
    facts[result] = found;
    if (uses(result, Q) || uses(result, Kv))
      facts[result].grain = grainOf(&op);
    auto load = dyn_cast<AuxLoadOp>(op);
    const bool patternless = source && uses(result, Q) && uses(result, Kv) &&
                             (!load || indexGrain(load) != Grain::Blocks);
    irregular |= patternless;
    dense |= patternless && load && indexGrain(load) == Grain::Fine;
    if (uses(result, Kv))
      weigh(&op);
  }
}

/// Compares of kv itself, and logic on them, are made for a whole row at once. What is loaded for
/// each key alone is a line, which is loaded once for a tile.
void MaskForm::weigh(Operation *op) {
  constexpr int opsOfLine = 3;
  const Value result = op->getResult(0);
  const auto moving =
      llvm::filter_to_vector(op->getOperands(), [&](Value x) { return uses(x, Kv); });
  const bool ofKv = moving.size() == 1 && facts.lookup(moving[0]).linear;
  const bool isLogic = isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op);
  if (uses(result, Q))
    for (const Value operand : moving)
      opsPerScore += facts.lookup(operand).loaded && !uses(operand, Q) ? opsOfLine : 0;
  facts[result].linear = ofKv && isa<arith::AddIOp, arith::SubIOp>(op);
  if (facts[result].linear || (ofKv && isa<arith::CmpIOp>(op)) ||
      (isLogic && result.getType().isInteger(1)) || (facts[result].loaded && !uses(result, Q)))
    return;
  periodic |= isLogic || isa<ModOp>(op);
  ++opsPerScore;
}

bool MaskForm::isIntricate() const {
  constexpr int mostOpsPerScore = 6;
  return periodic || opsPerScore > mostOpsPerScore || (irregular && !dense);
}

bool MaskForm::variesWithBatch(Value value) const {
  return llvm::any_of(std::array{B, QLen, KvLen, QStart, KvStart},
                      [&](ModArg name) { return uses(value, name); });
}

bool MaskForm::moves(Value value) const {
  return uses(value, H) || uses(value, Q) || uses(value, Kv);
}

bool MaskForm::defeatsIntervals(Operation *op) const {
  const auto moving = llvm::count_if(op->getOperands(), [&](Value value) { return moves(value); });
  if (moving == 0)
    return false;
  if (isa<math::MathDialect>(op->getDialect()))
    return !isa<math::FloorOp, math::CeilOp, math::AbsIOp>(op);
  if (isa<AuxLoadOp, arith::RemFOp>(op))
    return true;
  if (op->getResult(0).getType().isInteger(1))
    return false;
  const auto withConstant = [&](auto holds) {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      const std::optional<int64_t> bits = constantOf(operand);
      return bits && holds(*bits);
    });
  };
  if (isa<arith::XOrIOp>(op))
    return !withConstant([](int64_t bits) { return bits == -1; });
  if (isa<arith::AndIOp>(op))
    return !withConstant([](int64_t bits) { return llvm::isMask_64(bits); });
  if (isa<arith::ShLIOp, arith::ShRSIOp, ModOp>(op))
    return moves(op->getOperand(1));
  return isa<arith::OrIOp>(op);
}

MaskForm::Grain MaskForm::grainOf(Operation *op) const {
  constexpr int shortestBlock = 16;
  if (isa<AuxLoadOp>(op) || op->getResult(0).getType().isInteger(1))
    return Grain::Unknown;
  Grain grain = Grain::Blocks;
  for (const Value operand : op->getOperands())
    grain = std::min(grain, facts.lookup(operand).grain);
  if (!isa<FloorDivOp, arith::ShRSIOp>(op))
    return grain;
  const int64_t least = isa<FloorDivOp>(op) ? shortestBlock : llvm::Log2_32(shortestBlock);
  return constantOf(op->getOperand(1)) >= least ? Grain::Blocks : std::max(grain, Grain::Unknown);
}

MaskForm::Grain MaskForm::indexGrain(AuxLoadOp load) const {
  Grain grain = load.getType().isInteger() ? Grain::Blocks : Grain::Fine;
  for (const Value index : load.getIndices())
    grain = std::min(grain, facts.lookup(index).grain);
  return grain;
}

SmallVector<Probe> probesOf(Attends op) {
  SmallVector<Probe> probes;
  const auto list = op->getAttrOfType<ArrayAttr>(probesAttr);
  if (!list)
    return probes;
  unsigned argument = boundsArguments, result = boundsResults;
  for (const DictionaryAttr entry : list.getAsRange<DictionaryAttr>()) {
    const auto field = [&](StringRef name) { return entry.getAs<IntegerAttr>(name).getInt(); };
    const auto rank = static_cast<unsigned>(field("rank"));
    probes.push_back({static_cast<Probe::Kind>(field("kind")), field("by_batch") != 0,
                      field("by_head") != 0, field("least"), field("greatest"), rank, argument,
                      result});
    argument += 2 + rank;
    result += 1 + 2 * rank;
  }
  return probes;
}

void setProbes(Attends op, ArrayRef<Probe> probes) {
  op->removeAttr(probesAttr);
  if (probes.empty())
    return;
  Builder b(op.getContext());
  const auto field = [&](StringRef name, int64_t value) {
    return b.getNamedAttr(name, b.getI64IntegerAttr(value));
  };
  op->setAttr(probesAttr, b.getArrayAttr(llvm::map_to_vector(probes, [&](const Probe &probe) {
    return Attribute(b.getDictionaryAttr(
        {field("kind", static_cast<int64_t>(probe.kind)), field("by_batch", probe.byBatch),
         field("by_head", probe.byHead), field("least", probe.least),
         field("greatest", probe.greatest), field("rank", probe.rank)}));
  })));
}

/// A declared name hides a built-in one.
static bool mayTake(Attends op, ArrayRef<StringRef> tensors) {
  return !op.getMask().empty() && !isa<Backward>(*op) && op.getLayout() != Layout::Packed &&
         !op.getPageSize() && llvm::none_of(tensors, [&](StringRef name) {
           return SymbolTable::lookupSymbolIn(op->getParentOp(), name);
         });
}

bool takesMaskTiles(Attends op) {
  return mayTake(op, {maskTiles, maskTilesOut}) &&
         MaskForm(op.getMask().front()).needsClassifying();
}

/// No launch can tell that a tensor's elements are what they were.
bool takesMaskPlan(Attends op) {
  return mayTake(op, {maskPlan, maskPlanOut}) && op.getMask().getOps<AuxLoadOp>().empty() &&
         MaskForm(op.getMask().front()).isIntricate();
}

} // namespace lanewise::lw
