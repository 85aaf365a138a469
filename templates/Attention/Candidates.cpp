// The schedules that an attention may have, best first.
#include "dialects/Lw/Masks.h"
#include "templates/Attention/Faults.h"
#include "templates/Attention/KeyLists.h"
#include "templates/Kit/Feeds/Loader.h"
#include "templates/Kit/Ir/Settings.h"
#include "templates/Kit/Mods/AuxTensor.h"
#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Schedules/Scheduler.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

using List = std::vector<TileSchedule>;

/// The stages of keys and values that are worth trying.
struct Depths {
  int most, least;
};

class Candidates {
public:
  Candidates(lw::AttentionOp op, const Scheduler &scheduler)
      : op(op), scheduler(scheduler), target(scheduler.target), tensors(op, target),
        sliced(tensors.inSlices(target)), loads(auxLoadsOf(op)) {}

  /// As a schedule's kernel sees them.
  const Operands &operandsOf(const TileSchedule &s) const { return s.swap ? tensors : sliced; }

  /// With `guarded`, the variant may rely on alignment that only a launch can confirm.
  List prefill(StringRef name, bool guarded) const {
    TileSchedule s{{name.str()}, /*rows=*/64, /*cols=*/64};
    s.guard.require(partition == 0, "no partition_size");
    s.ramp = target.roles;
    // A bias by position favours the latest keys. Met last, each tile of them would rescale the
    // sums.
    s.backwards =
        target.roles && !op.getScore().empty() && !op.getScore().getArgument(lw::Kv).use_empty();
    s.staging = scheduler.forcedOr("staging", 1);
    s.waves = scheduler.forcedOr("waves", isDense() ? 0 : tensors.width > 128 ? 2 : 4);
    s.listed = scheduler.forcedOr("tile_lists", wantsLists());
    if (s.staging)
      s.staged = stagedLoads(guarded, s.listed);
    const bool tiled = llvm::all_of(
        s.staged, [&](int index) { return AuxTensor(loads[index]).tmaRowAxis().has_value(); });
    s.auxByTma = guarded && target.tma && !s.planned() && !s.staged.empty() && tiled &&
                 scheduler.forcedOr("aux_boxes", 1);
    if (target.roles)
      pipeline(s);
    List list = withAllRegisters(s);
    llvm::append_range(list, smallerThan(s, "", {s.rows == 192 ? 4 : s.stages, leastStages(s)}));

    // Where nothing else fits, a mask reads its lines where it uses them.
    auto isMaskLine = [](const StagedValue &entry) { return entry.isOfMask() && !entry.isTile(); };
    if (!scheduler.isForced("staging") && llvm::any_of(stagedValues(op, list[0]), isMaskLine)) {
      s.staging = s.auxByTma = 0;
      s.staged.clear();
      llvm::append_range(list, smallerThan(s, "", {s.stages, leastStages(s)}));
    }
    return list;
  }

  /// Tall tiles waste much of a narrow window. Packed with a group's heads, they span few queries.
  List narrowWindow(TileSchedule s) const {
    if (!isTallByDefault(s) || !target.asyncMatmul || !mayHaveNarrowWindow())
      return {};
    s.name = "prefill_window";
    s.cols = 64, s.waves = 1;
    s.guard.require(hasNarrowWindow() && Count(tensors.group()) >= 4 && !isFew(s.rows),
                    "a narrow window, and grouped heads");
    return smallerThan(s, "", {4, 2});
  }

  /// Shorter tiles give more cores a share of a short prompt, and have less padding.
  List shortPrefill(TileSchedule s) const {
    if (!isTallByDefault(s))
      return {};
    s.name = "prefill_short";
    const Condition suits = isDense() ? isFew(s.rows) || padsMuch(s.rows) : isFew(s.rows);
    if (mayHaveNarrowWindow())
      s.guard.require(suits || hasNarrowWindow(), "few tiles of queries, or a narrow window");
    else
      s.guard.require(suits, "few tiles of queries");
    s.tall = 0;
    if (s.isSelfFed(target)) {
      s.cols = 64;
      pipeline(s);
    } else {
      s.rows = s.cols = 128;
    }
    const int least = leastStages(s); // A large first stage delays a short piece.
    return smallerThan(s, "", {s.cols == 128 && tensors.width > 64 ? least : 2, least});
  }

