#include "templates/Attention/Candidates.h"

#include "templates/Kit/Addressing/Operands.h"
#include "templates/Kit/Mods/Staging.h"
#include "templates/Kit/Mods/AuxTensor.h"
#include "templates/Kit/Mods/Forms.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

class Rules {
public:
  Rules(lw::AttentionOp op, const Target &target, const Overrides &overrides)
      : op(op), target(target), overrides(overrides), tensors(op, target), loads(auxLoadsOf(op)) {}

  /// With `guarded`, the variant may rely on alignment that only a launch can confirm.
  TileSchedule prefill(StringRef name, bool guarded) const {
    TileSchedule s{
        .name = name.str(), .guard = "partition_size.value == 0", .rows = 64, .cols = 64};
    s.shortTanh = s.ramp = target.roles;
    // A bias by position favours the latest keys. Met last, each tile of them would rescale the
    // sums.
    s.backwards =
        target.roles && !op.getScore().empty() && !op.getScore().getArgument(lw::Kv).use_empty();
    s.staging = forcedOr(overrides, "staging", 1);
    s.waves = forcedOr(overrides, "waves", isDense() ? 0 : 4);
    if (s.staging)
      s.staged = stagedLoads(guarded);
    const bool boxable = llvm::all_of(
        s.staged, [&](int index) { return AuxTensor(loads[index]).boxRowAxis().has_value(); });
    s.auxBoxes = guarded && target.boxCopies && !s.planned() && !s.staged.empty() && boxable &&
                 forcedOr(overrides, "aux_boxes", 1);
    if (target.roles)
      choosePipelined(s);
    else if (target.lanes > 1)
      shrinkToFit(s);
    finish(s, "");
    yieldToOverrides(s);
    return s;
  }

  /// One group of rows, and as many stages as fit: it is bound by memory. It alone takes a fixed
  /// partition, so that a row's bits cannot depend on which variant the batch picks.
  TileSchedule decode() const {
    TileSchedule s{.name = "decode", .rows = 16, .cols = 64, .waves = 16};
    if (target.lanes > 1) {
      s.rows = 64;
      // A function's code is repeated for each of a thread's scores, and is slow to compile.
      s.cols = tensors.width <= 128 && target.asyncMatmul && !hasFunctionOfScore() ? 128 : 64;
      s.loaders = target.roles ? 128 : 0;
      s.stages = target.roles ? 2 : 1;
      shrinkToFit(s);
    }
    finishWithDeepStages(s, decodePrefix);

    Formula suits = formatv("{0} * {1} <= {2}", tensors.group(), tensors.longestQueries(), s.rows);
    if (!isDense()) // A call so small that its time is one block's is quicker in smaller tiles.
      suits = formatv("{0} || {1} * {2} <= cores * 16 && {3} <= 512", suits,
                      tensors.sequences.queryTokens(), tensors.q.heads(), tensors.longestKeys());
    if (isDense()) { // Its prefill needs no plan but cannot cut keys, and has one head in a tile.
      const Formula heads = tensors.q.batches() + " * " + tensors.q.heads();
      suits = formatv("{0} && ({1} > 512 || {2} > cores) || {1} >= 2048 && {2} * ceildiv({3}, 128) "
                      "* 4 <= cores",
                      suits, tensors.longestKeys(), heads, tensors.q.tokens());
    }
    s.guard = "(partition_size.value > 0 || " + suits + ")";
    return s;
  }

  /// Decode of so few rows that a matmul would spend most of its time on padding. With the operands
  /// swapped, the keys fill its rows instead.
  std::optional<TileSchedule> narrow() const {
    if (!target.swappedAccumulator || !tensors.geometry.paged() ||
        tensors.width % target.groupRows != 0)
      return std::nullopt;
    TileSchedule s{.name = "narrow", .rows = 8, .loaders = 128, .swap = 1, .waves = 16};
    s.cols = std::max(tensors.depth, tensors.width) <= 128 ? 128 : 64;
    finishWithDeepStages(s, narrowPrefix);
    if (s.rows == 0)
      return std::nullopt;
    s.guard = formatv("(partition_size.value == 0 && {0} * {1} <= {2})", tensors.group(),
                      tensors.longestQueries(), s.rows);
    return s;
  }

