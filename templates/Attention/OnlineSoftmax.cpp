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

Val OnlineSoftmax::exponentiate(const Val &scores) const {
  const Val finitePeak =
      k.map({peak}, [&](const Vals &x) { return select(x[0] == minusInfinity, 0.0, x[0]); });
  if (!k.target.halfMatmul)
    return k.map({scores, finitePeak}, [&](const Vals &x) { return exp2((x[0] - x[1]) * toLog2); });

  const Vals parts = k.map(peak.type(), {finitePeak}, [&](Val, Val, const Vals &x) {
    const Val offset = x[0] * -toLog2;
    const Val large = abs(offset) > fusedLimit;
    return Vals{large, select(large, x[0], 0.0), select(large, 0.0, offset)};
  });
  Var shifted = scores;
  k.when(k.any(parts[0]),
         [&] { shifted = k.map({scores, parts[1]}, [](const Vals &x) { return x[0] - x[1]; }); });
  return k.map({shifted, parts[2]}, [&](const Vals &x) { return exp2(fma(x[0], toLog2, x[1])); });
}

OnlineSoftmax::Step OnlineSoftmax::absorb(const Val &scores) {
  const Val highest = k.reduce(tile::Reduction::Max, scores, peak.type());
  const Vals moved = k.map(peak.type(), {peak, highest}, [&](Val, Val, const Vals &x) {
    const Val drop = (x[0] - x[1]) * toLog2; // NaN while a row has only -inf: then nothing moves.
    const Val moves = drop < -slack;
    return Vals{select(moves, x[1], x[0]), select(moves, exp2(drop), 1.0), moves};
  });
  peak = moved[0];
  const Val weights = exponentiate(scores);
  const Val added = k.reduce(tile::Reduction::Sum, weights, sum.type());
  sum = k.map({sum, moved[1], added}, [](const Vals &x) { return fma(x[0], x[1], x[2]); });
  return {weights, moved[1], k.any(moved[2])};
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
