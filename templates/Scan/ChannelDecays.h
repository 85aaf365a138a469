// With decay by channel, the decay between two tokens must be a product of a factor for each, so
// that matmuls can apply it. A factor is the decay between a token and a pivot.
//
// A pivot between the two tokens keeps both factors at most 1. So pairs are taken in passes: pass p
// has those in the two halves of a run of 2^(p+1) tokens, and its pivot is the run's middle. Where
// gates are mild, one pivot serves all the pairs in a run of 16 or 64 tokens within the range of
// the operands, and one pass replaces several.
#pragma once

#include "templates/Scan/Tiles.h"

namespace lanewise {

class ChannelDecays : ScanTiles {
public:
  /// `logs` has a slice of the chunk's log decays in base 2, with a row for each token.
  ChannelDecays(KernelBuilder &k, const Scan &scan, const Val &logs);

  Val fromStart() const;
  Val toEnd() const;

  struct Pass {
    Val later, earlier; ///< Each token's factor, when it is that one of a pair.
    /// Whether the pass has a pair. The first that is given should be a tile's row.
    Val pairsBack(const Val &laterToken, const Val &earlierToken) const;
    Val pairsOn(const Val &earlierToken, const Val &laterToken) const;

    bool isOnly() const { return !half.exists(); }

    Val half, wholeRuns; ///< Of a run; and whether it has all the pairs in runs of twice that.
  };
  /// Each pair, and each token with itself, is in one pass.
  void forEachPass(llvm::function_ref<void(const Pass &)> body) const;

private:
  /// For each token, the sum of all tokens' logs, each times `weight` of the two.
  Val sums(llvm::function_ref<Val(Val own, Val other)> weight) const;
  Val powers(const Val &exponents, const Val &sign) const;
  Val aroundPivot(int run) const;
  Val isSteep(const Val &exponents) const;

  void takeSteepPasses(llvm::function_ref<void(const Pass &)> body) const;

  Val buffer;
};

} // namespace lanewise
