#include "templates/AttentionBackward/Plan.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise::backward {
namespace {

RowTensor gradientOf(RowTensor tensor) {
  tensor.name = "d_" + tensor.name;
  return tensor;
}

/// Groups that divide a buffer's columns each take whole panels of it, or share one.
int padded(int cols, int groups, int step) {
  return groups > 1 ? std::max(64, static_cast<int>(llvm::bit_ceil<unsigned>(cols)))
                    : llvm::alignTo(cols, step);
}

} // namespace

Formula rowsOf(const RowTensor &tensor) {
  return formatv("({0} * {1} * {2})", tensor.batches(), tensor.heads(), tensor.tokens());
}

Plan::Plan(lw::AttentionBackwardOp op, const Schedule &schedule, const Target &target)
    : op(op), schedule(schedule), target(target), tensors(op, target, /*transposed=*/false),
      turned(op, target), dOut(gradientOf(tensors.out)), dLse(gradientOf(tensors.lse)),
      dQ(gradientOf(tensors.q)), dK(gradientOf(tensors.k)), dV(gradientOf(tensors.v)),
      aids(op, schedule, target), staged(stagedValues(op, schedule)),
      halves(target.lanes > 1 && dQ.cols > widestSums ? 2 : 1),
      valueSlices(schedule.valueCols > 0 ? llvm::divideCeilSigned(dV.cols, schedule.valueCols) : 1),
      depth(padded(halves > 1 ? widestSums : dQ.cols,
                   std::max(schedule.across, schedule.acrossQueries(target)),
                   schedule.writers > 0 ? std::max(32, schedule.sumCols) : target.matmulStep)),
      width(valueSlices > 1 ? schedule.valueCols
                            : padded(dV.cols, schedule.across, target.matmulStep)),
      keyCols(halves > 1 ? halves * depth : dK.cols),
      valueCols(valueSlices > 1 ? valueSlices * width : dV.cols),
      ordered(op.getDeterministic() || target.lanes == 1) {
  const RowTensor &q = tensors.q;
  slices = formatv("({0} * {1})", q.batches(), q.heads());
  strips = turned.sequences.tileSlots(schedule.rows);
  const Formula all = formatv("(({0} > 0) * {1} * {2})", tensors.sequences.count(), slices, strips);
  parts = "1";
  if (target.lanes > 1 && !schedule.listed)
    parts = formatv("({0} >= cores ? 1 : max(1, min(2 * cores / {0}, {1} / {2})))", all,
                    turned.longestKeys(), 8 * schedule.cols);
  pieces = formatv("({0} * {1})", all, parts);
  summed = formatv("({0} != 1 || {1} != {2} || {3} > 1)", tensors.group(), dK.batches(),
                   q.batches(), parts);
  if (passes() > 1)
    summed = "1";
  queryTiles = tensors.sequences.tileSlots(schedule.cols);
  markWords = formatv("ceildiv({0}, 32)", strips);

  const auto whole = [](const Formula &bytes) { return "ceildiv(" + bytes + ", 256) * 256"; };
  workspaceBytes = whole(aids.workspaceBytes);
  cleared = "0";
  const auto reserve = [&](const Formula &bytes) {
    const Formula address = "(workspace + " + workspaceBytes + ")";
    workspaceBytes += " + " + whole(bytes);
    cleared += " + " + whole(bytes);
    return address;
  };
  deltas = reserve(formatv("{0} * {1}", rowsOf(q), 4 * valueSlices));
  cleared = "0";
  queue = reserve("4");
  querySums = reserve(formatv("ceildiv({0} * {1}, 8) * {2}", rowsOf(q), halves, 8 * 4 * depth));
  keySums = reserve(formatv("{0} * {1} * {2}", summed, rowsOf(dK), 4 * keyCols));
  valueSums = reserve(formatv("{0} * {1} * {2}", summed, rowsOf(dV), 4 * valueCols));
  if (ordered) {
    queryTurns = reserve(formatv("{0} * {1} * {2}", slices, queryTiles, 4 * halves));
    keyTurns = reserve(formatv("{0} * {1} * {2} * 4", dK.batches(), dK.heads(), strips));
    marks = reserve(formatv("{0} * {1} * {2} * 4", slices, queryTiles, markWords));
  }
  for (const auto name : op.getLearnt().getAsRange<FlatSymbolRefAttr>()) {
    Learnt &tensor = learnt.emplace_back(name.getValue().str(), "1");
    auto aux = SymbolTable::lookupNearestSymbolFrom<lw::AuxOp>(op, name);
    for (size_t axis = 0; axis < aux.getShape().size(); ++axis)
      tensor.elements += formatv(" * {0}.size[{1}]", tensor.name, axis);
    if (op.getDeterministic())
      tensor.limbs = reserve(formatv("{0} * {1}", tensor.elements, 8 * limbs));
  }
}

Val Plan::sliceOf(KernelBuilder &k, const Val &batch, const Val &head,
                  const RowTensor &tensor) const {
  return tensors.geometry.packed()
             ? head
             : min(batch, k.intArgument(tensor.batches()) - 1) * k.intArgument(tensor.heads()) +
                   head;
}

Val Plan::rowOf(KernelBuilder &k, const Val &batch, const Val &head, const Val &token,
                const RowTensor &tensor) const {
  return (sliceOf(k, batch, head, tensor) * k.intArgument(tensor.tokens()) + token).u64();
}

} // namespace lanewise::backward
