// Which kernels a launch runs.
#include "dialects/Tile/Launch.h"
#include "templates/Kit/Schedules/Scheduler.h"
#include "templates/Scan/Kernels.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr llvm::StringLiteral stepsName = "steps";
/// Up to so many tokens a row, the state's own traffic outweighs a token's arithmetic.
constexpr int fewTokens = 8;

std::string faultOf(const ScanSchedule &s) {
  if (std::min(s.stages, s.gradientStages) < 1 || std::max(s.stages, s.gradientStages) > 8)
    return "stages and gradient_stages must be from 1 to 8";
  if (std::min(s.residents, s.gradientResidents) < 1 ||
      std::max(s.residents, s.gradientResidents) > 2)
    return "residents and gradient_residents must be 1 or 2";
  if (s.preparers < 1 || s.preparers > 4)
    return "preparers must be from 1 to 4";
  return s.segments < 0 || s.segments > 64 ? "segments must be from 0 to 64" : "";
}

LogicalResult addChunks(Scheduler &scheduler, const Scan &scan) {
  const Target &target = scheduler.target;
  if (failed(scheduler.requireMatmul(scan.dtype)))
    return failure();
  // Two blocks on a core hide each other's waits, if their states leave them the registers.
  std::vector<ScanSchedule> list;
  if (target.asyncMatmul && scan.depth <= 2 * chunkSize)
    list.push_back({{"chunks"}, 2, 2});
  for (int stages = target.roles ? 3 : 1; stages > 0; --stages)
    list.push_back({{"chunks"}, stages});
  for (ScanSchedule &candidate : list) {
    candidate.preparers = scan.normalises ? 3 : 4; // As many as then spill nothing.
    if (target.asyncMatmul) {
      candidate.gradientResidents = scan.byChannel ? 1 : 2;
      candidate.gradientStages = scan.byChannel ? 5 : 3;
    } else if (target.roles) {
      candidate.gradientStages = scan.byChannel || scan.delta ? 1 : 2;
    }
    // Joining segments takes a buffer that is the square of the keys' channels.
    if (scan.delta && scan.depth * scan.depth * tile::bytesOf(scan.operand) >= target.sharedBytes)
      candidate.segments = 1;
    scheduler.force(candidate);
  }
  const FailureOr<ScanSchedule> best =
      scheduler.choose<ScanSchedule>(list, faultOf, [&](KernelBuilder &k, const ScanSchedule &s) {
        for (int block = 0; block < s.residents; ++block)
          sketchCarry(k, scan, s);
        return 0;
      });
  if (succeeded(best))
    scheduler.add(*best);
  return best;
}

void describeChunks(ModuleOp variant, const Scan &scan, const ScanSchedule &schedule) {
  std::string text = llvm::formatv("chunks of {0} tokens, state in slices of {1}x{2}", chunkSize,
                                   scan.keyDim, scan.valueWidth);
  if (scan.target.roles)
    text += llvm::formatv(", {0} stages, {1} blocks a core", schedule.stages, schedule.residents);
  tile::launch::setOnVariant(variant, "1", scanWorkspaceBytes(scan, schedule), text);
}

} // namespace

ArrayRef<Field<ScanSchedule>> ScanSchedule::fields() {
  using S = ScanSchedule;
  static const std::vector<Field<S>> table = {{"stages", &S::stages},
                                              {"residents", &S::residents},
                                              {"segments", &S::segments},
                                              {"preparers", &S::preparers},
                                              {"gradient_stages", &S::gradientStages},
                                              {"gradient_residents", &S::gradientResidents}};
  return table;
}

LogicalResult lw::ScanOp::schedule(Scheduler &scheduler) {
  if (failed(scheduler.allow<ScanSchedule>()))
    return failure();
  const Scan scan(*this, scheduler.target);
  ScanSchedule steps{{stepsName.str()}};
  steps.guard.require(Condition::given("num_accepted_tokens") ||
                          Count("v.size[0] * " + scan.tokens) <= Count(scan.rows) * fewTokens,
                      "few tokens a row, or speculative ones");
  scheduler.add(steps);
  return addChunks(scheduler, scan);
}

LogicalResult lw::ScanBackwardOp::schedule(Scheduler &scheduler) {
  if (failed(scheduler.allow<ScanSchedule>()))
    return failure();
  return addChunks(scheduler, Scan(*this, scheduler.target));
}

void lw::ScanOp::buildVariant(ModuleOp variant, DictionaryAttr schedule, const Target &target) {
  const Scan scan(*this, target);
  const auto chosen = scheduleFrom<ScanSchedule>(schedule);
  buildScanCheck(variant, scan);
  buildScanClear(variant, scan);
  if (chosen.name == stepsName) {
    buildScanSteps(variant, scan);
    return tile::launch::setOnVariant(variant, chosen.guard.formula(), "0", "a token at a time");
  }
  buildChunkPreparation(variant, scan, chosen);
  buildCarry(variant, scan, chosen, Direction::Forward);
  describeChunks(variant, scan, chosen);
}

void lw::ScanBackwardOp::buildVariant(ModuleOp variant, DictionaryAttr schedule,
                                      const Target &target) {
  const Scan scan(*this, target);
  const auto chosen = scheduleFrom<ScanSchedule>(schedule);
  SmallVector<AuxOp> learnt;
  for (const auto name : getLearnt().getAsRange<FlatSymbolRefAttr>())
    learnt.push_back(SymbolTable::lookupNearestSymbolFrom<AuxOp>((*this)->getParentOp(), name));
  buildScanCheck(variant, scan);
  buildScanClear(variant, scan, learnt);
  buildChunkPreparation(variant, scan, chosen);
  buildCarry(variant, scan, chosen, Direction::Forward);
  buildCarry(variant, scan, chosen, Direction::Reverse);
  buildChunkGradients(variant, scan, chosen);
  buildGroupSums(variant, scan);
  describeChunks(variant, scan, chosen);
}

} // namespace lanewise
