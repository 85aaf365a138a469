// Between a share's floats and the vectors that hold them in memory.
#pragma once

#include "templates/State/Share.h"

namespace lanewise {

struct Encoded {
  ShareRows vectors;
  Val scale; ///< Of the lane's own row; only for i16.
};

ShareRows decode(const Share &share, const Encoded &stored);

/// Rounds to nearest even; for i16, after scaling each row to fill the range.
Encoded encode(const Share &share, const ShareRows &state, mlir::Type element);

/// Rounds to f16 stochastically. `seed` is an i64, and `offsets` has each row's offset in `state`.
Encoded encodeRandomly(const Share &share, const ShareRows &state, const Val &seed, int rounds,
                       llvm::ArrayRef<Val> offsets);

} // namespace lanewise
