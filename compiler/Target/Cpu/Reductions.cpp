// Reduces and scans. A vector is a column of a panel, so those along rows need no shuffle.

#include "compiler/Target/Cpu/Lowering.h"

#include <cmath>

using namespace mlir;

namespace lanewise::cpu {
namespace {

class Combining {
public:
  Combining(Operation *op, tile::Reduction kind, Scratch &scratch)
      : b(op), input(scratch.matrixOf(b, op->getOperand(0))),
        result(scratch.matrixOf(b, op->getResult(0))), isMax(kind == tile::Reduction::Max),
        vector(Emitter::vectorOf(input.element)),
        identity(b.number(vector, isMax ? -INFINITY : -0.0)) {}

  /// It keeps several partial results, to hide the latency of combining.
  void reduceRows() {
    const int64_t chains = input.cols % 4 == 0 ? 4 : 1;
    const Emitter::Values initial(chains, identity);
    b.loop(input.rows, panelRows, [&](Value row) {
      auto parts = b.fold(input.cols, chains, initial, [&](Value col, ValueRange sofar) {
        const Value first = b.at(input, row, col);
        Emitter::Values next;
        for (int64_t i = 0; i < chains; ++i)
          next.push_back(combine(sofar[i], b.load(vector, b.advance(input, first, 0, i))));
        return next;
      });
      Value total = parts.front();
      for (const Value part : llvm::drop_begin(parts))
        total = combine(total, part);
      b.store(total, b.at(result, row, b.index(0)));
    });
  }

  void reduceCols() {
    b.loop(input.cols, 1, [&](Value col) {
      Value total = b.fold(input.rows, panelRows, identity, [&](Value row, ValueRange sofar) {
        return Emitter::Values{combine(sofar[0], b.loadColumn(input, row, col))};
      })[0];
      for (int bit = 1; bit < panelRows; bit *= 2)
        total = combine(total, moved(total, [&](int lane) { return lane ^ bit; }));
      b.store(total, b.at(result, b.index(0), col));
    });
  }

  /// A tile of one column is contiguous, and a column of a panel lies in it upside down.
  void reduceDiagonals() {
    b.loop(result.rows, panelRows,
           [&](Value row) { b.store(identity, b.at(result, row, b.index(0))); });
    b.loop(input.rows, panelRows, [&](Value row) {
      const Value first = b.subi(b.index(input.rows - panelRows), row);
      b.loop(input.cols, 1, [&](Value col) {
        const Value place = b.advance(result.base, result.element, b.addi(first, col));
        const Value next =
            moved(b.loadColumn(input, row, col), [](int lane) { return lastLane - lane; });
        b.store(combine(b.load(vector, place), next), place);
      });
    });
  }

  void scanRows(bool reverse) {
    b.loop(input.rows, panelRows, [&](Value row) {
      b.fold(input.cols, 1, identity, [&](Value step, ValueRange sofar) {
        const Value col = reverse ? b.subi(b.index(input.cols - 1), step) : step;
        const Value next = combine(sofar[0], b.loadColumn(input, row, col));
        b.store(next, b.at(result, row, col));
        return Emitter::Values{next};
      });
    });
  }

  void scanCols(bool reverse) {
    b.loop(input.cols, 1, [&](Value col) {
      b.fold(input.rows, panelRows, identity, [&](Value step, ValueRange sofar) {
        const Value row = reverse ? b.subi(b.index(input.rows - panelRows), step) : step;
        Value next = combine(identity, b.loadColumn(input, row, col));
        for (int by = 1; by < panelRows; by *= 2)
          next = combine(next, moved(next, [&](int lane) { return lane + (reverse ? by : -by); }));
        next = combine(sofar[0], next);
        b.store(next, b.at(result, row, col));
        return Emitter::Values{moved(next, [&](int) { return reverse ? 0 : lastLane; })};
      });
    });
  }

private:
  static constexpr int lastLane = panelRows - 1;

  Value combine(Value sofar, Value next) {
    return isMax ? b.pick(b.is(next, Emitter::Float::OGT, sofar), next, sofar)
                 : b.addf(sofar, next);
  }

  /// Each lane is lane `source(lane)` of `x`, or the identity if there is no such lane.
  Value moved(Value x, function_ref<int(int)> source) {
    return b.shuffle(x, identity, panelRows, [&](int lane) {
      return source(lane) < 0 || source(lane) > lastLane ? lastLane + 1 : source(lane);
    });
  }

  Emitter b;
  Matrix input, result;
  bool isMax;
  Type vector;
  Value identity;
};

} // namespace

void lower(tile::ReduceOp op, Scratch &scratch) {
  Combining combining(op, op.getKind(), scratch);
  if (op.getAlong() == tile::Along::Rows)
    combining.reduceRows();
  else if (op.getAlong() == tile::Along::Cols)
    combining.reduceCols();
  else
    combining.reduceDiagonals();
}

void lower(tile::ScanOp op, Scratch &scratch) {
  Combining combining(op, op.getKind(), scratch);
  if (op.getAlong() == tile::Along::Rows)
    combining.scanRows(op.getReverse());
  else
    combining.scanCols(op.getReverse());
}

} // namespace lanewise::cpu
