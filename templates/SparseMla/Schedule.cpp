#include "templates/SparseMla/Schedule.h"

#include "templates/Kit/Schedules/Scheduler.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

std::string faultOf(const MlaSchedule &s, const Target &target) {
  if (s.cols < 1 || s.cols > 128 || s.cols % 16 != 0)
    return "cols must be a multiple of 16 up to 128";
  if (!target.roles && (s.stages != 1 || s.weightStages != 1 || s.overlap))
    return "only cols can be set on this target";
  if (target.roles && (s.stages < 2 || s.stages > 8 || s.weightStages < 1 || s.weightStages > 4))
    return "stages must be from 2 to 8, and weight_stages from 1 to 4";
  return "";
}

} // namespace

ArrayRef<Field<MlaSchedule>> MlaSchedule::fields() {
  using S = MlaSchedule;
  static const std::vector<Field<S>> table = {{"cols", &S::cols},
                                              {"stages", &S::stages},
                                              {"weight_stages", &S::weightStages},
                                              {"overlap", &S::overlap}};
  return table;
}

std::string MlaSchedule::describe() const {
  std::string text = llvm::formatv("tile {0}x{1}", lw::planHeads, cols);
  if (stages > 1)
    text += llvm::formatv(", {0} latent stages, {1} weight stages", stages, weightStages);
  return text + (overlap ? ", softmax under the previous matmul" : "") + ", planned in ranges";
}

MlaBuffers::MlaBuffers(KernelBuilder &k, lw::SparseMlaOp op, const MlaSchedule &schedule) {
  const Type operand = k.target.halfMatmul ? op.getDtype() : k.getF32Type();
  const int cols = static_cast<int>(op.getHeadDim());
  query = k.alloc(1, lw::planHeads, cols, operand);
  latents = k.alloc(schedule.stages, schedule.cols, cols, operand);
  if (k.target.roles) {
    weights = k.alloc(schedule.weightStages, lw::planHeads, schedule.cols, operand);
    factors = k.alloc(schedule.weightStages, lw::planHeads, 1, k.getF32Type());
  }
}

LogicalResult lw::SparseMlaOp::schedule(Scheduler &scheduler) {
  const Target &target = scheduler.target;
  if (target.lanes > 1 && !target.movesRegisters)
    return mlir::emitError(getLoc(), "sparse_mla runs on sm_90a and cpu, not on ") << target.name;
  if (failed(scheduler.allow<MlaSchedule>()) || failed(scheduler.requireMatmul(getDtype())))
    return failure();
  // A stage is held from its scores to its sums, so with only two the loads are not hidden.
  std::vector<MlaSchedule> list = {
      {{"mla"}, 64, 3, 2, 1}, {{"mla"}, 48, 3, 2, 1}, {{"mla"}, 64, 2, 1, 0}};
  if (!target.roles)
    list = {{{"mla"}, 64}};
  for (MlaSchedule &candidate : list)
    scheduler.force(candidate);
  const FailureOr<MlaSchedule> best = scheduler.choose<MlaSchedule>(
      list, [&](const MlaSchedule &s) { return faultOf(s, target); },
      [&](KernelBuilder &k, const MlaSchedule &s) {
        const MlaBuffers buffers(k, *this, s);
        return 0;
      });
  if (succeeded(best))
    scheduler.add(*best);
  return best;
}

} // namespace lanewise
