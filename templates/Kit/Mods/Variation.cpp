#include "templates/Kit/Mods/Variation.h"

#include "templates/Kit/Mods/Forms.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

Variation variationOf(Operation &op, const Variations &known) {
  Variation result;
  for (const Value operand : op.getOperands()) {
    const Variation part = known.lookup(operand);
    result.byRow &= part.byRow;
    result.byColumn &= part.byColumn;
    result.byDiagonal &= part.byDiagonal;
    result.loads |= part.loads;
  }
  if (result.isFixed())
    return result;
  result.loads |= isa<lw::AuxLoadOp>(op);
  result.slopes.reset();
  const auto first = known.lookup(op.getOperand(0)).slopes;
  const auto last = known.lookup(op.getOperands().back()).slopes;
  if (isa<arith::ExtSIOp>(op) || narrowsName(op))
    result.slopes = first;
  if (const int sign = isa<arith::SubIOp>(op) ? -1 : 1; isTrueSum(op) && first && last) {
    const std::array sum = {(*first)[0] + sign * (*last)[0], (*first)[1] + sign * (*last)[1]};
    if (std::abs(sum[0]) <= 1 && std::abs(sum[1]) <= 1)
      result.slopes = sum;
  }
  if (result.slopes && (*result.slopes)[1] != 0 && (*result.slopes)[0] == -(*result.slopes)[1]) {
    result.byRow = result.byColumn = false;
    result.byDiagonal = true;
  }
  return result;
}

} // namespace

Variations variationsIn(Block &mod, bool packsHeads, ArrayRef<Value> opaque) {
  const Variation other = {false, false, false, false, std::nullopt};
  Variations known = {
      {mod.getArgument(lw::Q), packsHeads ? other : Variation{true, false, false, false, {{1, 0}}}},
      {mod.getArgument(lw::Kv), {false, true, false, false, {{0, 1}}}},
      {mod.getArgument(lw::H), packsHeads ? other : Variation()}};
  if (mod.getNumArguments() > lw::Score)
    known[mod.getArgument(lw::Score)] = other;
  for (Operation &op : mod.without_terminator())
    known[op.getResult(0)] =
        llvm::is_contained(opaque, op.getResult(0)) ? other : variationOf(op, known);
  return known;
}

} // namespace lanewise
