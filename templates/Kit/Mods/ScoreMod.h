#pragma once

#include "templates/Kit/Mods/TileMod.h"
#include "templates/Kit/Softmax/Scaling.h"

#include <memory>

namespace lanewise {

/// Turns the products of one piece of work into scores.
///
/// An operation on each score costs about 5% of a prefill, so a bias that rises steadily with
/// kv has a shorter way. Whether it is taken is decided for a whole warp, so a row's last bits then
/// depend on its neighbours.
class ScoreMod {
public:
  /// The op need not have one.
  static std::unique_ptr<ScoreMod> create(KernelBuilder &k, lw::Attends op, const Work &work,
                                          const TileSchedule &schedule,
                                          llvm::ArrayRef<StagedValue> staged,
                                          const Scaling &scaling);
  virtual ~ScoreMod() = default;

  /// What is left for the softmax to multiply the scores by.
  virtual Scale scaleLeft() const { return {}; }
  virtual Scores apply(const Val &products, const Val &begin, const Vals &buffers) const = 0;
};

} // namespace lanewise
