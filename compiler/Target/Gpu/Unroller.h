#pragma once

#include "dialects/Tile/Layout.h"
#include "templates/Ir/Emitter.h"

namespace lanewise {

/// Builds copies of a region's straight-line body for many (row, column) pairs. An op is built once
/// for all the pairs that agree in what it depends on.
///
/// A thread's columns differ by constants, and those stay pending through sums that cannot wrap. So
/// `kv <= q` is one subtraction for the row and a compare with a constant for each element, and no
/// register holds a column's index.
class Unroller {
public:
  /// `base + pending`, and whether `base` varies with the row and the column.
  struct Term {
    Val base;
    bool byRow = false;
    bool byCol = false;
    std::optional<int> pending;
  };

  Unroller(Emitter &e, mlir::Region &body, llvm::function_ref<Val(mlir::Value)> outer)
      : e(e), body(body.front()), outer(outer) {}

  /// What the body yields. `at` tells the pairs apart.
  Vals build(tile::Coord at, llvm::ArrayRef<Term> arguments);

private:
  Term evaluate(mlir::Operation &op, tile::Coord at, llvm::ArrayRef<Term> operands);
  Term once(mlir::Operation &op, tile::Coord at, llvm::ArrayRef<Term> operands,
            llvm::function_ref<Val()> make);
  Term settle(const Term &term);

  Emitter &e;
  mlir::Block &body;
  llvm::function_ref<Val(mlir::Value)> outer;
  llvm::DenseMap<std::tuple<mlir::Operation *, int, int>, Val> built;
  llvm::DenseMap<std::pair<mlir::Value, int>, Val> settled;
};

} // namespace lanewise
