#include "compiler/Target/Arithmetic.h"

using namespace mlir;

namespace lanewise {

Type Arithmetic::like(Type shape, Type element) {
  if (auto vector = dyn_cast<VectorType>(shape))
    return vector.clone(element);
  return element;
}

Value Arithmetic::number(Type type, double value) {
  const Type element = getElementTypeOrSelf(type);
  TypedAttr attr = isa<FloatType>(element)
                       ? TypedAttr(getFloatAttr(element, value))
                       : TypedAttr(getIntegerAttr(element, static_cast<int64_t>(value)));
  if (auto vector = dyn_cast<VectorType>(type))
    attr = DenseElementsAttr::get(vector, ArrayRef<Attribute>(attr));
  return make<arith::ConstantOp>(attr);
}

} // namespace lanewise
