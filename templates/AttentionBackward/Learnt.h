#pragma once

#include "mlir/IR/IRMapping.h"
#include "templates/AttentionBackward/Plan.h"

namespace lanewise::backward {

enum class Lines { Rows, Columns, Diagonals, None };

llvm::SmallVector<lw::AuxLoadOp> learntLoadsOf(lw::AttentionBackwardOp op);
/// Whether a learnt load's indices depend on kv - q alone, and its gradient is dS.
bool isRelativeBias(lw::AuxLoadOp load);

/// The gradient of one load of a learnt tensor, over one strip. What its indices vary with says
/// along which lines a tile is summed before it leaves the block.
class LearntLoad {
public:
  LearntLoad(KernelBuilder &k, const Plan &plan, const Work &work, lw::AuxLoadOp load,
             mlir::Type scores);

  /// Of the score mod, by the load.
  mlir::Value derivative() const;
  /// Whether an index comes of the score. The places then travel as a tile.
  bool followsScore() const;
  Val placeAt(mlir::IRMapping &known) const;

  /// These two take a step's gradients, one for each score, to memory.
  void sum(const Val &gradients);
  void add(const Val &places, const Val &begin) const;
  void finish() const;
  /// Adds each thread's sum to the diagonal on which a column is `gap` past its row.
  void addToDiagonal(const Val &sums, const Val &gap, const Val &begin) const;

private:
  Val placeOnDiagonal(const Val &gap, const Val &begin) const;
  Val placeAt(const Val &row, const Val &q) const;
  void scatter(const Val &sums, const Val &places,
               llvm::function_ref<Val(const Vals &)> placeOf) const;

  KernelBuilder &k;
  const Plan &plan;
  const Work &work;
  mutable lw::AuxLoadOp load;
  mlir::Type scores;
  Lines lines;
  Val stepSums;
  std::optional<Var> rowSums; ///< They last for the whole strip.
};

} // namespace lanewise::backward
