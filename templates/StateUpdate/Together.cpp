#include "templates/StateUpdate/Together.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The bits of a scalar, or of a vector's first element.
Val someBits(Val value) {
  Emitter &e = value.emitter();
  if (isa<VectorType>(value.type()))
    value = e.fold<vector::ExtractOp>(Value(value), ArrayRef<int64_t>{0});
  return value.as(e.getIntegerType(value.type().getIntOrFloatBitWidth()));
}

} // namespace

Val onceLoaded(KernelBuilder &k, const Val &value, ArrayRef<Val> loaded) {
  if (k.target.lanes == 1)
    return value;
  const Val bits = someBits(value);
  Val any = k.constant(bits.type(), 0);
  for (const Val &load : loaded)
    any = any | someBits(load).to(bits.type());
  const Val hiddenZero = k.intArgument("cores * 0").to(bits.type());
  return (bits | (any & hiddenZero)).as(value.type());
}

} // namespace lanewise
