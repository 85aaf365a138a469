// Which slots and tokens a request has. A request is a row of the batch.
#pragma once

#include "templates/Kit/Ir/ContentCheck.h"
#include "templates/StateUpdate/Schedule.h"

namespace lanewise {

/// A place on the first axis of the state or of the buffer. Only a valid one may be touched.
struct Slot {
  Val index;
  Val valid;
};

Formula requestCount();
/// The number of heads of all the requests.
Formula headCount();

/// One head of one request.
struct Head {
  /// `number` is below `headCount`. A request's heads are adjacent.
  static Head at(KernelBuilder &k, const Val &number);

  Val request;
  Val index;
  Val group;
};

/// The offset in elements of a place on a tensor's leading axes. An index that does not exist is 0,
/// and none is negative.
Val offsetIn(KernelBuilder &k, const std::string &tensor, llvm::ArrayRef<Val> indices);
Val addressIn(KernelBuilder &k, const std::string &tensor, llvm::ArrayRef<Val> indices);
/// The same from another first address, with strides in bytes that fit `strideType`.
Val movedIn(KernelBuilder &k, const std::string &tensor, llvm::ArrayRef<Val> indices, Val address,
            mlir::Type strideType);

class Request {
public:
  /// Starts the reads of the index tensors. Nothing waits for them until a slot is asked for.
  Request(KernelBuilder &k, lw::StateUpdateOp op, const StatePromises &promises, const Val &row);

  /// Requires its tokens, its accepted tokens and its row of the buffer to exist.
  void requireSound(ContentCheck &check) const;
  /// Whether they do. If not, it has no destination and no row of the buffer.
  Val isSound() const;

  /// The number of tokens, which may exceed the op's if it is not sound.
  Val length() const { return count; }
  /// Where token `t` is on the first two axes of x and its like.
  std::pair<Val, Val> place(const Val &t) const;

  /// Where the state starts from; zeros if that is not valid.
  Slot source() const;
  /// Where the state after token `t` goes. It is valid only if that state is to be written.
  Slot destination(const Val &t) const;
  /// Where its intermediate states go. No row is valid without a buffer.
  Slot bufferRow() const;
  /// What it has read that `source` does not need.
  Vals loaded() const { return {to.low, to.high, buffered.low, buffered.high}; }

private:
  /// An entry of an optional tensor of i32 or i64, as it was read.
  struct Entry {
    std::string tensor;
    Val low, high;
  };

  Val given(const std::string &tensor) const;
  Entry read(const std::string &tensor, llvm::ArrayRef<Val> indices) const;
  /// Saturates to an i32.
  Val valueOf(const Entry &entry, const Val &otherwise) const;
  Slot inState(const Val &index) const;
  void readSpan();
  void requireTokens(ContentCheck &check) const;
  void requireBufferRow(ContentCheck &check) const;

  KernelBuilder &k;
  bool regular, unbuffered;
  int tokens;
  Val row, start, count;
  Val first, next, accepted; ///< As the tensors have them, unless it is regular.
  Val tokensExist;
  Entry from, to, buffered;
};

} // namespace lanewise
