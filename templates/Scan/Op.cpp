// The ops of a spec, and what a .mlir file is held to.
#include "templates/Scan/Op.h"

#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Spec/Attributes.h"

#include "templates/Scan/Enums.cpp.inc"
#define GET_OP_CLASSES
#include "templates/Scan/Op.cpp.inc"

using namespace mlir;

namespace lanewise::lw {
namespace {

template <typename Op, typename... More>
Operation *createScan(OpBuilder &builder, Location loc, const Spec &spec, More... more) {
  namespace own = ops::scan;
  const auto type = [&](const Key<DType> &key) { return elementType(builder, spec[key]); };
  // The two enums list the decays in one order.
  return Op::create(builder, loc, type(key::dtype), spec[own::headDim], spec[key::vHeadDim],
                    static_cast<Decay>(spec[own::decay]), spec[own::update] == own::Update::Delta,
                    spec[own::qkL2norm], type(own::gDType), type(own::betaDType),
                    type(own::stateDType), spec[own::stateVFirst], own::takesZ(spec),
                    settingAttr(builder, spec, key::scale), more...);
}

template <typename Op> LogicalResult verifyScan(Op op) {
  if (const int64_t size = op.getHeadDimAttr().getInt(); !isScanKeys(size))
    return op.emitOpError("head_dim must be ") << StringRef(scanKeysRule) << ", but is " << size;
  return success(succeeded(verifyRows(op)) &&
                 succeeded(verifyHeadDim(op, "v_head_dim", op.getVHeadDimAttr())) &&
                 succeeded(verifyFloat(op, "g_dtype", op.getGDtype())) &&
                 succeeded(verifyFloat(op, "beta_dtype", op.getBetaDtype())) &&
                 succeeded(verifyFloat(op, "state_dtype", op.getStateDtype())) &&
                 succeeded(verifyScale(op, op.getScale())));
}

} // namespace

Operation *ScanOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return createScan<ScanOp>(builder, loc, spec);
}

Operation *ScanBackwardOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return createScan<ScanBackwardOp>(builder, loc, spec, learntAttr(builder, spec));
}

const OpMods *ScanOp::getMods() { return ops::scan::form.mods; }
const OpMods *ScanBackwardOp::getMods() { return ops::scan_backward::form.mods; }

LogicalResult ScanOp::verify() { return verifyScan(*this); }

LogicalResult ScanBackwardOp::verify() {
  return success(succeeded(verifyLearnt(*this)) && succeeded(verifyScan(*this)));
}

} // namespace lanewise::lw
