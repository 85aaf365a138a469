// Between a share's floats and the vectors that hold them in memory.
#pragma once

#include "templates/StateUpdate/Share.h"

namespace lanewise {

struct Encoded {
  ShareRows vectors;
  Val scale; ///< Of the lane's own row; only for i16.
};

ShareRows decode(const Share &share, const Encoded &stored);

/// Rounds to nearest even; for i16, after scaling each row to fill the range.
Encoded encode(const Share &share, const ShareRows &state, mlir::Type element);

/// Rounds one row's runs to f16 stochastically. `seed` is an i64, and `offset` the row's in
/// `state`.
Vals encodeRandomly(const Share &share, llvm::ArrayRef<Val> row, const Val &seed, int rounds,
                    const Val &offset);

} // namespace lanewise
