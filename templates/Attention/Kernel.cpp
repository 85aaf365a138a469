// The attention kernel: each piece of work is a tile of queries, which meets its live tiles of keys
// one at a time under an online softmax.

#include "templates/Attention/KeyLists.h"
#include "templates/Attention/Output.h"
#include "templates/Attention/Scores.h"
#include "templates/Kit/Softmax/Dropout.h"

#include "dialects/Tile/Launch.h"
#include "templates/Kit/Feeds/Feed.h"
#include "templates/Kit/Masks/MaskAids.h"
#include "templates/Kit/Masks/MaskBits.h"
#include "templates/Kit/Merging/Results.h"
#include "templates/Kit/Mods/AuxTensor.h"
#include "templates/Kit/Mods/ScoreMod.h"
#include "templates/Kit/Planning/DenseOrder.h"
#include "templates/Kit/Planning/PlannedOrder.h"
#include "templates/Kit/Planning/SlicedOrder.h"
#include "templates/Kit/Softmax/OnlineSoftmax.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The computation of one piece of work.
class Attend {
public:
  Attend(KernelBuilder &k, lw::AttentionOp op, const Operands &tensors,
         const TileSchedule &schedule, ArrayRef<StagedValue> staged, Feed &feed, const Work &work)
      : k(k), tensors(tensors), schedule(schedule), feed(feed), work(work),
        maskAloneStages(areOfMask(staged)), hasScoreMod(!op.getScore().empty()),
        scaling(scalingOf(k, op, tensors, work, /*mayFold=*/true)),
        scoreType(k.tileType(schedule.rows, schedule.cols)),
        scoreMod(ScoreMod::create(k, op, work, schedule, staged, scaling)),
        softmax(k, scoreType, scoreMod->scaleLeft(), tile::isE4m3(tensors.operand)),
        descales(tensors.isFp8() ? std::make_unique<Descales>(k, op, tensors, work, scoreType)
                                 : nullptr),
        out(k, tensors, schedule, descales.get()), hasBits(k.flag(false)) {
    if (op.getDropout())
      dropout.emplace(k, op.getDropoutAttr(), work.batch);
    if (schedule.listed) {
      list.emplace(*MaskAids(op, schedule, k.target).list);
      bits.emplace(k, op.getMask(), work, scoreType);
    } else if (!op.getMask().empty()) {
      maskMod.emplace(k, op.getMask(), work, scoreType, staged);
    }
  }

  /// Groups that ran in step would all want the same unit at once. In FP8 the baton spreads them
  /// out: each holds it for about its share of a tile's time, until it has the row maxima.
  void oneTileAtATime() {
    const Val query = feed.take(Input::Query)[0];
    Var more = k.flag(true), lost = k.flag(false);
    k.loop([&] { return more; },
           [&] {
             const KvTile tile = nextTile();
             const Val factors = descales ? descales->ofScores(tile.begin) : Val();
             const bool early = schedule.groups(k.target) < 3;
             if (early)
               pingPong(tile::PingPongStep::Take);
             const Val products = k.wait(startScores(query));
             if (!early)
               pingPong(tile::PingPongStep::Take);
             addValues(weigh(scoresOf(products, tile, factors), tile.begin,
                             [&] { pingPong(tile::PingPongStep::Pass); }),
                       tile.begin);
             more = tile.more, lost = tile.lost;
           });
    out.finish();
    softmax.poisonIf(lost);
  }

  /// A tile's keys are multiplied together with the values of the tile before, under which its mods
  /// run. The loop starts at the mods, so that they are built only once.
  void overlapped() {
    const Val query = feed.take(Input::Query)[0];
    const KvTile first = nextTile();
    Var begin = first.begin, full = first.full, more = first.more, lost = first.lost;
    Var products = k.wait(startScores(query));
    Var summing = k.flag(false);
    Var &sums = out.slices[0];
    const Vals last = k.loopAndAHalf(
        [&] {
          const Scores scores = scoresOf(products, {begin, full, more});
          sums = k.wait(sums);
          feed.releaseIf(Input::Values, summing);
          return Vals{more, weigh(scores, begin)};
        },
        [&](const Vals &weights) {
          const KvTile tile = nextTile();
          pingPong(tile::PingPongStep::Take);
          const Val next = startScores(query);
          sums = out.start(weights[0], feed.take(Input::Values)[0]);
          pingPong(tile::PingPongStep::Pass);
          products = k.wait(next, 1);
          begin = tile.begin, full = tile.full, more = tile.more, lost = tile.lost;
          summing = k.flag(true);
        });
    addValues(last[0], begin);
    softmax.poisonIf(lost);
  }

