#include "templates/Kit/Softmax/OnlineSoftmax.h"

#include <numbers>

namespace lanewise {
namespace {

/// A row's max stays while each thread's weights in a tile sum to no more than this. In f16 that is
/// near the end of the range. In bf16 wide scores seldom reach it, and 2^29 keys still cannot take
/// values of 2^64 past f32's.
double heaviestIn(mlir::Type element) { return element.isBF16() ? 0x1p32 : 0x1p14; }

/// Where the maximum is found first, the row max stays while that is within so many doublings.
constexpr double slack = 12;

/// `score * c - rowMax * c` in one instruction is off by the rounding of the second product. Up to
/// this size that is under 2^-10 of a weight; past it, the row max is subtracted first.
constexpr double fusedLimit = 0x1p14;

/// The doublings by which e4m3 weights are raised.
constexpr double e4m3Lift = 8;

bool isTile(const Val &value) { return llvm::isa<mlir::RankedTensorType>(value.type()); }

/// `values` times `factor`, plus `offsets`.
Val assembled(KernelBuilder &k, const Val &values, const Val &factor, const Val &offsets) {
  if (isTile(factor))
    return k.map({values, factor, offsets}, [](const Vals &x) { return fma(x[0], x[1], x[2]); });
  return k.map({values, offsets}, [&](const Vals &x) { return fma(x[0], factor, x[1]); });
}

Val times(KernelBuilder &k, const Val &factor, const Val &scalar) {
  return isTile(factor) ? k.map({factor}, [&](const Vals &x) { return x[0] * scalar; })
                        : factor * scalar;
}

} // namespace

Val scaleRows(KernelBuilder &k, const Val &tile, const Val &factors) {
  return k.map({tile, factors}, [](const Vals &x) { return x[0] * x[1]; });
}

OnlineSoftmax::OnlineSoftmax(KernelBuilder &k, mlir::Type scores, const Scale &scale, bool inE4m3)
    : k(k), scale(scale), inE4m3(inE4m3), toLog2(scale.times(k, std::numbers::log2e)),
      rowMax(k.fill(k.perRow(scores), minusInfinity)), base(k.fill(rowMax.type(), 0)),
      sum(k.fill(k.perThread(scores), 0)), unsettled(k.flag(true)) {}

Val OnlineSoftmax::isLarge(const Val &rowMax) const {
  return (abs(rowMax) > scale.into(k, fusedLimit / std::numbers::log2e)) &
         (rowMax != minusInfinity);
}

Vals OnlineSoftmax::raiseRowMax(const Val &highest) {
  const Vals raised = k.map(rowMax.type(), {rowMax, highest}, [&](Val, Val, const Vals &x) {
    const Val shrinks = (x[1] > x[0]) & (x[0] != minusInfinity); // Until then the sums are 0.
    return Vals{select(x[1] > x[0], x[1], x[0]), select(shrinks, exp2((x[0] - x[1]) * toLog2), 1.0),
                shrinks};
  });
  rowMax = raised[0];
  sum = scaleRows(k, sum, raised[1]);
  return {raised[1], raised[2]};
}

void OnlineSoftmax::raiseRowMax(const Val &highest, Shrink shrink) {
  const Vals raised = raiseRowMax(highest);
  k.when(k.any(raised[1]), [&] { shrink(raised[0]); });
}

Val OnlineSoftmax::highestOf(const Weighing &tile) const {
  const Val own = k.reduce(tile::Reduction::Max, tile.values, sum.type());
  return tile.offsets ? assembled(k, own, *tile.factor, *tile.offsets) : own;
}

/// Raises a row's max to the `highest` scores of its threads that are `due`. Other rows stay as
/// they are, so no row's bits depend on its neighbours. The tile may have been here once `before`.
void OnlineSoftmax::settle(Weighing &tile, const Val &highest, const Val &due, const Val &before,
                           Shrink shrink) {
  const Val counted =
      k.map({highest, due}, [](const Vals &x) { return select(x[1], x[0], minusInfinity); });
  const Val old = rowMax;
  raiseRowMax(k.reduce(tile::Reduction::Max, counted, rowMax.type()), shrink);
  rebase(tile, old, before);
}

void OnlineSoftmax::rebase(Weighing &tile, const Val &old, const Val &before) {
  const Val toBase = scale.times(k, -std::numbers::log2e);
  const Vals rows = k.map(rowMax.type(), {rowMax, old}, [&](Val, Val, const Vals &x) {
    const Val shifts = isLarge(x[0]) & ((!before) | (x[0] != x[1]));
    return Vals{hasNoBase(x[0]), select(hasNoBase(x[0]), 0.0, x[0] * toBase), shifts,
                select(shifts, x[0], 0.0)};
  });
  if (!inE4m3)
    unsettled = k.any(rows[0]);
  base = inE4m3 ? k.map({rows[1]}, [](const Vals &x) { return x[0] + e4m3Lift; }) : rows[1];
  k.when(k.any(rows[2]), [&] {
    if (tile.offsets) { // They go in first, so that the row max is exactly one of the values.
      tile.values = assembled(k, tile.values, *tile.factor, *tile.offsets);
      *tile.factor = isTile(*tile.factor) ? k.fill(rowMax.type(), 1) : k.f32(1);
      *tile.offsets = k.fill(sum.type(), 0);
    }
    tile.values = k.map({tile.values, rows[3]}, [](const Vals &x) { return x[0] - x[1]; });
  });
}

Vals OnlineSoftmax::weigh(const Weighing &tile, mlir::Type element) const {
  const Val weights =
      k.map({tile.offsets ? assembled(k, tile.values, times(k, *tile.factor, toLog2),
                                      assembled(k, *tile.offsets, toLog2, base))
                          : assembled(k, tile.values, toLog2, base)},
            [](const Vals &x) { return exp2(x[0]); });
  return {k.convert(weights, element), k.reduce(tile::Reduction::Sum, weights, sum.type())};
}

/// Looks for no maximum in most tiles. It weighs them against the row maxima that it has, sees from
/// the sums whether that will do, and if not tries once more.
Vals OnlineSoftmax::weighHopefully(Weighing &tile, mlir::Type element, Shrink shrink) {
  const double heaviest = heaviestIn(element);
  Var retrying = k.flag(false);
  Var lastSums = k.fill(sum.type(), 0);
  auto attempt = [&] {
    k.when(unsettled | retrying, [&] {
      const Val due = k.map({lastSums, rowMax}, [&](const Vals &x) {
        return select(retrying, x[0] > heaviest, hasNoBase(x[1]));
      });
      settle(tile, highestOf(tile), due, retrying, shrink);
    });
    const Vals tried = weigh(tile, element);
    const Val heavy = k.any(k.map({tried[1]}, [&](const Vals &x) { return x[0] > heaviest; }));
    return Vals{heavy & (!retrying), tried[0], tried[1]};
  };
  return k.loopAndAHalf(attempt, [&](const Vals &tried) {
    retrying = k.flag(true);
    lastSums = tried[1];
  });
}

/// Most tiles move no row max even so, which each thread can tell from its own scores.
Vals OnlineSoftmax::weighWarily(Weighing &tile, mlir::Type element, Shrink shrink) {
  const Val highest = highestOf(tile);
  const Val due = k.map({highest, rowMax}, [&](const Vals &x) {
    return ((x[0] - x[1]) * toLog2 > slack) | isLarge(x[1]); // NaN while a row has only -inf.
  });
  k.when(k.any(due), [&] { settle(tile, highest, due, k.flag(false), shrink); });
  return weigh(tile, element);
}

/// Some row's maximum moves in about every other tile, so a branch would cost more than it saves.
Vals OnlineSoftmax::weighInE4m3(Weighing &tile, mlir::Type element, Shrink shrink) {
  const Val old = rowMax;
  const Vals raised = raiseRowMax(k.reduce(tile::Reduction::Max, highestOf(tile), rowMax.type()));
  rebase(tile, old, k.flag(false));
  shrink(raised[0]);
  return weigh(tile, element);
}

Vals OnlineSoftmax::weighExactly(const Val &scores, Shrink shrink) {
  raiseRowMax(k.reduce(tile::Reduction::Max, scores, rowMax.type()), shrink);
  const Val finite =
      k.map({rowMax}, [](const Vals &x) { return select(x[0] == minusInfinity, 0.0, x[0]); });
  const Val weights =
      k.map({scores, finite}, [&](const Vals &x) { return exp2((x[0] - x[1]) * toLog2); });
  return {weights, k.reduce(tile::Reduction::Sum, weights, sum.type())};
}

Val OnlineSoftmax::absorb(const Scores &scores, mlir::Type element, Shrink shrink) {
  Weighing tile{scores.values};
  if (scores.offsets.exists()) {
    tile.factor.emplace(scores.factor);
    tile.offsets.emplace(scores.offsets);
  }
  Vals weighed;
  if (!k.target.halfMatmul) // Weights far above 1 would cost f32 results their last bits.
    weighed = weighExactly(scores.values, shrink);
  else if (inE4m3)
    weighed = weighInE4m3(tile, element, shrink);
  else
    weighed = scores.mayClimb ? weighWarily(tile, element, shrink)
                              : weighHopefully(tile, element, shrink);
  sum = k.map({sum, weighed[1]}, [](const Vals &x) { return x[0] + x[1]; });
  return weighed[0];
}

void OnlineSoftmax::poisonIf(const Val &condition) {
  sum = k.map({sum}, [&](const Vals &x) {
    return select(condition, std::numeric_limits<double>::quiet_NaN(), x[0]);
  });
}

OnlineSoftmax::Totals OnlineSoftmax::finish(const Val &sinks) const {
  const Val total = k.reduce(tile::Reduction::Sum, sum, rowMax.type());
  const Vals results = k.map(rowMax.type(), {rowMax, total, sinks}, [&](Val, Val, const Vals &x) {
    const Val scaledMax = x[0] * scale.value(k);
    const Val higher = max(scaledMax, x[2]);
    const Val top = select(higher == minusInfinity, 0.0, higher);
    const Val share = inE4m3 ? exp(scaledMax - top) * std::exp2(-e4m3Lift) : exp(scaledMax - top);
    const Val all = fma(x[1], share, exp(x[2] - top));
    return Vals{select(all == 0.0, 0.0, share / all), top + log(all)};
  });
  return {results[0], results[1]};
}

} // namespace lanewise
