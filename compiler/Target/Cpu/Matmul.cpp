#include "compiler/Target/Cpu/Lowering.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

/// The part of the result that stays in registers for the whole depth.
struct RegisterBlock {
  Value row, col;
  int64_t panels, cols;
};

/// Each step along the depth loads a vector of the left operand for each panel, and multiplies it
/// by one broadcast scalar of the right operand for each column.
class MatmulLowering {
public:
  MatmulLowering(tile::MatmulOp op, Scratch &scratch)
      : b(op), lhs(scratch.matrixOf(b, op.getLhs())), rhs(scratch.matrixOf(b, op.getRhs())),
        result(scratch.matrixOf(b, op.getResult())), transposed(op.getTransposed()),
        vector(Emitter::vectorOf(result.element)) {
    if (op.getAcc())
      acc = scratch.matrixOf(b, op.getAcc());
    if (isOnlyGathered(op.getRhs()))
      rhsEnd = b.load(b.getI64Type(), scratch.endOf(b, op.getRhs()));
  }

  void run(tile::MatmulOp op, Scratch &scratch, const Isa &isa) {
    const Value real = realRowsAt(op);
    const bool lent = lendsRows(op.getRhs());
    b.pieces(result.rows, isa.matmulPanels * panelRows, [&](Value row, int64_t rows) {
      const auto multiply = [&](int64_t panels) {
        b.pieces(result.cols, isa.matmulCols * (panels < rows / panelRows ? 2 : 1),
                 [&](Value col, int64_t cols) { emitBlock({row, col, panels, cols}); });
      };
      const auto whole = [&] { multiply(rows / panelRows); };
      if (!real)
        return whole();
      const bool inPlace = acc && scratch.shareSlot(op.getAcc(), op.getResult());
      const auto firstPanel = [&] {
        multiply(1);
        if (!inPlace)
          passOver(b.addi(row, panelRows), rows - panelRows);
      };
      const auto asNeeded = [&] {
        if (rows == panelRows)
          return whole();
        b.branch(b.is(real, Emitter::Int::sgt, b.narrow(b.addi(row, panelRows))), whole,
                 firstPanel);
      };
      const Value spared = lent ? b.number(real.getType(), fewRows) : b.narrow(row);
      b.branch(b.is(real, Emitter::Int::sgt, spared), asNeeded, [&] {
        if (!inPlace)
          passOver(row, rows);
        if (lent)
          multiplyFewRows(b, op, scratch, real);
      });
    });
  }

private:
  /// Gives whole panels the result of a product of 0.
  void passOver(Value row, int64_t rows) {
    b.loop(rows * result.cols, panelRows, [&](Value at) {
      const auto place = [&](const Matrix &matrix) {
        return b.advance(b.at(matrix, row, b.index(0)), matrix.element, at);
      };
      b.store(acc ? b.load(vector, place(*acc)) : b.number(vector, 0), place(result));
    });
  }

  /// The block's vectors in `matrix`, column by column.
  Emitter::Values pointersTo(const Matrix &matrix, const RegisterBlock &block) {
    const Value corner = b.at(matrix, block.row, block.col);
    Emitter::Values pointers;
    for (int64_t col = 0; col < block.cols; ++col)
      for (int64_t panel = 0; panel < block.panels; ++panel)
        pointers.push_back(b.advance(matrix, corner, panel * panelRows, col));
    return pointers;
  }

  void emitBlock(const RegisterBlock &block) {
    Emitter::Values sums(block.panels * block.cols, b.number(vector, 0));
    const int64_t unroll = lhs.cols % 2 == 0 && !rhs.inPanels ? 2 : 1;
    Value end = b.index(lhs.cols);
    if (rhsEnd)
      end = transposed ? b.make<arith::SelectOp>(b.is(block.col, Emitter::Int::slt, rhsEnd), end,
                                                 b.index(0))
                       : rhsEnd;
    sums = b.fold(end, unroll, sums, [&](Value depth, ValueRange carried) {
      return emitSteps(block, depth, unroll, carried);
    });
    // Added last, a large accumulator rounds once a matmul and not once a product.
    if (acc)
      for (auto [sum, pointer] : llvm::zip_equal(sums, pointersTo(*acc, block)))
        sum = b.addf(sum, b.load(vector, pointer));
    for (auto [sum, pointer] : llvm::zip_equal(sums, pointersTo(result, block)))
      b.store(sum, pointer);
  }

  Emitter::Values emitSteps(const RegisterBlock &block, Value depth, int64_t steps,
                            Emitter::Values sums) {
    const Value left = b.at(lhs, block.row, depth);
    Emitter::Values right;
    for (int64_t i = 0; i < block.cols; ++i) {
      const Value col = b.addi(block.col, b.index(i));
      right.push_back(transposed ? b.at(rhs, col, depth) : b.at(rhs, depth, col));
    }
    for (int64_t step = 0; step < steps; ++step) {
      Emitter::Values columns;
      for (int64_t panel = 0; panel < block.panels; ++panel)
        columns.push_back(b.load(vector, b.advance(lhs, left, panel * panelRows, step)));
      Value *sum = sums.begin();
      for (const Value first : right) {
        const Value pointer = b.advance(rhs, first, transposed ? 0 : step, transposed ? step : 0);
        const Value factor = b.splat(b.load(rhs.element, pointer));
        for (const Value column : columns) {
          *sum = b.mulAdd(column, factor, *sum);
          ++sum;
        }
      }
    }
    return sums;
  }

  Emitter b;
  Matrix lhs, rhs, result;
  std::optional<Matrix> acc;
  bool transposed;
  Type vector;
  Value rhsEnd; ///< If known, the row from which the right operand is zeros, and is passed over.
};

} // namespace

void lower(tile::MatmulOp op, Scratch &scratch, const Isa &isa) {
  MatmulLowering(op, scratch).run(op, scratch, isa);
}

} // namespace lanewise::cpu
