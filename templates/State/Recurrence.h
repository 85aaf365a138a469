// The arithmetic of one token. The new state has the same bits whichever thread has which columns,
// and whatever a guard promises.
#pragma once

#include "templates/State/Share.h"
#include "templates/State/Slots.h"

namespace lanewise {

/// What a token gives a share, as it is in memory.
struct TokenInputs {
  Val t;
  Val x, dt, z; ///< Of the lane's own row.
  Vals b, c;    ///< Vectors that hold the share's columns.
};

class Recurrence {
public:
  /// Starts the reads of A, D and dt_bias. `request` and `share` must outlive it.
  Recurrence(lw::StateUpdateOp op, const StatePromises &promises, const Request &request,
             const Head &head, const Share &share);

  /// Starts the reads for token `t`, which the request has.
  TokenInputs read(const Val &t) const;
  /// Moves `state` on by a token, and writes that token's output.
  void step(const TokenInputs &token, ShareRows &state) const;
  /// What the constructor has read that only the output needs.
  Vals loaded() const { return {skip}; }

private:
  /// An absent tensor gives the first element of `twin`, so that it can be read with no branch.
  Val addressOf(const std::string &tensor, llvm::ArrayRef<Val> indices,
                const std::string &twin = "") const;
  Vals readColumns(const std::string &tensor, mlir::Type element,
                   llvm::ArrayRef<Val> indices) const;
  Val applyMod(mlir::Region &mod, const Val &t, llvm::ArrayRef<Val> floats) const;
  ShareRows decays(const Val &delta) const;
  Val dot(const Vals &row, const Vals &c) const;
  void writeOutput(const TokenInputs &token, const Val &sum) const;

  KernelBuilder &k;
  mutable lw::StateUpdateOp op;
  StatePromises promises;
  const Request &request;
  Head head;
  const Share &share;
  Val channel; ///< The lane's own row.
  Val skip, bias;
  ShareRows rates; ///< A, as it is in memory.
};

} // namespace lanewise
