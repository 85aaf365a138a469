#pragma once

#include "compiler/Target/Gpu/Distributor.h"
#include "compiler/Target/Nvidia/Chip.h"
#include "dialects/Ptx/Ptx.h"

namespace lanewise {

/// The tile ops that take NVIDIA's instructions. Shared memory holds `controlBytes` of barriers and
/// messages, then the buffers, each a tile::Swizzle.
class NvidiaLowering final : public Distributor {
public:
  using Distributor::Distributor;

  int sharedBytes() const { return bufferEnd > controlBytes ? bufferEnd : controlEnd; }

private:
  static constexpr int lanes = 32;
  static constexpr int controlBytes = 1024;

  void begin() override;
  bool lowerForTarget(mlir::Operation &op) override;
  Val exchange(const Val &value, int mask) override;
  std::vector<Vals> exchangeAmongWarps(const Vals &values) override;

  // TileToPtx.cpp
  void lower(tile::RolesOp op);
  void lower(tile::BatonOp op);
  void lower(tile::AnyOp op);
  void lower(tile::AllocOp op);
  void lower(tile::StageOp op);
  void lower(tile::ThreadIdOp op);
  void lower(tile::ShuffleOp op);
  void lower(tile::PollOp op);
  void lower(tile::ClaimOp op);
  void lower(tile::AllowNextOp op);
  void lower(tile::AwaitPriorOp op);
  /// Shared memory for barriers and messages.
  Val reserveControl(mlir::Operation *op, int bytes);
  Val reserveBuffer(int bytes);
  /// Waits for all the threads of the role.
  void meet();
  /// Orders this thread's view of shared memory before a matmul's.
  void fenceForMatmul();
  /// `value`, a number of any type, as lane `lane` has it.
  Val fromLane(const Val &value, const Val &lane);
  /// `value` from lane 0, which tells ptxas that the whole warp agrees on it.
  Val uniform(const Val &value);
  /// True in one thread of the role.
  Val leader();
  static tile::Swizzle swizzleOf(mlir::Value buffer);
  /// A buffer of one column is plain and dense, and no Swizzle.
  static bool isColumn(mlir::Value buffer) { return tile::shapeOf(buffer.getType()).col == 1; }
  static int bytesOfBuffer(mlir::Value buffer);
  /// Whether a tile is laid out as a matmul with swapped operands leaves it.
  static bool isSwapped(mlir::Value tile) {
    return layoutOf(tile).threads[0].axis == tile::Axis::Row;
  }

  // Pipelines.cpp
  struct Stage {
    Val full, empty, message, parity;
  };
  Stage stageOf(mlir::TypedValue<tile::PipelineType> pipeline, mlir::Value turn);
  void lower(tile::PipelineOp op);
  void lower(tile::AcquireOp op);
  void acquire(tile::AcquireOp op);
  void lower(tile::CommitOp op);
  void lower(tile::TakeOp op);
  void lower(tile::ReleaseOp op);

  // Copies.cpp
  void lower(tile::CopyBoxOp op);
  void lower(tile::LoadOp op);
  void lower(tile::PutOp op);
  void lower(tile::PickOp op);
  void lower(tile::StoreOp op);
  void storeRow(tile::StoreOp op, const Vals &row, const Val &address, const Val &valid);
  void storeSwappedRow(tile::StoreOp op, const Vals &row, const Val &address, const Val &valid);

  // Gather.cpp
  /// One run of a gather: where it goes, what the body yields, and whether this thread has it.
  struct Run {
    Val destination;
    Vals source;
    Val inside;
  };
  struct Deal;
  void lower(tile::GatherOp op);
  void gatherInLoop(tile::GatherOp op, const Deal &deal);
  void gatherUnrolled(tile::GatherOp op, const Deal &deal);
  void copyRun(tile::GatherOp op, const Run &run);
  void widenRuns(tile::GatherOp op, llvm::ArrayRef<Run> runs);

  // Matmul.cpp
  void lower(tile::ConvertOp op);
  void lower(tile::MatmulOp op);
  void lower(tile::WaitOp op);
  Vals multiplyByGroup(tile::MatmulOp op);
  Vals multiplySwapped(tile::MatmulOp op);
  Val spill(mlir::Value tile);
  Vals multiplyByWarp(tile::MatmulOp op);
  Vals pack(const Vals &values, mlir::Type element);

  Val shared;
  Val warp;          ///< Within the role, and known to be uniform.
  int threads = 0;   ///< Of the role.
  int registers = 0; ///< Of the role; 0 for the share at launch.
  int launchRegisters = 0;
  int barrier = 0; ///< The role's named barrier; 0 outside roles.
  /// The acquire just before the next gather, which waits once it has looked its rows up.
  tile::AcquireOp deferred;
  int controlEnd = 0;
  int bufferEnd = controlBytes;
};

} // namespace lanewise