  LogicalResult check(const TileSchedule &s) const {
    auto refuse = [&] { return emitError(op->getLoc(), "schedule: "); };
    const int maxRows = target.lanes > 1 ? 192 : 512;
    if (s.swap && (s.name != "narrow" || s.overlap))
      return refuse() << "swap is for the narrow variant, without overlap";
    if (s.swap && ((s.rows != 8 && s.rows != 16) || s.cols % target.groupRows != 0))
      return refuse() << "with swap, rows must be 8 or 16, and cols a multiple of "
                      << target.groupRows;
    if (!s.swap && (s.rows < 1 || s.rows > maxRows || s.rows % target.groupRows != 0))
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
    if (s.ramp && (!target.roles || s.swap))
      return refuse() << "ramp needs an NVIDIA target, and no swap";
    if (s.waves > 64 || (!s.planned() && (!isDense() || s.name == "decode")))
      return refuse() << "waves must be from 1 to 64, or 0 for dense prefill";
    if (!fits(s))
      return refuse() << "the tiles need " << sharedBytes(s) << " bytes of shared memory, but "
                      << target.name << " has " << target.sharedBytes;
    return success();
  }

private:
  bool isDense() const { return !tensors.geometry.packed() && !tensors.geometry.paged(); }

  void finish(TileSchedule &s, StringRef prefix) const {
    const int auxBoxes = s.auxBoxes; // An override can forbid them, but not make them possible.
    applyOverrides(s, overrides, prefix.str());
    s.auxBoxes = auxBoxes;
    if (target.roles && !overrides.contains((prefix + "query_stages").str()))
      growToFit(s, s.queryStages, 2);
  }

  void finishWithDeepStages(TileSchedule &s, StringRef prefix) const {
    applyOverrides(s, overrides, prefix.str());
    if (target.roles)
      growToFit(s, s.stages, 8);
    finish(s, prefix);
  }

  /// Where overrides leave too little shared memory, the fields that have none give way.
  void yieldToOverrides(TileSchedule &s) const {
    if (!overrides.contains("cols"))
      narrowToFit(s);
    auto isMaskLine = [](const StagedValue &entry) { return entry.isOfMask() && !entry.isTile(); };
    if (!overrides.contains("staging") && !fits(s) &&
        llvm::any_of(stagedValues(op, s), isMaskLine)) {
      s.staging = s.auxBoxes = 0;
      s.staged.clear();
    }
  }

  bool fits(const TileSchedule &s) const { return sharedBytes(s) <= target.sharedBytes; }

  void growToFit(TileSchedule &s, int &field, int most) const {
    field = most;
    while (field > 1 && !fits(s))
      --field;
  }

  void narrowToFit(TileSchedule &s) const {
    while (s.cols > 16 && !fits(s))
      s.cols -= 16;
  }

  void shrinkToFit(TileSchedule &s) const {
    narrowToFit(s);
    while (s.rows > target.groupRows && !fits(s))
      s.rows /= 2;
  }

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

  /// How many loaded values the mods hold in registers beside the scores.
  ptrdiff_t loadsInLoop() const {
    return llvm::count_if(loads, [](lw::AuxLoadOp load) { return variesWith(load, "kv"); });
  }

  bool hasFunctionOfScore() const {
    return !op.getScore().empty() &&
           llvm::any_of(opsOnScore(op.getScore().front()),
                        [](Operation *each) { return isa<math::MathDialect>(each->getDialect()); });
  }

  /// Three groups leave a thread 160 registers, with few to spare for a mod.
  static bool isSmall(Region &mod) { return llvm::range_size(mod.getOps()) <= 20; }

  /// Whether one warp can bring K, V and the aux tiles, since it only starts the copy engine.
  bool boxesAlone(const TileSchedule &s) const {
    return target.boxCopies && (s.staged.empty() || s.auxBoxes) && !tensors.geometry.paged() &&
           !tensors.geometry.quantised();
  }

  /// Three groups leave a consumer 160 registers and the producer 32.
  bool suitsThreeGroups(const TileSchedule &s) const {
    // Past 64 columns of output they take narrow tiles, which do not suit a long mod.
    const int widest = overrides.contains("cols") || hasFunctionOfScore() ? 64 : 128;
    if (!boxesAlone(s) || tensors.width > widest || !isSmall(op.getMask()) ||
        !isSmall(op.getScore()))
      return false;
    if (isDense()) // Each row is a query of its own, so tall tiles fit short documents badly.
      return loadsInLoop() == 0 &&
             llvm::none_of(op.getMask().getOps<lw::AuxLoadOp>(),
                           [](lw::AuxLoadOp load) { return variesWith(load, "q"); });
    const SmallVector<StagedValue> staged = stagedValues(op, s);
    const ptrdiff_t varying = loadsInLoop();
    const bool lone = varying == 1 && staged.size() == 1 && areOfMask(staged);
    return (varying == 0 || lone) && tensors.width > 64 && tensors.depth <= 128;
  }

