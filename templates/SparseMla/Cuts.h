// The planner's second policy: every core gets one contiguous range of the work, of equal cost.
//
// A query block costs 1, for its queries and its output, and 1 more for each of its key blocks. The
// cuts fall at the multiples of the total over the cores, rounded up, or a little further apart if
// that leaves equal blocks whole. `lw::CutWord` is the format.
#pragma once

#include "templates/SparseMla/Reach.h"

namespace lanewise {

/// The records of one plan, in global memory.
struct Cuts {
  using Record = std::array<Val, lw::CutWords>;
  static constexpr int recordBytes = 4 * lw::CutWords;
  /// More key blocks than a query block can have.
  static constexpr int allKeys = 2 * lw::maxExtent / lw::planKeys;

  /// Appends the kernel that writes them, which runs if `wanted` holds.
  void buildKernel(mlir::ModuleOp variant, const Reach &reach, const Formula &wanted,
                   const Target &target) const;
  /// The cores in each gang.
  Val gang(KernelBuilder &k) const;
  /// A record, made safe to use whatever it holds: a caller may pass any tensor as a plan.
  Record read(KernelBuilder &k, const Reach &reach, const Val &index, const Val &gang) const;

  Formula address, cores;
};

} // namespace lanewise
