// The backward kernel. Its tiles are transposed, with a row for each key, so that P and dS are
// the left operands of dV and dK as they stand in registers.
#include "dialects/Tile/Launch.h"
#include "templates/AttentionBackward/Pullback.h"

using namespace mlir;

namespace lanewise::backward {
namespace {

/// The computation of one piece.
class Strip {
public:
  Strip(KernelBuilder &k, const Plan &plan, StripFeed &feed, QuerySums &sums, Passage &passage,
        const Work &work)
      : k(k), plan(plan), s(plan.schedule), feed(feed), sums(sums), passage(passage), work(work),
        scoreType(k.tileType(s.rows, s.cols, s.across)), pullback(k, plan, work, scoreType),
        dKey(k.fill(k.tileType(s.rows,
                               s.across > 1 ? plan.depth : std::min(plan.depth, plan.tensors.depth),
                               s.across),
                    0)),
        dValue(k.fill(k.tileType(s.rows, plan.width, s.across), 0)) {}

  /// The weights are computed under dP, and dQ is added under dK.
  void walk() {
    Var more = k.flag(true), owed = k.i32(-1);
    k.loop([&] { return more; },
           [&] {
             const Step step = feed.next();
             pullback.expect(step);
             const Vals keys = feed.buffers(StripFeed::Keys);
             const Vals queries = feed.buffers(StripFeed::Queries);
             const Val query = queries[0];
             Val products = k.matmul(keys[0], transposed(query));
             if (s.overlap > 1)
               finishStep(owed, 1);
             if (plan.halves > 1)
               products = k.matmul(keys.back(), transposed(queries.back()), k.wait(products));
             Val dOut, dWeights;
             const auto startGradients = [&] {
               dOut = feed.takeGradients();
               dWeights = k.matmul(keys[1], transposed(dOut));
             };
             if (k.target.asyncMatmul)
               startGradients();

             const Vals aux = feed.takeColumns();
             const Val bases = feed.statistic(StripFeed::Base, work, step.begin, scoreType);
             pullback.weigh(k.wait(products, 1), step, bases, aux);
             if (!k.target.asyncMatmul) // The mods then have its registers.
               startGradients();
             // A branch, past which ptxas cannot raise what follows.
             if (s.overlap || k.target.multipliesByWarp())
               feed.takeColumns();
             const Val landed = k.wait(dWeights); // No registers are free for the deltas sooner.
             const auto [weights, dScores] = pullback.pull(
                 landed, feed.statistic(StripFeed::Delta, work, step.begin, scoreType), step);
             feed.release(StripFeed::Columns);

             const Val dQuery = k.target.asyncMatmul
                                    ? multiply(step, weights, dScores, keys[0], query, dOut)
                                    : multiplyInTurn(step, weights, dScores, keys[0], query, dOut);
             pullback.sumLearnt();
             sums.add(k.wait(dQuery, 1), work, step);
             // Not sooner: the fence after a `put` would wait for it.
             k.when(inFirstHalf(), [&] { pullback.addLearnt(step); });
             more = step.more, owed = step.index;
             if (s.overlap < 2 && k.target.asyncMatmul)
               finishStep(owed, 0);
           });
    if (s.overlap > 1)
      finishStep(owed, 0);
  }

  /// A dense batch has zeros past a row's `kv_lens`.
  void store(const Work &work) {
    k.when(inFirstHalf(), [&] { pullback.finish(); });
    const auto times = [&](const Val &tile, const Val &factor) {
      return k.map({tile}, [&](const Vals &x) { return x[0] * factor; });
    };
    const std::array<Val, 2> results = {times(dKey, Scale(plan.op.getScale()).value(k)),
                                        times(dValue, pullback.valueGain())};
    const std::array tensors = {&plan.dK, &plan.dV};
    const Val group = k.intArgument(plan.tensors.group()), head = work.head / group;
    const Val token = work.qStart + work.rowBegin;
    const Val keys =
        (plan.tensors.geometry.packed() ? work.qLen : k.intArgument(plan.dK.tokens())) -
        work.rowBegin;
    const auto write = [&] {
      for (auto [tensor, result] : llvm::zip_equal(tensors, results))
        k.store(result, tensor->element, tensor->cols, [&](Val row) {
          return Access{tensor->address(k, work.batch, head, token + row), row < keys};
        });
    };
    const auto addTo = [&](size_t which, const Formula &sums, int cols, const Val &slice) {
      const int own = std::min(cols, tile::shapeOf(results[which].type()).col);
      k.add(results[which], own, [&](Val row) {
        const Val first = plan.rowOf(k, work.batch, head, token + row, *tensors[which]) * cols;
        return Access{k.wideArgument(sums) + (first + (slice * own).u64()) * 4, row < keys};
      });
    };
    const auto add = [&] {
      addTo(0, plan.keySums, plan.keyCols, plan.halfOf(work));
      k.when(inFirstHalf(),
             [&] { addTo(1, plan.valueSums, plan.valueCols, plan.valueSliceOf(work)); });
    };
    k.when(k.intArgument(plan.summed) == 0, write,
           [&] { plan.ordered ? addInTurn(work, head, group, add) : add(); });
  }

private:
  /// Both halves find the same dV and the same gradients of learnt tensors.
  Val inFirstHalf() const { return plan.halfOf(work) == 0; }

