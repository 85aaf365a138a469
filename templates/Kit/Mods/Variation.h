#pragma once

#include "mlir/IR/Block.h"
#include "llvm/ADT/DenseMap.h"

#include <array>
#include <optional>

namespace lanewise {

/// How a value of a mod varies within a tile.
struct Variation {
  /// It is a function of q alone, of kv alone, or of kv - q alone.
  bool byRow = true, byColumn = true, byDiagonal = true;
  bool loads = false; ///< It needs a load that varies.
  /// Its slopes along q and kv, if it is a sum of those and of fixed values.
  std::optional<std::array<int64_t, 2>> slopes = std::array<int64_t, 2>{};

  bool isFixed() const { return byColumn && byDiagonal; }
};

using Variations = llvm::DenseMap<mlir::Value, Variation>;

/// Where a tile's rows cover several heads, it has no diagonals, and h varies too. Nothing is
/// assumed of the values that are `opaque`.
Variations variationsIn(mlir::Block &mod, bool packsHeads = false,
                        llvm::ArrayRef<mlir::Value> opaque = {});

} // namespace lanewise
