#include "templates/Attention/OnlineSoftmax.h"

#include <numbers>

namespace lanewise {
namespace {

/// A row's peak stays while its maximum is within this many doublings of it, which spares most
/// tiles the rescale of the output. Weights then reach 2^6, well inside f16.
constexpr double slack = 6;

/// `score * c - peak * c` in one instruction is off by the rounding of the second product. Up to
/// this size that is under 2^-10 of a weight; past it, the peak is subtracted first.
constexpr double fusedLimit = 0x1p14;

} // namespace

OnlineSoftmax::OnlineSoftmax(KernelBuilder &k, mlir::Type scores, double scale)
    : k(k), scale(scale), toLog2(scale * std::numbers::log2e),
      peak(k.fill(k.perRow(scores), minusInfinity)), sum(k.fill(k.perThread(scores), 0)) {}

Val OnlineSoftmax::isOutgrown(const Val &peak, const Val &highest) const {
  return (peak - highest) * toLog2 < -slack; // NaN while a row has only -inf: then nothing moves.
}

Val OnlineSoftmax::isLarge(const Val &peak) const {
  return k.target.halfMatmul ? (abs(peak) > fusedLimit / toLog2) & (peak != minusInfinity)
                             : k.flag(false);
}

Val OnlineSoftmax::exponentiate(const Val &scores) const {
  const Val base = k.map({peak}, [&](const Vals &x) {
    const Val finite = select((x[0] == minusInfinity) | isLarge(x[0]), 0.0, x[0]);
    return k.target.halfMatmul ? finite * -toLog2 : finite;
  });
  return k.map({scores, base}, [&](const Vals &x) {
    return exp2(k.target.halfMatmul ? fma(x[0], toLog2, x[1]) : (x[0] - x[1]) * toLog2);
  });
}

/// Most tiles move no peak, which each thread can tell from its own scores with no exchange.
OnlineSoftmax::Step OnlineSoftmax::absorb(const Val &scores) {
  const Val own = k.reduce(tile::Reduction::Max, scores, sum.type());
  const Val moves = k.any(
      k.map({own, peak}, [&](const Vals &x) { return isOutgrown(x[1], x[0]) | isLarge(x[1]); }));
  Var shrink = k.fill(peak.type(), 1);
  Var shifted = scores;
  k.when(moves, [&] {
    const Val highest = k.reduce(tile::Reduction::Max, own, peak.type());
    const Vals moved = k.map(peak.type(), {peak, highest}, [&](Val, Val, const Vals &x) {
      const Val outgrown = isOutgrown(x[0], x[1]);
      return Vals{select(outgrown, x[1], x[0]),
                  select(outgrown, exp2((x[0] - x[1]) * toLog2), 1.0)};
    });
    peak = moved[0];
    shrink = moved[1];
    sum = k.map({sum, shrink}, [](const Vals &x) { return x[0] * x[1]; });
    if (k.target.halfMatmul)
      k.when(k.any(k.map({peak}, [&](const Vals &x) { return isLarge(x[0]); })), [&] {
        shifted = k.map({scores, peak},
                        [&](const Vals &x) { return x[0] - select(isLarge(x[1]), x[1], 0.0); });
      });
  });
  const Val weights = exponentiate(shifted);
  const Val added = k.reduce(tile::Reduction::Sum, weights, sum.type());
  sum = k.map({sum, added}, [](const Vals &x) { return x[0] + x[1]; });
  return {weights, shrink, moves};
}

void OnlineSoftmax::rescale(KernelBuilder &k, Var &out, const Step &step) {
  k.when(step.shrinks,
         [&] { out = k.map({out, step.shrink}, [](const Vals &x) { return x[0] * x[1]; }); });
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
