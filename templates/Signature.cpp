#include "templates/Signature.h"

#include <numeric>

namespace lanewise {
namespace {

using std::to_string;

constexpr int widestRunBytes = 16;
constexpr int64_t maxRowBlocks = int64_t{1} << 30;
/// A copy engine's byte strides are below this.
constexpr int64_t maxBoxStride = int64_t{1} << 40;

/// Declares one tensor and adds the checks on it. Those of an optional tensor hold when it is
/// absent.
class Rules {
public:
  Rules(Signature &signature, TensorParam declared)
      : signature(signature), param(std::move(declared)) {
    signature.tensors.push_back(param);
  }

  [[nodiscard]] Formula address() const { return param.name + ".address"; }
  [[nodiscard]] Formula size(int axis) const { return field("size", axis); }
  [[nodiscard]] Formula stride(int axis) const { return field("stride", axis); }

  void require(const Formula &holds, const std::string &message) const {
    const Formula guarded = param.optional ? "!" + param.name + ".given || (" + holds + ")" : holds;
    signature.checks.push_back({param.name, guarded, message});
  }

  /// `holds(axis)` for each of the first `axes` axes.
  void requireEach(int axes, llvm::function_ref<Formula(int)> holds,
                   const std::string &message) const {
    Formula all;
    for (int axis = 0; axis < axes; ++axis)
      all += (axis > 0 ? " && (" : "(") + holds(axis) + ")";
    if (axes > 0)
      require(all, message);
  }

  void requireSize(int axis, const Formula &wanted, const std::string &what) const {
    require(size(axis) + " == " + wanted, "must have " + what + " on axis " + to_string(axis));
  }

  [[nodiscard]] Formula strideIs(int axis, const Formula &wanted) const {
    return size(axis) + " == 1 || " + stride(axis) + " == " + wanted;
  }

  void requireUnitLastStride() const {
    require(strideIs(param.rank - 1, "1"), "must have a last stride of 1");
  }

  void requireBoundedSizes() const {
    requireEach(
        param.rank, [&](int axis) { return size(axis) + " <= " + to_string(lw::maxExtent); },
        "must have no size above " + to_string(lw::maxExtent));
  }

  void requireForwardStrides() const {
    requireEach(
        param.rank, [&](int axis) { return stride(axis) + " >= 0"; },
        "must have no negative stride");
  }

