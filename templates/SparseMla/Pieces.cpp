#include "templates/SparseMla/Pieces.h"

#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Merging/Results.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {
namespace {

/// The merge has this many blocks for each cut, which a GPU then runs all at once.
constexpr int blocksPerCut = 3;

RowTensor lseOf(const Reach &reach, mlir::Type f32) {
  if (reach.packedQueries)
    return {"lse", f32, 1, RowTensor::noAxis, 2, 1};
  return {"lse", f32, 1, 0, 3, 2};
}

} // namespace

Pieces::Pieces(lw::SparseMlaOp op)
    : reach(op), q(reach.likeQueries("q", op.getDtype(), static_cast<int>(op.getHeadDim()))),
      out(reach.likeQueries("out", op.getDtype(), static_cast<int>(op.getVHeadDim()))),
      lse(lseOf(reach, mlir::Float32Type::get(op.getContext()))),
      quantised(lw::quantisedLatentOf(op)),
      hasWork(formatv("({0} > 0 && {1} * {2} > 0)", reach.batches, reach.tokens, reach.heads)),
      slotRows(formatv("min({0}, {1})", reach.heads, lw::planHeads)) {
  if (op.getStatistics())
    for (const char *name : lw::statisticNames)
      statistics.emplace_back(lse).name = name;
  cuts.cores =
      formatv("(metadata.given ? metadata.size[0] - 1 : min(cores, {0}))", lw::maxPlanCores);
  const Formula rows = formatv("({0} > 1 ? 2 * {0} * {1} : 0)", cuts.cores, slotRows);
  const int lostBytes = hasLostLatent() ? q.cols * tile::bytesOf(q.element) : 0;
  lostOffset = formatv("{0} * {1}", rows, 4 * out.cols);
  lseOffset = formatv("{0} + {1}", lostOffset, lostBytes);
  planOffset = formatv("{0} * {1} + {2}", rows, 4 * out.cols + lseBytes(), lostBytes);
  cuts.address = "metadata.given ? metadata.address : workspace + " + planOffset;
}

Formula Pieces::workspaceBytes() const {
  return formatv("{0} ? {1} + (metadata.given ? 0 : ({2} + 1) * {3}) : 0", hasWork, planOffset,
                 cuts.cores, Cuts::recordBytes);
}

void Pieces::buildPlanner(mlir::ModuleOp variant, const Target &target) const {
  cuts.buildKernel(variant, reach, hasWork + " && !metadata.given", target);
}

Work Pieces::workOf(KernelBuilder &k, const MlaSequence &sequence, const Val &block) const {
  Work work{
      {sequence.batch, sequence.qStart, sequence.qLen, sequence.start[0], sequence.length[0]}};
  const Val headBlocks = k.intArgument(reach.headBlocks());
  const Val query = block / headBlocks;
  work.head = work.kvHead = k.i32(0);
  work.heads = k.intArgument(reach.heads);
  work.rowBegin = query * work.heads + (block - query * headBlocks) * lw::planHeads;
  work.rowEnd = min(work.rowBegin + lw::planHeads, (query + 1) * work.heads);
  return work;
}

Piece Pieces::pieceOf(ContentCheck &check, const MlaSequence &sequence, const Val &block, Val first,
                      Val last) const {
  KernelBuilder &k = check.k;
  Piece piece{workOf(k, sequence, block), block / k.intArgument(reach.headBlocks()),
              sequence.start};
  piece.skipped = k.i32(0);
  piece.split = first;
  piece.splits = select((first == 0) & (last == Cuts::allKeys), 1, 2);
  piece.part = 2 * k.blockId() + (first == 0).i32();
  piece.visible = reach.visible(check, sequence, piece.q);
  piece.sound = check.passes();
  for (auto [seen, begin, end] : llvm::zip_equal(piece.visible, piece.begin, piece.end)) {
    begin = min(first * lw::planKeys, seen.count);
    end = clamp(last * lw::planKeys, begin, seen.count);
    first = max(first - seen.blocks(), 0);
    last = max(last - seen.blocks(), 0);
  }
  return piece;
}

