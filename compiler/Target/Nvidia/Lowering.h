#pragma once

#include "compiler/Target/Gpu/Distributor.h"
#include "dialects/Ptx/Ptx.h"

namespace lanewise {

/// The tile ops that take NVIDIA's instructions. Shared memory holds `controlBytes` of barriers and
/// messages, then the buffers, each a tile::Swizzle.
class NvidiaLowering final : public Distributor {
public:
  using Distributor::Distributor;

  int sharedBytes() const { return bufferEnd; }

private:
  static constexpr int lanes = 32;
  static constexpr int groupThreads = 128;
  static constexpr int controlBytes = 1024;

  void begin() override;
  bool lowerForTarget(mlir::Operation &op) override;
  Val exchange(const Val &value, int mask) override;

  // TileToPtx.cpp
  void lower(tile::RolesOp op);
  void lower(tile::BatonOp op);
  void lower(tile::AnyOp op);
  void lower(tile::AllocOp op);
  void lower(tile::StageOp op);
  /// `value` from lane 0, which tells ptxas that the whole warp agrees on it.
  Val uniform(const Val &value);
  /// True in one thread of the role.
  Val leader();
  static tile::Swizzle swizzleOf(mlir::Value buffer);

  // Pipelines.cpp
  struct Stage {
    Val full, empty, message, parity;
  };
  Stage stageOf(mlir::TypedValue<tile::PipelineType> pipeline, mlir::Value turn);
  void lower(tile::PipelineOp op);
  void lower(tile::AcquireOp op);
  void lower(tile::CommitOp op);
  void lower(tile::TakeOp op);
  void lower(tile::ReleaseOp op);

  // Copies.cpp
  void lower(tile::CopyBoxOp op);
  void lower(tile::GatherOp op);
  void lower(tile::LoadOp op);
  void lower(tile::StoreOp op);
  void copyRun(tile::GatherOp op, const Val &target, const Vals &source);
  void storeRow(tile::StoreOp op, const Vals &row, const Val &address, const Val &valid);

  // Matmul.cpp
  void lower(tile::ConvertOp op);
  void lower(tile::MatmulOp op);
  void lower(tile::WaitOp op);
  Vals pack(const Vals &values, mlir::Type element);

  Val shared;
  Val warp;        ///< Within the role, and known to be uniform.
  int threads = 0; ///< Of the role.
  int controlEnd = 0;
  int bufferEnd = controlBytes;
};

} // namespace lanewise
