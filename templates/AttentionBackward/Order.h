#pragma once

#include "templates/AttentionBackward/Plan.h"

namespace lanewise::backward {

/// A tile of queries that a strip meets.
struct Step {
  Val begin, full, more;
  Val slot;  ///< Of its bits in the lists; negative for none.
  Val turn;  ///< Among the strips that add to its dQ, where that is ordered.
  Val index; ///< Among all the steps of its block.
};

/// Deals the pieces from a queue. A Work is transposed as the mods are: its rows are keys, `split`
/// is its part of the queries, and `part` its strip within the slice.
///
/// Slices go in sections, and within a section the first strips first, which under a causal mask
/// are the dearest. Neighbouring strips then read the same queries at about the same time.
class StripOrder final : public WorkOrder {
public:
  explicit StripOrder(const Plan &plan);

  Formula grid() const override;
  void forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const override;
  int words() const override { return plan.passes() > 1 ? 10 : 9; }
  Vals pack(const Work &work) const override;
  Work unpack(KernelBuilder &k, const Vals &message) const override;
  void atStrip(KernelBuilder &k, const Val &strip,
               llvm::function_ref<void(const Work &)> body) const override;

  /// Has each piece set its bit in the marks of the tiles of queries that it will meet.
  void buildMarking(mlir::ModuleOp variant) const;
  /// The tile of queries from `begin`, among those of the work's slice.
  Val tileOf(const Work &work, const Val &begin) const;
  /// How many pieces add to that tile's dQ before this one. Whole warps take part.
  Val turnAt(KernelBuilder &k, const Work &work, const Val &begin) const;

private:
  void atPiece(KernelBuilder &k, const Val &index,
               llvm::function_ref<void(const Work &)> body) const;
  /// Where a packed tensor has no such strip, the Work's `part` is -1.
  Work locate(KernelBuilder &k, const Val &batch, const Val &head, const Val &strip,
              const Val &part) const;
  Val marksOf(KernelBuilder &k, const Work &work, const Val &begin) const;

  const Plan &plan;
  Formula span;        ///< The slices in a section.
  Formula lastSection; ///< Its first slice. It takes all that are left.
};

} // namespace lanewise::backward
