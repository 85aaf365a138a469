#include "templates/SparseMla/Schedule.h"

#include "templates/Kit/Schedules/Scheduler.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

std::string faultOf(const MlaSchedule &s, const Target &target) {
  if (s.rows < target.groupRows || lw::planHeads % s.rows != 0)
    return llvm::formatv("rows must be a power of two from {0} to {1}", target.groupRows,
                         lw::planHeads);
  if (s.cols < 1 || s.cols > 128 || s.cols % 16 != 0)
    return "cols must be a multiple of 16 up to 128";
  if (!target.roles && (s.stages != 1 || s.weightStages != 1 || s.overlap))
    return "only rows and cols can be set on this target";
  if (target.roles && (s.stages < 2 || s.stages > 8 || s.weightStages < 1 || s.weightStages > 4))
    return "stages must be from 2 to 8, and weight_stages from 1 to 4";
  return "";
}

} // namespace

ArrayRef<Field<MlaSchedule>> MlaSchedule::fields() {
  using S = MlaSchedule;
  static const std::vector<Field<S>> table = {{"rows", &S::rows},
                                              {"cols", &S::cols},
                                              {"stages", &S::stages},
                                              {"weight_stages", &S::weightStages},
                                              {"overlap", &S::overlap}};
  return table;
}

std::string MlaSchedule::describe() const {
  std::string text = llvm::formatv("tile {0}x{1}", rows, cols);
  if (stages > 1)
    text += llvm::formatv(", {0} latent stages, {1} weight stages", stages, weightStages);
  return text + (overlap ? ", softmax under the previous matmul" : "") + ", planned in ranges";
}

MlaBuffers::MlaBuffers(KernelBuilder &k, lw::SparseMlaOp op, const MlaSchedule &schedule) {
  const Type operand = k.target.halfMatmul ? op.getDtype() : k.getF32Type();
  const int cols = static_cast<int>(op.getHeadDim());
  query = k.alloc(1, schedule.rows, cols, operand);
  latents = k.alloc(schedule.stages, schedule.cols, cols, operand);
  if (k.target.roles) {
    weights = k.alloc(schedule.weightStages, schedule.rows, schedule.cols, operand);
    factors = k.alloc(schedule.weightStages, schedule.rows, 1, k.getF32Type());
  }
}

LogicalResult lw::SparseMlaOp::schedule(Scheduler &scheduler) {
  const Target &target = scheduler.target;
  if (failed(scheduler.allow<MlaSchedule>()) || failed(scheduler.requireMatmul(getDtype())))
    return failure();
  // A stage is held from its scores to its sums, so with only two the loads are not hidden.
  std::vector<MlaSchedule> list = {
      {{"mla"}, 64, 3, 2, 1}, {{"mla"}, 48, 3, 2, 1}, {{"mla"}, 64, 2, 1, 0}};
  if (target.lanes == 1)
    list = {{{"mla"}, 64}};
  else if (!target.roles)
    list = {{{"mla"}, 32, 1, 1, 0, 32}, {{"mla"}, 16, 1, 1, 0, 32}};
  else if (!target.asyncMatmul) // A larger block would leave the sums too few registers.
    list = {getHeadDim() >= 512 ? MlaSchedule{{"mla"}, 16, 6, 2, 0, 32}
                                : MlaSchedule{{"mla"}, 32, 3, 2, 0, 32},
            {{"mla"}, 16, 3, 2, 0, 32},
            {{"mla"}, 16, 3, 1, 0, 32}};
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
