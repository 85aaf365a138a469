#pragma once

#include "dialects/Lw/Lw.h"

#include <string>

namespace lanewise {

/// The tuning values of a sparse MLA kernel.
struct MlaSchedule {
  static constexpr llvm::StringLiteral attribute = "lw.schedule";

  int cols = 0; ///< Latents in a tile.
  int stages = 1;
  int weightStages = 1;
  /// Whether a tile's weights are held back until the next tile's scores are done, so that the
  /// next softmax runs under their matmul.
  int overlap = 0;

  /// The numbers above, by the names that attributes and overrides use.
  static llvm::ArrayRef<std::pair<llvm::StringRef, int MlaSchedule::*>> fields();
  static MlaSchedule from(mlir::DictionaryAttr attr);
  mlir::DictionaryAttr toAttribute(mlir::Builder &b) const;
  std::string describe() const;
};

} // namespace lanewise
