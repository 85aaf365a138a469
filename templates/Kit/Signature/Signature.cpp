#include "templates/Kit/Signature/Signature.h"

namespace lanewise {

Signature signatureOf(mlir::Operation *op, const Target &target) {
  Signature signature;
  llvm::cast<lw::Launched>(op).addArguments(signature, target);
  const size_t own = signature.checks.size();
  addDeclarations(signature, *op->getBlock());
  // An aux tensor is held to its declaration before the op asks whether it is long enough.
  const auto ofAux = std::ranges::find_if(signature.checks, [&](const Check &check) {
    return llvm::isa_and_present<lw::AuxOp>(
        mlir::SymbolTable::lookupSymbolIn(op->getParentOp(), check.subject));
  });
  if (ofAux < signature.checks.begin() + own)
    std::rotate(ofAux, signature.checks.begin() + own, signature.checks.end());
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
