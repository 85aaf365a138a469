#include "templates/Kit/Signature/Signature.h"

#include "templates/Kit/Spec/Attributes.h"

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
  mlir::Builder builder(type.getContext());
  for (int each = 0; each <= static_cast<int>(DType::F64); ++each)
    if (elementType(builder, static_cast<DType>(each)) == type)
      return static_cast<DType>(each);
  llvm::report_fatal_error("a tensor's element type has no dtype");
}

} // namespace lanewise
