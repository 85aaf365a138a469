#pragma once

#include "dialects/Lw/Lw.h"
#include "runtime/Artifact/Artifact.h"

#include <string>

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

  Formula guard(lw::StateUpdateOp op) const;
};

/// The tuning values of one variant of a state update.
struct StateSchedule {
  /// The op's attribute that lists its variants' schedules, in the order their guards are tried.
  static constexpr llvm::StringLiteral attribute = "lw.schedule";

  std::string name;
  lw::Algorithm algorithm = lw::Algorithm::Simple; ///< Never `Auto`.
  Formula suits = "1";                             ///< The sizes that it is meant for.
  StatePromises promises;
  int threads = 1; ///< That compute, in a block.
  int lanes = 1;   ///< That share a state row.
  int rows = 1;    ///< That a thread holds at once.
  int passes = 1;  ///< The times that a block moves on to further rows.
  int unroll = 1;  ///< Tokens whose inputs load together.
  int stages = 1;  ///< Buffers, where the state travels through them.

  /// The numbers above, by the names that attributes and overrides use.
  static llvm::ArrayRef<std::pair<llvm::StringRef, int StateSchedule::*>> fields();
  static StateSchedule from(mlir::DictionaryAttr attr);
  mlir::DictionaryAttr toAttribute(mlir::Builder &b) const;
  std::string describe() const;

  int rowsAtOnce() const { return threads / lanes * rows; }
};

/// The elements in 16 bytes of state: the adjacent columns that a thread moves as one.
int stateRun(lw::StateUpdateOp op);

} // namespace lanewise
