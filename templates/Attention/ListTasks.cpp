#include "templates/Attention/ListTasks.h"

#include "templates/Kit/Merging/Results.h"
#include "templates/Kit/Planning/Planner.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

/// A core holds about so many blocks, which hide each other's gathers.
constexpr int blocksPerCore = 4;
/// A shorter range would not repay its merge.
constexpr int shortestRange = 256;

} // namespace

ListTasks::ListTasks(lw::AttentionOp op, const Operands &tensors, const TileSchedule &schedule)
    : tensors(tensors), schedule(schedule), lists(tensors.geometry.likeQueries("indices", 1)),
      queryBlock(static_cast<int>(op.getQueryBlock().value_or(1))),
      keyBlock(static_cast<int>(op.getKeyBlock().value_or(1))) {
  lists.element = IntegerType::get(op.getContext(), 32);
  const Formula rows =
      formatv("min({0}, {1}) * {2}", queryBlock, tensors.q.tokens(), tensors.group());
  tiles = formatv("ceildiv({0}, {1})", rows, schedule.rows);
  count = formatv("(({0} > 0) * {1} * {2} * {3} * {4})", tensors.sequences.count(), lists.batches(),
                  lists.tokens(), tensors.k.heads(), tiles);
  places = formatv("(indices.size[{0}] * {1})", tensors.geometry.packed() ? 2 : 3, keyBlock);
  const Formula ranges = formatv("max(1, min({0} * cores / max({1}, 1), {2} / {3}))", blocksPerCore,
                                 count, places, shortestRange);
  span = formatv("(partition_size.value > 0 ? partition_size.value : "
                 "max(1, ceildiv({0}, {1} * {2})) * {2})",
                 places, ranges, schedule.cols);
  splits = formatv("max(1, ceildiv({0}, {1}))", places, span);
  slotRows = formatv("min({0}, {1})", rows, schedule.rows);
  parts = formatv("({0} > 1 ? {0} * {1} * {2} : 0)", splits, count, slotRows);
}

Condition ListTasks::fits() const { return Count(parts) <= 1 << 24; }

Formula ListTasks::workspaceBytes() const {
  return formatv("{0} * {1}", parts, 4 * tensors.v.cols + 4);
}

Work ListTasks::workOf(ContentCheck &check, const Val &task, const Val &split) const {
  KernelBuilder &k = check.k;
  const Sequences &sequences = tensors.sequences;
  const Val perList = k.intArgument(tiles), kvHeads = k.intArgument(tensors.k.heads());
  const Val perRow = k.intArgument(lists.tokens());
  // Neighbouring queries list much the same keys, so they run side by side.
  const Val list = task / perList % perRow, slice = task / perList / perRow;
  Val batch = slice / kvHeads;
  if (tensors.geometry.packed())
    batch = lastReached(k, k.intArgument(sequences.count()),
                        [&](const Val &row) { return sequences.at(k, row).qStart <= list; });
  Work work{sequences.at(check, batch)};
  const Val first = list * queryBlock - work.qStart;
  work.kvHead = slice % kvHeads;
  work.heads = k.intArgument(tensors.group());
  work.head = work.kvHead * work.heads;
  work.rowBegin = first * work.heads + task % perList * schedule.rows;
  work.rowEnd = min(work.rowBegin + schedule.rows,
                    select(first < 0, first, min(first + queryBlock, work.qLen)) * work.heads);
  work.kvBegin = split * k.intArgument(span);
  work.kvEnd = min(work.kvBegin + k.intArgument(span), k.intArgument(places));
  work.split = split;
  work.splits = k.intArgument(splits);
  work.part = (task * k.intArgument(slotRows) - work.rowBegin) * work.splits + split;
  return work;
}

void ListTasks::atBlock(ContentCheck &check, function_ref<void(const Work &)> body) const {
  KernelBuilder &k = check.k;
  const Val ranges = k.intArgument(splits);
  const Work work = workOf(check, k.blockId() / ranges, k.blockId() % ranges);
  k.when(work.rowBegin < work.rowEnd, [&] { body(work); });
}

Val ListTasks::keyAt(KernelBuilder &k, const Work &work, const Val &place) const {
  const Val list = lists.address(k, work.batch, min(work.kvHead, k.intArgument(lists.heads()) - 1),
                                 (work.qStart + work.rowBegin / work.heads) / queryBlock);
  const Val entry = k.read(list + (min(place, work.kvEnd - 1) / keyBlock).u64() * 4, lists.element);
  const Val kv = entry * keyBlock + place % keyBlock;
  const Val exists = (place < work.kvEnd) & isBelow(entry, ceilDiv(work.kvLen, keyBlock));
  return select(exists & (kv >= tensors.firstKey(k, work)) & (kv < work.kvLen), kv, -1);
}

RowResult ListTasks::part(KernelBuilder &k, const Val &index) const {
  const int bytes = 4 * tensors.v.cols;
  return {k.wideArgument("workspace") + index.u64() * bytes,
          k.wideArgument(formatv("workspace + {0} * {1}", parts, bytes)) + index.u64() * 4};
}

void ListTasks::addContentCheck(ModuleOp variant, const Target &target) const {
  const Sequences &sequences = tensors.sequences;
  // Each kernel goes before those that are there, so the lengths are checked first.
  if (tensors.geometry.paged())
    ContentCheck::addKernel(
        variant, target, grid(),
        [&](ContentCheck &check, const Val &index) {
          KernelBuilder &k = check.k;
          const Val ranges = k.intArgument(splits);
          const Work work = workOf(check, index / ranges, index % ranges);
          k.forRange(
              work.kvBegin, select(work.rowBegin < work.rowEnd, work.kvEnd, 0), 1, [&](Val place) {
                const Val kv = keyAt(k, work, place);
                k.when(kv >= 0,
                       [&] { sequences.requireFewPages(check, work, kv, kv + 1, k.i32(0), 1, 1); });
              });
        },
        "pages");
  ContentCheck::addKernel(
      variant, target, sequences.count(),
      [&](ContentCheck &check, const Val &batch) { sequences.at(check, batch); });
}

void ListTasks::buildMerge(ModuleOp variant, const Target &target) const {
  const int warps = mergeWarps(target);
  KernelBuilder k(variant, "merge_" + schedule.name, target, warps * target.lanes,
                  formatv("min(4 * cores, {0})", parts));
  k.make<tile::AwaitPriorOp>();
  const Val ranges = k.intArgument(splits), rows = k.intArgument(slotRows);
  const Val perRow = mergeTasks(k, tensors.v.cols, ranges);
  k.forRange(k.threadId() / target.lanes * k.blockCount() + k.blockId(),
             k.intArgument(count) * rows * perRow, warps * k.blockCount(), [&](const Val &index) {
               const Val slot = index / perRow, row = slot % rows;
               ContentCheck unasked(k);
               const Work work = workOf(unasked, slot / rows, k.i32(0));
               const auto partOf = [&](const Val &split) { return part(k, slot * ranges + split); };
               k.when(work.rowBegin + row < work.rowEnd, [&] {
                 mergeParts(k, work, row, tensors.out, tensors.lse, ranges, partOf, index % perRow);
               });
             });
}

} // namespace lanewise