  /// One group of rows, and as many stages as fit: it is bound by memory. It alone takes a fixed
  /// partition, so that a row's bits cannot depend on which variant the batch picks.
  List decode(StringRef name) const {
    const StringRef prefix = ops::attention::decode.prefix;
    TileSchedule s{{name.str()}, /*rows=*/16, /*cols=*/64};
    s.listed = wantsLists();
    s.waves = 16;
    if (target.lanes > 1) {
      s.rows = 64;
      s.cols = tensors.width <= 128 && target.asyncMatmul && !isSlowToCompile() ? 128 : 64;
      s.transposers = transposers();
      s.loaders = target.roles ? 128 - s.transposers : 0;
    }
    List list = smallerThan(
        s, prefix,
        {target.multipliesByWarp() ? 3 : 8, scheduler.isForced(prefix + "cols") ? 1 : 2});
    for (TileSchedule &each : list)
      if (!op->hasAttr(lw::fallbackAttr))
        each.guard.require(partition > 0 || suitsDecode(each.rows),
                           "few queries for their keys, or a partition_size");
    return list;
  }

  /// Decode of so few rows that a matmul would spend most of its time on padding. With the operands
  /// swapped, the keys fill its rows instead. With `mma.sync` one warp takes them, which leaves the
  /// stages more memory. There may be no such variant.
  List narrow() const {
    const StringRef prefix = ops::attention::narrow.prefix;
    const bool swaps = target.swappedAccumulator != nullptr;
    TileSchedule s{{"narrow"}, scheduler.forcedOr(prefix + "rows", swaps ? 8 : target.groupRows)};
    if (!target.roles || tensors.isFp8() || !tensors.geometry.paged() ||
        tensors.width % target.groupRows != 0 || s.rows == 0 || wantsLists())
      return {};
    // A lone warp waits about as long for a narrow tile as for a wide one.
    const bool isDeep = std::max(tensors.depth, tensors.width) > 128;
    s.cols = isDeep || (!swaps && isSlowToCompile()) ? 64 : 128;
    s.loaders = 128, s.swap = swaps, s.waves = 16;
    s.guard.require(partition == 0, "no partition_size");
    s.guard.require(groupRows() <= s.rows,
                    formatv("at most {0} queries and heads share a kv head", s.rows));
    if (!swaps)
      return smallerThan(s, prefix,
                         {tensors.width > 64 ? 2 : 3, scheduler.isForced(prefix + "cols") ? 1 : 2});
    List list;
    addDepths(list, s, prefix, {8, 1});
    return list;
  }

private:
  int transposers() const { return tile::isE4m3(tensors.operand) ? 64 : 0; }

  bool isDense() const { return !tensors.geometry.packed() && !tensors.geometry.paged(); }

  bool isTallByDefault(const TileSchedule &s) const {
    return (s.tall || s.isSelfFed(target) || (isDense() && s.rows == 192)) &&
           !scheduler.isForced("loaders") && !scheduler.isForced("rows") &&
           !scheduler.isForced("cols") && !scheduler.isForced("waves");
  }

  Condition isFew(int rows) const {
    if (!isDense()) // A plan cuts the keys, so only tiles that stay mostly empty matter.
      return Count(tensors.sequences.queryTokens()) * Count(tensors.group()) <=
             Count(tensors.sequences.count()) * (2 * rows);
    return Count(tensors.q.batches()) * Count(tensors.q.heads()) *
               ceilDiv(Count(tensors.q.tokens()), rows) <=
           Count::cores() * 3;
  }

  /// Whether such tiles would have more padding, beside tiles of 128, than their speed makes up
  /// for.
  Condition padsMuch(int rows) const {
    const Count queries(tensors.q.tokens());
    return ceilDiv(queries, rows) * rows >=
           ceilDiv(queries, 128) * (target.asyncMatmul ? 160 : 150);
  }

  static constexpr int narrowSide = 256;
  bool mayHaveNarrowWindow() const {
    const auto stated = dyn_cast_or_null<IntegerAttr>(op.getWindowLeftAttr());
    return op.getWindowLeftAttr() && (!stated || stated.getInt() <= narrowSide);
  }
  Condition hasNarrowWindow() const {
    return Count(*windowSide(op.getWindowLeftAttr())) <= narrowSide;
  }

  /// A dense mask in a dense batch has cells, and its tiles are copied faster than bits are made.
  bool wantsLists() const {
    return op->hasAttr(lw::readsScoresAttr) ? !isDense() : op->hasAttr(lw::intricateAttr);
  }

  /// The rows of one sequence that share a kv head.
  Count groupRows() const { return Count(tensors.group()) * Count(tensors.longestQueries()); }