  /// A sequence whose lengths are at fault has no keys, so only work with no tile need look.
  void withNoTile() {
    if (k.target.synchronous)
      return;
    ContentCheck check(k);
    tensors.sequences.at(check, work.batch);
    softmax.poisonIf(!check.passes());
  }

  /// `planner` is null where nothing is cut.
  void store(const Planner *planner) {
    if (dropout)
      out.multiply(dropout->gain);
    storeResults(
        k, tensors, [&](const Val &index) { return planner->part(k, index); },
        sliceOf(work, schedule, 0), softmax, Vals(out.slices.begin(), out.slices.end()));
  }

private:
  /// Bits that a list has are on their way while the tile's keys are multiplied.
  KvTile nextTile() {
    const KvTile tile = feed.nextTile();
    if (list) {
      hasBits = tile.slot >= 0;
      k.when(hasBits, [&] { bits->read(list->bitsAt(k, tile.slot)); });
    }
    return tile;
  }

  Val startScores(const Val &query) { return k.matmulTransposed(query, feed.take(Input::Keys)[0]); }

  void addValues(const Val &weights, const Val &begin) {
    const Val gain = out.gainAt(begin);
    for (int slice = 0; slice < schedule.slices; ++slice) {
      out.add(slice, k.wait(out.start(weights, feed.take(Input::Values)[0])), gain);
      release(Input::Values);
      if (slice + 1 < schedule.slices) // Or the sum would sink past the next matmul, and spill.
        out.slices[slice] = k.wait(out.slices[slice]);
    }
  }

  void release(Input input) { feed.releaseIf(input, k.flag(true)); }

  void pingPong(tile::PingPongStep step) {
    if (schedule.pingPong)
      k.make<tile::PingPongOp>(step);
  }

  Val weigh(const Scores &scores, const Val &begin, Emitter::Body beforeShrinking = nullptr) {
    const Val weights = softmax.absorb(scores, tensors.operand, [&](const Val &factors) {
      if (beforeShrinking)
        beforeShrinking();
      out.shrink(factors);
    });
    if (!dropout)
      return weights;
    return k.map(scoreType, {weights}, [&](Val index, Val col, const Vals &x) {
      const Row row = work.row(index);
      return Vals{select(dropout->keeps(row.head, {row.q, k.i32(0)}, {begin, col, schedule.cols}),
                         x[0], 0.0)};
    })[0];
  }

  Scores modify(const Val &products, const Val &begin, const Val &factors, const Vals &aux) const {
    if (!descales)
      return scoreMod->apply(products, begin, aux);
    if (!hasScoreMod && scaling.isFolded() && k.target.halfMatmul)
      return descales->folded(products, factors);
    return scoreMod->apply(scaleRows(k, products, factors), begin, aux);
  }

  Scores scoresOf(const Val &products, const KvTile &tile, const Val &factors = {}) {
    release(Input::Keys);
    feed.releaseIf(Input::Query, !tile.more);
    const Vals aux = maskAloneStages ? Vals() : feed.take(Input::Aux);
    Scores modified = modify(products, tile.begin, factors, aux);
    Var scores = modified.values;
    k.when(!tile.full, [&] {
      mask(scores, tile, maskAloneStages ? feed.take(Input::Aux) : aux);
      if (maskAloneStages)
        release(Input::Aux);
    });
    if (!maskAloneStages)
      release(Input::Aux);
    modified.values = scores;
    return modified;
  }

  /// Few tiles reach past the keys' end, so a mask that costs much for each score is spared that
  /// test.
  void mask(Var &scores, const KvTile &tile, const Vals &aux) {
    const Val keys = work.kvEnd - tile.begin;
    if (bits) {
      k.when(!hasBits, [&] { bits->evaluate(tile.begin, /*often=*/false); });
      scores = bits->apply(scores, keys);
      return;
    }
    const bool together = maskMod && !maskMod->loads();
    if (maskMod)
      scores = maskMod->mapAt(maskMod->keysFrom(tile.begin, aux), {scores},
                              [&](IRMapping &known, const Val &col, ArrayRef<Val> x) {
                                const Val kept = maskMod->result(known);
                                return select(together ? kept & (col < keys) : kept, x[0],
                                              minusInfinity);
                              });
    k.when(maskMod && !together ? keys < schedule.cols : k.flag(!together), [&] {
      scores = k.map(scoreType, {scores}, [&](Val, Val col, const Vals &x) {
        return Vals{select(col < keys, x[0], minusInfinity)};
      })[0];
    });
  }

