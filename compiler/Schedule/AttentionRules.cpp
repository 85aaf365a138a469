#include "compiler/Schedule/AttentionRules.h"

#include "templates/Attention/Operands.h"
#include "templates/Mods/AuxTensor.h"

using namespace mlir;

namespace lanewise {
namespace {

class Rules {
public:
  Rules(lw::AttentionOp op, const Target &target, const Overrides &overrides)
      : op(op), target(target), overrides(overrides), tensors(op, target), loads(auxLoadsOf(op)) {}

  /// With `guarded`, the variant may rely on alignment that only a launch can confirm.
  AttentionSchedule choose(StringRef name, bool guarded) const {
    AttentionSchedule schedule{.name = name.str(), .rows = 64, .cols = 64};
    schedule.staged = stagedLoads(guarded);
    if (target.roles)
      choosePipelined(schedule);
    for (auto [key, field] : AttentionSchedule::fields())
      if (const auto forced = overrides.find(key); forced != overrides.end())
        schedule.*field = forced->second;
    if (target.roles && !overrides.contains("query_stages")) {
      schedule.queryStages = 2;
      if (sharedBytes(schedule) > target.sharedBytes)
        schedule.queryStages = 1;
    }
    return schedule;
  }

  LogicalResult check(const AttentionSchedule &s) const {
    auto refuse = [&] { return emitError(op->getLoc(), "schedule: "); };
    const int maxRows = target.roles ? 192 : 512;
    if (s.rows < 1 || s.rows > maxRows || s.rows % target.groupRows != 0)
      return refuse() << "rows must be a multiple of " << target.groupRows << " up to " << maxRows;
    if (s.cols < 1 || s.cols > 256 || s.cols % 16 != 0)
      return refuse() << "cols must be a multiple of 16 up to 256";
    if (std::min({s.stages, s.queryStages, s.auxStages}) < 1 ||
        std::max(s.stages, s.auxStages) > 8 || s.queryStages > 2)
      return refuse() << "stages and aux_stages must be from 1 to 8, and query_stages 1 or 2";
    if (target.roles ? s.loaders != 32 && s.loaders != 128 : s.loaders != 0)
      return refuse() << "loaders must be " << (target.roles ? "32 or 128" : "0 on this target");
    if ((s.overlap || s.baton) && !target.asyncMatmul)
      return refuse() << "overlap and baton need a target whose matmul is asynchronous";
    if (s.baton && (!s.overlap || s.rows == target.groupRows))
      return refuse() << "baton needs overlap, and rows for two groups or more";
    if (sharedBytes(s) > target.sharedBytes)
      return refuse() << "the tiles need " << sharedBytes(s) << " bytes of shared memory, but "
                      << target.name << " has " << target.sharedBytes;
    return success();
  }

private:
  int bytesOfLoad(int index) const { return tile::bytesOf(AuxTensor(loads[index]).storage()); }

  std::vector<int> stagedLoads(bool guarded) const {
    int room = 4; // Bytes a score. More would leave no shared memory for a useful tile.
    std::vector<int> staged;
    for (int i = 0; std::cmp_less(i, loads.size()); ++i)
      if (stagedRun(loads[i], guarded) > 0 && bytesOfLoad(i) <= room) {
        room -= bytesOfLoad(i);
        staged.push_back(i);
      }
    return staged;
  }

  /// Whether the mods hold loaded values in registers beside the scores.
  bool loadsInLoop() const {
    return llvm::any_of(loads, [](lw::AuxLoadOp load) { return variesWith(load, "kv"); });
  }

  /// Three groups leave a thread 160 registers, with few to spare for a mod.
  static bool isSmall(Region &mod) { return llvm::range_size(mod.getOps()) <= 20; }

  void choosePipelined(AttentionSchedule &s) const {
    const bool light = !loadsInLoop();
    s.stages = s.auxStages = 2;
    s.overlap = s.baton = target.asyncMatmul;
    s.loaders = s.staged.empty() && target.boxCopies ? target.lanes : 128;
    s.rows =
        tensors.width <= 64 && light && isSmall(op.getMask()) && isSmall(op.getScore()) ? 192 : 128;
    s.cols = tensors.width <= 192 ? 96 : 80;
    if (tensors.width <= 128)
      s.cols = 128;
    else if (!light)
      s.cols = 64;
    while (s.cols > 16 && sharedBytes(s) > target.sharedBytes)
      s.cols -= 16;
  }

  int64_t sharedBytes(const AttentionSchedule &s) const {
    constexpr int barriers = 1024;
    const int element = tile::bytesOf(tensors.operand);
    auto buffer = [](int rows, int64_t cols, int bytes) {
      return rows * static_cast<int64_t>(llvm::alignTo(cols * bytes, tile::Swizzle::panelBytes));
    };
    int64_t total = barriers + s.queryStages * buffer(s.rows, tensors.depth, element) +
                    s.stages * (buffer(s.cols, tensors.depth, element) +
                                buffer(s.cols, tensors.width, element));
    for (const int index : s.staged)
      total += s.auxStages * buffer(s.rows, s.cols, bytesOfLoad(index));
    return total;
  }

  mutable lw::AttentionOp op;
  const Target &target;
  const Overrides &overrides;
  Operands tensors;
  SmallVector<lw::AuxLoadOp> loads;
};

} // namespace

FailureOr<std::vector<AttentionSchedule>>
scheduleAttention(lw::AttentionOp op, const Target &target, const Overrides &overrides) {
  if (target.halfMatmul && op.getDtype().isF32())
    return emitError(op.getLoc()) << "dtype f32 runs only on the cpu target; " << target.name
                                  << " takes f16 and bf16";
  const Rules rules(op, target, overrides);
  std::vector<AttentionSchedule> variants = {rules.choose("prefill", /*guarded=*/false)};
  if (AttentionSchedule aligned = rules.choose("prefill_aligned", /*guarded=*/true);
      aligned.staged != variants[0].staged)
    variants.insert(variants.begin(), std::move(aligned));
  for (const AttentionSchedule &variant : variants)
    if (failed(rules.check(variant)))
      return failure();
  return variants;
}

} // namespace lanewise
