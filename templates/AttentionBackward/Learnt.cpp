#include "templates/AttentionBackward/Learnt.h"
#include "dialects/Lw/Masks.h"
#include "templates/Kit/Mods/AuxTensor.h"
#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Mods/Inline.h"
#include "templates/Kit/Mods/TileMod.h"
#include "templates/Kit/Mods/Variation.h"

using namespace mlir;

namespace lanewise::backward {
namespace {

constexpr double limbSize = 0x1p32, pastLimbs = leastBit * 0x1p128;

/// The 32 bits of `x` from that which is worth 1 / `unit`, with its sign.
Val limbOf(const Val &x, const Val &unit) {
  Emitter &e = x.emitter();
  const Val size = abs(x) * unit;
  const Val bits =
      e.fold<math::FloorOp>(size) - e.fold<math::FloorOp>(size * (1 / limbSize)) * limbSize;
  return select((size < 0x1p56) & (abs(x) < pastLimbs), select(x < 0.0, -bits, bits), 0.0);
}

Lines linesOf(lw::AuxLoadOp load) {
  const Variations known = variationsIn(*load->getBlock());
  const auto areAll = [&](bool Variation::*kind) {
    return llvm::all_of(load.getIndices(), [&](Value index) { return known.lookup(index).*kind; });
  };
  if (areAll(&Variation::byRow))
    return Lines::Rows;
  if (areAll(&Variation::byColumn))
    return Lines::Columns;
  return areAll(&Variation::byDiagonal) ? Lines::Diagonals : Lines::None;
}

Value derivativeBy(lw::AuxLoadOp load) {
  return load->getBlock()->getTerminator()->getOperand(
      load->getAttrOfType<IntegerAttr>(lw::derivativeAttr).getInt());
}

} // namespace

SmallVector<lw::AuxLoadOp> learntLoadsOf(lw::AttentionBackwardOp op) {
  return llvm::filter_to_vector(op.getScore().getOps<lw::AuxLoadOp>(), [](lw::AuxLoadOp load) {
    return load->hasAttr(lw::derivativeAttr);
  });
}

bool isRelativeBias(lw::AuxLoadOp load) {
  return linesOf(load) == Lines::Diagonals &&
         derivativeBy(load) == load->getBlock()->getTerminator()->getOperand(1);
}

LearntLoad::LearntLoad(KernelBuilder &k, const Plan &plan, const Work &work, lw::AuxLoadOp load,
                       Type scores)
    : k(k), plan(plan), work(work), load(load), scores(scores), lines(linesOf(load)) {
  if (lines == Lines::Rows)
    rowSums.emplace(k.fill(k.perThread(scores), 0));
}

Value LearntLoad::derivative() const { return derivativeBy(load); }

bool LearntLoad::followsScore() const {
  return llvm::is_contained(opsOn(*load->getBlock(), lw::Score), load);
}

Val LearntLoad::placeAt(IRMapping &known) const {
  return AuxTensor(load).place(k, inlineMod(k, *load->getBlock(), load.getIndices(), known));
}

Val LearntLoad::placeAt(const Val &row, const Val &q) const {
  IRMapping known = namesAt(*load->getBlock(), work, work.row(row), q);
  return placeAt(known);
}

/// Integers give the same sum in any order. What they cannot hold, such as a NaN, is added as it
/// is.
void LearntLoad::scatter(const Val &sums, const Val &places,
                         function_ref<Val(const Vals &)> placeOf) const {
  const Plan::Learnt &tensor =
      *std::ranges::find(plan.learnt, load.getTensor().str(), &Plan::Learnt::name);
  const auto add = [&](const Val &values, Type element, const Val &first, int bytes) {
    k.scatterAdd(values, places, element,
                 [&](const Vals &at) { return Access{first + placeOf(at) * bytes, k.flag(true)}; });
  };
  const Val gradient = k.wideArgument("d_" + tensor.name + ".address");
  if (tensor.limbs.empty())
    return add(sums, k.getF32Type(), gradient, 4);
  add(k.map({sums}, [](const Vals &x) { return select(abs(x[0]) < pastLimbs, 0.0, x[0]); }),
      k.getF32Type(), gradient, 4);
  Var unit = k.f32(1 / leastBit);
  k.forRange(k.i32(0), limbs, 1, [&](const Val &limb) {
    add(k.map({sums}, [&](const Vals &x) { return limbOf(x[0], unit); }), k.getI64Type(),
        k.wideArgument(tensor.limbs) + limb.u64() * 8, 8 * limbs);
    unit = unit * (1 / limbSize);
  });
}

void LearntLoad::sum(const Val &gradients) {
  using tile::Along, tile::Reduction;
  if (rowSums)
    *rowSums = k.map({*rowSums, k.reduce(Reduction::Sum, gradients, rowSums->type())},
                     [](const Vals &x) { return x[0] + x[1]; });
  else if (lines == Lines::None)
    stepSums = gradients;
  else
    stepSums = k.reduce(Reduction::Sum, gradients,
                        lines == Lines::Columns ? Along::Cols : Along::Diagonals);
}

void LearntLoad::add(const Val &places, const Val &begin) const {
  if (rowSums)
    return;
  scatter(stepSums, places, [&](const Vals &at) {
    if (lines != Lines::Diagonals)
      return places.exists() ? at[2] : placeAt(at[0], begin + at[1]);
    return placeOnDiagonal(at[0] - (plan.schedule.rows - 1), begin);
  });
}

Val LearntLoad::placeOnDiagonal(const Val &gap, const Val &begin) const {
  return placeAt(max(-gap, 0), begin + clamp(gap, 0, plan.schedule.cols - 1));
}

void LearntLoad::addToDiagonal(const Val &sums, const Val &gap, const Val &begin) const {
  const Val place = placeOnDiagonal(gap, begin);
  scatter(sums, {}, [&](const Vals &) { return place; });
}

void LearntLoad::finish() const {
  if (rowSums)
    scatter(k.reduce(tile::Reduction::Sum, *rowSums, k.perRow(scores)), {},
            [&](const Vals &at) { return placeAt(at[0], k.i32(0)); });
}

} // namespace lanewise::backward