  Signature &signature;
  const TensorParam param;

private:
  [[nodiscard]] Formula field(const char *name, int axis) const {
    return param.name + "." + name + "[" + to_string(axis) + "]";
  }
};

/// Q, K, V or the output: rows of `width` elements.
Rules addRows(Signature &signature, TensorParam param, int width, const char *widthName,
              const Target &target) {
  const Rules rows(signature, std::move(param));
  const int bytes = bytesOf(rows.param.dtype);
  rows.requireSize(3, to_string(width), std::string(widthName) + " = " + to_string(width));
  rows.requireUnitLastStride();
  rows.requireForwardStrides();
  if (target.rowAlignment > bytes) {
    const std::string alignment = to_string(target.rowAlignment);
    const std::string step = to_string(target.rowAlignment / bytes);
    rows.require(rows.address() + " % " + alignment + " == 0",
                 "must start at a multiple of " + alignment + " bytes");
    rows.requireEach(
        3, [&](int axis) { return rows.stride(axis) + " % " + step + " == 0"; },
        "must have strides, but for the last, that are multiples of " + step + " (" + alignment +
            " bytes)");
  }
  if (target.boxCopies)
    rows.requireEach(
        3, [&](int axis) { return rows.stride(axis) + " < " + to_string(maxBoxStride / bytes); },
        "must have strides below 2^40 bytes");
  return rows;
}

void addOperands(Signature &signature, lw::AttentionOp op, const Target &target) {
  const DType dtype = dtypeOf(op.getDtype());
  const int dim = op.getHeadDim(), vDim = op.getVHeadDim();
  const int batch = 0, heads = op.getLayout() == lw::Layout::Bhsd ? 1 : 2, length = 3 - heads;

  const Rules q = addRows(signature, {"q", dtype, 4}, dim, "head_dim", target);
  const Rules k = addRows(signature, {"k", dtype, 4}, dim, "head_dim", target);
  const Rules v = addRows(signature, {"v", dtype, 4}, vDim, "v_head_dim", target);
  const Rules out = addRows(signature, {.name = "out", .dtype = dtype, .rank = 4, .written = true},
                            vDim, "v_head_dim", target);
  q.requireBoundedSizes();
  k.requireBoundedSizes();
  const std::string limit = to_string(maxRowBlocks);
  q.require("min(" + q.size(batch) + " * " + q.size(heads) + ", " + limit + ") * ceildiv(" +
                q.size(length) + ", 16) < " + limit,
            "is too large: batch * q_heads * ceil(q_len / 16) must be below 2^30");

  k.requireSize(batch, q.size(batch), "q's batch size");
  k.require(k.size(heads) + " > 0 && " + q.size(heads) + " % " + k.size(heads) + " == 0",
            "must have a head count that divides q's on axis " + to_string(heads));
  v.requireSize(batch, q.size(batch), "q's batch size");
  v.requireSize(heads, k.size(heads), "k's head count");
  v.requireSize(length, k.size(length), "k's length");
  out.requireSize(batch, q.size(batch), "q's batch size");
  out.requireSize(heads, q.size(heads), "q's head count");
  out.requireSize(length, q.size(length), "q's length");

  const Rules lse(signature, {"lse", DType::F32, 3, /*optional=*/true, /*written=*/true});
  lse.requireSize(0, q.size(batch), "q's batch size");
  lse.requireSize(1, q.size(heads), "q's head count");
  lse.requireSize(2, q.size(length), "q's length");
  lse.requireForwardStrides();

  const Rules sinks(signature, {"sinks", DType::F32, 1, /*optional=*/true});
  sinks.requireSize(0, q.size(heads), "q's head count");
  sinks.requireUnitLastStride();

  const Rules kvLens(signature, {"kv_lens", DType::I32, 1, /*optional=*/true});
  kvLens.requireSize(0, q.size(batch), "q's batch size");
  kvLens.requireUnitLastStride();
}

lw::ExtentAttr extentAt(mlir::ArrayAttr extents, int axis) {
  return llvm::cast<lw::ExtentAttr>(extents[axis]);
}

/// Requires a size or a stride, called `what`, to be as declared unless `excuse` holds.
void requireExtent(const Rules &aux, int axis, const char *what, const Formula &actual,
                   lw::ExtentAttr declared, const Formula &excuse) {
  const std::string value = to_string(declared.getValue());
  const std::string where = " on axis " + to_string(axis) + ", as declared";
  if (declared.getExact())
    aux.require(excuse + actual + " == " + value, "must have " + (what + (" " + value)) + where);
  else if (declared.getValue() > 1)
    aux.require(actual + " % " + value + " == 0",
                "must have a " + (what + (" that is a multiple of " + value)) + where);
}

void requireDense(const Rules &aux) {
  aux.requireEach(
      aux.param.rank,
      [&](int axis) {
        Formula inner = "1";
        for (int later = aux.param.rank - 1; later > axis; --later)
          inner += " * " + aux.size(later);
        return aux.strideIs(axis, inner);
      },
      "must be row-major and dense, since it declares no strides");
}

void requireAlignment(const Rules &aux, lw::AuxOp op) {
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
  const Rules aux(signature, {op.getSymName().str(), dtypeOf(op.getElement()), rank});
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
    requireDense(aux);
  }
  requireAlignment(aux, op);
}

Number fallbackOf(lw::ScalarOp op) {
  if (auto integer = llvm::dyn_cast<mlir::IntegerAttr>(op.getFallback()))
    return integer.getInt();
  return llvm::cast<mlir::FloatAttr>(op.getFallback()).getValueAsDouble();
}

} // namespace

Signature signatureOf(mlir::Operation *launched, const Target &target) {
  auto op = llvm::cast<lw::AttentionOp>(launched);
  Signature signature;
  addOperands(signature, op, target);
  mlir::Block &module = *op->getBlock();
  for (const lw::AuxOp aux : module.getOps<lw::AuxOp>())
    addAux(signature, aux);
  for (lw::ScalarOp scalar : module.getOps<lw::ScalarOp>())
    signature.scalars.push_back({scalar.getSymName().str(), fallbackOf(scalar)});
  return signature;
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

DType dtypeOf(mlir::Type type) {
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
