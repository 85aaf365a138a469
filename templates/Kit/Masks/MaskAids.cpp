#include "templates/Kit/Masks/MaskAids.h"

#include "templates/Kit/Planning/Planner.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {

MaskAids::MaskAids(lw::Attends op, const TileSchedule &schedule, const Target &target) {
  const Operands tensors(op, target);
  workspaceBytes = schedule.planned() ? Planner(tensors, schedule).workspaceBytes() : "0";
  const auto nextOffset = [&] { return formatv("ceildiv({0}, 256) * 256", workspaceBytes).str(); };

  if (schedule.listed) {
    list.emplace(op, schedule, target, nextOffset());
    workspaceBytes = nextOffset() + " + " + list->bytes();
  }
  // A decode's tiles may start at any key, so it has lists in place of summaries.
  const bool prefill = schedule.isPrefill();
  const auto probes = lw::probesOf(op);
  const bool alongKeys = llvm::any_of(
      probes, [](const lw::Probe &probe) { return probe.kind == lw::Probe::Kind::Keys; });
  probed = !probes.empty() && (prefill || !alongKeys);
  if (probed && alongKeys) {
    summaries.emplace(op, schedule, target, nextOffset(), list ? list->isMade() : "1");
    workspaceBytes = nextOffset() + " + " + summaries->bytes();
  }
  if (op->hasAttr(lw::classifiedAttr)) {
    cells.emplace(op, schedule, target, nextOffset(), /*unasked=*/prefill && !list);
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
