#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"
#include "templates/StateUpdate/Schedule.h"

namespace lanewise {

/// For each row of a share: its floats, run after run; or as stored, a vector for each run.
using ShareRows = llvm::SmallVector<Vals, 4>;

/// A thread's part of a head's state: the same runs of columns in `rows` adjacent rows. A team of
/// `lanes` adjacent lanes covers those rows. What a row has one of (x, the output, a scale) is
/// computed by the lanes that own it. Where the team has lanes to spare, a row's owners also divide
/// a bundle of `tokens` tokens. All the lanes of the target must call what moves values among them.
struct Share {
  using Combine = llvm::function_ref<Val(const Val &, const Val &)>;

  /// Adjacent columns, 16 bytes of the state.
  struct Run {
    Val column; ///< Inside the row, even if the run is not live.
    Val live;
  };

  /// This thread's share of the rows that its block takes at once, from row `first`.
  static Share at(KernelBuilder &k, lw::StateUpdateOp op, const StateSchedule &schedule,
                  const Val &first);
  /// Deals the `dstate / run` runs of a row to the team's lanes in turn.
  static llvm::SmallVector<Run> dealt(KernelBuilder &k, int lanes, int run, int dstate);

  /// Row `i`, moved inside the head if it is not live.
  Val row(const Val &i) const;
  Val live(const Val &i) const;
  /// Which of the rows this lane owns, and whether it is the one owner that writes for it.
  Val own() const;
  Val writesOwn() const;
  /// The same for the tokens of a bundle: there is one writer for each row and token.
  Val ownToken() const;
  Val writesOwnToken() const;

  /// Each row's value, from its owner's for `token`.
  Vals spread(const Val &owned, int token = 0) const;
  /// The value for `token`, of one that is the same in every row.
  Val ofToken(const Val &owned, int token) const;
  /// Combines the team's values for each row, and gives the result for this lane's own.
  Val reduce(Vals partial, Combine combine) const;
  /// The same for a bundle, in two steps: `reduceTokens` takes each token's `reduceRows`.
  Val reduceRows(Vals partial, Combine combine) const;
  Val reduceTokens(Vals partial, Combine combine) const;

  KernelBuilder &k;
  int lanes; ///< A power of two.
  int rows;  ///< A power of two, up to `lanes`.
  int run;   ///< The columns in a run.
  llvm::SmallVector<Run> runs;
  Val firstRow;
  /// `dim`, if a share can reach past it; otherwise it does not exist.
  Val rowLimit;
  int tokens = 1; ///< A power of two, up to `lanes / rows`.
};

} // namespace lanewise
