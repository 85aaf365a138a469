#include "templates/Kit/Spec/Attributes.h"

using namespace mlir;

namespace lanewise {

Type elementType(Builder &builder, DType dtype) {
  switch (dtype) {
  case DType::Bool:
    return builder.getI1Type();
  case DType::U8:
    return builder.getIntegerType(8, /*isSigned=*/false);
  case DType::F8E4M3:
    return builder.getType<Float8E4M3FNType>();
  case DType::F16:
    return builder.getF16Type();
  case DType::BF16:
    return builder.getBF16Type();
  case DType::F32:
    return builder.getF32Type();
  case DType::F64:
    return builder.getF64Type();
  default:
    return builder.getIntegerType(8 * bytesOf(dtype));
  }
}

Attribute settingAttr(Builder &builder, const Spec &spec, const KeyForm &key, Type type) {
  const KeyValue &value = spec.stated(key);
  if (const auto *scalar = std::get_if<std::string>(&value))
    return FlatSymbolRefAttr::get(builder.getContext(), *scalar);
  if (const auto *real = std::get_if<double>(&value))
    return builder.getF64FloatAttr(*real);
  const auto *integer = std::get_if<int64_t>(&value);
  return integer ? builder.getIntegerAttr(type, *integer) : Attribute();
}

ArrayAttr learntAttr(Builder &builder, const Spec &spec) {
  SmallVector<Attribute> learnt;
  for (const std::string &name : learntTensors(spec))
    learnt.push_back(FlatSymbolRefAttr::get(builder.getContext(), name));
  return builder.getArrayAttr(learnt);
}

// The two enums list the layouts in one order.
CacheAttrs::CacheAttrs(Builder &builder, const Spec &spec)
    : layout(static_cast<lw::Layout>(spec[key::layout])) {
  if (const std::optional<int> size = spec[key::pageSize])
    pageSize = builder.getI32IntegerAttr(*size);
  if (spec[key::kvDType] == DType::F8E4M3)
    kvDType = TypeAttr::get(elementType(builder, DType::F8E4M3));
}

} // namespace lanewise
