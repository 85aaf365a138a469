// A block gathers a tile of its list's keys, and runs the mods on each score. It has no roles.
#include "templates/Attention/KeyLists.h"

#include "dialects/Lw/Masks.h"
#include "dialects/Tile/Launch.h"
#include "templates/Attention/ListTasks.h"
#include "templates/Attention/Scores.h"
#include "templates/Kit/Feeds/Loader.h"
#include "templates/Kit/Merging/Results.h"
#include "templates/Kit/Schedules/Scheduler.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

struct Buffers {
  Buffers(KernelBuilder &k, const Operands &tensors, const TileSchedule &s)
      : query(k.alloc(1, s.rows, tensors.depth, tensors.operand)),
        keys(k.alloc(1, s.cols, tensors.depth, tensors.operand)),
        values(k.alloc(1, s.cols, tensors.width, tensors.operand)) {}

  Val query, keys, values;
};

/// The computation of one piece of work, for one slice of the output.
class AttendToList {
public:
  AttendToList(KernelBuilder &k, lw::AttentionOp op, const Operands &tensors,
               const TileSchedule &schedule, const ListTasks &tasks, const Work &work)
      : k(k), tensors(tensors), tasks(tasks), work(work),
        type(k.tileType(schedule.rows, schedule.cols)),
        scaling(scalingOf(k, op, tensors, work, op.getScore().empty())),
        softmax(k, type, scaling.folded()),
        out(k.fill(k.tileType(schedule.rows, tensors.width), 0)) {
    if (!op.getScore().empty())
      scoreMod.emplace(k, op.getScore(), work, type, ArrayRef<StagedValue>());
    if (!op.getMask().empty())
      maskMod.emplace(k, op.getMask(), work, type, ArrayRef<StagedValue>());
  }

  void meet(const Val &begin, const Buffers &buffers) {
    const Val keys = keysFrom(begin);
    k.sync();
    gather(buffers.keys, tensors.k, begin);
    gather(buffers.values, tensors.sliceOf(tensors.v, work.slice), begin);
    const Val products = k.wait(k.matmulTransposed(buffers.query, buffers.keys));
    const Val weights = softmax.absorb({scoresOf(products, keys)}, tensors.operand,
                                       [&](const Val &by) { out = scaleRows(k, out, by); });
    out = k.wait(k.matmul(weights, buffers.values, out));
  }

  void store(const Val &sound) {
    if (!k.target.synchronous)
      softmax.poisonIf(!sound);
    storeResults(k, tensors, [&](const Val &index) { return tasks.part(k, index); }, work, softmax,
                 {out});
  }

private:
  /// Stands for a key whose page is outside the cache, as -1 does for padding.
  static constexpr int lost = -2;

  Access rowOf(const RowTensor &cache, const Val &kv) const {
    return tensors.sequences.row(k, cache, work, work.kvHead, max(kv, 0));
  }

  Val keysFrom(const Val &begin) const {
    return k.map(type, {}, [&](Val, Val col, const Vals &) {
      const Val kv = tasks.keyAt(k, work, begin + col);
      return Vals{k.target.synchronous ? kv
                                       : select((kv < 0) | rowOf(tensors.k, kv).valid, kv, lost)};
    })[0];
  }

  void gather(const Val &buffer, const RowTensor &cache, const Val &begin) const {
    gatherRows(k, buffer, cache, [&](Val index) {
      const Val kv = tasks.keyAt(k, work, begin + index);
      const Access row = rowOf(cache, kv);
      return Access{row.address, row.valid & (kv >= 0)};
    });
  }