  int colsFor(const TileSchedule &s) const {
    if (tensors.width > 128)
      return tensors.width <= 192 && loadsInLoop() == 0 ? 96 : 64;
    if (s.rows < 192)
      return 128;
    if (tensors.width > 64)
      return 64;
    return hasFunctionOfScore() ? 96 : 128;
  }

  void choosePipelined(TileSchedule &s) const {
    s.stages = s.auxStages = 2;
    s.overlap = s.baton = target.asyncMatmul;
    s.loaders = boxesAlone(s) ? target.lanes : 128;
    if (!target.movesRegisters) { // Every thread then has 168 registers, or with 64 rows 255.
      s.rows = std::max(tensors.depth, tensors.width) <= 128 && s.staged.empty() ? 128 : 64;
      return shrinkToFit(s);
    }
    s.rows = forcedOr(overrides, "rows", suitsThreeGroups(s) ? 192 : 128);
    s.cols = colsFor(s);
    shrinkToFit(s);
    s.cols = forcedOr(overrides, "cols", s.cols);
    if (s.rows == 192) { // A second stage of queries is worth more than a fourth of keys.
      s.queryStages = forcedOr(overrides, "query_stages", 2);
      growToFit(s, s.stages, 4);
      s.stages = std::max(s.stages, 2);
    }
  }

  int64_t sharedBytes(const TileSchedule &s) const {
    constexpr int barriers = 1024;
    const int element = tile::bytesOf(tensors.operand);
    auto buffer = [](int rows, int64_t cols, int bytes) {
      return rows * static_cast<int64_t>(llvm::alignTo(cols * bytes, tile::Swizzle::panelBytes));
    };
    int64_t total = barriers + s.queryStages * buffer(s.rows, tensors.depth, element) +
                    s.stages * (buffer(s.cols, tensors.depth, element) +
                                buffer(s.cols, tensors.width, element));
    for (const StagedValue &entry : stagedValues(op, s)) {
      const auto [rows, cols] = entry.shape(s);
      total += cols == 1 ? static_cast<int64_t>(llvm::alignTo(
                               s.auxStages * rows * tile::bytesOf(entry.storage()), 1024))
                         : s.auxStages * buffer(rows, cols, tile::bytesOf(entry.storage()));
    }
    if (s.swap) // The weights, and the warps' shares of a vote and two reductions.
      total += buffer(s.rows, s.cols, element) + 3 * buffer(s.rows, target.lanes, 4);
    return total;
  }

  mutable lw::AttentionOp op;
  const Target &target;
  const Overrides &overrides;
  Operands tensors;
  SmallVector<lw::AuxLoadOp> loads;
};

} // namespace

LogicalResult checkMatmulDtype(Operation *op, Type dtype, const Target &target) {
  if (target.halfMatmul && dtype.isF32())
    return emitError(op->getLoc())
           << "dtype f32 runs only on the cpu target; " << target.name << " takes f16 and bf16";
  return success();
}

FailureOr<std::vector<TileSchedule>>
scheduleAttention(lw::AttentionOp op, const Target &target, const Overrides &overrides) {
  if (failed(checkMatmulDtype(op, op.getDtype(), target)))
    return failure();
  const Rules rules(op, target, overrides);
  std::vector<TileSchedule> variants = {rules.prefill("prefill", /*guarded=*/false)};
  if (TileSchedule aligned = rules.prefill("prefill_aligned", /*guarded=*/true);
      aligned.staged != variants[0].staged || aligned.auxBoxes)
    variants.insert(variants.begin(), std::move(aligned));
  variants.insert(variants.begin(), rules.decode());
  if (std::optional<TileSchedule> narrow = rules.narrow())
    variants.insert(variants.begin(), std::move(*narrow));
  for (const TileSchedule &variant : variants)
    if (failed(rules.check(variant)))
      return failure();
  return variants;
}

} // namespace lanewise
