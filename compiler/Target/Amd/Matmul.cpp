// Each wave computes rhsᵀ · lhsᵀ for its 16 rows. A lane then holds one row of the result, in just
// the registers that the next matmul takes as its `lhs`.

#include "compiler/Target/Amd/Lowering.h"

using namespace mlir;

namespace lanewise {

/// This lane's quarter of `depth` adjacent numbers, in row `row` of the block at `block`.
Vals AmdLowering::readAlongRow(Value buffer, const Val &row, tile::Coord block, int depth) {
  const tile::Swizzle swizzle = swizzleOf(buffer);
  const int bytes = 2 * depth / (target.lanes / side);
  const Val first = scalar(buffer) + swizzle.offset(row, lane / side * bytes);
  return load(e.getI32Type(), bytes / 4, beyond(swizzle, first, block.row, 2 * block.col));
}

/// This lane's four rows of column `col` of a block. No instruction transposes as it reads.
Vals AmdLowering::readDownColumn(Value buffer, const Val &col, tile::Coord block) {
  const tile::Swizzle swizzle = swizzleOf(buffer);
  auto number = [&](int row) {
    const Val first = scalar(buffer) + swizzle.offset(lane / side * held + row, col * 2);
    const Val address = beyond(swizzle, first, block.row, 2 * block.col);
    return load(e.getI16Type(), 1, address)[0].u64().i32();
  };
  Vals words;
  for (int row = 0; row < held; row += 2) {
    const Val low = number(row);
    words.push_back(low | number(row + 1) << 16);
  }
  return words;
}

/// Depth is the outer loop, so that adjacent instructions do not depend on each other.
void AmdLowering::lower(tile::MatmulOp op) {
  const bool fromBuffer = isa<tile::BufferType>(op.getLhs().getType());
  const bool alongRows = fromBuffer && !op.getLhsTransposed();
  const int depth = op.depth();
  const Vals words = fromBuffer ? Vals() : wordsOf(op.getLhs());
  const Val row = originOf(layoutOf(op)).first;
  Vals sums = op.getAcc() ? partsOf(op.getAcc()) : Vals(layoutOf(op).valueCount(), e.f32(0));
  const SmallVector<Type> fourFloats(held, e.getF32Type());
  for (int at = 0; at < depth;) {
    // A sum may take the depth in any order that both operands share, so one read serves two steps.
    const int step = alongRows && op.getTransposed() && at + 2 * side <= depth ? 2 * side : side;
    Vals left;
    if (alongRows)
      left = readAlongRow(op.getLhs(), row, {0, at}, step);
    else
      left = fromBuffer ? readDownColumn(op.getLhs(), row, {at, 0})
                        : Vals(ArrayRef(words).slice(at / side * 2, 2));
    for (int col = 0; col < tile::shapeOf(op.getType()).col; col += side) {
      const Vals right = op.getTransposed()
                             ? readAlongRow(op.getRhs(), lane % side, {col, at}, step)
                             : readDownColumn(op.getRhs(), lane % side, {at, col});
      const MutableArrayRef<Val> block = MutableArrayRef(sums).slice(col / side * held, held);
      for (size_t word = 0; word < left.size(); word += 2) {
        auto product =
            e.make<amd::MfmaOp>(fourFloats, op.getRhs().getType().getElement(),
                                valuesOf(ArrayRef(right).slice(word, 2)),
                                valuesOf(ArrayRef(left).slice(word, 2)), valuesOf(block));
        llvm::copy(e.wrapAll(product.getResults()), block.begin());
      }
    }
    at += step;
  }
  define(op, sums);
}

} // namespace lanewise