  Val scoresOf(const Val &products, const Val &keys) const {
    Val scores = scoreMod
                     ? scoreMod->applyAt(products, keys, [&](Val x) { return scaling.times(x); })
                     : scaling.apply(products);
    if (maskMod)
      scores =
          maskMod->map(type, {scores, keys}, [&](IRMapping &known, const Val &, ArrayRef<Val> x) {
            maskMod->bindKey(known, max(x[1], 0), k.i32(0));
            return Vals{select(maskMod->result(known), x[0], minusInfinity)};
          })[0];
    return k.map({scores, keys}, [](const Vals &x) {
      return select(x[1] >= 0, x[0],
                    select(x[1] == lost, std::numeric_limits<double>::quiet_NaN(), minusInfinity));
    });
  }

  KernelBuilder &k;
  const Operands &tensors;
  const ListTasks &tasks;
  const Work &work;
  Type type;
  Scaling scaling;
  OnlineSoftmax softmax;
  Var out;
  std::optional<TileMod> scoreMod, maskMod;
};

} // namespace

LogicalResult scheduleKeyLists(lw::AttentionOp op, Scheduler &scheduler) {
  const Target &target = scheduler.target;
  const Operands tensors = Operands(op, target).inSlices(target);
  TileSchedule like{{op->hasAttr(lw::fallbackAttr) ? "key_lists_wide" : "key_lists"}};
  if (const auto assumed = op->getAttrOfType<StringAttr>(lw::assumesAttr))
    like.guard.require(Condition(assumed.str()), "the mods' integers fit 32 bits");
  std::vector<TileSchedule> list;
  for (const int rows : {op.getQueryBlock() ? 64 : target.groupRows, target.groupRows})
    for (const int cols : {tensors.depth + tensors.width <= 256 ? 64 : 32, 16}) {
      like.rows = scheduler.forcedOr("rows", rows), like.cols = scheduler.forcedOr("cols", cols);
      list.push_back(like);
    }
  const FailureOr<TileSchedule> best = scheduler.choose<TileSchedule>(
      list,
      [&](const TileSchedule &s) -> std::string {
        if (s.rows < 1 || s.rows > 128 || s.rows % target.groupRows != 0)
          return llvm::formatv("rows must be a multiple of {0} up to 128", target.groupRows);
        return s.cols < 1 || s.cols > 128 || s.cols % 16 != 0
                   ? "cols must be a multiple of 16 up to 128"
                   : "";
      },
      [&](KernelBuilder &k, const TileSchedule &s) {
        const Buffers buffers(k, tensors, s);
        return 0;
      });
  if (succeeded(best))
    scheduler.add(*best);
  return best;
}

void buildKeyLists(ModuleOp variant, lw::AttentionOp op, const TileSchedule &schedule,
                   const Target &target) {
  const Operands tensors = Operands(op, target).inSlices(target);
  const ListTasks tasks(op, tensors, schedule);
  tasks.addContentCheck(variant, target);
  KernelBuilder k(variant, "attention_" + schedule.name, target, schedule.consumers(target),
                  tasks.grid());
  k.make<tile::AllowNextOp>();
  const Buffers buffers(k, tensors, schedule);
  ContentCheck check(k);
  tasks.atBlock(check, [&](Work work) {
    k.make<tile::RealRowsOp>(work.rowEnd - work.rowBegin);
    gatherRows(k, buffers.query, tensors.q,
               [&](Val index) { return work.rowIn(k, tensors.q, index); });
    k.forRange(k.i32(0), tensors.slices, 1, [&](const Val &slice) {
      work.slice = slice;
      AttendToList attend(k, op, tensors, schedule, tasks, work);
      k.forRange(work.kvBegin, select(work.kvLen > 0, work.kvEnd, 0), schedule.cols,
                 [&](const Val &begin) { attend.meet(begin, buffers); });
      attend.store(check.passes());
    });
  });
  tasks.buildMerge(variant, target);
  Guard guard = schedule.guard;
  guard.require(tasks.fits(), "");
  tile::launch::setOnVariant(variant, guard.formula(), tasks.workspaceBytes(),
                             schedule.describe() + ", keys gathered through their lists");
}

} // namespace lanewise
