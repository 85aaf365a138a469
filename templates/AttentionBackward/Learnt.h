#pragma once

#include "mlir/IR/IRMapping.h"
#include "templates/AttentionBackward/Plan.h"

namespace lanewise::backward {

/// The gradient of one load of a learnt tensor, over one strip. What its indices vary with says
/// along which lines a tile is summed before it leaves the block.
class LearntLoad {
public:
  LearntLoad(KernelBuilder &k, const Plan &plan, const Work &work, lw::AuxLoadOp load,
             mlir::Type scores);

  /// Which of the score mod's results is the derivative by the load.
  unsigned result() const;
  /// Whether an index comes of the score. The places then travel as a tile.
  bool followsScore() const;
  Val placeAt(mlir::IRMapping &known) const;

  /// These two take a step's gradients, one for each score, to memory.
  void sum(const Val &gradients);
  void add(const Val &places, const Val &begin) const;
  void finish() const;

private:
  enum class Lines { Rows, Columns, Diagonals, None };

  Val placeAt(const Val &row, const Val &q) const;
  void scatter(const Val &sums, const Val &places,
               llvm::function_ref<Val(const Vals &)> placeOf) const;

  KernelBuilder &k;
  const Plan &plan;
  const Work &work;
  mutable lw::AuxLoadOp load;
  mlir::Type scores;
  Lines lines = Lines::None;
  Val stepSums;
  std::optional<Var> rowSums; ///< They last for the whole strip.
};

} // namespace lanewise::backward
