#include "compiler/Target/Cpu/Lowering.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

/// Adjacent elements in memory.
struct Run {
  Value start;
  Type element;
};

Value convert(Emitter &b, Value value, Type to) {
  const Type from = getElementTypeOrSelf(value);
  if (from == to)
    return value;
  if (isa<IntegerType>(from))
    return from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth()
               ? b.cast<arith::ExtSIOp>(value, to)
               : b.cast<arith::TruncIOp>(value, to);
  if (!from.isF32())
    value = b.cast<arith::ExtFOp>(value, b.getF32Type());
  return to.isF32() ? value : b.cast<arith::TruncFOp>(value, to);
}

/// Writes `length` elements, a vector at a time, and no byte beyond them.
void writeRun(Emitter &b, Run to, int64_t length,
              function_ref<Value(Value at, int64_t lanes)> vectorAt) {
  b.pieces(length, panelRows, [&](Value at, int64_t lanes) {
    const Value vector = convert(b, vectorAt(at, lanes), to.element);
    b.store(vector, b.advance(to.start, to.element, at));
  });
}

void copyRun(Emitter &b, Run from, Run to, int64_t length) {
  writeRun(b, to, length, [&](Value at, int64_t lanes) {
    return b.load(Emitter::vectorOf(from.element, lanes), b.advance(from.start, from.element, at));
  });
}

void scaleRun(Emitter &b, Run from, Value scale, Run to, int64_t length) {
  writeRun(b, to, length, [&](Value at, int64_t lanes) {
    const Value stored =
        b.load(Emitter::vectorOf(from.element, lanes), b.advance(from.start, from.element, at));
    const Value product = b.mulf(convert(b, stored, b.getF32Type()), b.splat(scale, lanes));
    return convert(b, product, b.getBF16Type());
  });
}

void fillRun(Emitter &b, Value scalar, Run to, int64_t length) {
  scalar = convert(b, scalar, to.element);
  writeRun(b, to, length, [&](Value, int64_t lanes) { return b.splat(scalar, lanes); });
}

/// Where the block has the memory to itself, it needs no atomics.
void addRun(Emitter &b, Run from, Run to, int64_t length, bool alone) {
  auto place = [&](Run run, Value at) { return b.advance(run.start, run.element, at); };
  if (alone)
    return writeRun(b, to, length, [&](Value at, int64_t lanes) {
      const Type vector = Emitter::vectorOf(to.element, lanes);
      return b.addf(b.load(vector, place(to, at)), b.load(vector, place(from, at)));
    });
  b.loop(length, 1, [&](Value at) {
    const Value x = b.load(from.element, place(from, at));
    const bool real = to.element.isF32();
    b.branch(b.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, x, b.number(from.element, 0)), [&] {
      b.make<LLVM::AtomicRMWOp>(real ? LLVM::AtomicBinOp::fadd : LLVM::AtomicBinOp::add,
                                place(to, at), real ? x : b.cast<arith::FPToSIOp>(x, to.element),
                                LLVM::AtomicOrdering::monotonic);
    });
  });
}

/// Whether `op` comes after a `tile.enter` of its own block, with no `tile.leave` between.
bool isInOrder(Operation *op) {
  auto leaves = [](Operation *earlier) {
    return earlier->walk([](tile::LeaveOp) { return WalkResult::interrupt(); }).wasInterrupted();
  };
  while ((op = op->getPrevNode()) && !leaves(op))
    if (isa<tile::EnterOp>(op))
      return true;
  return false;
}

Emitter::Values inlineBody(Emitter &b, Region &region, ValueRange arguments) {
  Block &body = region.front();
  IRMapping values;
  values.map(body.getArguments(), arguments);
  for (Operation &op : body.without_terminator())
    b.clone(op, values);
  return llvm::map_to_vector(body.getTerminator()->getOperands(),
                             [&](Value value) { return values.lookupOrDefault(value); });
}

/// Transposes the 4x4 matrix that each group of four lanes of the four vectors holds. No shuffle
/// leaves its group, which keeps each to one cheap instruction.
Emitter::Values transposeGroups(Emitter &b, Emitter::Values vectors) {
  auto interleave = [&](Value x, Value y, int half) {
    return b.shuffle(x, y, panelRows, [&](int lane) {
      return lane % 2 * static_cast<int>(panelRows) + lane / 4 * 4 + 2 * half + lane % 4 / 2;
    });
  };
  for (int round = 0; round < 2; ++round)
    vectors = {interleave(vectors[0], vectors[2], 0), interleave(vectors[0], vectors[2], 1),
               interleave(vectors[1], vectors[3], 0), interleave(vectors[1], vectors[3], 1)};
  return vectors;
}

