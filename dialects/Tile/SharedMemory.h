// The shared memory that tile ops take on a GPU. The lowerings reserve what these functions say.
#pragma once

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise::tile {

/// What a kernel needs on a GPU whose warps have `lanes` threads. Lowering never adds to it.
int64_t sharedBytesOf(mlir::func::FuncOp kernel, int lanes);

/// Deals out a block's shared memory: first a fixed part for barriers and messages, then buffers.
/// Each op keeps its share for the whole kernel.
class SharedAllocator {
public:
  /// The offset of the share of `op`, which a role of `threads` runs.
  int64_t reserve(mlir::Operation *op, int threads, int lanes);
  int64_t bytes() const { return bufferEnd > controlBytes ? bufferEnd : controlEnd; }
  bool controlFits() const { return controlEnd <= controlBytes; }

private:
  static constexpr int controlBytes = 1024;

  int64_t controlEnd = 0;
  int64_t bufferEnd = controlBytes;
};

/// A buffer of one column is plain and dense. Any other is a Swizzle.
int bytesOfBuffer(Coord shape, int elementBytes);
/// Of a buffer, or of one that holds such a tile.
int bytesOfBuffer(mlir::Type type);

/// A stage of a pipeline has two barriers and its message.
constexpr int barrierBytes = 8;
int bytesOfStage(PipelineType type);

/// The room in which each of `threads` leaves `count` values for other warps, in runs of `run`.
/// Lanes that differ only in the bits of `alike` have the same values, and may share a slot.
struct Exchange {
  Exchange(int threads, int count, int elementBytes, int alike = 0);

  int alike, slots, run, bytes;
};

/// The digits over which a reduce or a scan combines, in its order.
std::vector<Digit> digitsOf(ReduceOp op, int lanes);
std::vector<Digit> digitsOf(ScanOp op, int lanes);

/// Whether the warps of a tile divide its rows' columns among them.
inline bool warpsShareRows(const Layout &layout, int lanes) {
  return layout.ofThread(lanes).col != 0;
}

/// The `f32`s in which one warp leaves its part of each diagonal.
int diagonalSlots(const Layout &layout, int lanes);

/// The layouts of a conversion through shared memory, in whichever orientation lets each thread
/// write along rows; and the bytes that an element takes there.
struct Passage {
  explicit Passage(ConvertLayoutOp op);

  Layout from, to;
  int elementBytes;
};

} // namespace lanewise::tile
