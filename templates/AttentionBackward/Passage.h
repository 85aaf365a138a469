#pragma once

#include "templates/AttentionBackward/Order.h"
#include "templates/Kit/Ir/Ring.h"

namespace lanewise::backward {

/// The buffers through which dS, and where groups share rows P too, reach a matmul.
///
/// The gradient of a bias by relative position is the sums of dS's diagonals. Two spare warps can
/// take those from the buffer, which costs the consumers almost nothing.
class Passage {
public:
  Passage(KernelBuilder &k, const Plan &plan, const StripOrder &order);

  /// Gives the buffers that hold the tiles, dS first. All the consumers may then read them.
  Vals put(const Vals &tiles, const Val &step);
  /// The same for dS alone, in a buffer that the consumers have just finished with.
  Val putOver(const Val &dScores, const Val &spent) const;

  /// The producer says which tile each `put` will be, and then that there are no more.
  void announce(const Work &work, const Val &begin, const Val &step);
  void close(const Val &steps);
  /// The role of the spare warps.
  void sumDiagonals();

private:
  Vals sumsOf(const Val &buffer) const;

  KernelBuilder &k;
  const Plan &plan;
  const StripOrder &order;
  Vals buffers;
  std::optional<Ring> places, stages;
};

} // namespace lanewise::backward
