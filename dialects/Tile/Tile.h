#pragma once

#include "dialects/Tile/Layout.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/Tile/Dialect.h.inc"
#include "dialects/Tile/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/Attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Tile/Types.h.inc"
#define GET_OP_CLASSES
#include "dialects/Tile/Ops.h.inc"

namespace lanewise::tile {

/// The rows and columns of a tile or buffer type.
Coord shapeOf(mlir::Type type);

/// The element type of a tile or buffer type.
mlir::Type elementOf(mlir::Type type);

/// The layout of a tile type, or null if it has none.
LayoutAttr encodingOf(mlir::Type type);

/// The bytes that a scalar takes in memory.
inline int bytesOf(mlir::Type scalar) {
  return static_cast<int>(scalar.getIntOrFloatBitWidth() + 7) / 8;
}

} // namespace lanewise::tile
