#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

/// A `tile.pipeline` and a count of its turns. Each role counts for itself, from 0.
class Ring {
public:
  Ring(KernelBuilder &k, tile::PipelineType type)
      : k(k), type(type), pipeline(k.wrap(k.make<tile::PipelineOp>(type))), turn(k.i32(0)) {}

  /// This turn's buffer among those that start at `first`.
  Val stageOf(const Val &first) const {
    return k.wrap(k.make<tile::StageOp>(first.type(), first, turn % type.getStages()));
  }
  bool gathers() const { return type.getGathers(); }
  void advance() { turn = turn + 1; }
  /// Rings that go in step can share one count, and so one register.
  void seek(const Val &count) { turn = count; }
  void advanceIf(const Val &condition) { turn = turn + condition.i32(); }

  void acquire() const { k.make<tile::AcquireOp>(pipeline, turn); }
  void tmaLoad(const Val &map, llvm::ArrayRef<Val> at, const Val &buffer, const Val &rows,
               int firstRow = 0) const {
    k.make<tile::TmaLoadOp>(map, valuesOf(at), buffer, rows, pipeline, turn, firstRow);
  }
  void commit(llvm::ArrayRef<Val> message = {}) const {
    k.make<tile::CommitOp>(pipeline, turn, valuesOf(message));
  }

  /// One whole turn, with no copies.
  void tell(llvm::ArrayRef<Val> message) {
    acquire();
    commit(message);
    advance();
  }
  Vals take(bool forMatmul) const {
    const llvm::SmallVector<mlir::Type> words(type.getWords(), k.getI32Type());
    return k.wrapAll(k.make<tile::TakeOp>(words, pipeline, turn, forMatmul).getResults());
  }
  void release() const { k.make<tile::ReleaseOp>(pipeline, turn); }

private:
  KernelBuilder &k;
  tile::PipelineType type;
  Val pipeline;
  Var turn;
};

} // namespace lanewise
