#include "compiler/Schedule/MlaRules.h"

#include "templates/Attention/Candidates.h"
#include "dialects/Tile/Layout.h"

using namespace mlir;

namespace lanewise {
namespace {

int sharedBytes(lw::SparseMlaOp op, const MlaSchedule &s) {
  constexpr int barriers = 1024;
  constexpr int factors = 1024;
  const int rowBytes = 2 * static_cast<int>(op.getHeadDim());
  return barriers + factors + (lw::planHeads + s.stages * s.cols) * rowBytes +
         s.weightStages * tile::Swizzle{lw::planHeads, 2 * s.cols}.bytes();
}

/// A stage is held from its scores to its sums, so with only two the loads are not hidden.
MlaSchedule choose(lw::SparseMlaOp op, const Target &target) {
  constexpr std::array<MlaSchedule, 3> candidates = {{{64, 3, 2, 1}, {48, 3, 2, 1}, {64, 2, 1, 0}}};
  if (!target.roles)
    return {.cols = 64};
  return *std::find_if(candidates.begin(), candidates.end() - 1, [&](const MlaSchedule &s) {
    return sharedBytes(op, s) <= target.sharedBytes;
  });
}

LogicalResult check(lw::SparseMlaOp op, const MlaSchedule &s, const Target &target) {
  auto refuse = [&] { return emitError(op.getLoc(), "schedule: "); };
  if (s.cols < 1 || s.cols > 128 || s.cols % 16 != 0)
    return refuse() << "cols must be a multiple of 16 up to 128";
  if (!target.roles)
    return s.stages == 1 && s.weightStages == 1 && !s.overlap
               ? success()
               : refuse() << "only cols can be set on this target";
  if (s.stages < 2 || s.stages > 8 || s.weightStages < 1 || s.weightStages > 4)
    return refuse() << "stages must be from 2 to 8, and weight_stages from 1 to 4";
  if (sharedBytes(op, s) > target.sharedBytes)
    return refuse() << "the tiles need " << sharedBytes(op, s) << " bytes of shared memory, but "
                    << target.name << " has " << target.sharedBytes;
  return success();
}

} // namespace

FailureOr<std::vector<MlaSchedule>> scheduleSparseMla(lw::SparseMlaOp op, const Target &target,
                                                      const Overrides &overrides) {
  if (target.lanes > 1 && !target.movesRegisters)
    return emitError(op.getLoc(), "sparse_mla runs on sm_90a and cpu, not on ") << target.name;
  if (failed(checkMatmulDtype(op, op.getDtype(), target)))
    return failure();
  MlaSchedule schedule = choose(op, target);
  applyOverrides(schedule, overrides);
  if (failed(check(op, schedule, target)))
    return failure();
  return std::vector{schedule};
}

} // namespace lanewise
