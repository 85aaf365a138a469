#include "templates/AttentionBackward/Order.h"
#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Masks/TileWalk.h"
#include "templates/Kit/Planning/Planner.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise::backward {
namespace {

Val countBits(Val word) {
  word = word - (word >> 1 & 0x55555555);
  word = (word & 0x33333333) + (word >> 2 & 0x33333333);
  return ((word + (word >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

} // namespace

/// A lone slice's queries stay in the cache, but the last section has to be large enough to end on
/// cheap strips. In a fixed order a strip waits for the one before it, so that has to start well
/// ahead.
StripOrder::StripOrder(const Plan &plan) : plan(plan), span("1") {
  Formula fitting = formatv("ceildiv({0} * cores, {1})", plan.ordered ? 4 : 2, plan.strips);
  if (plan.target.lanes == 1)
    fitting = "2 * cores";
  else if (plan.ordered && (plan.tensors.geometry.packed() || plan.schedule.listed))
    fitting = formatv("max({0}, 16)", fitting);
  if (plan.ordered)
    span = "(" + fitting + ")";
  lastSection = formatv("max({0} - {1}, 0) / {2} * {2}", plan.slices, fitting, span);
}

Formula StripOrder::grid() const {
  return formatv("min(cores, {0} * {1})", plan.pieces, plan.passes());
}

Work StripOrder::locate(KernelBuilder &k, const Val &batch, const Val &head, const Val &strip,
                        const Val &part) const {
  const Sequences &sequences = plan.turned.sequences;
  const int rows = plan.schedule.rows, cols = plan.schedule.cols;
  const bool packed = plan.tensors.geometry.packed();
  const auto reaches = [&](const Val &row) {
    return sequences.firstSlot(sequences.at(k, row), rows) <= strip;
  };
  const Sequence sequence =
      sequences.at(k, packed ? lastReached(k, k.intArgument(sequences.count()), reaches) : batch);
  const Val tile = strip - sequences.firstSlot(sequence, rows);
  const Val hasKeys = isBelow(tile, ceilDiv(sequence.qLen, rows));
  const Val exists = packed ? hasKeys : k.flag(true);
  Work work = unpack(k, {sequence.batch, head, select(exists, tile * rows, 0), sequence.qLen,
                         select(exists, strip, -1), part, sequence.kvLen, sequence.qStart,
                         sequence.kvStart, k.i32(0)});
  const Val length = ceilDiv(ceilDiv(work.kvLen, cols), work.splits) * cols;
  work.kvBegin = part * length;
  work.kvEnd = select(hasKeys, min(work.kvBegin + length, work.kvLen), 0);
  return work;
}

Vals StripOrder::pack(const Work &work) const {
  Vals message = {work.batch, work.head,  work.rowBegin, work.qLen,    work.part,
                  work.split, work.kvLen, work.qStart,   work.kvStart, work.slice};
  message.truncate(words());
  return message;
}

/// One with no keys still has a row, so that what judges the mask reads in range.
Work StripOrder::unpack(KernelBuilder &k, const Vals &message) const {
  const bool packed = plan.tensors.geometry.packed();
  Work work;
  work.batch = message[0];
  work.head = work.kvHead = message[1];
  work.rowBegin = message[2];
  work.qLen = message[3];
  work.part = message[4];
  work.split = message[5];
  work.kvLen = work.kvEnd = packed ? message[6] : k.intArgument(plan.tensors.q.tokens());
  work.qStart = packed ? message[7] : k.i32(0);
  work.kvStart = packed ? message[8] : k.i32(0);
  work.slice = plan.passes() > 1 ? message[9] : k.i32(0);
  work.rowEnd = clamp(work.qLen, work.rowBegin + 1, work.rowBegin + plan.schedule.rows);
  work.kvBegin = k.i32(0);
  work.heads = k.i32(1);
  work.splits = k.intArgument(plan.parts);
  return work;
}

void StripOrder::atStrip(KernelBuilder &k, const Val &strip,
                         function_ref<void(const Work &)> body) const {
  const Val strips = k.intArgument(plan.strips), heads = k.intArgument(plan.aids.list->heads);
  Work work = locate(k, strip / strips / heads, strip / strips % heads, strip % strips, k.i32(0));
  work.strip = strip;
  body(work);
}

void StripOrder::atPiece(KernelBuilder &k, const Val &index,
                         function_ref<void(const Work &)> body) const {
  const Val parts = k.intArgument(plan.parts), strips = k.intArgument(plan.strips);
  const Val whole = index / parts, most = k.intArgument(span);
  const Val last = k.intArgument(lastSection);
  const Val first = min(whole / strips / most * most, last), within = whole - first * strips;
  const Val size = select(first < last, most, k.intArgument(plan.slices) - first),
            slice = first + within % size;
  const Val heads = k.intArgument(plan.tensors.q.heads()), batch = slice / heads,
            head = slice - batch * heads;
  Val strip = within / size, lists = k.i32(0);
  if (const std::optional<TileList> &list = plan.aids.list) {
    const Val own = k.intArgument(list->heads);
    lists = (min(batch, k.intArgument(list->batches) - 1) * own + min(head, own - 1)) * strips;
    if (!plan.ordered)
      strip = list->header(k, lists + strip).ranked;
  }
  Work work = locate(k, batch, head, strip, index - whole * parts);
  work.strip = lists + strip;
  k.when(plan.tensors.geometry.packed() ? work.part >= 0 : k.flag(true), [&] { body(work); });
}

/// The first piece is claimed too: a block must not wait for one that has not started.
void StripOrder::forEach(KernelBuilder &k, function_ref<void(const Work &)> body) const {
  const Val pieces = k.intArgument(plan.pieces);
  k.loopAndAHalf(
      [&] {
        const Val index = k.claim(k.wideArgument(plan.queue));
        return Vals{index < pieces * plan.passes(), index};
      },
      [&](const Vals &index) {
        const Val pass = plan.passes() > 1 ? index[0] / pieces : k.i32(0);
        atPiece(k, index[0] - pass * pieces, [&](Work work) {
          work.slice = pass;
          body(work);
        });
      });
}

Val StripOrder::tileOf(const Work &work, const Val &begin) const {
  const int cols = plan.schedule.cols;
  return plan.tensors.sequences.firstSlot({.batch = work.batch, .qStart = work.kvStart}, cols) +
         begin / cols;
}

Val StripOrder::marksOf(KernelBuilder &k, const Work &work, const Val &begin) const {
  const Val tile =
      plan.sliceOf(k, work.batch, work.head, plan.dQ).u64() * k.wideArgument(plan.queryTiles) +
      tileOf(work, begin).u64();
  return k.wideArgument(plan.marks) + tile * k.wideArgument(plan.markWords) * 4;
}

void StripOrder::buildMarking(ModuleOp variant) const {
  KernelBuilder k(variant, "mark_" + plan.schedule.name, plan.target, plan.target.lanes,
                  plan.pieces);
  k.make<tile::AllowNextOp>();
  k.make<tile::AwaitPriorOp>();
  atPiece(k, k.blockId(), [&](const Work &work) {
    TileWalk walk(k, plan.op, work, plan.schedule);
    k.loop([&] { return walk.hasNext(); },
           [&] {
             k.claim(marksOf(k, work, walk.next().begin) + (work.part / 32 * 4).u64(),
                     1 << work.part % 32);
           });
  });
}

Val StripOrder::turnAt(KernelBuilder &k, const Work &work, const Val &begin) const {
  const Val marks = marksOf(k, work, begin), own = work.part / 32;
  Var before = k.i32(0);
  k.forRange(laneId(k), own + 1, k.target.lanes, [&](const Val &word) {
    const Val bits = k.read(marks + (word * 4).u64(), k.getI32Type());
    before = before + countBits(select(word < own, bits, bits & ((1 << work.part % 32) - 1)));
  });
  if (plan.valueSlices > 1) // Each earlier slice has had all its turns.
    k.forRange(laneId(k), k.intArgument(plan.markWords), k.target.lanes, [&](const Val &word) {
      before = before + plan.valueSliceOf(work) *
                            countBits(k.read(marks + (word * 4).u64(), k.getI32Type()));
    });
  return acrossLanes(k, before, operator+);
}

} // namespace lanewise::backward
