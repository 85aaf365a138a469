#pragma once

#include "templates/Kit/Schedules/Schedule.h"
#include "templates/StateUpdate/Op.h"

namespace lanewise {

/// What a variant's guard promises of a launch, beyond the signature.
struct StatePromises {
  /// A, dt and dt_bias have one value a head.
  bool perHead = false;
  /// The state's rows are adjacent, and those of B, C and a full A can be read as vectors. The
  /// strides in bytes of the tokens and the weights fit an i32.
  bool aligned = false;
  /// Every request has all its tokens and one destination: no cu_seqlens, no num_accepted_tokens.
  bool regular = false;
  /// No intermediate state is kept.
  bool unbuffered = false;

  Guard guard(lw::StateUpdateOp op) const;
};

struct StateSchedule : ScheduleBasics {
  lw::Algorithm algorithm = lw::Algorithm::Simple; ///< Never `Auto`.
  StatePromises promises;
  int threads = 1; ///< That compute, in a block.
  int lanes = 1;   ///< That share a state row.
  int rows = 1;    ///< That a thread holds at once.
  int passes = 1;  ///< The times that a block moves on to further rows.
  int unroll = 1;  ///< Tokens whose inputs load together.
  int stages = 1;  ///< Buffers, where the state travels through them.

  static llvm::ArrayRef<Field<StateSchedule>> fields();
  void write(mlir::Builder &b, mlir::NamedAttrList &entries) const;
  void read(mlir::DictionaryAttr attr);
  std::string describe() const;

  int rowsAtOnce() const { return threads / lanes * rows; }
};

/// The elements in 16 bytes of state: the adjacent columns that a thread moves as one.
int stateRun(lw::StateUpdateOp op);

} // namespace lanewise
