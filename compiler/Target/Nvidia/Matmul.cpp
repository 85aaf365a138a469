#include "compiler/Target/Nvidia/Lowering.h"

using namespace mlir;

namespace lanewise {
namespace {

using tile::Swizzle;

constexpr int stepDepth = 16;

/// An instruction takes two e4m3 numbers in the place of one of 16 bits, and depths count places.
int placesOf(tile::MatmulOp op) {
  return op.depth() * tile::bytesOf(op.getRhs().getType().getElement()) / 2;
}

/// A descriptor counts bytes in sixteens. It holds the address in bits 0-13, the distance between
/// panels in 16-29, that between groups of eight rows in 32-45, and the swizzle in 62-63.
Val descriptor(const Val &address, const Swizzle &buffer) {
  constexpr int64_t swizzle128 = int64_t{1} << 62;
  constexpr int64_t groupStride = Swizzle::period * Swizzle::panelBytes / 16;
  const Val low = ((address >> 4) & 0x3fff) | (buffer.panelStride() / 16 << 16);
  return low.u64() | (swizzle128 | groupStride << 32);
}

/// Where an operand starts its row or column `index`, which is across the depth.
int offsetOf(const Swizzle &buffer, int index, bool rowsAreDepth) {
  return rowsAreDepth ? buffer.offset(0, 2 * index) : buffer.offset(index, 0);
}

/// What each step of the depth adds to a descriptor.
SmallVector<int32_t> steps(const Swizzle &buffer, int depth, bool rowsAreDepth) {
  SmallVector<int32_t> offsets;
  for (int at = 0; at < depth; at += stepDepth)
    offsets.push_back(offsetOf(buffer, at, !rowsAreDepth) / 16);
  return offsets;
}

/// Reads 16x16 blocks of a buffer of 16-bit numbers, as four 8x8 matrices each.
class BlockReader {
public:
  /// This lane names the matrix row at `row` and `byte` in the first block.
  BlockReader(const Val &base, const Swizzle &buffer, const Val &row, const Val &byte)
      : buffer(buffer), first(base + buffer.offset(row, byte)) {}

