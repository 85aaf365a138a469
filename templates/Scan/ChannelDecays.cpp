#include "templates/Scan/ChannelDecays.h"

using namespace mlir;

namespace lanewise {
namespace {

Val oneIf(const Val &condition) { return select(condition, 1.0, 0.0); }

} // namespace

ChannelDecays::ChannelDecays(KernelBuilder &k, const Scan &scan, const Val &logs)
    : ScanTiles(k, scan), buffer(newBuffer(scan.fine)) {
  share(logs, buffer);
}

Val ChannelDecays::sums(function_ref<Val(Val, Val)> weight) const {
  // Were the weights known to be constant, they would leave the loops, and then the registers.
  const Val zero = k.target.lanes > 1 ? k.shuffle(k.i32(0), k.i32(0)) : k.i32(0);
  const Val weights = k.map(
      square, {}, [&](Val row, Val col, const Vals &) { return Vals{weight(row + zero, col)}; })[0];
  return product(k.convert(weights, scan.fine), buffer);
}

Val ChannelDecays::powers(const Val &exponents, const Val &sign) const {
  return k.map({exponents}, [&](const Vals &x) { return exp2(x[0] * sign); });
}

Val ChannelDecays::fromStart() const {
  return powers(sums([](Val own, Val other) { return oneIf(other <= own); }), k.f32(1));
}

Val ChannelDecays::toEnd() const {
  return powers(sums([](Val own, Val other) { return oneIf(other > own); }), k.f32(1));
}

/// The pivot is where half of the run's log decay has passed.
Val ChannelDecays::aroundPivot(int run) const {
  return sums([&](Val own, Val other) {
    const Val weight = select(other <= own, 0.5, -0.5);
    return run == chunkSize ? weight : select(((own ^ other) & -run) == 0, weight, 0.0);
  });
}

Val ChannelDecays::isSteep(const Val &exponents) const {
  // Two factors and their operands stay well inside the type's exponents.
  const double limit = scan.operand.isF16() ? 2 : 60;
  const Val sizes = k.map({exponents}, [](const Vals &x) { return max(x[0], -x[0]); });
  const Val largest =
      k.reduce(tile::Reduction::Max, k.reduce(tile::Reduction::Max, sizes, tile::Along::Rows),
               tile::Along::Cols);
  return k.any(k.map({largest}, [&](const Vals &x) { return x[0] > limit; }));
}

Val ChannelDecays::Pass::pairsBack(const Val &laterToken, const Val &earlierToken) const {
  if (isOnly())
    return earlierToken <= laterToken;
  const Val first = laterToken & -max(2 * half, 1);
  return isBelow(earlierToken - first,
                 select(wholeRuns, laterToken - first + 1, laterToken & half));
}

Val ChannelDecays::Pass::pairsOn(const Val &earlierToken, const Val &laterToken) const {
  return pairsBack(chunkSize - 1 - earlierToken, chunkSize - 1 - laterToken);
}

void ChannelDecays::forEachPass(function_ref<void(const Pass &)> body) const {
  const Val exponents = aroundPivot(chunkSize);
  k.when(
      isSteep(exponents), [&] { takeSteepPasses(body); },
      [&] { body({powers(exponents, k.f32(1)), powers(exponents, k.f32(-1))}); });
}

void ChannelDecays::takeSteepPasses(function_ref<void(const Pass &)> body) const {
  // The first pass has whole runs of 2^levels tokens.
  Var levels = k.i32(4), exponents = aroundPivot(16);
  k.when(isSteep(exponents), [&] { levels = k.i32(0), exponents = k.fill(square, 0); });
  k.forRange(levels, chunkLevels + 1, 1, [&](const Val &level) {
    const Val half = (1 << level) >> 1, wholeRuns = level == levels;
    const Val own = exponents;
    body({powers(own, k.f32(1)), powers(own, select(wholeRuns, -1.0, 1.0)), half, wholeRuns});
    k.when(
        level < chunkLevels,
        [&] {
          exponents = sums([&, next = 1 << level](Val token, Val other) {
            const Val middle = (token | next) & -next;
            const Val first = min(token + 1, middle), end = max(token + 1, middle);
            return oneIf(isBelow(other - first, end - first));
          });
        },
        [&] { exponents = k.fill(square, 0); }); // So that the last ones need no registers.
  });
}

} // namespace lanewise