  KernelBuilder &k;
  const Operands &tensors;
  const TileSchedule &schedule;
  Feed &feed;
  const Work &work;
  bool maskAloneStages; ///< Then only partial tiles have a turn of the aux pipeline.
  bool hasScoreMod;
  Scaling scaling;
  Type scoreType;
  std::unique_ptr<ScoreMod> scoreMod;
  OnlineSoftmax softmax;
  std::unique_ptr<const Descales> descales;
  Output out;
  std::optional<TileMod> maskMod; ///< Or, where tiles are listed, the next two.
  std::optional<TileList> list;
  std::optional<MaskBits> bits;
  Var hasBits;
  std::optional<Dropout> dropout;
};

void buildKernel(ModuleOp variant, lw::AttentionOp op, const Operands &tensors,
                 const TileSchedule &schedule, ArrayRef<StagedValue> staged, const WorkOrder &order,
                 const Planner *planner, const Target &target) {
  KernelBuilder k(variant, "attention_" + schedule.name, target, schedule.threads(target),
                  order.grid());
  k.swapsOperands = schedule.swap;
  const Loader loader(k, tensors, schedule, staged);
  const SlicedOrder sliced(order, tensors.slices / schedule.slices);
  const std::unique_ptr<Feed> feed =
      Feed::create({k, op, schedule, tensors.slices > 1 ? sliced : order, loader});
  feed->run([&](const Work &work) {
    k.make<tile::RealRowsOp>(work.rowEnd - work.rowBegin);
    Attend attend(k, op, tensors, schedule, staged, *feed, work);
    k.when(
        feed->hasTiles(), [&] { schedule.overlap ? attend.overlapped() : attend.oneTileAtATime(); },
        [&] { attend.withNoTile(); });
    attend.store(planner);
  });
}

void addContentCheck(ModuleOp variant, const Operands &tensors, const Target &target) {
  const Sequences &sequences = tensors.sequences;
  const Formula rows =
      tensors.geometry.packed() ? sequences.count() : "kv_lens.given * " + sequences.count();
  ContentCheck::addKernel(variant, target, rows, [&](ContentCheck &check, const Val &batch) {
    const Sequence sequence = sequences.at(check, batch);
    if (tensors.geometry.paged())
      sequences.requirePages(check, sequence, tensors.firstKey(check.k, sequence),
                             select(sequence.qLen > 0, sequence.kvLen, 0), check.k.i32(0), 1);
  });
}

} // namespace

void lw::AttentionOp::buildVariant(ModuleOp variant, DictionaryAttr schedule,
                                   const Target &target) {
  const AttentionOp op = *this;
  const auto chosen = scheduleFrom<TileSchedule>(schedule);
  const Target seen = chosen.on(target);
  if (getKeyBlock())
    return buildKeyLists(variant, op, chosen, seen);
  const SmallVector<AuxLoadOp> loads = auxLoadsOf(op);
  const SmallVector<StagedValue> staged = stagedValues(op, chosen);
  const Operands whole(op, seen), tensors = chosen.swap ? whole : whole.inSlices(seen);
  Guard guard = chosen.guard;
  for (const auto &[index, entry] : llvm::zip_first(chosen.staged, staged)) {
    const AuxTensor tensor(loads[index]);
    const std::string words = AuxLoadOp(loads[index]).getTensor().str() + " has aligned rows";
    if (chosen.auxByTma)
      guard.require(tensor.suitsTma(tensors.q.tokens(), tensors.k.tokens()), words);
    else if (stagedRun(loads[index], /*guarded=*/false) == 0)
      guard.require(tensor.isAligned(entry.run), words);
  }

  addContentCheck(variant, tensors, seen);
  const MaskAids aids(op, chosen, seen);
  if (chosen.planned()) {
    const Planner planner(tensors, chosen);
    guard.require(planner.fits(), "");
    planner.buildKernel(variant, seen);
    const PlannedOrder order(tensors, planner, aids.list, chosen.rows);
    aids.buildKernels(variant, order);
    buildKernel(variant, op, tensors, chosen, staged, order, &planner, seen);
    buildSplitMerge(variant, "merge_" + chosen.name, tensors, planner, seen);
  } else {
    const DenseOrder order(op, tensors, chosen, aids, seen);
    aids.buildKernels(variant, order);
    buildKernel(variant, op, tensors, chosen, staged, order, nullptr, seen);
  }
  tile::launch::setOnVariant(variant, guard.formula(), aids.workspaceBytes,
                             chosen.describe() + aids.describe());
}

} // namespace lanewise
