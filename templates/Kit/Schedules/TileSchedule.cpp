#include "templates/Kit/Schedules/TileSchedule.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

ArrayRef<Field<TileSchedule>> TileSchedule::fields() {
  using S = TileSchedule;
  static const std::vector<Field<S>> table = {{"rows", &S::rows},
                                              {"cols", &S::cols},
                                              {"stages", &S::stages},
                                              {"query_stages", &S::queryStages},
                                              {"aux_stages", &S::auxStages},
                                              {"loaders", &S::loaders},
                                              {"overlap", &S::overlap},
                                              {"baton", &S::pingPong},
                                              {"staging", &S::staging},
                                              {"aux_boxes", &S::auxByTma},
                                              {"tile_lists", &S::listed},
                                              {"ramp", &S::ramp},
                                              {"backwards", &S::backwards},
                                              {"swap", &S::swap},
                                              {"tall", &S::tall},
                                              {"waves", &S::waves},
                                              {"transposers", &S::transposers},
                                              {"slices", &S::slices}};
  return table;
}

std::string TileSchedule::describe() const {
  std::string text = llvm::formatv("tile {0}x{1}", rows, cols);
  if (loaders > 0)
    text += llvm::formatv(", {0} K/V stages, {1} Q stages, {2} loading threads", stages,
                          queryStages, loaders);
  if (transposers > 0)
    text += llvm::formatv(", FP8 matmuls, {0} transposing threads", transposers);
  if (slices > 1)
    text += llvm::formatv(", {0} slices of V at once", slices);
  if (overlap)
    text += ", softmax under the next matmul";
  if (pingPong)
    text += ", ping-pong";
  if (tall)
    text += ", 32 rows a warp";
  if (swap)
    text += ", operands swapped";
  if (planned())
    text += ", heads packed, planned";
  if (!staged.empty())
    text += llvm::formatv(", {0} aux loads as tiles{1}", staged.size(), auxByTma ? " by TMA" : "");
  return text;
}

RegisterSplit splitRegisters(const TileSchedule &schedule, const Target &target, bool sweeps) {
  if (!schedule.movesRegisters(target))
    return {};
  const int groups = schedule.consumers(target) / registerTeam;
  // The producer takes what it needs, and the consumers share the rest of a core's registers.
  constexpr int registers = 1 << 16, step = 8;
  const bool busy = groups == 2 && (schedule.loaders > target.lanes || schedule.planned());
  const int producer = sweeps || busy ? 56 : groups == 2 ? 40 : 32;
  return {(registers - producer * registerTeam) / schedule.consumers(target) / step * step,
          producer};
}

} // namespace lanewise
