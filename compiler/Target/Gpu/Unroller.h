#pragma once

#include "dialects/Tile/Layout.h"
#include "templates/Kit/Ir/Emitter.h"

namespace lanewise {

/// Builds copies of a region's straight-line body for many (row, column) pairs. An op is built once
/// for all the pairs that agree in what it depends on.
///
/// A thread's columns differ by constants, and those stay pending through sums that cannot wrap, so
/// no register holds a column's index. A compare of such a sum, and logic on the result, is done
/// for all of a row's columns at once, in the bits of a word.
class Unroller {
public:
  /// `base + slope * column`, and whether `base` varies with the row and the column.
  struct Term {
    Val base;
    bool byRow = false;
    bool byCol = false;
    int slope = 0;
    bool packed = false; ///< It is a flag, and `base` has a bit for each column.
  };

  /// A thread's columns: `count` of them, in runs of `run` that start `period` apart. A count of 0
  /// stands for any others.
  struct Columns {
    int count, run, period;

    static Columns of(const tile::Layout &layout);
    /// How many lie before `col`. Works on plain integers and on values in IR alike.
    template <typename Int> Int before(const Int &col) const {
      using std::min;
      return col / period * run + min(col % period, run);
    }
  };

  /// Where a term has a slope, `columns` are those that `build` is asked for.
  Unroller(Emitter &e, mlir::Region &body, llvm::function_ref<Val(mlir::Value)> outer,
           Columns columns = {})
      : e(e), body(body.front()), outer(outer), columns(columns) {}

  /// What the body yields. `at` tells the pairs apart.
  Vals build(tile::Coord at, llvm::ArrayRef<Term> arguments);

private:
  Term evaluate(mlir::Operation &op, tile::Coord at, llvm::ArrayRef<Term> operands);
  Term compare(mlir::Operation &op, tile::Coord at, const Term &x, const Term &y);
  Term once(mlir::Operation &op, tile::Coord at, llvm::ArrayRef<Term> operands,
            llvm::function_ref<Val()> make);
  Term settle(const Term &term, int col);

  Emitter &e;
  mlir::Block &body;
  llvm::function_ref<Val(mlir::Value)> outer;
  Columns columns;
  llvm::DenseMap<std::tuple<mlir::Operation *, int, int>, Val> built;
  llvm::DenseMap<std::pair<mlir::Value, int>, Val> sums, flags;
};

} // namespace lanewise
