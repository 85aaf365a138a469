#include "templates/Kit/Signature/Rules.h"

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Ir/Settings.h"

#include "llvm/Support/FormatVariadic.h"

namespace lanewise::rules {

using std::to_string;

Size stated(const std::string &key, int value) {
  return {to_string(value), key + " = " + to_string(value)};
}

Tensor::Tensor(Signature &signature, TensorParam declared)
    : param(std::move(declared)), signature(signature) {
  signature.tensors.push_back(param);
}

Formula Tensor::field(const char *name, int axis) const {
  return param.name + "." + name + "[" + to_string(axis) + "]";
}

Formula Tensor::strideIs(int axis, const Formula &wanted) const {
  return size(axis) + " == 1 || " + stride(axis) + " == " + wanted;
}

Size Tensor::sizeAs(int axis, const std::string &what) const {
  return {size(axis), param.name + "'s " + what};
}

void Tensor::require(const Formula &holds, const std::string &message) const {
  const Formula guarded = param.optional ? "!" + given() + " || (" + holds + ")" : holds;
  signature.checks.push_back({param.name, guarded, message});
}

void Tensor::requireEach(int axes, llvm::function_ref<Formula(int)> holds,
                         const std::string &message) const {
  Formula all;
  for (int axis = 0; axis < axes; ++axis)
    all += (axis > 0 ? " && (" : "(") + holds(axis) + ")";
  if (axes > 0)
    require(all, message);
}

void Tensor::requireSize(int axis, const Size &wanted) const {
  require(size(axis) + " == " + wanted.value,
          "must have " + wanted.name + " on axis " + to_string(axis));
}

void Tensor::requireUnitLastStride() const {
  require(strideIs(param.rank - 1, "1"), "must have a last stride of 1");
}

void Tensor::requireForwardStrides() const {
  requireEach(
      param.rank, [&](int axis) { return stride(axis) + " >= 0"; }, "must have no negative stride");
}

void Tensor::requireDense(const std::string &message) const {
  const auto isDense = [&](int axis) {
    Formula inner = "1";
    for (int later = param.rank - 1; later > axis; --later)
      inner += " * " + size(later);
    return strideIs(axis, inner);
  };
  requireEach(param.rank, isDense, message);
}

void Tensor::requireBoundedSizes() const {
  requireEach(
      param.rank, [&](int axis) { return size(axis) + " <= " + to_string(lw::maxExtent); },
      "must have no size above " + to_string(lw::maxExtent));
}

void Tensor::requireRows(const Size &width, const Target &target) const {
  requireSize(param.rank - 1, width);
  requireUnitLastStride();
  requireForwardStrides();
  // An 8-bit row is widened to 16 bits as it is read, so half the bytes make one run.
  requireAlignedRows(bytesOf(param.dtype) == 1 ? target.rowAlignment / 2 : target.rowAlignment);
}

void Tensor::requireAlignedRows(int multiple) const {
  const int last = param.rank - 1, bytes = bytesOf(param.dtype), step = multiple / bytes;
  if (step <= 1)
    return;
  const std::string alignment = to_string(step * bytes);
  require(address() + " % " + alignment + " == 0",
          "must start at a multiple of " + alignment + " bytes");
  requireEach(
      last, [&](int axis) { return stride(axis) + " % " + to_string(step) + " == 0"; },
      "must have strides, but for the last, that are multiples of " + to_string(step) + " (" +
          alignment + " bytes)");
}

void Tensor::requireTmaStrides(const Target &target) const {
  if (!target.tma)
    return;
  const std::string limit = to_string((int64_t{1} << 40) / bytesOf(param.dtype));
  requireEach(
      param.rank - 1, [&](int axis) { return stride(axis) + " < " + limit; },
      "must have strides below 2^40 bytes");
}

void Tensor::requireFewRows(const std::string &product) const {
  requireBoundedSizes();
  const std::string limit = to_string(lw::maxRows);
  // Each step saturates, so that no product wraps.
  Formula rows = size(0);
  for (int axis = 1; axis < param.rank - 1; ++axis)
    rows = llvm::formatv("min({0} * {1}, {2})", rows, size(axis), limit);
  require(rows + " < " + limit, "is too large: " + product + " must be below 2^30");
}

Tensor addIndices(Signature &signature, const std::string &name, int rank, bool optional) {
  Tensor indices(signature, {name, DType::I32, rank, optional});
  indices.requireUnitLastStride();
  return indices;
}

void addInteger(Signature &signature, const std::string &name, int64_t most, int step,
                int64_t fallback) {
  signature.scalars.push_back({name, fallback});
  const std::string kind = step > 1 ? "a multiple of " + to_string(step) + " " : "";
  signature.checks.push_back(
      {name,
       llvm::formatv("{0}.value >= 0 && {0}.value <= {1} && {0}.value % {2} == 0", name, most,
                     step),
       "must be " + kind + "from 0 to " + to_string(most)});
}

void addLearntGradients(Signature &signature, mlir::Operation *op) {
  for (auto symbol :
       mlir::cast<lw::Backward>(op).getLearnt().getAsRange<mlir::FlatSymbolRefAttr>()) {
    auto aux = mlir::SymbolTable::lookupNearestSymbolFrom<lw::AuxOp>(op, symbol);
    const std::string name = symbol.getValue().str();
    const int rank = static_cast<int>(aux.getShape().size());
    const Tensor gradient(signature,
                          {"d_" + name, DType::F32, rank, /*optional=*/false, /*written=*/true});
    for (int axis = 0; axis < rank; ++axis)
      gradient.requireSize(axis, {llvm::formatv("{0}.size[{1}]", name, axis), name + "'s size"});
    gradient.requireDense("must be row-major and dense");
  }
}

void requireScale(Signature &signature, mlir::Attribute scale) {
  // Positive floats are in the order of their bits, and any other's bits lie above theirs.
  if (auto scalar = llvm::dyn_cast<mlir::FlatSymbolRefAttr>(scale))
    signature.checks.push_back(
        {scalar.getValue().str(),
         llvm::formatv("{0}.value >= {1} && {0}.value <= {2}", scalar.getValue(),
                       floatFormula(lw::leastScale), floatFormula(lw::greatestScale)),
         "must be from 2^-20 to 2^20, as it is the scale; a spec can state any other"});
}

void requireWindowSide(Signature &signature, mlir::Attribute side) {
  if (auto scalar = llvm::dyn_cast_or_null<mlir::FlatSymbolRefAttr>(side))
    signature.checks.push_back(
        {scalar.getValue().str(),
         llvm::formatv("{0}.value >= 0 && {0}.value < {1}", scalar.getValue(), lw::maxExtent),
         "must be from 0 to " + to_string(lw::maxExtent - 1) + ", as it is a side of the window"});
}

} // namespace lanewise::rules
