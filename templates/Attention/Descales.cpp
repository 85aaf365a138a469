#include "templates/Attention/Descales.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {
namespace {

enum ScaleAxis { Batch, Head, Block, ScaleRank };

/// Packed sequences have their blocks one after another: sequence b's start at start / block + b.
bool isPacked(const RowTensor &rows) { return rows.batchAxis == RowTensor::noAxis; }

rules::Size blocksOf(const RowTensor &rows, const Operands &tensors, int block) {
  if (isPacked(rows))
    return {formatv("{0} / {1} + {2}", rows.tokens(), block, tensors.sequences.count()),
            formatv("{0}'s tokens over {1}, rounded down, plus the batch size", rows.name, block)};
  const bool isQuery = rows.name == tensors.q.name;
  return {
      formatv("ceildiv({0}, {1})", isQuery ? rows.tokens() : tensors.sequences.capacity(), block),
      formatv("{0} over {1}, rounded up,",
              !isQuery && tensors.geometry.paged() ? "the keys that a row of the block table holds"
                                                   : rows.name + "'s length",
              block)};
}

} // namespace

void Descales::declare(lw::AttentionOp op, const rules::Sequences &queries,
                       const Operands &tensors) {
  const int block = static_cast<int>(op.getScaleBlock().value_or(0));
  for (const RowTensor *rows : {&tensors.q, &tensors.k, &tensors.v}) {
    const rules::Tensor scale(queries.signature, {rows->name + "_scale", DType::F32, ScaleRank});
    const auto requireOneOr = [&](int axis, const Formula &holds, const std::string &words) {
      scale.require(scale.size(axis) + " == 1 || " + holds,
                    formatv("must have a size of 1 or {0} on axis {1}", words, axis));
    };
    requireOneOr(Batch, scale.size(Batch) + " == " + queries.batch().value, "the batch size");
    requireOneOr(
        Head,
        formatv("{0} == {1} || {0} == {2}", scale.size(Head), rows->heads(), tensors.k.heads()),
        rows == &tensors.q ? "q's or k's head count" : "k's head count");
    if (block == 0) {
      scale.require(scale.size(Block) + " == 1",
                    "must have a size of 1 on axis 2, as there is no scale_block");
    } else {
      const rules::Size blocks = blocksOf(*rows, tensors, block);
      requireOneOr(Block, scale.size(Block) + " == " + blocks.value, blocks.name);
    }
    scale.requireForwardStrides();
  }
}

Descales::Descales(KernelBuilder &k, lw::AttentionOp op, const Operands &tensors, const Work &work,
                   mlir::Type scores)
    : k(k), tensors(tensors), work(work), block(static_cast<int>(op.getScaleBlock().value_or(0))) {
  const Val byKvHead = k.intArgument(formatv("q_scale.size[1] != {0}", tensors.q.heads())) != 0;
  ofAllTiles = k.map(k.perRow(scores), {}, [&](Val index, Val, const Vals &) {
    const Row row = work.row(min(index, work.rowEnd - work.rowBegin - 1));
    return Vals{read(tensors.q, select(byKvHead, work.kvHead, row.head), work.qStart, row.q)};
  })[0];
  if (!byBlock())
    ofAllTiles = timesKeys(k.i32(0));
}

Val Descales::read(const RowTensor &rows, const Val &head, const Val &start,
                   const Val &token) const {
  const std::string name = rows.name + "_scale";
  const auto offset = [&](int axis, const Val &index) {
    return index.u64() *
           k.wideArgument(formatv("{0}.size[{1}] > 1 ? {0}.stride[{1}] * 4 : 0", name, axis));
  };
  Val address = k.wideArgument(name + ".address") + offset(Batch, work.batch) + offset(Head, head);
  if (block > 0)
    address = address + offset(Block, isPacked(rows) ? start / block + work.batch + token / block
                                                     : token / block);
  return k.read(address, k.getF32Type());
}

Val Descales::timesKeys(const Val &begin) const {
  const Val ofKeys = read(tensors.k, work.kvHead, work.kvStart, begin);
  return k.map({ofAllTiles}, [&](const Vals &x) { return x[0] * ofKeys; });
}

Scores Descales::folded(const Val &products, const Val &factors) const {
  // The softmax takes a factor that is positive, and stays normal and finite beside the scale.
  const Vals parts = k.map(factors.type(), {factors}, [](Val, Val, const Vals &x) {
    const Val folds = (x[0] >= 0x1p-60) & (x[0] <= 0x1p60);
    return Vals{!folds, select(folds, 1.0, x[0]), select(folds, x[0], 1.0)};
  });
  Var values = products;
  k.when(k.any(parts[0]), [&] { values = scaleRows(k, values, parts[1]); });
  return {values, parts[2], k.fill(k.perThread(products.type()), 0)};
}

} // namespace lanewise
