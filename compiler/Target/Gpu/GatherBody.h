// What a GPU's lowering can learn from the body of a `tile.gather`, which takes a row and a column.
#pragma once

#include "mlir/IR/Region.h"

#include <optional>

namespace lanewise {

/// Moves the ops that depend on the row and not on the column into `rowPart`. That takes the row,
/// and yields what `body` still needs of them, which `body` now takes after the column.
void splitOffRowPart(mlir::Region &body, mlir::Region &rowPart);

/// The bytes from one column's address to the next one's, where that is plainly a constant.
std::optional<int64_t> columnStride(mlir::Region &body);

} // namespace lanewise