  void finishStep(const Val &index, int pending) {
    dKey = k.wait(dKey, pending);
    k.when(index >= 0, [&] { feed.releaseQueries(index); });
  }

  /// Starts dV, dQ and dK, and gives dQ.
  Val multiply(const Step &step, const Val &weights, const Val &dScores, const Val &key,
               const Val &query, const Val &dOut) {
    const bool wholeRows = s.across == 1;
    if (wholeRows)
      dValue = k.matmul(weights, dOut, dValue);
    const Vals shared = passage.put(wholeRows ? Vals{dScores} : Vals{dScores, weights}, step.index);
    if (!wholeRows)
      dValue = k.matmul(shared[1], dOut, dValue);
    const Val dQuery = k.matmul(transposed(shared[0]), key);
    dKey = k.matmul(wholeRows ? dScores : shared[0], query, dKey);
    dValue = k.wait(dValue, 2);
    feed.release(StripFeed::Gradients);
    return dQuery;
  }

  /// The same where a matmul is done before the next starts. The next step's loads then run under
  /// dQ.
  Val multiplyInTurn(const Step &step, const Val &weights, const Val &dScores, const Val &key,
                     const Val &query, const Val &dOut) {
    Vals own = {dScores, weights};
    if (s.across > 1)
      own = passage.put(own, step.index);
    const auto addValues = [&] {
      dValue = k.matmul(own[1], dOut, dValue);
      if (s.weightStages > 0)
        feed.release(StripFeed::Gradients);
    };
    if (s.tall) // Each shape has the order in which it spills nothing.
      addValues();
    dKey = k.matmul(own[0], query, dKey);
    feed.releaseQueries(step.index);
    if (!s.tall)
      addValues();
    const Val shared = s.across > 1         ? own[0]
                       : s.weightStages > 0 ? passage.put({dScores}, step.index)[0]
                                            : passage.putOver(dScores, dOut);
    feed.prefetch();
    const Val dQuery = k.matmul(transposed(shared), key);
    if (s.weightStages == 0)
      feed.release(StripFeed::Gradients);
    return dQuery;
  }

  /// Turns go by pass, then by batch row where those are summed, then by head, then by part, as
  /// pieces do.
  void addInTurn(const Work &work, const Val &kvHead, const Val &group, Emitter::Body add) {
    const Val broadcast = k.intArgument(plan.dK.batches() + " != " + plan.dQ.batches());
    const Val rows = select(broadcast != 0, k.intArgument(plan.dQ.batches()), 1);
    const Val member =
        (work.slice * rows + work.batch * broadcast) * group + work.head - kvHead * group;
    const Val strip =
        plan.sliceOf(k, work.batch, kvHead, plan.dK) * k.intArgument(plan.strips) + work.part;
    k.inOrder(k.wideArgument(plan.keyTurns) + strip.u64() * 4, member * work.splits + work.split,
              add);
  }

  KernelBuilder &k;
  const Plan &plan;
  const Schedule &s;
  StripFeed &feed;
  QuerySums &sums;
  Passage &passage;
  const Work &work;
  Type scoreType;
  Pullback pullback;
  Var dKey, dValue;
};

} // namespace

void buildStrips(KernelBuilder &k, const Plan &plan) {
  const StripOrder order(plan);
  QuerySums sums(k, plan, order);
  Passage passage(k, plan, order);
  StripFeed feed(k, plan, order, sums, passage);
  k.make<tile::AllowNextOp>();
  k.make<tile::AwaitPriorOp>();
  feed.run([&](const Work &work, const Val &hasSteps) {
    Strip strip(k, plan, feed, sums, passage, work);
    k.when(hasSteps, [&] { strip.walk(); });
    const Work recalled = plan.schedule.tall ? work : feed.recall(); // Tall warps would spill.
    feed.release(StripFeed::Keys);
    strip.store(recalled);
  });
}

} // namespace lanewise::backward

namespace lanewise {

void lw::AttentionBackwardOp::buildVariant(ModuleOp variant, DictionaryAttr schedule,
                                           const Target &target) {
  const auto chosen = scheduleFrom<backward::Schedule>(schedule);
  const Target seen = chosen.on(target);
  const backward::Plan plan(*this, chosen, seen);
  const backward::StripOrder order(plan);
  const Sequences &sequences = plan.tensors.sequences;
  ContentCheck::addKernel(
      variant, seen, sequences.count(),
      [&](ContentCheck &check, const Val &batch) { sequences.at(check, batch); });
  plan.aids.buildKernels(variant, order);
  buildPrepare(variant, plan);
  if (plan.ordered)
    order.buildMarking(variant);
  KernelBuilder k(variant, "attention_" + chosen.name, seen, chosen.threads(seen), order.grid());
  buildStrips(k, plan);
  buildFinish(variant, plan);
  tile::launch::setOnVariant(variant, chosen.guard.formula(), plan.workspaceBytes,
                             chosen.describe() + plan.aids.describe());
}

} // namespace lanewise
