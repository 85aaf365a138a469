#pragma once

#include "compiler/Target/Cpu/Emitter.h"

namespace lanewise::cpu {

/// Where a kernel's tiles and buffers lie in its block's scratch. Tiles are in panels, and so are
/// buffers that are read as tiles; a matmul's right operands are row-major. A tile of one row fills
/// a panel with copies of it.
class Scratch {
public:
  /// Every buffer in `kernel` comes from a `tile.alloc` or a `tile.stage`.
  Scratch(mlir::Operation *kernel, mlir::Value base);

  Matrix matrixOf(Emitter &b, mlir::Value tileOrBuffer);
  bool shareSlot(mlir::Value a, mlir::Value b) const { return slotOf.at(a) == slotOf.at(b); }

  /// Of a buffer that `lendsRows`, the address of each row: an `i64` matrix of one row.
  Matrix rowsOf(Emitter &b, mlir::Value buffer);
  /// Of a buffer that `isOnlyGathered`, where an `i64` says from which row on it is all zeros.
  mlir::Value endOf(Emitter &b, mlir::Value buffer);
  /// 16 row-major rows of at least `cols` columns, good until the next op's lowering.
  Matrix staging(Emitter &b, int64_t cols, mlir::Type element);

  int64_t bytes() const { return reserved + stagingBytes; }

private:
  void reserve(mlir::Value value, int64_t count);

  mlir::Value base;
  llvm::DenseMap<mlir::Value, mlir::Value> slotOf;
  llvm::DenseMap<mlir::Value, int64_t> offsets;
  int64_t reserved = 0;
  int64_t stagingBytes = 0;
};

/// Whether a buffer, or any stage of it, is read or written a column of rows at a time.
bool isReadAsTile(mlir::Value buffer);

/// Whether a buffer is only gathered, and only read as a right operand.
bool isOnlyGathered(mlir::Value buffer);

/// The count of the `tile.real_rows` that `op` follows, or null.
mlir::Value realRowsAt(mlir::Operation *op);

/// Whether a buffer is only gathered a row at a time, for matmuls of one panel whose real rows may
/// be few. Its rows can then stay where they are.
bool lendsRows(mlir::Value buffer);

/// A transposition moves this many columns at once.
constexpr int64_t transposedCols = 4;

} // namespace lanewise::cpu
