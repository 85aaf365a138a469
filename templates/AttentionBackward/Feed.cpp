#include "templates/AttentionBackward/Feed.h"
#include "templates/AttentionBackward/Pullback.h"
#include "templates/Kit/Feeds/Loader.h"
#include "templates/Kit/Softmax/OnlineSoftmax.h"

using namespace mlir;

namespace lanewise::backward {
namespace {

/// The last word of a message of keys is 0 once there is no more work.
enum Kind { NoSteps = 1, Steps = 2 };
enum Flag { Full = 1, More = 2 };
constexpr int flagBits = 2; ///< Above them is a tile's slot, plus 1.

} // namespace

StripFeed::StripFeed(KernelBuilder &k, const Plan &plan, const StripOrder &order, QuerySums &sums,
                     Passage &passage)
    : k(k), plan(plan), order(order), sums(sums), passage(passage),
      selfFed(plan.schedule.isSelfFed(k.target)), steps(k.i32(0)) {
  const Schedule &s = plan.schedule;
  const Type element = plan.tensors.operand;
  first[Keys] = {k.alloc(1, s.rows, plan.depth, element), k.alloc(1, s.rows, plan.width, element)};
  first[Queries] = {k.alloc(s.stages, s.cols, plan.depth, element)};
  first[Gradients] = {k.alloc(s.gradientStages, s.cols, plan.width, element)};
  if (plan.halves > 1) {
    first[Keys].push_back(k.alloc(1, s.rows, plan.depth, element));
    first[Queries].push_back(k.alloc(s.stages, s.cols, plan.depth, element));
  }
  if (!k.target.roles)
    return;
  first[Columns] = {k.alloc(s.auxStages, s.cols, 1, k.getF32Type()),
                    k.alloc(s.auxStages, s.cols, 1, k.getF32Type())};
  for (const StagedValue &entry : plan.staged)
    first[Columns].push_back(
        k.alloc(s.auxStages, entry.shape(s).row, entry.shape(s).col, entry.storage()));
  const auto open = [&](Stream stream, int stages, int words) {
    const int consumers = s.allConsumers(k.target);
    const bool gathers = selfFed || (stream != Columns && !k.target.tma);
    rings[stream].emplace(k, k.getType<tile::PipelineType>(stages, selfFed ? consumers : s.loaders,
                                                           consumers, words, gathers));
  };
  if (!selfFed)
    open(Keys, 1, order.words() + 1);
  open(Queries, s.stages, plan.ordered && s.writers == 0 ? 3 : 2);
  open(Gradients, s.gradientStages, 0);
  open(Columns, s.auxStages, 0);
}

Vals StripFeed::buffers(Stream stream) const {
  if (!rings[stream])
    return first[stream];
  return llvm::map_to_vector<4>(first[stream],
                                [&](const Val &all) { return rings[stream]->stageOf(all); });
}

void StripFeed::release(Stream stream) {
  if (!rings[stream])
    return;
  rings[stream]->release();
  rings[stream]->advance();
}

void StripFeed::releaseQueries(const Val &step) {
  if (rings[Queries])
    rings[Queries]->seek(step);
  release(Queries);
}

Val StripFeed::beginStep() {
  const Val index = steps;
  steps = index + 1;
  for (const Stream stream : {Queries, Gradients, Columns})
    if (rings[stream])
      rings[stream]->seek(index);
  return index;
}

Val StripFeed::addressOf(Statistic which, const Work &work, const Val &q) const {
  const Val token = work.kvStart + min(q, work.kvLen - 1);
  return which == Base ? plan.tensors.lse.address(k, work.batch, work.head, token)
                       : plan.deltaAt(k, plan.rowOf(k, work.batch, work.head, token, plan.dQ),
                                      plan.valueSliceOf(work));
}

/// A query past the end weighs nothing.
Val StripFeed::statisticAt(Statistic which, const Work &work, const Val &q) const {
  const Val address = addressOf(which, work, q);
  const Val value =
      select(q < work.kvLen, k.read(address, k.getF32Type()), which == Base ? minusInfinity : 0.0);
  return which == Base ? Pullback::baseOf(plan, value) : value;
}

Val StripFeed::statistic(Statistic which, const Work &work, const Val &begin, Type scores) const {
  if (rings[Columns]) {
    const Val spread =
        k.wrap(k.make<tile::SpreadOp>(scores, buffers(Columns)[which], /*diagonal=*/false));
    if (!selfFed || which == Delta)
      return spread;
    return k.map({spread}, [&](const Vals &x) { return Pullback::baseOf(plan, x[0]); });
  }
  return k.map(k.perCol(scores), {}, [&](Val, Val col, const Vals &) {
    return Vals{statisticAt(which, work, begin + col)};
  })[0];
}

/// TMA brings along whatever lies beside a sequence, and 0 times a NaN is NaN. So a tile at an edge
/// is gathered with zeros.
void StripFeed::fill(Stream stream, const Work &work, const Val &begin) const {
  const Vals to = buffers(stream);
  const Ring *ring = rings[stream] ? &*rings[stream] : nullptr;
  const Operands &tensors = plan.tensors;
  if (stream == Columns) {
    for (auto [entry, buffer] : llvm::zip_equal(plan.staged, llvm::drop_begin(to, 2)))
      entry.fill(k, plan.schedule, buffer, work, begin, ring, tensors.q.tokens());
    for (const Statistic which : {Base, Delta})
      if (selfFed) // A consumer must not wait for a read, so it copies them as they are.
        k.gather(to[which], k.getF32Type(), 1, [&](Val col, Val) {
          return Access{addressOf(which, work, begin + col), begin + col < work.kvLen};
        });
      else
        k.tabulate(to[which],
                   [&](const Val &col) { return statisticAt(which, work, begin + col); });
    return;
  }
  const bool keys = stream == Keys;
  const RowTensor &deep = keys ? tensors.k : tensors.q, &wide = keys ? tensors.v : plan.dOut;
  SmallVector<RowTensor> from;
  if (stream != Gradients)
    from.push_back(deep.slice(plan.halfOf(work) * plan.depth, plan.depth));
  if (stream != Queries)
    from.push_back(wide.slice(plan.valueSliceOf(work) * plan.width, plan.width));
  if (from.size() < to.size())
    from.push_back(deep.slice((1 - plan.halfOf(work)) * plan.depth, plan.depth));
  const Val head = keys ? work.head / k.intArgument(tensors.group()) : work.head;
  const Val start = keys ? work.qStart : work.kvStart, length = keys ? work.qLen : work.kvLen;
  const Val least = keys ? tensors.firstKey(k, {.qLen = work.kvLen, .kvLen = work.qLen}) : k.i32(0);
  Val clean = k.flag(k.target.tma);
  if (k.target.tma && (keys || tensors.geometry.packed()))
    clean = (begin >= least) & ((begin + tile::shapeOf(to[0].type()).row <= length) |
                                (start + length == k.intArgument(from[0].tokens())));
  k.when(
      clean,
      [&] {
        for (auto [tensor, buffer] : llvm::zip_equal(from, to))
          tensor.tmaLoad(k, *ring, buffer, work.batch, head, start + begin);
      },
      [&] {
        for (auto [tensor, buffer] : llvm::zip_equal(from, to))
          gatherRows(k, buffer, tensor, [&](Val row) {
            return Access{tensor.address(k, work.batch, head, start + begin + row),
                          (begin + row >= least) & (begin + row < length)};
          }).setBlocking(ring ? !ring->gathers() : selfFed && Value(buffer) == Value(to.back()));
      });
}

void StripFeed::send(Stream stream, const Work &work, const Val &begin, const Vals &message) {
  rings[stream]->acquire();
  fill(stream, work, begin);
  rings[stream]->commit(message);
}

void StripFeed::sendQueries(const Work &work, const Step &step) {
  Vals message = {step.begin, max(step.slot + 1, 0) << flagBits | select(step.full, int{Full}, 0) |
                                  select(step.more, int{More}, 0)};
  if (plan.ordered && plan.schedule.writers == 0)
    message.push_back(step.turn);
  send(Columns, work, step.begin, {});
  send(Queries, work, step.begin, message);
}

void StripFeed::prefetch() {
  if (!selfFed)
    return;
  k.when(walk->hasNext(), [&] {
    const Step step = stepOf(*walk, *current);
    sendQueries(*current, step);
    steps = step.index; // `next` begins it anew.
  });
}

Step StripFeed::stepOf(TileWalk &through, const Work &work) {
  const KvTile tile = through.next();
  return {tile.begin,
          tile.full,
          tile.more,
          plan.schedule.listed ? tile.slot : k.i32(-1),
          plan.ordered ? order.turnAt(k, work, tile.begin) : k.i32(0),
          beginStep()};
}

/// A strip's first queries go before its keys, which have to wait for the strip before to end.
void StripFeed::produce() {
  order.forEach(k, [&](const Work &work) {
    TileWalk through(k, plan.op, work, plan.schedule);
    const auto messageOf = [&](Kind kind) {
      Vals message = order.pack(work);
      message.push_back(k.i32(kind));
      return message;
    };
    k.when(!through.hasNext(), [&] { rings[Keys]->tell(messageOf(NoSteps)); });
    Var isFirst = k.flag(true);
    k.loop([&] { return through.hasNext(); },
           [&] {
             const Step step = stepOf(through, work);
             sums.announce(work, step);
             passage.announce(work, step.begin, step.index);
             sendQueries(work, step);
             send(Gradients, work, step.begin, {});
             k.when(isFirst, [&] {
               send(Keys, work, work.rowBegin, messageOf(Steps));
               rings[Keys]->advance();
             });
             isFirst = k.flag(false);
           });
  });
  rings[Keys]->tell(Vals(order.words() + 1, k.i32(0)));
  sums.close(steps);
  passage.close(steps);
}

void StripFeed::consume(function_ref<void(const Work &, const Val &)> compute) {
  if (k.target.multipliesByWarp()) { // ptxas spills a count that it knows a warp's lanes to share.
    rings[Keys]->seek(k.shuffle(k.i32(0), k.threadId()));
    steps = k.shuffle(k.i32(0), k.threadId());
  }
  const auto take = [&] {
    Vals message = rings[Keys]->take(/*forMatmul=*/true);
    message.insert(message.begin(), message.back() != 0);
    return message;
  };
  k.loopAndAHalf(take, [&](const Vals &message) {
    compute(order.unpack(k, message), message.back() == int{Steps});
  });
}

void StripFeed::serve(function_ref<void(const Work &, const Val &)> compute) {
  order.forEach(k, [&](const Work &work) {
    TileWalk through(k, plan.op, work, plan.schedule);
    current = &work, walk = &through;
    const Val hasSteps = through.hasNext();
    prefetch();
    k.when(hasSteps, [&] {
      if (selfFed)
        k.sync();
      fill(Keys, work, work.rowBegin);
      if (selfFed)
        k.sync();
    });
    compute(work, hasSteps);
    current = nullptr, walk = nullptr;
  });
}

void StripFeed::run(function_ref<void(const Work &, const Val &)> compute) {
  if (!k.target.roles)
    return serve(compute);
  const Schedule &s = plan.schedule;
  if (selfFed)
    return k.roles({{s.allConsumers(k.target), 0, [&] { serve(compute); }}});
  // The consumers share what the others leave of the registers that the block starts with.
  const int threads = s.threads(k.target), consumers = s.allConsumers(k.target), step = 8;
  const int pool = (1 << 16) / threads / step * step * threads;
  const int share =
      s.registers > 0 ? (pool - s.registers * (threads - consumers)) / consumers / step * step : 0;
  const auto consumer = [&] { consume(compute); };
  const auto producer = [&] { produce(); };
  const auto even = [&] { sums.write(0); };
  const auto odd = [&] { sums.write(1); };
  const auto summer = [&] { passage.sumDiagonals(); };
  SmallVector<Role> roles = {{consumers, share, consumer}, {s.loaders, s.registers, producer}};
  if (s.writers > 0)
    roles.push_back({k.target.lanes, s.registers, even});
  if (s.writers > 1)
    roles.push_back({k.target.lanes, s.registers, odd});
  if (s.diagonals)
    roles.push_back({2 * k.target.lanes, s.registers, summer});
  k.roles(roles);
}

Work StripFeed::recall() const {
  return current ? *current : order.unpack(k, rings[Keys]->take(/*forMatmul=*/true));
}

Step StripFeed::next() {
  if (!rings[Queries]) {
    const Step step = stepOf(*walk, *current);
    fill(Queries, *current, step.begin);
    fill(Gradients, *current, step.begin);
    return step;
  }
  const Val index = beginStep();
  const Vals message = rings[Queries]->take(/*forMatmul=*/true);
  if (selfFed) // dO arrives under the scores and their exponentials.
    send(Gradients, *current, message[0], {});
  return {message[0],
          (message[1] & int{Full}) != 0,
          (message[1] & int{More}) != 0,
          plan.schedule.listed ? (message[1] >> flagBits) - 1 : k.i32(-1),
          message.size() > 2 ? message[2] : k.i32(0),
          index};
}

Val StripFeed::takeGradients() {
  if (rings[Gradients])
    rings[Gradients]->take(/*forMatmul=*/true);
  return buffers(Gradients)[0];
}

Vals StripFeed::takeColumns() {
  if (!rings[Columns])
    return {};
  rings[Columns]->take(/*forMatmul=*/false);
  return Vals(llvm::drop_begin(buffers(Columns), 2));
}

} // namespace lanewise::backward
