#include "templates/Kit/Signature/Signature.h"

#include "templates/Signature/Ops.h"

#include "llvm/ADT/TypeSwitch.h"

namespace lanewise {

Signature signatureOf(mlir::Operation *op, const Target &target) {
  Signature signature;
  llvm::TypeSwitch<mlir::Operation *>(op)
      .Case<lw::AttentionOp, lw::AppendOp, lw::MergeOp, lw::StateUpdateOp, lw::SparseMlaOp,
            lw::SparseMlaPlanOp>([&](auto known) { rules::addArguments(signature, known, target); })
      .DefaultUnreachable("every lw::Launched op has a signature");
  rules::addDeclarations(signature, *op->getBlock());
  rules::requireCoverage(signature, op);
  return signature;
}

DType dtypeOf(mlir::Type type) {
  if (type.isF64())
    return DType::F64;
  if (type.isF32())
    return DType::F32;
  if (type.isBF16())
    return DType::BF16;
  if (type.isF16())
    return DType::F16;
  if (llvm::isa<mlir::FloatType>(type))
    return DType::F8E4M3;
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return DType::Bool;
  case 8:
    return type.isUnsignedInteger() ? DType::U8 : DType::I8;
  case 16:
    return DType::I16;
  case 32:
    return DType::I32;
  default:
    return DType::I64;
  }
}

} // namespace lanewise