  Condition suitsDecode(int rows) const {
    const Count keys(tensors.longestKeys()), cores = Count::cores();
    if (!isDense()) // A call so small that its time is one block's is quicker in smaller tiles.
      return groupRows() <= rows ||
             (Count(tensors.sequences.queryTokens()) * Count(tensors.q.heads()) <= cores * 16 &&
              keys <= 512);
    // Its prefill needs no plan but cannot cut keys, and has one head in a tile.
    const Count heads = Count(tensors.q.batches()) * Count(tensors.q.heads());
    return (groupRows() <= rows && (keys > 512 || heads > cores)) ||
           (keys >= 2048 && heads * ceilDiv(Count(tensors.q.tokens()), 128) * 4 <= cores);
  }

  /// With `mma.sync` a wide tile gains more than a second stage does, since K's load runs under V's
  /// matmul, and V's under K's.
  int leastStages(const TileSchedule &s) const {
    return target.multipliesByWarp() && s.transposers == 0 ? 1 : std::min(s.stages, 2);
  }

  /// `mma.sync` is bound by its reads of shared memory, which tall warps halve. They need all the
  /// registers that two warpgroups can have, as do any eight warps past 128 columns of output.
  /// Where roles cannot hand registers over, that leaves none for a producer.
  List withAllRegisters(TileSchedule s) const {
    List list;
    const bool isOverridden =
        llvm::any_of(std::array{"rows", "cols", "tall", "loaders"},
                     [&](const char *name) { return scheduler.isForced(name); });
    const bool isWide = tensors.width > 128;
    // Taller tiles would waste more of a band than they gain.
    const bool mayBeBand = !op.getMask().empty() && !hasOneEdge(op.getMask().front());
    if (!target.tall || isOverridden || mayBeBand || !hasLightMods(s) || loadsInLoop(s) > 0 ||
        tensors.isFp8() ||
        (target.movesRegisters ? isWide || !tmaAlone(s) : tensors.widens(tensors.k)))
      return list;
    s.tall = !isWide, s.rows = isWide ? 128 : 256;
    s.cols = tensors.width > (target.movesRegisters ? 64 : 96) || hasFunctionOfScore() ? 32 : 64;
    s.stages = 2, s.queryStages = 1;
    if (!target.movesRegisters)
      s.loaders = 0;
    scheduler.force(list.emplace_back(s));
    return list;
  }

  /// Narrower tiles, and then shorter ones. A forced width that does not fit is an error.
  List smallerThan(TileSchedule s, StringRef prefix, Depths depths) const {
    List list;
    addDepths(list, s, prefix, depths);
    const int narrowest = s.transposers > 0 ? 32 : 16;
    while (!scheduler.isForced(prefix + "cols") &&
           (s.cols > narrowest || s.rows > target.groupRows)) {
      if (s.cols > narrowest)
        s.cols -= 16;
      else
        s.rows /= 2;
      addDepths(list, s, prefix, depths);
    }
    return list;
  }

  /// Under three groups, a second stage of queries is worth more than a further one of keys.
  void addDepths(List &list, TileSchedule s, StringRef prefix, Depths depths) const {
    const int auxByTma = s.auxByTma; // An override can forbid them, but not make them possible.
    const auto add = [&](int stages, int queryStages) {
      s.stages = stages, s.queryStages = queryStages;
      scheduler.force(list.emplace_back(s), prefix);
      list.back().auxByTma = auxByTma;
    };
    if (!target.roles)
      return add(1, 1);
    for (int stages = depths.most; stages >= depths.least; --stages) {
      add(stages, 2);
      if (s.rows != 192 || stages == depths.least)
        add(stages, 1);
    }
  }

  int bytesOfLoad(int index) const { return tile::bytesOf(AuxTensor(loads[index]).storage()); }

  std::vector<int> stagedLoads(bool guarded, bool listed) const {
    int room = 4; // Bytes a score. More would leave no shared memory for a useful tile.
    std::vector<int> staged;
    for (int i = 0; std::cmp_less(i, loads.size()); ++i)
      if (stagedRun(loads[i], guarded) > 0 && bytesOfLoad(i) <= room &&
          isInLoop(loads[i], listed)) {
        room -= bytesOfLoad(i);
        staged.push_back(i);
      }
    return staged;
  }

  bool isInLoop(lw::AuxLoadOp load, bool listed) const {
    return variesWith(load, "kv") && !(listed && load->getParentRegion() == &op.getMask());
  }

