// The attention kernel: each piece of work is a tile of queries, which meets its live tiles of keys
// one at a time under an online softmax.

#include "templates/Attention/Attention.h"

#include "dialects/Tile/Launch.h"
#include "templates/Attention/DenseOrder.h"
#include "templates/Attention/Feed.h"
#include "templates/Attention/OnlineSoftmax.h"
#include "templates/Attention/PlannedOrder.h"
#include "templates/Attention/Results.h"
#include "templates/Attention/Scaling.h"
#include "templates/Masks/MaskAids.h"
#include "templates/Mods/AuxTensor.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The computation of one piece of work.
class Attend {
public:
  Attend(KernelBuilder &k, lw::AttentionOp op, const Operands &tensors,
         const AttentionSchedule &schedule, ArrayRef<StagedValue> staged, Feed &feed,
         const Work &work)
      : k(k), tensors(tensors), schedule(schedule), feed(feed), work(work),
        scaling(k, op.getScale().convertToDouble(),
                op.getScore().empty() && !tensors.geometry.quantised()),
        scoreType(k.tileType(schedule.rows, schedule.cols)),
        softmax(k, scoreType, scaling.folded()),
        out(k.fill(k.tileType(schedule.rows, tensors.width), 0)) {
    if (tensors.geometry.quantised())
      scaling.include(cacheScale(k, "k_scale", work.kvHead));
    if (!op.getScore().empty())
      scoreMod.emplace(k, op.getScore(), work, scoreType, staged).shortcutsTanh =
          schedule.shortTanh;
    if (!op.getMask().empty())
      maskMod.emplace(k, op.getMask(), work, scoreType, staged);
  }

  void oneTileAtATime() {
    const Val query = feed.take(Input::Query)[0];
    Var more = k.flag(true);
    k.loop([&] { return more; },
           [&] {
             const KvTile tile = feed.nextTile();
             const OnlineSoftmax::Step step = weigh(k.wait(startScores(query)), tile);
             OnlineSoftmax::rescale(k, out, step);
             finishValues(startValues(k.convert(step.weights, tensors.operand)));
             more = tile.more;
           });
  }

  /// Each tile's softmax runs while the tile before is multiplied by its values.
  void overlapped() {
    const Val query = feed.take(Input::Query)[0];
    const KvTile first = feed.nextTile();
    Var weights = k.convert(weigh(k.wait(startScores(query)), first).weights, tensors.operand);
    Var more = first.more;
    k.loop([&] { return more; },
           [&] {
             const KvTile tile = feed.nextTile();
             baton(tile::BatonStep::Take);
             const Val scores = startScores(query);
             const Val product = startValues(weights);
             baton(tile::BatonStep::Pass);
             const OnlineSoftmax::Step step = weigh(k.wait(scores, 1), tile);
             finishValues(product);
             weights = k.convert(step.weights, tensors.operand);
             OnlineSoftmax::rescale(k, out, step);
             more = tile.more;
           });
    finishValues(startValues(weights));
  }

  void store(const Planner *planner) { storeResults(k, tensors, planner, work, softmax, out); }

private:
  Val startScores(const Val &query) { return k.matmulTransposed(query, feed.take(Input::Keys)[0]); }
  Val startValues(const Val &weights) {
    return k.matmul(weights, feed.take(Input::Values)[0], out);
  }

  void finishValues(const Val &product) {
    out = k.wait(product);
    feed.release(Input::Values);
  }

  void baton(tile::BatonStep step) {
    if (schedule.baton)
      k.make<tile::BatonOp>(step);
  }

  OnlineSoftmax::Step weigh(const Val &products, const KvTile &tile) {
    feed.release(Input::Keys);
    feed.releaseQuery(!tile.more);
    const Vals aux = feed.take(Input::Aux);
    Var scores = modified(products, tile, aux);
    k.when(!tile.full, [&] { mask(scores, tile, aux); });
    feed.release(Input::Aux);
    return softmax.absorb(scores);
  }

  Val modified(const Val &products, const KvTile &tile, const Vals &aux) {
    if (scoreMod)
      return scoreMod->apply(products, tile.begin, aux,
                             [&](Val product, auto mod) { return mod(scaling.times(product)); });
    return scaling.apply(products);
  }

  void mask(Var &scores, const KvTile &tile, const Vals &aux) {
    if (maskMod)
      scores = maskMod->apply(scores, tile.begin, aux, [](Val score, auto mod) {
        return select(mod(score), score, minusInfinity);
      });
    const Val keys = work.kvEnd - tile.begin;
    k.when(maskMod ? keys < schedule.cols : k.flag(true), [&] {
      scores = k.map(scoreType, {scores}, [&](Val, Val col, const Vals &x) {
        return Vals{select(col < keys, x[0], minusInfinity)};
      })[0];
    });
  }

  KernelBuilder &k;
  const Operands &tensors;
  const AttentionSchedule &schedule;
  Feed &feed;
  const Work &work;
  Scaling scaling;
  Type scoreType;
  OnlineSoftmax softmax;
  Var out;
  std::optional<TileMod> scoreMod, maskMod;
};

void buildKernel(ModuleOp variant, lw::AttentionOp op, const Operands &tensors,
                 const AttentionSchedule &schedule, ArrayRef<StagedValue> staged,
                 const WorkOrder &order, const Planner *planner, const Target &target) {
  KernelBuilder k(variant, "attention_" + schedule.name, target, schedule.threads(target),
                  order.grid());
  k.swapsOperands = schedule.swap;
  const Loader loader(k, tensors, schedule, staged);
  const std::unique_ptr<Feed> feed = Feed::create(k, op, schedule, order, loader);
  feed->run([&](const Work &work, const Val &live) {
    Attend attend(k, op, tensors, schedule, staged, *feed, work);
    k.when(live, [&] { schedule.overlap ? attend.overlapped() : attend.oneTileAtATime(); });
    attend.store(planner);
  });
}

} // namespace

void buildAttention(ModuleOp variant, lw::AttentionOp op, const AttentionSchedule &schedule,
                    const Target &target) {
  const SmallVector<lw::AuxLoadOp> loads = auxLoadsOf(op);
  const SmallVector<StagedValue> staged = stagedValues(op, schedule);
  Formula guard = schedule.guard;
  for (const auto &[index, entry] : llvm::zip_first(schedule.staged, staged))
    if (stagedRun(loads[index], /*guarded=*/false) == 0)
      guard += " && " + AuxTensor(loads[index]).isAligned(entry.run);

  const Operands tensors(op, target);
  const MaskAids aids(op, schedule, target);
  if (schedule.planned()) {
    const Planner planner(tensors, schedule);
    guard += " && " + planner.fits();
    planner.buildKernel(variant, target);
    aids.buildKernels(variant);
    buildKernel(variant, op, tensors, schedule, staged,
                PlannedOrder(tensors, planner, schedule.rows), &planner, target);
    buildSplitMerge(variant, "merge_" + schedule.name, tensors, planner, target);
  } else {
    aids.buildKernels(variant);
    buildKernel(variant, op, tensors, schedule, staged, DenseOrder(tensors, schedule.rows, target),
                nullptr, target);
  }
  tile::launch::setOnVariant(variant, guard, aids.workspaceBytes,
                             schedule.describe() + aids.describe());
}

} // namespace lanewise
