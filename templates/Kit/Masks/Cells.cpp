#include "templates/Kit/Masks/Cells.h"

#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Mods/Inline.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

/// Unasked, the pass runs only where it is a small part of the launch: this many heads and batch
/// rows share each cell, a prefill's lengths are at least this, and the table is no larger than
/// this.
constexpr int leastSharing = 8, leastLength = 512, mostBytes = 16 << 20;

/// A field of whichever of the caller's tables is given, or else `otherwise`.
Formula eitherTable(const std::string &field, const Formula &otherwise) {
  return formatv("({0}.given ? {0}.{2} : {1}.given ? {1}.{2} : {3})", lw::maskTiles,
                 lw::maskTilesOut, field, otherwise);
}

} // namespace

Cells::Cells(lw::Attends op, const TileSchedule &schedule, const Target &target,
             const Formula &offset, const Formula &unasked)
    : op(op), schedule(schedule), target(target), tensors(op, target) {
  Region &mask = op.getMask();
  const Formula batches = tensors.q.batches(), heads = tensors.q.heads();
  distinct[Batch] =
      formatv("({0} || kv_lens.given && {1} ? {2} : min({2}, 1))", matters(mask.getArgument(lw::B)),
              matters(mask.getArgument(lw::KvLen)), batches);
  distinct[Head] = formatv("({0} ? {1} : min({1}, 1))", matters(mask.getArgument(lw::H)), heads);
  distinct[Row] = formatv("ceildiv({0}, {1})", tensors.q.tokens(), lw::cellSize);
  distinct[Column] = formatv("ceildiv({0}, {1})", tensors.k.tokens(), lw::cellSize);

  Formula cells = "1";
  for (int axis = Column; axis >= Batch; --axis) {
    strides[axis] = eitherTable(formatv("stride[{0}]", axis),
                                formatv("({0} > 1 ? {1} : 0)", distinct[axis], cells));
    cells += " * " + distinct[axis];
  }
  address = eitherTable("address", "workspace + " + offset);
  const Formula length =
      schedule.isPrefill() ? formatv("min({0}, {1})", tensors.q.tokens(), tensors.k.tokens()).str()
                           : tensors.k.tokens();
  const Formula pays = formatv("{0} && {1} * {2} >= {3} * {4} * {5} && {6} >= {7} && {8} <= {9}",
                               unasked, batches, heads, leastSharing, distinct[Batch],
                               distinct[Head], length, leastLength, cells, mostBytes);
  inWorkspace = formatv("(!{0} && {1} ? {2} : 0)", eitherTable("given", "0"), pays, cells);
}

Formula Cells::bytes() const { return inWorkspace; }

Val Cells::exist(KernelBuilder &k) const {
  return k.intArgument(eitherTable("given", bytes())) != 0;
}

Val Cells::cell(KernelBuilder &k, const Vals &indices) const {
  Val at = k.wideArgument(address);
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    at = at + index.u64() * k.wideArgument(stride);
  return at;
}

Verdict Cells::read(KernelBuilder &k, const Val &batch, const Ends &heads, const Ends &queries,
                    const Ends &keys) const {
  const auto cellsOf = [](const Ends &ends) {
    return Ends{ends.least / lw::cellSize, ends.greatest / lw::cellSize};
  };
  Var any = k.flag(false), all = k.flag(true);
  forEachIn(k, {{batch, batch}, heads, cellsOf(queries), cellsOf(keys)}, [&](const Vals &indices) {
    const Val found = k.fetch(cell(k, indices), k.getI8Type()).i32();
    any = any | (found != int{lw::EmptyCell});
    all = all & (found == int{lw::FullCell});
  });
  return {any, all};
}

/// A warp's work. Positions past the tensors' ends repeat the last.
Val Cells::classify(KernelBuilder &k, const Sequence &sequence, const Val &head, const Val &row,
                    const Val &column) const {
  const int rowsInFlight = target.lanes > 1 ? 8 : 1;
  Block &mask = op.getMask().front();
  const Val lastKey = k.intArgument(tensors.k.tokens()) - 1;
  Extremes kept(k, k.getI32Type());
  const auto visit = [&](const Val &q, const Val &kv) {
    IRMapping known;
    const std::array names = {
        sequence.batch,  head, q, kv, sequence.qLen, sequence.kvLen, sequence.qStart,
        sequence.kvStart};
    for (auto [argument, name] : llvm::zip_equal(mask.getArguments(), names))
      known.map(argument, Value(name.i64()));
    kept.include(inlineMod(k, mask, known)[0].i32());
  };
  const Val end = min((row + 1) * lw::cellSize, sequence.qLen);
  k.forRange(row * lw::cellSize, end, rowsInFlight, [&](const Val &first) {
    for (int step = 0; step < rowsInFlight; ++step)
      dealToLanes(k, lw::cellSize, [&](const Val &col) {
        visit(min(first + step, end - 1), min(column * lw::cellSize + col, lastKey));
      });
  });
  static_assert(lw::EmptyCell == 0 && lw::PartialCell == 1 && lw::FullCell == 2);
  const Ends ends = kept.ofAllLanes(k);
  return ends.least + ends.greatest;
}

/// A block takes a row of cells, or where rows are few a part of one.
void Cells::buildKernel(ModuleOp variant) const {
  const int warps = target.lanes > 1 ? 4 : 1;
  const Formula rows = formatv("({0} * {1} * {2})", distinct[Batch], distinct[Head], distinct[Row]);
  const Formula parts = formatv("min(ceildiv(32 * cores, max({0}, 1)), ceildiv({1}, {2}))", rows,
                                distinct[Column], warps);
  KernelBuilder k(
      variant, "classify_" + schedule.name, target, warps * target.lanes,
      formatv("{0}.given || {1} ? {2} * {3} : 0", lw::maskTilesOut, bytes(), rows, parts));
  k.make<tile::AllowNextOp>();
  k.make<tile::AwaitPriorOp>(); // The next kernel waits for this one alone.

  Val rest = k.blockId();
  const auto peel = [&](const Formula &size) {
    const Val whole = std::exchange(rest, rest / k.intArgument(size));
    return whole - rest * k.intArgument(size);
  };
  const Val part = peel(parts), row = peel(distinct[Row]), head = peel(distinct[Head]);
  const Sequence sequence = tensors.sequences.at(k, rest);

  // The caller's table has a cell for every batch row and head.
  const auto copiesAlong = [&](Axis axis) {
    return k.intArgument(
        formatv("max({0}.size[{1}] / {2}, 1)", lw::maskTilesOut, int{axis}, distinct[axis]));
  };
  const Val headCopies = copiesAlong(Head), copies = copiesAlong(Batch) * headCopies;
  k.forRange(part * warps + k.threadId() / target.lanes, k.intArgument(distinct[Column]),
             k.intArgument(parts) * warps, [&](const Val &column) {
               const Val found = classify(k, sequence, head, row, column).to(k.getI8Type());
               k.forRange(laneId(k), copies, target.lanes, [&](const Val &copy) {
                 const Val batch = sequence.batch + copy / headCopies;
                 k.write(cell(k, {batch, head + copy % headCopies, row, column}), found);
               });
             });
}

} // namespace lanewise