  /// How many loaded values the mods hold in registers beside the scores.
  ptrdiff_t loadsInLoop(const TileSchedule &s) const {
    return llvm::count_if(loads, [&](lw::AuxLoadOp load) { return isInLoop(load, s.listed); });
  }

  size_t stepsOnScore() const {
    return op.getScore().empty() ? 0 : opsOn(op.getScore().front(), lw::Score).size();
  }

  /// Other than tanh, which is one instruction.
  bool hasFunctionOfScore() const {
    return !op.getScore().empty() &&
           llvm::any_of(opsOn(op.getScore().front(), lw::Score), [](Operation *each) {
             return isa<math::MathDialect>(each->getDialect()) && !isa<math::TanhOp>(each);
           });
  }

  /// Whether the mods have much code that is repeated for each of a thread's scores.
  bool isSlowToCompile() const {
    return hasFunctionOfScore() || op->hasAttr(lw::intricateAttr) || op->hasAttr(lw::assumesAttr) ||
           op->hasAttr(lw::fallbackAttr);
  }

  /// Three groups leave a thread 160 registers, with few to spare for a mod.
  static bool isSmall(Region &mod) { return llvm::range_size(mod.getOps()) <= 20; }

  /// Whether one warp can bring K, V and the aux tiles, since it only starts the copy engine.
  bool tmaAlone(const TileSchedule &s) const {
    return target.tma && (s.staged.empty() || s.auxByTma) &&
           (!tensors.geometry.paged() || (tensors.geometry.pagesSuitTiles(128) &&
                                          scheduler.forcedOr("loaders", 0) <= target.lanes)) &&
           !tensors.widens(tensors.k);
  }

  /// Whether a consumer holds little but its scores and sums.
  bool hasLightMods(const TileSchedule &s) const {
    return !s.listed && !op.getDropout() && isSmall(op.getMask()) && isSmall(op.getScore());
  }

  /// Three groups leave a consumer 160 registers and the producer 32.
  bool suitsThreeGroups(const TileSchedule &s) const {
    // Past 64 columns of output they take narrow tiles, which do not suit a long mod.
    const int widest = scheduler.isForced("cols") || hasFunctionOfScore() ? 64 : 128;
    if (!target.asyncMatmul || !tmaAlone(s) || !hasLightMods(s) || tensors.width > widest)
      return false;
    if (tensors.isFp8()) // Its softmax is too long for two groups to hide, whatever the mods load.
      return s.staged.empty();
    if (isDense()) // Each row is a query of its own, so tall tiles fit short documents badly.
      return loadsInLoop(s) == 0 &&
             llvm::none_of(op.getMask().getOps<lw::AuxLoadOp>(),
                           [](lw::AuxLoadOp load) { return variesWith(load, "q"); });
    const SmallVector<StagedValue> staged = stagedValues(op, s);
    const ptrdiff_t varying = loadsInLoop(s);
    const bool lone = varying == 1 && staged.size() == 1 && areOfMask(staged);
    return (varying == 0 || lone) && tensors.width > 64 && tensors.depth <= 128;
  }

  int colsFor(const TileSchedule &s) const {
    if (tensors.isFp8())
      return s.rows < 192 && sliced.width > 64 &&
                     (!target.asyncMatmul || loadsInLoop(s) > 0 || stepsOnScore() > 16)
                 ? 64
                 : 128;
    if ((tensors.width > 128 && loadsInLoop(s) > 0) || op.getDropout())
      return 64;
    if (tensors.width > 128) // A gathering producer has a cost for each tile.
      return tensors.width <= 192 ? 96 : tmaAlone(s) ? 64 : 80;
    if (s.rows < 192) // A long mod's steps need registers too.
      return tensors.width > 64 && stepsOnScore() > 16 ? 96 : 128;
    if (tensors.width > 64)
      return 64;
    return hasFunctionOfScore() ? 96 : 128;
  }

  void pipeline(TileSchedule &s) const {
    s.stages = s.auxStages = 2;
    s.pingPong = target.asyncMatmul;
    s.overlap = target.asyncMatmul && !tensors.isFp8();
    s.transposers = transposers();
    if (s.transposers > 0 && target.asyncMatmul && sliced.slices % 2 == 0)
      s.slices = 2;
    s.loaders = tmaAlone(s) ? target.lanes : 128 - s.transposers;
    if (!target.movesRegisters) { // Every thread then has 168 registers, or with 64 rows 255.
      const int sums = tensors.isFp8() ? 2 * sliced.width : tensors.width;
      s.rows = tensors.depth <= 192 && sums <= 128 && s.staged.empty() ? 128 : 64;
      if (sums <= 64 && !tensors.isFp8() && op.getScore().empty() && loads.empty() &&
          isSmall(op.getMask()) && !op.getDropout() && !s.listed)
        s.cols = 96;
      return;
    }
    s.rows = scheduler.forcedOr("rows", suitsThreeGroups(s) ? 192 : 128);
    s.cols = colsFor(s);
    if (tmaAlone(s) && !tensors.geometry.pagesSuitTiles(s.cols))
      s.cols = 64;
  }

