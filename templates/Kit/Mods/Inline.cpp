#include "templates/Kit/Mods/Inline.h"

#include "templates/Kit/Mods/AuxTensor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

Value build(KernelBuilder &k, Operation &op, IRMapping &known) {
  if (auto scalar = dyn_cast<lw::ScalarLoadOp>(op)) {
    const std::string name = scalar.getScalar().str();
    return scalar.getType().isF64() ? k.wideArgument(name + ".wide").as(scalar.getType())
                                    : k.argument(name + ".value", scalar.getType());
  }
  if (auto value = dyn_cast<lw::LaunchValueOp>(op))
    return k.argument(value.getFormula().str(), value.getType());
  if (auto load = dyn_cast<lw::AuxLoadOp>(op)) {
    const AuxTensor tensor(load);
    const Vals indices = llvm::map_to_vector<4>(
        load.getIndices(), [&](Value index) { return k.wrap(known.lookup(index)); });
    return tensor.widen(k.read(tensor.address(k, indices), tensor.storage()));
  }
  if (auto narrow = dyn_cast<arith::TruncIOp>(op)) // Cancels the widening of a name.
    return k.wrap(known.lookup(narrow.getIn())).to(narrow.getType());
  return k.clone(op, known)->getResult(0);
}

} // namespace

Vals inlineMod(KernelBuilder &k, Block &mod, ValueRange wanted, IRMapping &known) {
  DenseSet<Value> needed(wanted.begin(), wanted.end());
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(mod.without_terminator()))
    if (needed.contains(op.getResult(0)) && !known.contains(op.getResult(0))) {
      needed.insert_range(op.getOperands());
      ops.push_back(&op);
    }
  for (Operation *op : llvm::reverse(ops))
    known.map(op->getResult(0), build(k, *op, known));
  return llvm::map_to_vector<4>(wanted, [&](Value value) { return k.wrap(known.lookup(value)); });
}

} // namespace lanewise
