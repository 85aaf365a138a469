#include "templates/Kit/Signature/Rules.h"

#include <numeric>

namespace lanewise {
namespace {

using rules::Tensor;
using std::to_string;

constexpr int widestRunBytes = 16;

lw::ExtentAttr extentAt(mlir::ArrayAttr extents, int axis) {
  return llvm::cast<lw::ExtentAttr>(extents[axis]);
}

/// Requires a size or a stride, called `what`, to be as declared unless `excuse` holds.
void requireExtent(const Tensor &aux, int axis, const char *what, const Formula &actual,
                   lw::ExtentAttr declared, const Formula &excuse) {
  const std::string value = to_string(declared.getValue());
  const std::string where = " on axis " + to_string(axis) + ", as declared";
  if (declared.getExact())
    aux.require(excuse + actual + " == " + value, "must have " + (what + (" " + value)) + where);
  else if (declared.getValue() > 1)
    aux.require(actual + " % " + value + " == 0",
                "must have a " + (what + (" that is a multiple of " + value)) + where);
}

void requireAlignment(const Tensor &aux, lw::AuxOp op) {
  const int alignment = auxAlignment(op), bytes = bytesOf(aux.param.dtype);
  if (alignment == bytes)
    return;
  const lw::ExtentAttr offset = op.getOffset();
  const int64_t past =
      offset.getExact() ? (offset.getValue() & (alignment / bytes - 1)) * bytes : 0;
  // A workspace query may give no address.
  aux.require("!" + aux.address() + " || " + aux.address() + " % " + to_string(alignment) +
                  " == " + to_string(past),
              "must start " + (past == 0 ? "at" : to_string(past) + " bytes past") +
                  " a multiple of " + to_string(alignment) +
                  " bytes, as its declaration promises; an offset of \"?\" allows any start");
}

void addAux(Signature &signature, lw::AuxOp op) {
  const int rank = op.getShape().size();
  const Tensor aux(signature, {op.getSymName().str(), dtypeOf(op.getElement()), rank});
  aux.requireEach(rank, [&](int axis) { return aux.size(axis) + " > 0"; }, "must not be empty");
  aux.requireBoundedSizes();
  for (int axis = 0; axis < rank; ++axis)
    requireExtent(aux, axis, "size", aux.size(axis), extentAt(op.getShape(), axis), "");
  if (const mlir::ArrayAttr strides = op.getStridesAttr()) {
    aux.requireForwardStrides();
    for (int axis = 0; axis < rank; ++axis)
      requireExtent(aux, axis, "stride", aux.stride(axis), extentAt(strides, axis),
                    aux.size(axis) + " == 1 || ");
  } else {
    aux.requireDense("must be row-major and dense, since it declares no strides");
  }
  requireAlignment(aux, op);
}

Number fallbackOf(lw::ScalarOp op) {
  if (auto integer = llvm::dyn_cast<mlir::IntegerAttr>(op.getFallback()))
    return integer.getInt();
  return llvm::cast<mlir::FloatAttr>(op.getFallback()).getValueAsDouble();
}

} // namespace

void addDeclarations(Signature &signature, mlir::Block &module) {
  for (const lw::AuxOp aux : module.getOps<lw::AuxOp>())
    addAux(signature, aux);
  for (lw::ScalarOp scalar : module.getOps<lw::ScalarOp>())
    signature.scalars.push_back({scalar.getSymName().str(), fallbackOf(scalar)});
}

int auxAlignment(lw::AuxOp aux) {
  const int bytes = bytesOf(dtypeOf(aux.getElement()));
  const int last = static_cast<int>(aux.getShape().size()) - 1;
  if (last < 0)
    return bytes;
  int64_t run = std::gcd(widestRunBytes / bytes, extentAt(aux.getShape(), last).getValue());
  if (!aux.getOffset().getExact())
    run = std::gcd(run, aux.getOffset().getValue());
  // Dense strides are multiples of the last size.
  if (const mlir::ArrayAttr strides = aux.getStridesAttr()) {
    const lw::ExtentAttr inner = extentAt(strides, last);
    if (!inner.getExact() || inner.getValue() != 1)
      return bytes;
    for (int axis = 0; axis < last; ++axis)
      run = std::gcd(run, extentAt(strides, axis).getValue());
  }
  return static_cast<int>(run) * bytes;
}

} // namespace lanewise
