// The arithmetic of the tokens. The new state has the same bits whichever thread has which columns,
// and whatever a guard promises.
#pragma once

#include "templates/StateUpdate/Share.h"
#include "templates/StateUpdate/Slots.h"

namespace lanewise {

/// What a bundle of tokens gives a share, as it is in memory.
struct TokenInputs {
  Val t;              ///< The first of them.
  Val x, dt, z, skip; ///< Of the lane's own row and token.
  ShareRows b, c;     ///< For each token, vectors that hold the share's columns.

  llvm::SmallVector<Val *> parts();
};

class Recurrence {
public:
  /// Starts the reads of A and dt_bias. `request` and `share` must outlive it.
  Recurrence(lw::StateUpdateOp op, const StatePromises &promises, const Request &request,
             const Head &head, const Share &share);

  /// Starts the reads for the bundle from token `t` on, which the request has.
  TokenInputs read(const Val &t) const;
  /// Moves `state` on by a bundle and writes its outputs. `after` takes each token in turn, while
  /// `state` is the one that follows it.
  void step(const TokenInputs &bundle, ShareRows &state,
            llvm::function_ref<void(const Val &)> after) const;
  /// Stores this lane's output of the bundle from token `t` on: `out`, or NaN for a request that is
  /// not sound.
  void writeOutput(const Val &t, const Val &out) const;

private:
  Val addressOf(const std::string &tensor, llvm::ArrayRef<Val> indices) const;
  Val movedFrom(const Formula &first, const std::string &tensor, llvm::ArrayRef<Val> indices) const;
  /// An absent tensor gives any value. If its `twin` is as wide, that takes no branch.
  Val readOptional(const std::string &tensor, mlir::Type element, llvm::ArrayRef<Val> indices,
                   const std::string &twin, mlir::Type twinElement) const;
  Vals readColumns(const std::string &tensor, mlir::Type element,
                   llvm::ArrayRef<Val> indices) const;
  Val applyMod(mlir::Region &mod, const Val &t, llvm::ArrayRef<Val> floats) const;
  Vals ownPlace(const Val &t) const;
  ShareRows decays(const Val &delta, int token) const;
  Val dot(const Vals &row, const Vals &c) const;
  Val outputOf(const TokenInputs &bundle, const Val &sum) const;

  KernelBuilder &k;
  mutable lw::StateUpdateOp op;
  StatePromises promises;
  const Request &request;
  Head head;
  const Share &share;
  Val channel; ///< The lane's own row.
  Val bias;
  ShareRows rates; ///< A, as it is in memory.
};

} // namespace lanewise
