#include "compiler/Target/Gpu/GlobalAccess.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// LLVM has no 8-bit floats, so they travel as bytes.
Type storedAs(Type type) {
  if (!isa<Float8E4M3FNType>(getElementTypeOrSelf(type)))
    return type;
  const Type byte = IntegerType::get(type.getContext(), 8);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(byte) : byte;
}

Value bitsAs(OpBuilder &b, Value value, Type type) {
  return value.getType() == type ? value : arith::BitcastOp::create(b, value.getLoc(), type, value);
}

/// LLVM may hoist and merge a `tile.read`. A `tile.fetch` stays in order with stores and assembly.
void replaceByLoad(OpBuilder &b, Operation *op) {
  const Type type = op->getResult(0).getType();
  auto load = LLVM::LoadOp::create(b, op->getLoc(), storedAs(type), pointerAt(b, op->getOperand(0)),
                                   alignmentOf(type));
  load.setInvariant(isa<tile::ReadOp>(op));
  op->getResult(0).replaceAllUsesWith(bitsAs(b, load, type));
  op->erase();
}

void replaceByStore(OpBuilder &b, tile::WriteOp write) {
  const Type type = write.getValue().getType();
  const Value value = bitsAs(b, write.getValue(), storedAs(type));
  LLVM::StoreOp::create(b, write.getLoc(), value, pointerAt(b, write.getAddress()),
                        alignmentOf(type));
  write.erase();
}

} // namespace

Value pointerAt(OpBuilder &b, Value address) {
  // NVPTX and AMDGPU number these alike.
  constexpr unsigned globalSpace = 1, sharedSpace = 3;
  const unsigned space = address.getType().isInteger(32) ? sharedSpace : globalSpace;
  return LLVM::IntToPtrOp::create(b, address.getLoc(), b.getType<LLVM::LLVMPointerType>(space),
                                  address);
}

unsigned alignmentOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return tile::bytesOf(getElementTypeOrSelf(type)) * (vector ? vector.getNumElements() : 1);
}

bool replaceGlobalAccess(OpBuilder &b, Operation *op) {
  if (isa<tile::ReadOp, tile::FetchOp>(op))
    replaceByLoad(b, op);
  else if (auto write = dyn_cast<tile::WriteOp>(op))
    replaceByStore(b, write);
  else
    return false;
  return true;
}

} // namespace lanewise