  mutable lw::AttentionOp op;
  const Scheduler &scheduler;
  const Target &target;
  Operands tensors, sliced;
  SmallVector<lw::AuxLoadOp> loads;
  Count partition = Count::scalar("partition_size");
};

} // namespace

LogicalResult lw::AttentionOp::schedule(Scheduler &scheduler) {
  if (failed(scheduler.allow<TileSchedule>(ops::attention::form.ownFields)) ||
      failed(scheduler.requireMatmul(getDtype())))
    return failure();
  if (getKeyBlock())
    return scheduleKeyLists(*this, scheduler);
  const Candidates candidates(*this, scheduler);
  const auto isWrong = [&](const TileSchedule &s) {
    return faultOf(s, *this, candidates.operandsOf(s), scheduler.target);
  };
  const auto sketch = [&](KernelBuilder &k, const TileSchedule &s) {
    const Operands &tensors = candidates.operandsOf(s);
    const SmallVector<StagedValue> staged = stagedValues(*this, s);
    const Loader loader(k, tensors, s, staged);
    for (const Input input : {Input::Query, Input::Keys, Input::Values})
      loader.allocate(input);
    const Vals aux = loader.allocate(Input::Aux);
    if (s.transposers > 0)
      loader.allocateTransposed();
    if (s.swap) { // The lowering keeps the weights, and the warps' shares of a vote and two sums.
      k.alloc(1, s.rows, s.cols, tensors.operand);
      k.alloc(3, s.rows, k.target.lanes, k.getF32Type());
      return 0;
    }
    // A consumer holds the output, a tile's scores and aux values, and the weights of the one
    // before.
    for (int sums = s.slices; sums > 0; --sums)
      k.fill(k.tileType(s.rows, tensors.width), 0);
    const Val scores = k.fill(k.tileType(s.rows, s.cols), 0);
    if (!tile::isE4m3(tensors.operand)) // Those weights replace the scores, and a tile's sums them.
      k.convert(scores, tensors.operand);
    for (const auto &[entry, buffer] : llvm::zip_equal(staged, aux))
      if (entry.isTile())
        k.load(buffer);
    return splitRegisters(s, k.target, /*sweeps=*/false).consumer;
  };

  List chosen;
  // Puts the best of `list` first, unless that is empty or `spare` holds for its best.
  const auto prepend = [&](const List &list,
                           function_ref<bool(const TileSchedule &)> spare = nullptr) {
    if (list.empty())
      return true;
    const FailureOr<TileSchedule> best = scheduler.choose<TileSchedule>(list, isWrong, sketch);
    if (succeeded(best) && !(spare && spare(*best)))
      chosen.insert(chosen.begin(), *best);
    return succeeded(best);
  };
  const auto gainsNothing = [&](const TileSchedule &s) {
    return s.staged == chosen.back().staged && !s.auxByTma;
  };
  // One variant serves all the launches that break what the others assume.
  const bool found =
      (*this)->hasAttr(lw::fallbackAttr)
          ? prepend(getDropout() ? candidates.prefill("prefill_wide", /*guarded=*/false)
                                 : candidates.decode("wide"))
          : prepend(candidates.prefill("prefill", /*guarded=*/false)) &&
                prepend(candidates.prefill("prefill_aligned", /*guarded=*/true), gainsNothing) &&
                prepend(candidates.shortPrefill(chosen.back())) &&
                prepend(candidates.narrowWindow(chosen.back())) &&
                (getDropout() ||
                 (prepend(candidates.decode("decode")) && prepend(candidates.narrow())));
  if (!found)
    return failure();
  for (TileSchedule &variant : chosen) {
    if (const auto assumed = (*this)->getAttrOfType<StringAttr>(lw::assumesAttr))
      variant.guard.require(Condition(assumed.str()), "the mods' integers fit 32 bits");
    scheduler.add(variant);
  }
  return success();
}

} // namespace lanewise
