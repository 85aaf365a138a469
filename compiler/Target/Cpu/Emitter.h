#pragma once

#include "compiler/Target/Arithmetic.h"

namespace lanewise::cpu {

/// The rows of a panel, and so the lanes of a vector. LLVM splits one over narrower registers.
constexpr int64_t panelRows = 16;

/// A matrix in scratch. In panels, each run of 16 rows is column-major by itself, so a column of a
/// panel is one vector and a panel is contiguous. Otherwise it is row-major.
struct Matrix {
  mlir::Value base;
  int64_t rows = 0;
  int64_t cols = 0;
  mlir::Type element;
  bool inPanels = true;
};

/// Builds loops, memory accesses and shuffles. Indices are `i64`.
class Emitter : public Arithmetic {
public:
  using Arithmetic::Arithmetic;
  using Values = llvm::SmallVector<Value>;

  Value index(int64_t value) { return number(getI64Type(), static_cast<double>(value)); }
  Value narrow(Value index) { return cast<mlir::arith::TruncIOp>(index, getI32Type()); }

  /// Runs `body` at 0, `step`, ... below `end`, and gives the last values that it carried.
  Values fold(int64_t end, int64_t step, mlir::ValueRange initial,
              llvm::function_ref<Values(Value at, mlir::ValueRange carried)> body);
  Values fold(Value end, int64_t step, mlir::ValueRange initial,
              llvm::function_ref<Values(Value at, mlir::ValueRange carried)> body);
  void loop(int64_t end, int64_t step, llvm::function_ref<void(Value at)> body);
  /// Covers [0, `end`) with a loop over pieces of `step`, then a shorter piece if need be.
  void pieces(int64_t end, int64_t step, llvm::function_ref<void(Value at, int64_t size)> body);
  void branch(Value flag, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise = nullptr);

  Value pointerTo(Value address);
  /// The pointer `count` elements past `pointer`.
  Value advance(Value pointer, mlir::Type element, Value count);
  /// The element `down` rows and `right` columns from `from`, which is one of the matrix's own. In
  /// panels, `down` is a multiple of 16 or stays in the panel.
  Value advance(const Matrix &matrix, Value from, int64_t down, int64_t right);
  Value at(const Matrix &matrix, Value row, Value col);

  /// An `i1` takes a byte in memory. Only an element's own alignment is assumed.
  Value load(mlir::Type type, Value pointer);
  void store(Value value, Value pointer);
  /// The 16 elements from `row` down, of a matrix in panels.
  Value loadColumn(const Matrix &matrix, Value row, Value col);
  /// Loads each lane from its own `i64` address.
  Value gather(mlir::Type element, Value addresses);

  static mlir::VectorType vectorOf(mlir::Type element, int64_t lanes = panelRows) {
    return mlir::VectorType::get({lanes}, element);
  }
  /// Gives a vector back as it is.
  Value splat(Value value, int64_t lanes = panelRows);
  /// Lane i is lane `source(i)` of `a` followed by `b`.
  Value shuffle(Value a, Value b, int64_t lanes, llvm::function_ref<int(int)> source);
  /// `a · b + c`, fused where that is an instruction.
  Value mulAdd(Value a, Value b, Value c);
};

} // namespace lanewise::cpu
