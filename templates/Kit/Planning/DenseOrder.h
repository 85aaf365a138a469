#pragma once

#include "templates/Kit/Masks/MaskAids.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

/// Deals a dense batch's tiles, one head each, with no plan. Blocks take them by a fixed rule, or
/// from a queue where a mask's tensors decide their costs and a kernel before this one can start
/// it.
class DenseOrder final : public WorkOrder {
public:
  DenseOrder(lw::Attends op, const Operands &tensors, const TileSchedule &schedule,
             const MaskAids &aids, const Target &target);

  Formula grid() const override;
  void forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const override;
  int words() const override { return list ? 6 : 5; }
  Vals pack(const Work &work) const override;
  Work unpack(KernelBuilder &k, const Vals &message) const override;
  void atStrip(KernelBuilder &k, const Val &strip,
               llvm::function_ref<void(const Work &)> body) const override;

private:
  Work decode(KernelBuilder &k, const Val &index) const;

  /// With lists, tiles count from the first query, as the blocks of a user's mask do.
  Work listedAt(KernelBuilder &k, const Val &batch, const Val &head, const Val &tile,
                const Val &strip) const;

  const Operands &tensors;
  const std::optional<TileList> &list;
  int rows;
  bool persistent;
  bool batchFirst = false; ///< Whether neighbours in the order differ in batch row, not in head.
  Formula tiles, heads, total, span;
  Formula queue = "0"; ///< The address of its counter, or 0.
};

} // namespace lanewise
