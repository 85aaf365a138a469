#include "compiler/Analysis/Intervals.h"
#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Passes.h"
#include "dialects/Lw/Masks.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_MASKBOUNDS
#include "compiler/Analysis/Passes.h.inc"

namespace {

using Kind = lw::Probe::Kind;

/// Of each kind. Each probe holds registers, or shared memory where it is summarised.
constexpr int maxProbes = 6;

std::optional<Kind> probeKindOf(const lw::MaskForm &form, Value value) {
  if (!value.getType().isInteger() || !form.isOpaque(value))
    return {};
  if (!form.uses(value, lw::Kv))
    return Kind::Rows;
  if (!form.uses(value, lw::Q))
    return Kind::Keys;
  auto load = value.getDefiningOp<lw::AuxLoadOp>();
  return load && form.isTable(load) ? std::optional(Kind::Table) : std::nullopt;
}

/// The outermost values that can be probed, since their ends say the most.
DenseMap<Value, Kind> chooseProbes(Block &mask, const lw::MaskForm &form) {
  DenseMap<Value, Kind> chosen;
  DenseSet<Value> needed = {mask.getTerminator()->getOperand(0)};
  for (Operation &op : llvm::reverse(mask.without_terminator())) {
    if (op.getNumResults() != 1 || !needed.contains(op.getResult(0)))
      continue;
    const std::optional<Kind> kind = probeKindOf(form, op.getResult(0));
    const bool probed = kind && llvm::count(chosen.values(), *kind) < maxProbes;
    if (probed)
      chosen[op.getResult(0)] = *kind;
    if (probed ? kind == Kind::Table : !isa<lw::AuxLoadOp>(op))
      needed.insert_range(op.getOperands());
  }
  return chosen;
}

class BoundsBuilder {
public:
  explicit BoundsBuilder(const Mod &mod)
      : op(cast<lw::Attends>(mod.region->getParentOp())), mask(mod.region->front()),
        block(op.getBounds().emplaceBlock()), form(mask), ranges(mask), intervals(mask, block),
        builder(ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), &block)) {
    for (BlockArgument name : mask.getArguments()) {
      const Value lo = block.addArgument(name.getType(), name.getLoc());
      const Value hi = block.addArgument(name.getType(), name.getLoc());
      // A tile lies within one batch row.
      intervals.bind(name, {lo, mod.axesOf(name) == BatchAxis ? lo : hi});
      corner.map(name, lo);
    }
  }

  void run() {
    const DenseMap<Value, Kind> chosen = chooseProbes(mask, form);
    for (Operation &step : mask.without_terminator()) {
      if (step.getNumResults() == 1 && chosen.contains(step.getResult(0))) {
        builder.clone(step, corner);
        probe(step.getResult(0), chosen.at(step.getResult(0)));
        continue;
      }
      intervals.visit(&step);
      if (!chosen.empty())
        builder.clone(step, corner);
    }
    Operation *yield = mask.getTerminator();
    const Interval keep = intervals[yield->getOperand(0)];
    results.insert(results.begin(), {keep.hi, keep.lo});
    lw::YieldOp::create(builder, yield->getLoc(), results);
    lw::setProbes(op, probes);
  }

private:
  /// The type in which a value of the mask passes into or out of the bounds.
  Type carrierOf(Value value) { return builder.getIntegerType(ranges[value].fits(32) ? 32 : 64); }

  Value convert(Value value, Type type) {
    const unsigned from = value.getType().getIntOrFloatBitWidth();
    if (value.getType() == type)
      return value;
    if (from > type.getIntOrFloatBitWidth())
      return arith::TruncIOp::create(builder, type, value);
    if (from == 1)
      return arith::ExtUIOp::create(builder, type, value);
    return arith::ExtSIOp::create(builder, type, value);
  }

  Value take(Value like) {
    return convert(block.addArgument(carrierOf(like), like.getLoc()), like.getType());
  }
  void give(Value value, Value like) { results.push_back(convert(value, carrierOf(like))); }

  void probe(Value value, Kind kind) {
    probes.push_back({kind, form.variesWithBatch(value), form.uses(value, lw::H),
                      static_cast<int64_t>(ranges[value].lo),
                      static_cast<int64_t>(ranges[value].hi)});
    intervals.bind(value, {take(value), take(value)});
    if (kind != Kind::Table)
      return give(corner.lookup(value), value);

    Operation *load = value.getDefiningOp();
    probes.back().rank = load->getNumOperands();
    const auto indices =
        llvm::map_to_vector(load->getOperands(), [&](Value index) { return take(index); });
    Operation *element = builder.clone(*load);
    element->setOperands(indices);
    give(element->getResult(0), value);
    for (const Value index : load->getOperands())
      for (const Value end : {intervals[index].lo, intervals[index].hi})
        give(end, index);
  }

  lw::Attends op;
  Block &mask, &block;
  const lw::MaskForm form;
  const Ranges ranges;
  IntervalBuilder intervals;
  ImplicitLocOpBuilder builder;
  IRMapping corner; ///< The mask's values at the box's least corner.
  SmallVector<lw::Probe> probes;
  SmallVector<Value> results;
};

void recordForm(lw::Attends op) {
  const auto record = [&](StringRef name, bool holds) {
    op->removeAttr(name);
    if (holds)
      op->setAttr(name, UnitAttr::get(op.getContext()));
  };
  std::optional<lw::MaskForm> form;
  if (!op.getMask().empty())
    form.emplace(op.getMask().front());
  record(lw::classifiedAttr, lw::takesMaskTiles(op));
  record(lw::takesPlanAttr, lw::takesMaskPlan(op));
  record(lw::intricateAttr, form && form->isIntricate());
  record(lw::readsScoresAttr, form && form->readsScores());
}

struct MaskBounds : impl::MaskBoundsBase<MaskBounds> {
  void runOnOperation() override {
    for (const Mod &mod : modsOf(getOperation())) {
      auto op = dyn_cast<lw::Attends>(mod.region->getParentOp());
      if (!op || !mod.form || !mod.form->isMask)
        continue;
      op.getBounds().dropAllReferences();
      op.getBounds().getBlocks().clear();
      lw::setProbes(op, {});
      recordForm(op);
      if (mod.region->empty())
        continue;
      // Folding first shows the rules such constants as `-2.0`.
      simplifyMods(op);
      BoundsBuilder(mod).run();
      simplifyMods(op);
    }
  }
};

} // namespace
} // namespace lanewise
