#include "templates/Attention/OnlineSoftmax.h"

#include <numbers>

namespace lanewise {
namespace {

/// A row's peak stays while each thread's weights in a tile sum to no more than this. It is inside
/// f16's range.
constexpr double heaviest = 0x1p14;

/// A peak that rose by so many doublings may well do so again, as under a bias by position.
constexpr double steepRise = 8;

/// `score * c - peak * c` in one instruction is off by the rounding of the second product. Up to
/// this size that is under 2^-10 of a weight; past it, the peak is subtracted first.
constexpr double fusedLimit = 0x1p14;

Val added(KernelBuilder &k, const Val &tile, const Val &other) {
  return k.map({tile, other}, [](const Vals &x) { return x[0] + x[1]; });
}

} // namespace

Val scaleRows(KernelBuilder &k, const Val &tile, const Val &factors) {
  return k.map({tile, factors}, [](const Vals &x) { return x[0] * x[1]; });
}

OnlineSoftmax::OnlineSoftmax(KernelBuilder &k, mlir::Type scores, double scale, const Val &scaled)
    : k(k), scale(select(scaled, scale, 1.0)),
      toLog2(select(scaled, scale * std::numbers::log2e, std::numbers::log2e)),
      peak(k.fill(k.perRow(scores), minusInfinity)), base(k.fill(peak.type(), 0)),
      sum(k.fill(k.perThread(scores), 0)),
      unsettled(k.map({peak}, [&](const Vals &) { return k.flag(true); })),
      anyUnsettled(k.flag(true)) {}

Val OnlineSoftmax::isLarge(const Val &peak) const {
  return (abs(peak) * toLog2 > fusedLimit) & (peak != minusInfinity);
}

void OnlineSoftmax::raisePeaks(const Val &highest, Shrink shrink) {
  const Vals raised = k.map(peak.type(), {peak, highest}, [&](Val, Val, const Vals &x) {
    const Val shrinks = (x[1] > x[0]) & (x[0] != minusInfinity); // Until then the sums are 0.
    return Vals{select(x[1] > x[0], x[1], x[0]), select(shrinks, exp2((x[0] - x[1]) * toLog2), 1.0),
                shrinks};
  });
  peak = raised[0];
  sum = scaleRows(k, sum, raised[1]);
  k.when(k.any(raised[2]), [&] { shrink(raised[1]); });
}

/// Raises the peaks of the unsettled rows, or when `retrying` those of the rows that were too
/// heavy. Other rows stay as they are, so no row's bits depend on its neighbours.
void OnlineSoftmax::settle(Var &values, std::optional<Var> &offsets, const Val &retrying,
                           const Val &lastSums, Shrink shrink) {
  Val own = k.reduce(tile::Reduction::Max, values, sum.type());
  if (offsets)
    own = added(k, own, *offsets);
  const Val due = k.map({own, lastSums, unsettled}, [&](const Vals &x) {
    return select(select(retrying, x[1] > heaviest, x[2]), x[0], minusInfinity);
  });
  const Val before = peak;
  raisePeaks(k.reduce(tile::Reduction::Max, due, peak.type()), shrink);

  const Vals rows = k.map(peak.type(), {peak, before, unsettled}, [&](Val, Val, const Vals &x) {
    const Val baseless = (x[0] == minusInfinity) | isLarge(x[0]);
    const Val climbs = ((x[0] - x[1]) * toLog2 > steepRise) & (x[1] != minusInfinity);
    const Val shifts = isLarge(x[0]) & ((!retrying) | (x[0] != x[1]));
    return Vals{baseless | climbs | (retrying & x[2]), select(baseless, 0.0, x[0] * -toLog2),
                shifts, select(shifts, x[0], 0.0)};
  });
  unsettled = rows[0];
  anyUnsettled = k.any(unsettled);
  base = rows[1];
  k.when(k.any(rows[2]), [&] {
    if (offsets) { // They go in first, so that the peak is exactly one of the values.
      const Vals parts = k.map(sum.type(), {*offsets, rows[2]}, [](Val, Val, const Vals &x) {
        return Vals{select(x[1], x[0], 0.0), select(x[1], 0.0, x[0])};
      });
      values = added(k, values, parts[0]);
      *offsets = parts[1];
    }
    values = k.map({values, rows[3]}, [](const Vals &x) { return x[0] - x[1]; });
  });
}

/// Looks for no maximum in most tiles. It weighs them against the peaks that it has, sees from the
/// sums whether that will do, and if not tries once more.
Vals OnlineSoftmax::weighHopefully(const Scores &scores, mlir::Type element, Shrink shrink) {
  Var values = scores.values;
  std::optional<Var> offsets;
  if (scores.offsets.exists())
    offsets.emplace(scores.offsets);
  Var retrying = k.flag(false);
  Var lastSums = k.fill(sum.type(), 0);
  auto attempt = [&] {
    k.when(anyUnsettled | retrying, [&] { settle(values, offsets, retrying, lastSums, shrink); });
    const Val start =
        offsets ? k.map({*offsets, base}, [&](const Vals &x) { return fma(x[0], toLog2, x[1]); })
                : Val(base);
    const Val weights =
        k.map({values, start}, [&](const Vals &x) { return exp2(fma(x[0], toLog2, x[1])); });
    const Val rounded = k.convert(weights, element);
    const Val sums = k.reduce(tile::Reduction::Sum, weights, sum.type());
    const Val heavy = k.any(k.map({sums}, [](const Vals &x) { return x[0] > heaviest; }));
    return Vals{heavy & (!retrying), rounded, sums};
  };
  return k.loopAndAHalf(attempt, [&](const Vals &tried) {
    retrying = k.flag(true);
    lastSums = tried[1];
  });
}

Vals OnlineSoftmax::weighExactly(const Val &scores, Shrink shrink) {
  raisePeaks(k.reduce(tile::Reduction::Max, scores, peak.type()), shrink);
  const Val finite =
      k.map({peak}, [](const Vals &x) { return select(x[0] == minusInfinity, 0.0, x[0]); });
  const Val weights =
      k.map({scores, finite}, [&](const Vals &x) { return exp2((x[0] - x[1]) * toLog2); });
  return {weights, k.reduce(tile::Reduction::Sum, weights, sum.type())};
}

/// Weights far above 1 would cost f32 results their last bits.
Val OnlineSoftmax::absorb(const Scores &scores, mlir::Type element, Shrink shrink) {
  const Vals weighed = k.target.halfMatmul ? weighHopefully(scores, element, shrink)
                                           : weighExactly(scores.values, shrink);
  sum = added(k, sum, weighed[1]);
  return weighed[0];
}

OnlineSoftmax::Totals OnlineSoftmax::finish(const Val &sinks) const {
  const Val total = k.reduce(tile::Reduction::Sum, sum, peak.type());
  const Vals results = k.map(peak.type(), {peak, total, sinks}, [&](Val, Val, const Vals &x) {
    const Val scaledPeak = x[0] * scale;
    const Val higher = max(scaledPeak, x[2]);
    const Val top = select(higher == minusInfinity, 0.0, higher);
    const Val share = exp(scaledPeak - top);
    const Val all = fma(x[1], share, exp(x[2] - top));
    return Vals{select(all == 0.0, 0.0, share / all), top + log(all)};
  });
  return {results[0], results[1]};
}

} // namespace lanewise
