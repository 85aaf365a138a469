#include "compiler/Target/Gpu/GatherBody.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A block's argument, and every value in the block that depends on it.
DenseSet<Value> dependents(BlockArgument argument) {
  DenseSet<Value> found = {argument};
  for (Operation &op : argument.getOwner()->without_terminator())
    if (llvm::any_of(op.getOperands(), [&](Value operand) { return found.contains(operand); }))
      found.insert(op.getResult(0));
  return found;
}

/// The factor by which `value` is `col`. Both are small, so the product cannot wrap.
std::optional<int64_t> multipleOf(Value value, Value col) {
  constexpr uint64_t largestFactor = 16;
  if (value == col)
    return 1;
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::ExtUIOp, arith::ExtSIOp>(op))
    return multipleOf(op->getOperand(0), col);
  APInt factor;
  if (!isa_and_present<arith::MulIOp>(op) ||
      !matchPattern(op->getOperand(1), m_ConstantInt(&factor)) || factor.ugt(largestFactor))
    return std::nullopt;
  const std::optional<int64_t> inner = multipleOf(op->getOperand(0), col);
  return inner == 1 ? std::optional(factor.getSExtValue()) : std::nullopt;
}

} // namespace

void splitOffRowPart(Region &body, Region &rowPart) {
  Block &block = body.front();
  const BlockArgument row = block.getArgument(0);
  const DenseSet<Value> byRow = dependents(row);
  const DenseSet<Value> byCol = dependents(block.getArgument(1));

  OpBuilder b(row.getContext());
  IRMapping copies;
  copies.map(row, b.createBlock(&rowPart, {}, row.getType(), row.getLoc())->getArgument(0));
  SmallVector<Operation *> moved;
  for (Operation &op : block.without_terminator()) {
    if (byCol.contains(op.getResult(0)))
      continue;
    b.clone(op, copies);
    if (byRow.contains(op.getResult(0)))
      moved.push_back(&op);
  }

  SmallVector<Value> needed;
  for (Operation *op : llvm::reverse(moved)) {
    Value result = op->getResult(0);
    if (!result.use_empty()) {
      needed.push_back(copies.lookup(result));
      result.replaceAllUsesWith(block.addArgument(result.getType(), result.getLoc()));
    }
    op->erase();
  }
  tile::YieldOp::create(b, row.getLoc(), needed);
}

std::optional<int64_t> columnStride(Region &body) {
  const BlockArgument col = body.getArgument(1);
  const DenseSet<Value> byCol = dependents(col);
  Value term = body.front().getTerminator()->getOperand(0);
  while (auto sum = term.getDefiningOp<arith::AddIOp>()) {
    if (byCol.contains(sum.getLhs()) == byCol.contains(sum.getRhs()))
      return std::nullopt;
    term = byCol.contains(sum.getLhs()) ? sum.getLhs() : sum.getRhs();
  }
  return multipleOf(term, col);
}

} // namespace lanewise
