// Steps on tiles that a scan's kernels share.
#pragma once

#include "templates/Scan/Scan.h"

namespace lanewise {

/// The threads that hold a tile of `chunkSize` rows.
inline int chunkThreads(const Target &target) {
  return target.lanes == 1 ? 1 : chunkSize / target.groupRows * target.groupThreads;
}

/// Halving a chunk so many times leaves single tokens.
constexpr int chunkLevels = 6;

class ScanTiles {
public:
  ScanTiles(KernelBuilder &k, const Scan &scan)
      : k(k), scan(scan), square(k.tileType(chunkSize, chunkSize)) {}

  using Formula2D = llvm::function_ref<Val(Val row, Val col, const Vals &)>;
  /// `tile.map` with one result, shaped like the first input, whose body gets floats.
  Val map(llvm::ArrayRef<Val> inputs, Formula2D body) const;
  Val times(const Val &tile, const Val &factor) const;
  Val plus(const Val &tile, const Val &term) const;
  Val minus(const Val &tile, const Val &term) const;
  /// `tile`, with zeros where `keeps` does not hold of the row and the column.
  Val masked(const Val &tile, llvm::function_ref<Val(Val, Val)> keeps) const;
  Val rowSums(const Val &tile) const {
    return k.reduce(tile::Reduction::Sum, tile, tile::Along::Rows);
  }
  Val colSums(const Val &tile) const {
    return k.reduce(tile::Reduction::Sum, tile, tile::Along::Cols);
  }
  Val rowDots(const Val &a, const Val &b) const { return rowSums(times(a, b)); }

  Val narrow(const Val &tile) const { return k.convert(tile, scan.operand); }
  /// A matmul that has been waited for.
  Val product(const Factor &lhs, const Factor &rhs, const Val &acc = {}) const {
    return k.wait(k.matmul(lhs, rhs, acc));
  }
  Val newBuffer(mlir::Type element) const { return k.alloc(1, chunkSize, chunkSize, element); }
  /// Rounds `tile` into a buffer that matmuls may have read, and may read next.
  void share(const Val &tile, const Val &buffer) const;

  /// The decay from each column's token to each row's, and 0 above the diagonal. The inputs are
  /// `High` and `Low` for each row, and then for each column.
  Val decayBetween(llvm::ArrayRef<Val> logs) const;

  KernelBuilder &k;
  const Scan &scan;
  mlir::Type square;
};

} // namespace lanewise
