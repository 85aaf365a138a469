#include "compiler/Target/Cpu/Scratch.h"

#include "compiler/Target/Cpu/Slots.h"
#include "dialects/Tile/Tile.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

constexpr int64_t cacheLine = 64;

int64_t roundUp(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

int64_t heightOf(Type type) {
  return roundUp(tile::shapeOf(type).row, isTile(type) ? panelRows : 1);
}

int64_t bytesOfMatrix(Type type) {
  return roundUp(heightOf(type) * tile::shapeOf(type).col * tile::bytesOf(tile::elementOf(type)),
                 cacheLine);
}

} // namespace

bool isReadAsTile(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [&](Operation *user) {
    if (auto stage = dyn_cast<tile::StageOp>(user))
      return isReadAsTile(stage.getResult());
    auto matmul = dyn_cast<tile::MatmulOp>(user);
    return isa<tile::LoadOp, tile::PutOp>(user) || (matmul && matmul.getLhs() == buffer);
  });
}

bool isOnlyGathered(Value buffer) {
  return buffer.getDefiningOp<tile::AllocOp>() && !isReadAsTile(buffer) &&
         llvm::any_of(buffer.getUsers(), llvm::IsaPred<tile::GatherOp>) &&
         llvm::all_of(buffer.getUsers(), llvm::IsaPred<tile::GatherOp, tile::MatmulOp>);
}

Value realRowsAt(Operation *op) {
  for (; op && op->getBlock(); op = op->getPrevNode() ? op->getPrevNode() : op->getParentOp())
    if (auto real = dyn_cast<tile::RealRowsOp>(op))
      return real.getCount();
  return {};
}

bool lendsRows(Value buffer) {
  const auto [rows, cols] = tile::shapeOf(buffer.getType());
  if (!isOnlyGathered(buffer) || cols % 8 != 0 || rows % 8 != 0)
    return false;
  const Value count = realRowsAt(*buffer.user_begin());
  return count && llvm::all_of(buffer.getUsers(), [&](Operation *user) {
           auto gather = dyn_cast<tile::GatherOp>(user);
           auto matmul = dyn_cast<tile::MatmulOp>(user);
           return realRowsAt(user) == count &&
                  (gather ? std::cmp_equal(gather.getRun(), cols)
                          : tile::shapeOf(matmul.getType()).row == panelRows &&
                                tile::shapeOf(matmul.getType()).col % 8 == 0);
         });
}

Scratch::Scratch(Operation *kernel, Value base) : base(base), slotOf(assignSlots(kernel)) {
  kernel->walk([&](Operation *op) {
    if (auto alloc = dyn_cast<tile::AllocOp>(op)) {
      if (isOnlyGathered(alloc.getResult())) // Its end and its rows' addresses lie before it.
        reserved += roundUp((alloc.getType().getRows() + 1) * int64_t{sizeof(int64_t)}, cacheLine);
      reserve(alloc.getResult(), alloc.getStages());
    }
    // Every slot holds an op's result or is handed a tile.
    for (const Value result : op->getResults())
      if (isTile(result.getType()))
        reserve(slotOf.at(result), 1);
    for (const Handover &handover : handoversAt(op))
      reserve(slotOf.at(handover.to), 1);
  });
}

void Scratch::reserve(Value value, int64_t count) {
  if (offsets.try_emplace(value, reserved).second)
    reserved += count * bytesOfMatrix(value.getType());
}

Matrix Scratch::matrixOf(Emitter &b, Value tileOrBuffer) {
  const Type type = tileOrBuffer.getType();
  if (auto stage = tileOrBuffer.getDefiningOp<tile::StageOp>()) {
    Matrix matrix = matrixOf(b, stage.getFirst());
    const Value index = b.cast<arith::ExtSIOp>(stage.getIndex(), b.getI64Type());
    matrix.base =
        b.advance(matrix.base, b.getI8Type(), b.muli(index, b.index(bytesOfMatrix(type))));
    return matrix;
  }
  const int64_t offset = offsets.at(isTile(type) ? slotOf.at(tileOrBuffer) : tileOrBuffer);
  return {.base = b.advance(base, b.getI8Type(), b.index(offset)),
          .rows = heightOf(type),
          .cols = tile::shapeOf(type).col,
          .element = tile::elementOf(type),
          .inPanels = isTile(type) || isReadAsTile(tileOrBuffer)};
}

Matrix Scratch::rowsOf(Emitter &b, Value buffer) {
  const int64_t rows = tile::shapeOf(buffer.getType()).row;
  const int64_t offset = offsets.at(buffer) - rows * int64_t{sizeof(int64_t)};
  return {b.advance(base, b.getI8Type(), b.index(offset)), 1, rows, b.getI64Type(), false};
}

Value Scratch::endOf(Emitter &b, Value buffer) {
  return b.advance(rowsOf(b, buffer).base, b.getI64Type(), b.index(-1));
}

Matrix Scratch::staging(Emitter &b, int64_t cols, Type element) {
  cols = roundUp(cols, transposedCols);
  stagingBytes = std::max(stagingBytes, panelRows * cols * tile::bytesOf(element));
  return {.base = b.advance(base, b.getI8Type(), b.index(reserved)),
          .rows = panelRows,
          .cols = cols,
          .element = element,
          .inPanels = false};
}

} // namespace lanewise::cpu
