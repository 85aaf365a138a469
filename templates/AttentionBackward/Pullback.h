#pragma once

#include "templates/AttentionBackward/Feed.h"
#include "templates/AttentionBackward/Learnt.h"
#include "templates/Kit/Masks/MaskBits.h"
#include "templates/Kit/Mods/TileMod.h"
#include "templates/Kit/Softmax/Dropout.h"
#include "templates/Kit/Softmax/Scaling.h"

#include <deque>

namespace lanewise::backward {

/// Recomputes a strip's weights from the LSE, and carries their gradients back through dropout, the
/// softmax and the score mod.
class Pullback {
public:
  Pullback(KernelBuilder &k, const Plan &plan, const Work &work, mlir::Type scores);

  /// What `weigh` takes in place of an LSE. A query that sees no key then weighs nothing.
  static Val baseOf(const Plan &plan, const Val &lse);

  /// Starts to read the mask's bits for a step, if the lists have them.
  void expect(const Step &step);
  void weigh(const Val &products, const Step &step, const Val &bases, const Vals &aux);
  /// As a matmul takes them: the weights that multiply dO, and dS before the scale.
  struct Factors {
    Val weights, dScores;
  };
  Factors pull(const Val &dWeights, const Val &deltas, const Step &step);
  void sumLearnt();
  void addLearnt(const Step &step) const;
  void finish() const;

  /// What dV has yet to be multiplied by.
  Val valueGain() const { return dropout ? dropout->gain : k.f32(1); }

private:
  Val weighWithMod(const Val &products, const Step &step, const Val &bases, const Vals &aux);
  /// `weightOf` each score and its base, or 0 where the score is masked.
  Val maskedWeights(const Val &values, const Val &bases, const Step &step, const Vals &aux,
                    llvm::function_ref<Val(const Vals &)> weightOf);
  /// The tiles, with `blank` at each score that is masked or past an end.
  Vals masked(const Vals &tiles, double blank, const Step &step, const Vals &aux);

  KernelBuilder &k;
  const Plan &plan;
  const Work &work;
  mlir::Type scores;
  Scaling scaling;
  std::optional<TileMod> scoreMod, maskMod;
  std::optional<MaskBits> bits;
  std::optional<Dropout> dropout;
  std::deque<LearntLoad> learnt;

  /// Of the step in hand: the weights times the mod's derivative, by the score and then by each
  /// learnt load; those loads' places; the weights; and their gradients less delta.
  Vals slopes, places;
  Val weights, centred;
};

} // namespace lanewise::backward
