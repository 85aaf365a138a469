#pragma once

#include "templates/Kit/Masks/TileList.h"
#include "templates/Kit/Planning/Planner.h"
#include "templates/Kit/Planning/Work.h"

namespace lanewise {

/// Takes the planner's pieces from a queue. A tile's rows cover all the heads of a group, so K and
/// V are read once for them.
class PlannedOrder final : public WorkOrder {
public:
  PlannedOrder(const Operands &tensors, const Planner &planner, const std::optional<TileList> &list,
               int rows)
      : tensors(tensors), planner(planner), list(list), rows(rows) {}

  Formula grid() const override;
  void forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const override;
  int words() const override;
  Vals pack(const Work &work) const override;
  Work unpack(KernelBuilder &k, const Vals &message) const override;
  void atStrip(KernelBuilder &k, const Val &strip,
               llvm::function_ref<void(const Work &)> body) const override;

private:
  Work decode(KernelBuilder &k, const SequencePlan &plan, const Val &index) const;
  Work pieceOf(KernelBuilder &k, const SequencePlan &plan, const Val &split,
               const Place &place) const;
  /// The pieces that share each strip.
  Val sharing(KernelBuilder &k) const {
    return k.intArgument(tensors.k.heads() + " / " + list->heads);
  }

  const Operands &tensors;
  const Planner &planner;
  const std::optional<TileList> &list;
  int rows;
};

/// The kernel that merges the partial results of the sequences that the planner cut.
void buildSplitMerge(mlir::ModuleOp variant, llvm::StringRef name, const Operands &tensors,
                     const Planner &planner, const Target &target);

} // namespace lanewise