/// Each piece reads the range's end and its sequence anew, so that no register holds them.
void Pieces::forEach(KernelBuilder &k, llvm::function_ref<void(const Piece &)> body) const {
  const Cuts::Record from = [&] {
    const Val gang = cuts.gang(k);
    return cuts.read(k, reach, k.blockId() / gang, gang);
  }();
  const Val batches = k.intArgument(reach.batches);
  Var batch = from[lw::CutBatch];
  Var block = from[lw::CutBlock];
  Var first = from[lw::CutKeys];
  k.loop([&] { return batch < batches; },
         [&] {
           const Val gang = cuts.gang(k), index = k.blockId() / gang;
           const Cuts::Record to = cuts.read(k, reach, index + 1, gang);
           ContentCheck check(k);
           const MlaSequence sequence = reach.at(check, batch);
           const Val blocks = sequence.qRows * k.intArgument(reach.headBlocks());
           const Val inLastBatch = batch == to[lw::CutBatch];
           const Val before =
               (batch < to[lw::CutBatch]) | (inLastBatch & (block < to[lw::CutBlock]));
           const Val cut = inLastBatch & (block == to[lw::CutBlock]) & (to[lw::CutKeys] > 0);
           const Val turn = min(block, blocks / gang);
           const Val own = select(turn == block, (turn - index) * gang + k.blockId(), blocks);
           const Val more = (turn + 1) * gang < blocks;
           batch = select(before, batch + (!more).i32(), batches);
           block = select(more, block + 1, 0);
           k.when((before | cut) & (own < blocks), [&] {
             Piece piece = pieceOf(check, sequence, own, first,
                                   select(before, Cuts::allKeys, to[lw::CutKeys]));
             piece.turn = turn;
             body(piece);
           });
           first = k.i32(0);
         });
}

RowResult Pieces::slot(KernelBuilder &k, const Val &number, const Val &index) const {
  const Val row = (number * k.intArgument(slotRows) + index).u64();
  return {k.wideArgument("workspace") + row * (4 * out.cols),
          k.wideArgument("workspace + " + lseOffset) + row * lseBytes()};
}

RowResult Pieces::part(KernelBuilder &k, const Piece &piece, const Val &index) const {
  return slot(k, piece.part, piece.skipped + index);
}

void Pieces::mergeStatistics(KernelBuilder &k, const Work &work, const Val &index, const Val &parts,
                             llvm::function_ref<RowResult(Val)> part) const {
  const auto combine = [&](size_t which, double none, Val (*join)(const Operand &, const Operand &),
                           llvm::function_ref<Val(Val)> term) {
    Var own = k.f32(none);
    k.forRange(laneId(k), parts, k.target.lanes, [&](const Val &i) {
      own = join(own, term(k.fetch(statisticBeside(part(i), which), k.getF32Type())));
    });
    return acrossLanes(k, own, join);
  };
  const auto itself = [](Val x) { return x; };
  const Val top = combine(0, minusInfinity, max, itself),
            base = select(top == minusInfinity, 0.0, top);
  const Val keyLse = base + log(combine(0, 0, operator+, [&](Val x) { return exp(x - base); }));
  const Val highest = combine(1, minusInfinity, max, itself);
  k.when(laneId(k) == 0, [&] {
    k.write(work.rowIn(k, statistics[0], index).address, keyLse);
    k.write(work.rowIn(k, statistics[1], index).address, select(keyLse == keyLse, highest, keyLse));
  });
}

/// The cuts inside a query block share its rows, so a long row's merge is spread as its keys were.
void Pieces::buildMerge(mlir::ModuleOp variant, const Target &target) const {
  const int warps = mergeWarps(target);
  KernelBuilder k(variant, "merge_mla", target, warps * target.lanes,
                  formatv("{0} ? ({1} - 1) * {2} : 0", hasWork, cuts.cores, blocksPerCut));
  k.setResidents(2);
  k.make<tile::AwaitPriorOp>();
  const Val gang = cuts.gang(k), core = k.blockId() / blocksPerCut;
  const Val before = core / gang, member = core - before * gang;
  const Cuts::Record cut = cuts.read(k, reach, before + 1, gang);
  const Val first = cut[lw::CutFirst];
  const Val parts = cut[lw::CutParts];
  k.when((parts > 1) & (cut[lw::CutBatch] < k.intArgument(reach.batches)), [&] {
    const MlaSequence sequence = reach.at(k, cut[lw::CutBatch]);
    const Val block = cut[lw::CutBlock].u64() * gang.u64() + member.u64();
    const Work work = workOf(k, sequence, block.i32());
    const Val exists = block < (sequence.qRows * k.intArgument(reach.headBlocks())).u64();
    const Val perRow = mergeTasks(k, out.cols, parts);
    const Val warp = ((before - first - core) * blocksPerCut + k.blockId()) * warps +
                     k.threadId() / target.lanes;
    k.forRange(warp, select(exists, (work.rowEnd - work.rowBegin) * perRow, 0),
               (parts - 1) * (blocksPerCut * warps), [&](Val task) {
                 const Val index = task / perRow;
                 auto part = [&](Val i) {
                   return slot(k, 2 * ((first + i) * gang + member) + (i == 0).i32(), index);
                 };
                 mergeParts(k, work, index, out, lse, parts, part, task - index * perRow);
                 if (!statistics.empty())
                   k.when(task == index * perRow,
                          [&] { mergeStatistics(k, work, index, parts, part); });
               });
  });
}

} // namespace lanewise
