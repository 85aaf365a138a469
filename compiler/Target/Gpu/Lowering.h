#pragma once

#include "compiler/Target/Gpu/Distributor.h"
#include "dialects/Tile/SharedMemory.h"
#include "dialects/Tile/Shuffles.h"

namespace lanewise {

/// The tile ops that every GPU lowers alike, given a few of its instructions.
class GpuLowering : public Distributor {
public:
  GpuLowering(mlir::func::FuncOp kernel, const Target &target);

  int sharedBytes() const { return static_cast<int>(allocator.bytes()); }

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
  virtual void syncThreads() = 0;
  /// An `i32` or `f32` as lane `lane` has it.
  virtual Val wordFromLane(const Val &word, const Val &lane) = 0;
  /// The same, as the lane whose index differs in the bits of `mask` has it.
  virtual Val exchange(const Val &word, int mask) = 0;
  virtual Val inAnyLane(const Val &flag) = 0;
  /// Adjacent values in shared memory, or at an `i64` address in global memory.
  virtual Vals load(mlir::Type type, int count, const Val &address) = 0;
  virtual void store(const Val &address, llvm::ArrayRef<Val> values) = 0;
  virtual Val atomicAdd(const Val &address, const Val &value) = 0;
  /// Two floats, rounded to `element`, in one word.
  virtual Val packPair(mlir::Type element, const Val &low, const Val &high) = 0;
  /// Orders this thread's view of shared memory before that of a matmul or a copy engine.
  virtual void fenceForMatmul() {}
  /// Waits until a gather may overwrite its buffer.
  virtual void awaitBuffer() = 0;
  /// How many runs `copyRuns` likes to get at once.
  virtual size_t batchOfRuns(tile::GatherOp op) const = 0;
  virtual void copyRuns(tile::GatherOp op, llvm::ArrayRef<Run> runs) = 0;

  // Lowering.cpp
  /// False unless `op` is one of those lowered here.
  bool lowerForAnyGpu(mlir::Operation &op);
  llvm::StringRef refusalOf(mlir::Operation &op) override;
  /// The address of the shared memory that `op` takes.
  Val reserve(mlir::Operation *op);
  /// The target, or its tall form if a thread has as many rows of `layout` as it does there.
  const Target &heldAs(const tile::Layout &layout) const;
  /// The parts, one above another, in each of which a group has its usual rows.
  int bandsOf(const tile::Layout &layout) const {
    return heldAs(layout).groupRows / target.groupRows;
  }
  /// How many matmul groups share each row, if a matmul leaves its result in `layout`, or with
  /// `operand` takes its left operand so. Otherwise 0.
  int groupsAcross(const tile::Layout &layout, bool operand = false) const;
  /// Whether `store`'s tile has an accumulator's layout or its rows', and its runs are whole.
  bool storesWholeRuns(tile::StoreOp op) const;
  /// `value`, a number of any type, as lane `lane` has it.
  Val fromLane(const Val &value, const Val &lane);
  /// `value` from lane 0, which tells an assembler that the whole warp agrees on it.
  Val uniform(const Val &value) { return fromLane(value, e.i32(0)); }
  Vals pack(llvm::ArrayRef<Val> values, mlir::Type element);
  static tile::Swizzle swizzleOf(mlir::Value buffer);
  /// A buffer of one column is plain and dense, and no Swizzle.
  static bool isColumn(mlir::Value buffer) { return tile::shapeOf(buffer.getType()).col == 1; }

  // Layouts.cpp
  /// This thread's elements of the buffer at `base`, which has the layout's shape.
  virtual Vals readTile(const Val &base, const tile::Layout &layout, mlir::Type element);
  /// `parts` are elements of so many bytes, or words of them.
  virtual void writeTile(const Val &base, const tile::Layout &layout, int bytes, const Vals &parts);

  // Stores.cpp
  using Write = llvm::function_ref<void(const Val &address, llvm::ArrayRef<Val> values)>;
  /// These lower a store in any layout. `add` gets up to `widest` values of the type in memory.
  void storeEach(tile::StoreOp op);
  void addEach(tile::StoreOp op, int widest, Write add);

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
  void lower(tile::AnyOp op);
  void lower(tile::AllocOp op);
  void lower(tile::StageOp op);
  void lower(tile::ViewOp op) { define(op, {scalar(op.getBuffer())}); }
  void lower(tile::ThreadIdOp op);
  void lower(tile::ShuffleOp op);
  void lower(tile::PollOp op);
  void lower(tile::ClaimOp op);
  void lower(tile::ConvertOp op);
  void lower(tile::TabulateOp op);
  void lower(tile::SpreadOp op);
  void lower(tile::SyncOp /*op*/) { syncThreads(); }

  // Layouts.cpp
  void lower(tile::LoadOp op);
  void lower(tile::PutOp op);
  void lower(tile::ConvertLayoutOp op);
  /// True in one of the threads that hold copies of the same elements.
  Val isOwner(const tile::Layout &layout);
  Vals shuffleLayout(mlir::Value input, const tile::Shuffles &plan);

  // Stores.cpp
  /// Calls `write` with each run of `run` elements, if this thread is to write it. With `everyLane`
  /// it calls it in any case, with zeros if not.
  void forEachRun(tile::StoreOp op, int run, bool everyLane, Write write);

  // Reductions.cpp
  void lower(tile::ReduceOp op);
  void lower(tile::ScanOp op);
  Vals reduceDiagonals(tile::ReduceOp op);
  /// `values` as this thread's lane has them in each warp that differs from its own only in the
  /// digit `warps`. See tile::Exchange.
  std::vector<Vals> exchangeAmongWarps(const Val &slots, Vals values, const tile::Digit &warps,
                                       int alike = 0);
  tile::Digit allWarps() const {
    return {tile::Digit::Of::Warps, threads / target.lanes, 0, target.lanes};
  }

  struct Deal;
  void gatherInLoop(tile::GatherOp op, const Deal &deal);
  void gatherUnrolled(tile::GatherOp op, const Deal &deal, bool looksUp);

  tile::SharedAllocator allocator;
};

} // namespace lanewise
