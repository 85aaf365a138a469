#include "compiler/Frontend/ImportOp.h"

using namespace mlir;

namespace lanewise::frontend {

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

Attribute settingAttr(Builder &builder, const std::string &scalar, Attribute stated) {
  return scalar.empty() ? stated : FlatSymbolRefAttr::get(builder.getContext(), scalar);
}

Attribute scaleAttr(Builder &builder, const Spec &spec) {
  return settingAttr(builder, spec.scaleScalar, builder.getF64FloatAttr(spec.scale));
}

CacheAttrs::CacheAttrs(Builder &builder, const Spec &spec) {
  if (spec.layout != Layout::Bhsd)
    layout = spec.layout == Layout::Bshd ? lw::Layout::Bshd : lw::Layout::Packed;
  if (spec.pageSize)
    pageSize = builder.getI32IntegerAttr(*spec.pageSize);
  if (spec.kvDType == DType::F8E4M3)
    kvDType = TypeAttr::get(elementType(builder, spec.kvDType));
}

void importAppend(OpBuilder &builder, Location loc, const Spec &spec) {
  const CacheAttrs cache(builder, spec);
  lw::RotaryAttr rotary;
  if (spec.rotary != Rotary::None)
    rotary = builder.getAttr<lw::RotaryAttr>(
        spec.rotary == Rotary::Halves ? lw::Rotary::Halves : lw::Rotary::Interleaved);
  lw::AppendOp::create(builder, loc, elementType(builder, spec.dtype), spec.headDim, spec.vHeadDim,
                       cache.layout, cache.pageSize, cache.kvDType, rotary);
}

void importMerge(OpBuilder &builder, Location loc, const Spec &spec) {
  lw::MergeOp::create(builder, loc, elementType(builder, spec.dtype), spec.headDim);
}

} // namespace lanewise::frontend
