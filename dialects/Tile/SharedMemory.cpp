#include "dialects/Tile/SharedMemory.h"

#include "dialects/Tile/Shuffles.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::tile {
namespace {

/// For the largest exchange among warps on the way through `digits`.
int bytesToCombine(const Layout &layout, const std::vector<Digit> &digits) {
  int count = layout.valueCount(), alike = 0, bytes = 0;
  for (const Digit &digit : digits) {
    if (digit.of == Digit::Of::Values)
      count /= digit.size;
    else if (digit.of == Digit::Of::Lanes)
      alike |= (digit.size - 1) * digit.weight;
    else
      bytes = std::max(bytes, Exchange(layout.threadCount(), count, 4, alike).bytes);
  }
  return bytes;
}

int64_t bufferBytesOf(Operation *op, int threads, int lanes) {
  return TypeSwitch<Operation *, int64_t>(op)
      .Case(
          [](AllocOp alloc) { return int64_t{alloc.getStages()} * bytesOfBuffer(alloc.getType()); })
      .Case([&](PollOp poll) {
        return Exchange(threads, 1, bytesOf(poll.getValue().getType())).bytes;
      })
      .Case([&](AnyOp any) {
        return warpsShareRows(layoutOf(any.getFlags()), lanes) ? Exchange(threads, 1, 4).bytes : 0;
      })
      .Case([&](ReduceOp reduce) {
        const Layout &layout = layoutOf(reduce.getInput());
        return reduce.getAlong() == Along::Diagonals
                   ? threads / lanes * diagonalSlots(layout, lanes) * 4
                   : bytesToCombine(layout, digitsOf(reduce, lanes));
      })
      .Case([&](ScanOp scan) { return bytesToCombine(layoutOf(scan), digitsOf(scan, lanes)); })
      .Case([&](ConvertLayoutOp convert) {
        const Passage passage(convert);
        return planShuffles(layoutOf(convert.getInput()), layoutOf(convert),
                            bytesOf(elementOf(convert.getType())), lanes)
                   ? 0
                   : bytesOfBuffer(passage.from.shape(), passage.elementBytes);
      })
      .Case([&](MatmulOp matmul) { // Each warp needs the whole depth.
        const Value lhs = matmul.getLhs();
        return !isa<BufferType>(lhs.getType()) && warpsShareRows(layoutOf(lhs), lanes)
                   ? bytesOfBuffer(lhs.getType())
                   : 0;
      })
      .Default(int64_t{0});
}

int controlBytesOf(Operation *op, int threads, int lanes) {
  if (auto pipeline = dyn_cast<PipelineOp>(op))
    return pipeline.getType().getStages() * bytesOfStage(pipeline.getType());
  return isa<ClaimOp>(op) && threads > lanes ? 4 : 0;
}

} // namespace

int64_t sharedBytesOf(func::FuncOp kernel, int lanes) {
  SharedAllocator allocator;
  kernel.walk([&](Operation *op) { allocator.reserve(op, threadsAt(op), lanes); });
  return allocator.bytes();
}

int64_t SharedAllocator::reserve(Operation *op, int threads, int lanes) {
  auto take = [](int64_t &end, int64_t bytes, int alignment) {
    return std::exchange(end, end + static_cast<int64_t>(llvm::alignTo(bytes, alignment)));
  };
  if (const int bytes = controlBytesOf(op, threads, lanes))
    return take(controlEnd, bytes, Swizzle::chunkBytes);
  return take(bufferEnd, bufferBytesOf(op, threads, lanes), Swizzle::period * Swizzle::panelBytes);
}

int bytesOfBuffer(Coord shape, int elementBytes) {
  return shape.col == 1 ? shape.row * elementBytes
                        : Swizzle{shape.row, shape.col * elementBytes}.bytes();
}

int bytesOfBuffer(Type type) { return bytesOfBuffer(shapeOf(type), bytesOf(elementOf(type))); }

int bytesOfStage(PipelineType type) {
  return 2 * barrierBytes + static_cast<int>(llvm::alignTo(4 * type.getWords(), 16));
}

/// With one run for each thread, the room that sharing saves is not worth its arithmetic.
Exchange::Exchange(int threads, int count, int elementBytes, int alike)
    : alike(count > 4 ? alike : 0), slots(threads >> llvm::popcount<unsigned>(this->alike)),
      run(count > 2 ? 4 : count), bytes(slots * llvm::alignTo(count, run) * elementBytes) {}

std::vector<Digit> digitsOf(ReduceOp op, int lanes) {
  const Axis axis = op.getAlong() == Along::Rows ? Axis::Col : Axis::Row;
  std::vector<Digit> digits = layoutOf(op.getInput()).digitsAlong(axis, lanes);
  if (!layoutOf(op).digitsAlong(axis, lanes).empty())
    std::erase_if(digits, [](const Digit &digit) { return digit.of != Digit::Of::Values; });
  std::ranges::sort(digits, {},
                    [](const Digit &digit) { return std::pair(digit.of, digit.stride); });
  return digits;
}

std::vector<Digit> digitsOf(ScanOp op, int lanes) {
  return layoutOf(op).digitsAlong(op.getAlong() == Along::Rows ? Axis::Col : Axis::Row, lanes);
}

int diagonalSlots(const Layout &layout, int lanes) {
  const Coord last = layout.ofThread(lanes - 1) + layout.ofValue(layout.valueCount() - 1);
  return last.row + last.col + 2 * lanes;
}

Passage::Passage(ConvertLayoutOp op)
    : from(layoutOf(op.getInput())), to(layoutOf(op)),
      elementBytes(std::max(2, bytesOf(elementOf(op.getType())))) {
  // One row is best as one column, which takes no padding.
  if (const Coord shape = from.shape();
      shape.row == 1 || (shape.col > 1 && from.runAlong(Axis::Row) > 1)) {
    from = from.transposed();
    to = to.transposed();
  }
}

} // namespace lanewise::tile
