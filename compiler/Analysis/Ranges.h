// Bounds on a mod's integers that hold in every launch.
#pragma once

#include "mlir/IR/Block.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

#include <cstdint>
#include <optional>

namespace lanewise {

/// Holds any sum or product of two 64-bit integers.
using Wide = __int128;

/// Python's `//`, with 0 for a divisor of 0.
Wide floorDiv(Wide lhs, Wide rhs);

/// The integers from `lo` to `hi`, both included. An `i1` counts as 0 or 1; the rest are signed.
struct Range {
  Wide lo = 0, hi = 0;

  /// Every value of an integer `width` bits wide.
  static Range ofWidth(unsigned width);

  bool contains(Wide value) const { return lo <= value && value <= hi; }
  bool within(Range other) const { return other.lo <= lo && hi <= other.hi; }
  bool fits(unsigned width) const { return within(ofWidth(width)); }
  bool nonNegative() const { return lo >= 0; }
  std::optional<int64_t> constant() const {
    return lo == hi ? std::optional(static_cast<int64_t>(lo)) : std::nullopt;
  }
};

Range operator+(Range lhs, Range rhs);
Range operator*(Range lhs, Range rhs);

/// `x`, if `op` is `math.absi x` or the maximum of `x` and `0 - x`; otherwise null.
mlir::Value absoluteOperand(mlir::Operation *op);

/// The range of each integer in a mod's block. Names lie in [0, maxExtent + 1024], a load in its
/// element type's range, and a scalar or a probe anywhere.
class Ranges {
public:
  explicit Ranges(mlir::Block &block);

  /// `value` is an integer that was in the block at construction.
  Range operator[](mlir::Value value) const { return ranges.at(value); }

  /// Whether the exact result of the op that defines `value` may lie outside its type.
  bool mayWrap(mlir::Value value) const { return wrapping.contains(value); }

private:
  llvm::DenseMap<mlir::Value, Range> ranges;
  llvm::DenseSet<mlir::Value> wrapping;
};

} // namespace lanewise