  Vals read(int row, int col, bool transposed) const {
    Emitter &e = first.emitter();
    const Val address = GpuLowering::beyond(buffer, first, row, 2 * col);
    auto load = e.make<ptx::LdMatrixOp>(SmallVector<Type>(4, e.getI32Type()), address, transposed);
    return e.wrapAll(load.getResults());
  }

private:
  Swizzle buffer;
  Val first;
};

} // namespace

Vals NvidiaLowering::multiplyByGroup(tile::MatmulOp op) {
  const int depth = placesOf(op);
  const auto [rows, cols] = tile::shapeOf(op.getType());
  const int down = rows / target.groupRows, across = groupsAcross(layoutOf(op));
  const Val group = warp / (target.groupThreads / lanes);
  Vals lhs;
  SmallVector<int32_t> lhsSteps;
  if (isa<tile::BufferType>(op.getLhs().getType())) {
    const Swizzle buffer = swizzleOf(op.getLhs());
    const int step = down == 1 ? 0 : offsetOf(buffer, target.groupRows, op.getLhsTransposed());
    lhs = {descriptor(scalar(op.getLhs()) + (across == 1 ? group : group % down) * step, buffer)};
    lhsSteps = steps(buffer, depth, op.getLhsTransposed());
  } else {
    lhs = wordsOf(op.getLhs());
  }
  const Swizzle rhs = swizzleOf(op.getRhs());
  const bool rowsAreDepth = !op.getTransposed();
  const Val start = scalar(op.getRhs()) +
                    group / down * (across == 1 ? 0 : offsetOf(rhs, cols / across, rowsAreDepth));

  // ptxas fits each instruction into the registers that a thread has at launch, whatever its role
  // gets later. A product that is too wide takes two chains, so it can only be waited for in full.
  constexpr int widest = 128, besideResults = 26;
  const int values = layoutOf(op).valueCount();
  const bool halved = values == widest && rowsAreDepth && widest + besideResults > launchRegisters;
  const int count = halved ? values / 2 : values;
  Vals results;
  for (int first = 0; first < values; first += count) {
    auto product = e.make<ptx::WgmmaOp>(
        SmallVector<Type>(count, e.getF32Type()), op.getRhs().getType().getElement(), valuesOf(lhs),
        descriptor(start + rhs.offset(0, 4 * first), rhs),
        op.getAcc() ? valuesOf(ArrayRef(partsOf(op.getAcc())).slice(first, count))
                    : SmallVector<Value>(),
        lhsSteps, steps(rhs, depth, rowsAreDepth), rowsAreDepth, op.getLhsTransposed());
    llvm::append_range(results, e.wrapAll(product.getResults()));
  }
  return results;
}

/// Puts a left operand that is a tile in a buffer of its own, for the whole role.
Val NvidiaLowering::spill(tile::MatmulOp op) {
  const Value tile = op.getLhs();
  const Vals words = wordsOf(tile);
  const Swizzle buffer = swizzleOf(tile);
  const Val base = reserve(op);
  const tile::Layout &layout = layoutOf(tile);
  const auto [row, col] = originOf(layout);
  syncThreads(); // Every warp has waited for the matmul that read it last.
  for (int value = 0; value < layout.valueCount(); ++value) {
    const tile::Coord at = layout.ofValue(value);
    const Val half = (words[value / 2] >> value % 2 * 16).to(e.getI16Type());
    e.make<ptx::StoreOp>(base + buffer.offset(row + at.row, (col + at.col) * 2), valuesOf({half}));
  }
  fenceForMatmul();
  syncThreads();
  return base;
}

/// Computes rhsᵀ · lhsᵀ, with one chain for each block of the result's columns.
Vals NvidiaLowering::multiplySwapped(tile::MatmulOp op) {
  const int depth = op.depth();
  const Swizzle few = swizzleOf(op.getLhs());
  const Val right = descriptor(
      isa<tile::BufferType>(op.getLhs().getType()) ? scalar(op.getLhs()) : spill(op), few);
  const Swizzle many = swizzleOf(op.getRhs());
  const bool rowsAreDepth = !op.getTransposed();
  const size_t count = tile::shapeOf(op.getType()).row / 2;
  Vals results;
  for (int col = 0; col < tile::shapeOf(op.getType()).col; col += target.groupRows) {
    const int offset = offsetOf(many, col, rowsAreDepth);
    auto product = e.make<ptx::WgmmaOp>(
        SmallVector<Type>(count, e.getF32Type()), op.getRhs().getType().getElement(),
        valuesOf({descriptor(scalar(op.getRhs()) + offset, many)}), right,
        op.getAcc() ? valuesOf(ArrayRef(partsOf(op.getAcc())).slice(results.size(), count))
                    : SmallVector<Value>(),
        steps(many, depth, rowsAreDepth), steps(few, depth, op.getLhsTransposed()),
        op.getLhsTransposed(), rowsAreDepth);
    llvm::append_range(results, e.wrapAll(product.getResults()));
  }
  return results;
}

/// Depth is the outer loop, and each block is used as soon as it is read, so that one block of each
/// operand is live at a time and adjacent instructions do not depend on each other.
Vals NvidiaLowering::multiplyByWarp(tile::MatmulOp op) {
  const Val lane = thread % lanes;
  const Val row = lane % 16;
  const Val byte = lane / 16 * 16;
  const auto [rows, cols] = tile::shapeOf(op.getType());
  const int bands = bandsOf(layoutOf(op)), down = rows / bands / 16;
  const int across = groupsAcross(layoutOf(op)), width = cols / across;
  const bool lhsTransposed = op.getLhsTransposed();
  std::optional<BlockReader> lhs;
  Vals held;
  if (isa<tile::BufferType>(op.getLhs().getType())) {
    const Val firstRow = (across == 1 ? warp : warp % down) * 16;
    lhs.emplace(scalar(op.getLhs()), swizzleOf(op.getLhs()),
                lhsTransposed ? lane / 16 * 8 + lane % 8 : firstRow + row,
                lhsTransposed ? (firstRow + (lane & 8)) * 2 : byte);
  } else {
    held = wordsOf(op.getLhs());
  }
  // Either way, the first two matrices are the whole depth of the first eight columns.
  const bool rowsAreDepth = !op.getTransposed();
  const Val firstCol = across == 1 ? e.i32(0) : warp / down * width;
  const BlockReader rhs(scalar(op.getRhs()), swizzleOf(op.getRhs()),
                        rowsAreDepth ? row : lane / 16 * 8 + lane % 8 + firstCol,
                        rowsAreDepth ? byte + firstCol * 2 : row / 8 * 16);

  Vals sums = op.getAcc() ? partsOf(op.getAcc()) : Vals(layoutOf(op).valueCount(), e.f32(0));
  const SmallVector<Type> fourFloats(4, e.getF32Type());
  for (int at = 0; at < placesOf(op); at += stepDepth) {
    SmallVector<SmallVector<Value>> lefts;
    for (int first = 0; first < rows; first += rows / bands)
      lefts.push_back(
          lhs ? valuesOf(lhsTransposed ? lhs->read(at, first, true) : lhs->read(first, at, false))
              : valuesOf(ArrayRef(held).slice(lefts.size() * held.size() / bands + at / 4, 4)));
    Vals right;
    for (int col = 0; col < width; col += 8) {
      if (col % 16 == 0)
        right = rowsAreDepth ? rhs.read(at, col, true) : rhs.read(col, at, false);
      for (auto [band, left] : llvm::enumerate(lefts)) {
        const MutableArrayRef<Val> block = MutableArrayRef(sums).slice((band * width + col) / 2, 4);
        auto step =
            e.make<ptx::MmaOp>(fourFloats, op.getRhs().getType().getElement(), left,
                               valuesOf(ArrayRef(right).slice(col % 16 / 4, 2)), valuesOf(block));
        llvm::copy(e.wrapAll(step.getResults()), block.begin());
      }
    }
  }
  return sums;
}

void NvidiaLowering::lower(tile::MatmulOp op) {
  if (isSwapped(op))
    return define(op, multiplySwapped(op));
  define(op, target.asyncMatmul ? multiplyByGroup(op) : multiplyByWarp(op));
}

void NvidiaLowering::lower(tile::WaitOp op) {
  if (!target.asyncMatmul)
    return define(op, partsOf(op.getInput()));
  const SmallVector<Value> inputs = valuesOf(partsOf(op.getInput()));
  auto wait = e.make<ptx::WgmmaWaitOp>(ValueRange(inputs).getTypes(), inputs, op.getPending());
  define(op, e.wrapAll(wait.getResults()));
}

} // namespace lanewise