/// Moves the 16 row-major rows of `staged` into the panel of `matrix` that starts at `row`.
void rowsToPanel(Emitter &b, const Matrix &staged, const Matrix &matrix, Value row) {
  const Type group = Emitter::vectorOf(matrix.element, transposedCols);
  auto join = [&](Value x, Value y, int64_t lanes) {
    return b.shuffle(x, y, lanes, [](int lane) { return lane; });
  };
  b.pieces(matrix.cols, transposedCols, [&](Value col, int64_t cols) {
    const Value from = b.at(staged, b.index(0), col);
    Emitter::Values vectors;
    for (int64_t i = 0; i < transposedCols; ++i) {
      auto load = [&](int64_t down) { return b.load(group, b.advance(staged, from, i + down, 0)); };
      vectors.push_back(join(join(load(0), load(4), 8), join(load(8), load(12), 8), panelRows));
    }
    vectors = transposeGroups(b, vectors);
    const Value to = b.at(matrix, row, col);
    for (int64_t i = 0; i < cols; ++i)
      b.store(vectors[i], b.advance(matrix, to, 0, i));
  });
}

/// The reverse of `rowsToPanel`.
void panelToRows(Emitter &b, const Matrix &matrix, Value row, const Matrix &staged) {
  const Type vector = Emitter::vectorOf(matrix.element);
  b.pieces(matrix.cols, transposedCols, [&](Value col, int64_t cols) {
    const Value from = b.at(matrix, row, col);
    Emitter::Values vectors;
    for (int64_t i = 0; i < transposedCols; ++i)
      vectors.push_back(b.load(vector, b.advance(matrix, from, 0, std::min(i, cols - 1))));
    vectors = transposeGroups(b, vectors);
    const Value to = b.at(staged, b.index(0), col);
    for (int i = 0; i < panelRows; ++i) {
      const Value source = vectors[i % 4];
      b.store(b.shuffle(source, source, transposedCols, [&](int lane) { return i / 4 * 4 + lane; }),
              b.advance(staged, to, i, 0));
    }
  });
}

/// Gives `visit` the index and the elements of each row of a tile.
void forEachRow(Emitter &b, Scratch &scratch, Value tile, function_ref<void(Value, Run)> visit) {
  const Matrix matrix = scratch.matrixOf(b, tile);
  const Matrix staged = scratch.staging(b, matrix.cols, matrix.element);
  b.loop(matrix.rows, panelRows, [&](Value firstRow) {
    panelToRows(b, matrix, firstRow, staged);
    b.loop(std::min<int64_t>(tile::shapeOf(tile.getType()).row, panelRows), 1, [&](Value row) {
      visit(b.addi(firstRow, row), {b.at(staged, row, b.index(0)), staged.element});
    });
  });
}

/// Fills a row-major matrix with the gather's rows from `firstRow` on. With `addresses`, it notes
/// where each row is, and leaves where it lies one that needs no change. At `end`, if that is
/// given, it notes where the zeros start.
void gatherRows(Emitter &b, tile::GatherOp op, const Matrix &matrix, Value firstRow, Value end = {},
                const Matrix *addresses = nullptr) {
  const int64_t length = op.getRun();
  b.loop(matrix.rows, 1, [&](Value row) {
    b.loop(op.width(), length, [&](Value col) {
      auto source = inlineBody(b, op.getBody(), {b.narrow(b.addi(firstRow, row)), b.narrow(col)});
      const Run from = {b.pointerTo(source[0]), op.getElement()};
      const Run to = {b.at(matrix, row, b.addi(col, b.index(op.getFirstCol()))), matrix.element};
      auto note = [&](Value start) {
        b.store(b.cast<LLVM::PtrToIntOp>(start, b.getI64Type()), b.at(*addresses, b.index(0), row));
      };
      if (addresses)
        note(to.start);
      if (end)
        b.branch(source[1], [&] { b.store(b.addi(row, b.index(1)), end); });
      const bool lent = addresses != nullptr && from.element == to.element;
      auto copy = [&] { lent ? note(from.start) : copyRun(b, from, to, length); };
      auto repeat = [&] { fillRun(b, b.load(from.element, from.start), to, length); };
      auto read = [&] {
        if (op.scales())
          return scaleRun(b, from, source[2], to, length);
        source.size() == 3 ? b.branch(source[2], repeat, copy) : copy();
      };
      b.branch(source[1], read, [&] { fillRun(b, b.number(to.element, 0), to, length); });
    });
  });
}

