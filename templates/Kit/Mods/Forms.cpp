#include "templates/Kit/Mods/Forms.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

bool narrowsName(Operation &op) {
  return isa<arith::TruncIOp>(op) && isa<BlockArgument>(op.getOperand(0)) &&
         op.getResult(0).getType().isInteger(32);
}

bool isName(Value value, lw::ModArg name) {
  if (Operation *op = value.getDefiningOp(); op && narrowsName(*op))
    value = op->getOperand(0);
  return value == value.getParentBlock()->getArgument(name);
}

bool isTrueSum(Operation &op) {
  return isa<arith::AddIOp, arith::SubIOp>(op) &&
         (op.getResult(0).getType().isInteger(64) ||
          cast<arith::ArithIntegerOverflowFlagsInterface>(op).hasNoSignedWrap());
}

SmallVector<Operation *> opsOn(Block &mod, lw::ModArg name) {
  if (mod.getNumArguments() <= name)
    return {};
  SmallVector<Operation *> ops;
  DenseSet<Value> derived = {mod.getArgument(name)};
  for (Operation &op : mod.without_terminator())
    if (llvm::any_of(op.getOperands(), [&](Value operand) { return derived.contains(operand); })) {
      derived.insert(op.getResult(0));
      ops.push_back(&op);
    }
  return ops;
}

bool hasOneEdge(Block &mask) {
  const SmallVector<Operation *> onQueries = opsOn(mask, lw::Q);
  int edges = 0;
  for (Operation *op : opsOn(mask, lw::Kv)) {
    if (!llvm::is_contained(onQueries, op))
      continue;
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      edges += compare.getPredicate() == arith::CmpIPredicate::eq ? 2 : 1;
    else if (!op->getResult(0).getType().isInteger(1) &&
             !isa<arith::AddIOp, arith::SubIOp, arith::TruncIOp, arith::ExtSIOp>(op))
      return false;
  }
  return edges <= 1;
}

bool isCostly(Value value, function_ref<bool(Value)> given) {
  constexpr size_t few = 3;
  size_t steps = 0;
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op || given(sources[next]))
      continue;
    if (isa<lw::AuxLoadOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) ||
        (isa<math::MathDialect>(op->getDialect()) && !isa<math::AbsIOp, math::AbsFOp>(op)))
      return true;
    steps += !isa<arith::TruncIOp, arith::ExtSIOp, arith::SIToFPOp>(op) && !isTrueSum(*op);
    sources.insert_range(op->getOperands());
  }
  return steps > few;
}

std::string matters(Value name) {
  std::string holds = "0";
  for (OpOperand &use : name.getUses()) {
    if (auto load = dyn_cast<lw::AuxLoadOp>(use.getOwner()))
      holds += llvm::formatv(" || {0}.stride[{1}]", load.getTensor(), use.getOperandNumber());
    else if (isa<arith::TruncIOp>(use.getOwner()))
      holds += " || " + matters(use.getOwner()->getResult(0));
    else
      return "1";
  }
  return "(" + holds + ")";
}

Value scaledBy(Operation *op, IsFixed isFixed) {
  if (isa_and_present<arith::NegFOp>(op) ||
      (isa_and_present<arith::MulFOp, arith::DivFOp>(op) && isFixed(op->getOperand(1))))
    return op->getOperand(0);
  if (isa_and_present<arith::MulFOp>(op) && isFixed(op->getOperand(0)))
    return op->getOperand(1);
  return {};
}

Value withoutFactors(Value value, IsFixed isFixed) {
  while (const Value inner = scaledBy(value.getDefiningOp(), isFixed))
    value = inner;
  return value;
}

Value insideAbs(Value integer) {
  auto larger = integer.getDefiningOp<arith::MaxSIOp>();
  auto negation = larger ? larger.getRhs().getDefiningOp<arith::SubIOp>() : nullptr;
  const bool isAbs = negation && isTrueSum(*negation) &&
                     matchPattern(negation.getLhs(), m_Zero()) &&
                     negation.getRhs() == larger.getLhs();
  return isAbs ? larger.getLhs() : Value();
}

int slopeAlongKv(Value integer, IsFixed isFixed) {
  int sign = 1;
  while (!isName(integer, lw::Kv)) {
    Operation *op = integer.getDefiningOp();
    if (!op)
      return 0;
    if (isa<arith::ExtSIOp>(op) || (isTrueSum(*op) && isFixed(op->getOperand(1)))) {
      integer = op->getOperand(0);
    } else if (isTrueSum(*op) && isFixed(op->getOperand(0))) {
      integer = op->getOperand(1);
      sign *= isa<arith::SubIOp>(op) ? -1 : 1;
    } else {
      return 0;
    }
  }
  return sign;
}

} // namespace lanewise
