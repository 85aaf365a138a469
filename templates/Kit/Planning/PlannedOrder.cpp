#include "templates/Kit/Planning/PlannedOrder.h"

#include "templates/Kit/Merging/Results.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {
namespace {

constexpr std::array messageFields = std::to_array<Val Work::*>(
    {&Work::batch, &Work::qStart, &Work::qLen, &Work::kvStart, &Work::kvLen, &Work::kvHead,
     &Work::rowBegin, &Work::rowEnd, &Work::kvBegin, &Work::kvEnd, &Work::split, &Work::splits,
     &Work::part, &Work::strip});

/// Sets the query heads from the kv head.
void packHeads(KernelBuilder &k, const Operands &tensors, Work &work) {
  work.heads = k.intArgument(tensors.group());
  work.head = work.kvHead * work.heads;
}

} // namespace

Formula PlannedOrder::grid() const {
  const Formula uncut = formatv("{0} * (({1} * {2} + {3} * {4}) / {5})", tensors.k.heads(),
                                tensors.sequences.queryTokens(), tensors.group(),
                                tensors.sequences.count(), rows - 1, rows);
  return formatv("!{0} ? 0 : {1} ? cores : min(cores, {2})", planner.hasWork(), planner.maySplit(),
                 uncut);
}

/// Neighbouring pieces share a range and differ in kv head, so they read the same pages.
Work PlannedOrder::decode(KernelBuilder &k, const SequencePlan &plan, const Val &index) const {
  const Val kvHeads = k.intArgument(tensors.k.heads());
  const Val tiles = ceilDiv(planner.rowsOf(k, plan), rows);
  const Val split = index / (kvHeads * tiles);
  Var head = index - split * kvHeads * tiles;
  Var fromEnd = k.i32(0);
  k.when(tiles > 1, [&] {
    const Val keys = min(plan.span, plan.kvLen - plan.kvBegin - split * plan.span);
    const Val cached = k.target.cacheBytes / tensors.keyBytes() / max(keys, 1);
    const Val sections = ceilDiv(kvHeads, max(max(cached, 2 * k.blockCount() / tiles), 1));
    const Val span = ceilDiv(kvHeads, sections);
    const Place place = placeInSections(head, kvHeads, tiles, span, ceilDiv(kvHeads, span));
    head = place.head;
    fromEnd = place.fromEnd;
  });
  return pieceOf(k, plan, split, {head, fromEnd});
}

Work PlannedOrder::pieceOf(KernelBuilder &k, const SequencePlan &plan, const Val &split,
                           const Place &place) const {
  const Val allRows = planner.rowsOf(k, plan);
  Work work{plan};
  work.split = split;
  work.splits = plan.splits;
  work.kvBegin = plan.kvBegin + split * plan.span;
  work.kvEnd = min(work.kvBegin + plan.span, plan.kvLen);
  work.kvHead = place.head;
  work.rowEnd = allRows - place.fromEnd * rows;
  work.rowBegin = max(work.rowEnd - rows, 0);
  work.part = plan.firstPart + work.kvHead * allRows * plan.splits + split;
  packHeads(k, tensors, work);
  if (list) {
    const Val tile = split * ceilDiv(allRows, rows) + place.fromEnd;
    work.strip =
        (plan.firstPiece + tile * k.intArgument(tensors.k.heads()) + place.head) / sharing(k);
  }
  return work;
}

void PlannedOrder::atStrip(KernelBuilder &k, const Val &strip,
                           llvm::function_ref<void(const Work &)> body) const {
  const Planner::Reader pieces(k, planner, Planner::List::Pieces);
  const Val kvHeads = k.intArgument(tensors.k.heads());
  k.when(strip < pieces.size() / sharing(k), [&] {
    pieces.find(strip * sharing(k), [&](const SequencePlan &plan, Val within) {
      const Val tiles = ceilDiv(planner.rowsOf(k, plan), rows), tile = within / kvHeads;
      body(pieceOf(k, plan, tile / tiles, {within % kvHeads, tile % tiles}));
    });
  });
}

void PlannedOrder::forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const {
  const Planner::Reader pieces(k, planner, Planner::List::Pieces);
  k.make<tile::AllowNextOp>();
  Var round = k.i32(0);
  Var index = k.blockId();
  k.loop([&] { return index < pieces.size(); },
         [&] {
           pieces.find(
               index, [&](const SequencePlan &plan, Val within) { body(decode(k, plan, within)); });
           k.when(
               k.intArgument(planner.hasList()) != 0,
               [&] { index = k.blockCount() + k.claim(Planner::queue(k)); },
               [&] { index = nextBackAndForth(k, index, round); });
           round = round + 1;
         });
}

int PlannedOrder::words() const { return std::ssize(messageFields) - (list ? 0 : 1); }

Vals PlannedOrder::pack(const Work &work) const {
  return llvm::map_to_vector<4>(llvm::ArrayRef(messageFields).take_front(words()),
                                [&](auto field) { return work.*field; });
}

Work PlannedOrder::unpack(KernelBuilder &k, const Vals &message) const {
  Work work;
  for (auto [field, word] : llvm::zip(messageFields, message))
    work.*field = word;
  packHeads(k, tensors, work);
  return work;
}

void buildSplitMerge(mlir::ModuleOp variant, llvm::StringRef name, const Operands &tensors,
                     const Planner &planner, const Target &target) {
  const int warps = mergeWarps(target);
  KernelBuilder k(variant, name, target, warps * target.lanes,
                  formatv("{0} && {1} ? min(4 * cores, 4 * {2} * {3}) : 0", planner.hasWork(),
                          planner.maySplit(), tensors.sequences.queryTokens(), tensors.q.heads()));
  const Planner::Reader tasks(k, planner, Planner::List::Tasks);

  auto merge = [&](const SequencePlan &plan, const Val &index) {
    const Val perRow = mergeTasks(k, tensors.v.cols, plan.splits);
    const Val flat = index / perRow;
    Work work{plan};
    work.rowEnd = planner.rowsOf(k, plan);
    work.kvHead = flat / work.rowEnd;
    work.rowBegin = flat - work.kvHead * work.rowEnd;
    packHeads(k, tensors, work);
    auto part = [&](const Val &split) {
      return planner.part(k, plan.firstPart + flat * plan.splits + split);
    };
    mergeParts(k, work, k.i32(0), tensors.out, tensors.lse, plan.splits, part,
               index - flat * perRow);
  };
  k.forRange(k.threadId() / target.lanes * k.blockCount() + k.blockId(), tasks.size(),
             warps * k.blockCount(), [&](const Val &index) { tasks.find(index, merge); });
}

} // namespace lanewise
