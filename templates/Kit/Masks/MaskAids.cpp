#include "templates/Kit/Masks/MaskAids.h"

#include "templates/Kit/Planning/Planner.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {

MaskAids::MaskAids(lw::Attends op, const TileSchedule &schedule, const Target &target) {
  constexpr int manyKeys = 1024;
  const Operands tensors(op, target);
  workspaceBytes = schedule.planned() ? Planner(tensors, schedule).workspaceBytes() : "0";
  const auto nextOffset = [&] { return formatv("ceildiv({0}, 256) * 256", workspaceBytes).str(); };

  if (schedule.listed) {
    list.emplace(op, schedule, target, nextOffset());
    workspaceBytes = nextOffset() + " + " + list->bytes();
  }
  // A decode of a few tiles for each core is over too soon to repay another kernel.
  const Formula pays = schedule.isPrefill()
                           ? "1"
                           : formatv("({0} * {1} * {2} > {3} * cores)", tensors.sequences.count(),
                                     tensors.k.heads(), tensors.longestKeys(), manyKeys)
                                 .str();
  const auto probes = lw::probesOf(op);
  probed = !probes.empty();
  if (llvm::is_contained(llvm::map_range(probes, std::mem_fn(&lw::Probe::kind)),
                         lw::Probe::Kind::Keys)) {
    summaries.emplace(op, schedule, target, nextOffset(),
                      list ? list->isMade() + " && " + pays : pays);
    workspaceBytes = nextOffset() + " + " + summaries->bytes();
  }
  if (op->hasAttr(lw::classifiedAttr)) {
    cells.emplace(op, schedule, target, nextOffset(), /*unasked=*/list ? "0" : pays);
    workspaceBytes = nextOffset() + " + " + cells->bytes();
  }
}

std::string MaskAids::describe() const {
  std::string text;
  if (probed)
    text += summaries ? ", tiles found from summaries of the keys"
                      : ", tiles found by reading the mask's tensors";
  if (cells)
    text += ", tiles found from classified cells (mask_tiles)";
  if (list)
    text += ", live tiles listed with their bits";
  return text;
}

void MaskAids::buildKernels(mlir::ModuleOp variant, const WorkOrder &order) const {
  if (cells)
    cells->buildKernel(variant);
  if (summaries)
    summaries->buildKernel(variant);
  if (list)
    list->buildKernels(variant, order);
}

} // namespace lanewise
