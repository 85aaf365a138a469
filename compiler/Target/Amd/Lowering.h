#pragma once

#include "compiler/Target/Gpu/Lowering.h"
#include "dialects/Amd/Amd.h"

namespace lanewise {

/// The tile ops that take AMD's instructions. There are no roles: the whole block fills a buffer
/// between two barriers, and then reads it.
class AmdLowering final : public GpuLowering {
public:
  using GpuLowering::GpuLowering;

private:
  /// The side of an MFMA's matrices, and the adjacent columns that a lane has in each.
  static constexpr int side = 16;
  static constexpr int held = 4;

  // TileToAmd.cpp
  void begin() override;
  bool lowerForTarget(mlir::Operation &op) override;
  llvm::StringRef refusalOf(mlir::Operation &op) override;
  Val exchange(const Val &value, int mask) override;
  void syncThreads() override;
  Val wordFromLane(const Val &word, const Val &source) override;
  Val inAnyLane(const Val &flag) override;
  Vals load(mlir::Type type, int count, const Val &address) override;
  void store(const Val &address, llvm::ArrayRef<Val> values) override;
  Val atomicAdd(const Val &address, const Val &value) override;
  Val packPair(mlir::Type element, const Val &low, const Val &high) override;

  // Copies.cpp
  void lower(tile::GatherOp op);
  void awaitBuffer() override { syncThreads(); }
  size_t batchOfRuns(tile::GatherOp op) const override;
  void copyRuns(tile::GatherOp op, llvm::ArrayRef<Run> runs) override;
  Vals readRun(tile::GatherOp op, const Run &run);
  Vals widenRun(const Vals &words, mlir::Type half, const Val &scale);
  void lower(tile::StoreOp op);
  void lower(tile::EnterOp op);
  void lower(tile::LeaveOp op);

  // Matmul.cpp
  void lower(tile::MatmulOp op);
  Vals readAlongRow(mlir::Value buffer, const Val &row, tile::Coord block, int depth);
  Vals readDownColumn(mlir::Value buffer, const Val &col, tile::Coord block);

  Val lane;
};

} // namespace lanewise
