#include "compiler/Target/Cpu/Scratch.h"

#include "compiler/Target/Cpu/Slots.h"
#include "dialects/Tile/Tile.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

constexpr int64_t cacheLine = 64;

int64_t roundUp(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

int64_t rowsOf(Type type) { return roundUp(tile::shapeOf(type).row, isTile(type) ? panelRows : 1); }

int64_t bytesOfMatrix(Type type) {
  return roundUp(rowsOf(type) * tile::shapeOf(type).col * tile::bytesOf(tile::elementOf(type)),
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

Scratch::Scratch(Operation *kernel, Value base) : base(base), slotOf(assignSlots(kernel)) {
  kernel->walk([&](Operation *op) {
    if (auto alloc = dyn_cast<tile::AllocOp>(op))
      reserve(alloc.getResult(), alloc.getStages());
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
          .rows = rowsOf(type),
          .cols = tile::shapeOf(type).col,
          .element = tile::elementOf(type),
          .inPanels = isTile(type) || isReadAsTile(tileOrBuffer)};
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
