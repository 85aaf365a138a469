#pragma once

#include "compiler/Target/Gpu/Distributor.h"

namespace lanewise {

/// The tile ops that every GPU lowers alike, given a few of its instructions. Shared memory holds
/// `controlBytes` of barriers and messages, then the buffers, each a tile::Swizzle.
class GpuLowering : public Distributor {
public:
  GpuLowering(mlir::func::FuncOp kernel, const Target &target);

  int sharedBytes() const { return bufferEnd > controlBytes ? bufferEnd : controlEnd; }

  /// The address that lies `rows`, whole periods, and `bytes` beyond `first`. Buffers are aligned,
  /// so this takes an XOR; `bytes` must have no bit in common with `first`'s place in its row.
  static Val beyond(const tile::Swizzle &buffer, const Val &first, int rows, int bytes);

protected:
  /// One run of a gather: where it goes, what the body yields, and whether this thread has it.
  struct Run {
    Val destination;
    Vals source;
    Val inside;
  };

  /// Waits for all the threads of the role.
  virtual void meet() = 0;
  /// An `i32` or `f32` as lane `lane` has it.
  virtual Val wordFromLane(const Val &word, const Val &lane) = 0;
  virtual Val inAnyLane(const Val &flag) = 0;
  /// Adjacent values in shared memory, or at an `i64` address in global memory.
  virtual Vals load(mlir::Type type, int count, const Val &address) = 0;
  virtual void store(const Val &address, llvm::ArrayRef<Val> values) = 0;
  virtual Val atomicAdd(const Val &address, const Val &value) = 0;
  /// Two floats, rounded to `element`, in one word.
  virtual Val packPair(mlir::Type element, const Val &low, const Val &high) = 0;
  /// Waits until a gather may overwrite its buffer.
  virtual void awaitBuffer() = 0;
  /// How many runs `copyRuns` likes to get at once.
  virtual size_t batchOfRuns(tile::GatherOp op) const = 0;
  virtual void copyRuns(tile::GatherOp op, llvm::ArrayRef<Run> runs) = 0;

  // Lowering.cpp
  /// False unless `op` is one of those lowered here.
  bool lowerForAnyGpu(mlir::Operation &op);
  /// Shared memory for barriers and messages.
  Val reserveControl(mlir::Operation *op, int bytes);
  Val reserveBuffer(int bytes);
  /// `value`, a number of any type, as lane `lane` has it.
  Val fromLane(const Val &value, const Val &lane);
  /// `value` from lane 0, which tells an assembler that the whole warp agrees on it.
  Val uniform(const Val &value) { return fromLane(value, e.i32(0)); }
  Vals pack(llvm::ArrayRef<Val> values, mlir::Type element);
  /// The `index`th `element` of a word.
  static Val extract(const Val &word, int index, mlir::Type element);
  static tile::Swizzle swizzleOf(mlir::Value buffer);
  /// A buffer of one column is plain and dense, and no Swizzle.
  static bool isColumn(mlir::Value buffer) { return tile::shapeOf(buffer.getType()).col == 1; }

  // Gather.cpp
  /// Deals the runs out to the threads, which start their copies.
  void gather(tile::GatherOp op);
  static bool widens(tile::GatherOp op) {
    return op.getElement() != op.getBuffer().getType().getElement();
  }
  /// The words of a run that repeats the element at `address`.
  Vals repeatedRun(tile::GatherOp op, const Val &address);

  Val shared;
  int threads; ///< Of the role.

private:
  static constexpr int controlBytes = 1024;

  std::vector<Vals> exchangeAmongWarps(const Vals &values) override;
  void lower(tile::AnyOp op);
  void lower(tile::AllocOp op);
  void lower(tile::StageOp op);
  void lower(tile::ThreadIdOp op);
  void lower(tile::ShuffleOp op);
  void lower(tile::PollOp op);
  void lower(tile::ClaimOp op);
  void lower(tile::ConvertOp op);
  void lower(tile::TabulateOp op);
  void lower(tile::SpreadOp op);
  static int bytesOfBuffer(mlir::Value buffer);

  struct Deal;
  void gatherInLoop(tile::GatherOp op, const Deal &deal);
  void gatherUnrolled(tile::GatherOp op, const Deal &deal);

  int controlEnd = 0;
  int bufferEnd = controlBytes;
};

} // namespace lanewise
