#pragma once

#include "compiler/Target/Gpu/Lowering.h"
#include "compiler/Target/Nvidia/Chip.h"
#include "dialects/Ptx/Ptx.h"

namespace lanewise {

/// The tile ops that take NVIDIA's instructions.
class NvidiaLowering final : public GpuLowering {
public:
  using GpuLowering::GpuLowering;

private:
  static constexpr int lanes = 32;

  void begin() override;
  bool lowerForTarget(mlir::Operation &op) override;
  llvm::StringRef refusalOf(mlir::Operation &op) override;
  void fenceForMatmul() override;
  Val exchange(const Val &value, int mask) override;
  void syncThreads() override;
  Val wordFromLane(const Val &word, const Val &lane) override;
  Val inAnyLane(const Val &flag) override;
  Vals load(mlir::Type type, int count, const Val &address) override;
  void store(const Val &address, llvm::ArrayRef<Val> values) override;
  Val atomicAdd(const Val &address, const Val &value) override;
  Val packPair(mlir::Type element, const Val &low, const Val &high) override;

  // TileToPtx.cpp
  void branchByWarp(const Val &warp, size_t count, llvm::function_ref<int(size_t)> endOf,
                    llvm::function_ref<void(size_t)> branch);
  void lower(tile::RolesOp op);
  void lower(tile::PingPongOp op);
  void lower(tile::AllowNextOp op);
  void lower(tile::AwaitPriorOp op);
  /// True in one thread of the role.
  Val leader();
  /// Whether a tile is laid out as a matmul with swapped operands leaves it, or its rows.
  bool isSwapped(mlir::Value tile) const;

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
  void lower(tile::TmaLoadOp op);
  Vals readTile(const Val &base, const tile::Layout &layout, mlir::Type element) override;
  void writeTile(const Val &base, const tile::Layout &layout, int bytes,
                 const Vals &parts) override;
  /// What this lane names to `ldmatrix` or `stmatrix` for 16 columns of an accumulator's layout,
  /// from `col` on. `transposed` says that the buffer has its transpose.
  Val matrixOffset(const tile::Layout &layout, bool transposed, const Val &col) const;
  void lower(tile::PickOp op);
  void lower(tile::StoreOp op);
  void storeRow(tile::StoreOp op, const Vals &row, const Val &address, const Val &valid);
  void storeSwappedRow(tile::StoreOp op, const Vals &row, const Val &address, const Val &valid);

  // Stores.cpp
  void lower(tile::TmaStoreOp op);
  void lower(tile::AwaitStoresOp op);
  void lower(tile::EnterOp op);
  void lower(tile::LeaveOp op);

  // Gather.cpp
  /// The block's terminator, if there is none.
  static mlir::Operation *nextWithEffects(mlir::Operation *op);
  void lower(tile::GatherOp op);
  void awaitBuffer() override;
  size_t batchOfRuns(tile::GatherOp op) const override;
  void copyRuns(tile::GatherOp op, llvm::ArrayRef<Run> runs) override;
  void copyRun(tile::GatherOp op, const Run &run);
  void widenRuns(tile::GatherOp op, llvm::ArrayRef<Run> runs);

  // Fp8.cpp
  void lower(tile::ConvertOp op);
  void lower(tile::TransposeCopyOp op);

  // Matmul.cpp
  void lower(tile::MatmulOp op);
  void lower(tile::WaitOp op);
  Vals multiplyByGroup(tile::MatmulOp op);
  Vals multiplySwapped(tile::MatmulOp op);
  Val spill(tile::MatmulOp op);
  Vals multiplyByWarp(tile::MatmulOp op);

  Val warp;          ///< Within the role, and known to be uniform.
  int registers = 0; ///< Of the role; 0 for the share at launch.
  int launchRegisters = 0;
  int barrier = 0; ///< The role's named barrier; 0 outside roles.
  /// The acquire just before the next gather, which waits once it has looked its rows up.
  tile::AcquireOp deferred;
};

} // namespace lanewise
