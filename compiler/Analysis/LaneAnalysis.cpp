// Classifies aux loads by the rules of PyTorch's flex attention; docs/analysis.md lists them.
#include "compiler/Analysis/Indices.h"
#include "compiler/Analysis/Passes.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_LANEANALYSIS
#include "compiler/Analysis/Passes.h.inc"

namespace {

struct Policy {
  unsigned maxWidth, minRank;
};

struct Verdict {
  lw::LoadKind kind;
  std::string reason;
  unsigned width = 0, alignedWidth = 0;
};

Verdict gather(const Twine &reason) { return {lw::LoadKind::Gather, reason.str()}; }

/// The extents that must be multiples of a run's width. A dense tensor's other strides are
/// multiples of its last size.
SmallVector<lw::ExtentAttr> alignedExtents(lw::AuxOp tensor) {
  SmallVector<lw::ExtentAttr> extents{cast<lw::ExtentAttr>(tensor.getShape().getValue().back()),
                                      tensor.getOffset()};
  if (const ArrayAttr strides = tensor.getStridesAttr())
    for (Attribute stride : strides.getValue().drop_back())
      extents.push_back(cast<lw::ExtentAttr>(stride));
  return extents;
}

bool hasUnitLastStride(lw::AuxOp tensor) {
  const ArrayAttr strides = tensor.getStridesAttr();
  if (!strides)
    return true;
  const auto last = cast<lw::ExtentAttr>(strides.getValue().back());
  return last.getExact() && last.getValue() == 1;
}

/// Rules 4 and 5, for a load whose last index alone depends on the lane.
Verdict classifyRun(Value index, lw::AuxOp tensor, const Indices &indices, Policy policy) {
  const SmallVector<lw::ExtentAttr> extents = alignedExtents(tensor);
  const auto widest = [&](function_ref<bool(lw::ExtentAttr)> exempt) {
    for (unsigned width = policy.maxWidth; width >= 2; width /= 2) {
      const auto aligned = [&](lw::ExtentAttr e) { return exempt(e) || e.getValue() % width == 0; };
      if (llvm::all_of(extents, aligned) && indices.isAlignedRun(index, width))
        return width;
    }
    return 0U;
  };
  if (!widest([](lw::ExtentAttr) { return true; }))
    return gather("the last index does not count up from an aligned start");
  if (!indices.isNonNegative(index))
    return gather("the last index may be negative");
  if (const unsigned width = widest([](lw::ExtentAttr) { return false; }))
    return {lw::LoadKind::Contiguous,
            "the last index gives aligned runs of " + std::to_string(width), width};
  Verdict verdict = gather("the last size, the offset or a stride is not known to be even");
  verdict.alignedWidth = widest([](lw::ExtentAttr extent) { return !extent.getExact(); });
  return verdict;
}

Verdict classify(lw::AuxLoadOp load, const Indices &indices, Policy policy, const Mod &mod) {
  const StringRef lane = mod.op->names[lw::positionNames - 1];
  const OperandRange all = load.getIndices();
  const auto usesLane = [&](Value index) { return (indices.axesOf(index) & LaneAxis) != 0; };
  if (!llvm::all_of(all, [&](Value index) { return indices.isArithmetic(index); }))
    return gather("an index uses more than integer names, constants and + - * % //");
  if (llvm::none_of(all, usesLane))
    return {lw::LoadKind::LaneUniform, "no index depends on " + lane.str()};
  if (!mod.op->lanesCountUp)
    return gather(lane + " may come from a list");
  if (llvm::any_of(all.drop_back(), usesLane))
    return gather("an index other than the last depends on " + lane);
  lw::AuxOp tensor = tensorOf(load);
  if (!hasUnitLastStride(tensor))
    return gather("the last stride is not known to be 1");
  if (all.size() < policy.minRank)
    return gather("the rank is under this mod's minimum of " + Twine(policy.minRank));
  return classifyRun(all.back(), tensor, indices, policy);
}

void record(lw::AuxLoadOp load, const Verdict &verdict, Axes axes, const Mod &mod) {
  Builder builder(load.getContext());
  SmallVector<StringRef> varies;
  for (const auto &[axis, name] :
       llvm::zip_first(mod.op->axes.first(lw::positionNames), mod.op->names))
    if (axes & axis)
      varies.push_back(name);
  load.setKind(verdict.kind);
  load.setWidth(verdict.width ? std::optional(verdict.width) : std::nullopt);
  load.setVariesAttr(builder.getStrArrayAttr(varies));
  load.setReason(verdict.reason);
  load->removeDiscardableAttr(alignedWidthAttr);
  if (verdict.alignedWidth)
    load->setDiscardableAttr(alignedWidthAttr, builder.getI32IntegerAttr(verdict.alignedWidth));
}

struct LaneAnalysis : impl::LaneAnalysisBase<LaneAnalysis> {
  using Base::Base;

  /// Classifies the mod's loads, and gives its width.
  unsigned analyse(const Mod &mod, Policy policy) {
    if (mod.region->empty())
      return policy.maxWidth;
    const Indices indices(mod);
    unsigned width = policy.maxWidth, loads = 0, gathers = 0;
    for (auto load : mod.region->getOps<lw::AuxLoadOp>()) {
      const Verdict verdict = forceGather ? gather("every load is forced to gather")
                                          : classify(load, indices, policy, mod);
      record(load, verdict, indices.axesOf(load), mod);
      ++loads;
      gathers += verdict.kind == lw::LoadKind::Gather;
      if (verdict.width)
        width = std::min(width, verdict.width);
    }
    return loads > 0 && gathers == loads ? 1 : width;
  }

  void runOnOperation() override {
    const Policy mask{maskMaxWidth, maskMinRank};
    const Policy score{scoreMaxWidth, scoreMinRank};
    for (const Policy &policy : {mask, score})
      if (!llvm::isPowerOf2_32(policy.maxWidth)) {
        emitError(getOperation().getLoc())
            << "a maximum width must be a power of two, not " << policy.maxWidth;
        return signalPassFailure();
      }
    for (const Mod &mod : modsOf(getOperation())) {
      if (!mod.form)
        continue;
      const Policy policy = mod.form->isMask ? mask : score;
      mod.region->getParentOp()->setDiscardableAttr(
          mod.widthAttr(), Builder(&getContext()).getI32IntegerAttr(analyse(mod, policy)));
    }
  }
};

} // namespace
} // namespace lanewise
