#pragma once

#include "dialects/Tile/Layout.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace lanewise::tile {

mlir::LogicalResult verifyTilesAgree(mlir::Operation *op);

/// Either none of an op's tiles has a layout, or each has one that covers it, over as many threads.
template <typename Op> struct TilesAgree : mlir::OpTrait::TraitBase<Op, TilesAgree> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifyTilesAgree(op); }
};

} // namespace lanewise::tile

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

/// The layout of a tile that has one.
inline const Layout &layoutOf(mlir::Value tile) { return encodingOf(tile.getType()).getLayout(); }

/// `layout`, transposed if need be so that the lines that combine are rows.
inline Layout asRows(const Layout &layout, Along along) {
  return along == Along::Cols ? layout.transposed() : layout;
}

/// The threads that run an op: those of its role, or else of its kernel.
int threadsAt(mlir::Operation *op);

inline bool isE4m3(mlir::Type scalar) { return llvm::isa<mlir::Float8E4M3FNType>(scalar); }

/// The bytes that a scalar takes in memory.
inline int bytesOf(mlir::Type scalar) {
  return static_cast<int>(scalar.getIntOrFloatBitWidth() + 7) / 8;
}

} // namespace lanewise::tile
