#pragma once

#include "templates/StateUpdate/Encoding.h"
#include "templates/StateUpdate/Slots.h"

namespace lanewise {

/// A share's direct way to and from the state, the buffer of intermediate states and their scales.
class StateCache {
public:
  /// Starts the read of the seed. `request` and `share` must outlive it.
  StateCache(lw::StateUpdateOp op, const StatePromises &promises, const Request &request,
             const Head &head, const Share &share);

  /// The request's first state: zeros where it has none.
  Encoded fetch() const;
  /// Only the scale of that, for a state that comes another way. It exists only for i16.
  Val fetchScale() const;
  /// Writes the state after token `t` wherever the request wants it, if anywhere.
  void write(const Val &t, const ShareRows &state) const;
  /// What the constructor has read.
  Vals loaded() const { return seed.exists() ? Vals{seed} : Vals(); }

private:
  Vals rowOffsets(const std::string &tensor, llvm::ArrayRef<Val> place) const;
  Val scaleAddress(const std::string &tensor, llvm::ArrayRef<Val> place) const;
  Val runAddress(const std::string &tensor, const Val &rowOffset, const Share::Run &run) const;
  /// `place` is on the axes before the heads. Random bits are those of the state's slot `noise`.
  void writeTo(const std::string &tensor, const std::string &scales, llvm::ArrayRef<Val> place,
               const Val &noise, const ShareRows &state) const;

  KernelBuilder &k;
  mutable lw::StateUpdateOp op;
  mlir::Type element;
  StatePromises promises;
  const Request &request;
  Head head;
  const Share &share;
  Val seed;
};

} // namespace lanewise