/// Copies matrices of one type as if all at once, so that tiles may swap slots.
void copyTogether(Emitter &b, Scratch &scratch, ArrayRef<Handover> copies) {
  SmallVector<Matrix, 2> sources, targets;
  for (auto [from, to] : copies) {
    sources.push_back(scratch.matrixOf(b, from));
    targets.push_back(scratch.matrixOf(b, to));
  }
  const Type element = sources[0].element;
  b.loop(sources[0].rows * sources[0].cols, panelRows, [&](Value at) {
    Emitter::Values vectors;
    for (const Matrix &source : sources)
      vectors.push_back(b.load(Emitter::vectorOf(element), b.advance(source.base, element, at)));
    for (auto [vector, target] : llvm::zip_equal(vectors, targets))
      b.store(vector, b.advance(target.base, element, at));
  });
}

} // namespace

void lower(tile::GatherOp op, Scratch &scratch) {
  Emitter b(op);
  const Matrix buffer = scratch.matrixOf(b, op.getBuffer());
  const Value end = isOnlyGathered(op.getBuffer()) ? scratch.endOf(b, op.getBuffer()) : Value();
  if (end)
    b.store(b.index(0), end);
  if (lendsRows(op.getBuffer())) {
    const Matrix addresses = scratch.rowsOf(b, op.getBuffer());
    b.branch(
        b.is(realRowsAt(op), Emitter::Int::sle, fewRows),
        [&] { gatherRows(b, op, buffer, b.index(0), end, &addresses); },
        [&] { gatherRows(b, op, buffer, b.index(0), end); });
    return;
  }
  if (!buffer.inPanels) {
    gatherRows(b, op, buffer, b.index(0), end);
    return;
  }
  const Matrix staged = scratch.staging(b, buffer.cols, buffer.element);
  b.loop(buffer.rows, panelRows, [&](Value row) {
    if (op.width() < buffer.cols)
      panelToRows(b, buffer, row, staged);
    gatherRows(b, op, staged, row);
    rowsToPanel(b, staged, buffer, row);
  });
}

void lower(tile::LoadOp op, Scratch &scratch) {
  Emitter b(op);
  copyTogether(b, scratch, Handover{op.getBuffer(), op.getResult()});
}

void lower(tile::PutOp op, Scratch &scratch) {
  Emitter b(op);
  copyTogether(b, scratch, Handover{op.getInput(), op.getBuffer()});
}

void lower(tile::ConvertLayoutOp op, Scratch &scratch) {
  Emitter b(op);
  copyTogether(b, scratch, Handover{op.getInput(), op.getResult()});
}

void lower(tile::TransposeOp op, Scratch &scratch) {
  Emitter b(op);
  const Matrix result = scratch.matrixOf(b, op.getResult());
  const bool oneRow = tile::shapeOf(op.getType()).row == 1;
  const Type type = oneRow ? result.element : Emitter::vectorOf(result.element);
  forEachRow(b, scratch, op.getInput(), [&](Value col, Run from) {
    b.loop(result.rows, panelRows, [&](Value row) {
      b.store(b.splat(b.load(type, b.advance(from.start, from.element, row))),
              b.at(result, row, col));
    });
  });
}

void lower(tile::StoreOp op, Scratch &scratch) {
  Emitter b(op);
  const int64_t length = op.scatters() ? 1 : op.getCols();
  forEachRow(b, scratch, op.getInput(), [&](Value row, Run whole) {
    b.loop(op.getCols(), length, [&](Value col) {
      Emitter::Values indices = {b.narrow(row)};
      if (op.scatters())
        indices.push_back(b.narrow(col));
      if (op.getPlaces())
        indices.push_back(
            b.load(b.getI64Type(), b.at(scratch.matrixOf(b, op.getPlaces()), row, col)));
      auto target = inlineBody(b, op.getBody(), indices);
      b.branch(target[1], [&] {
        const Run from = {b.advance(whole.start, whole.element, col), whole.element};
        const Run to = {b.pointerTo(target[0]), op.getElement()};
        if (op.getAdd())
          addRun(b, from, to, length, to.element.isF32() && isInOrder(op));
        else
          copyRun(b, from, to, length);
      });
    });
  });
}

void lowerHandovers(Operation *op, Scratch &scratch) {
  llvm::MapVector<Type, SmallVector<Handover>> byType;
  for (const Handover &handover : handoversAt(op))
    if (!scratch.shareSlot(handover.from, handover.to))
      byType[handover.from.getType()].push_back(handover);
  Emitter b(op);
  for (auto &entry : byType)
    copyTogether(b, scratch, entry.second);
}

} // namespace lanewise::cpu
