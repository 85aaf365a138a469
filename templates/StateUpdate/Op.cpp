// The op of a spec, and what a .mlir file is held to.
#include "templates/StateUpdate/Op.h"

#include "dialects/Lw/Verifiers.h"
#include "templates/Kit/Spec/Attributes.h"

#include "templates/StateUpdate/Enums.cpp.inc"
#define GET_OP_CLASSES
#include "templates/StateUpdate/Op.cpp.inc"

using namespace mlir;

namespace lanewise::lw {

Operation *StateUpdateOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  namespace own = ops::state_update;
  const auto type = [&](const Key<DType> &key) { return elementType(builder, spec[key]); };
  const auto ifUnusual = [&](const Key<DType> &key) {
    return spec.stated(key) == key.fallback(spec) ? TypeAttr() : TypeAttr::get(type(key));
  };
  // The two enums list the algorithms in one order.
  return create(builder, loc, type(key::dtype), type(own::stateDType), type(own::weightDType),
                type(own::aDType), spec[own::dim], spec[own::dstate], spec[own::tokens],
                spec[own::philoxRounds], static_cast<Algorithm>(spec[own::algorithm]),
                /*gate_needs_z=*/spec[own::gateMod].empty(), ifUnusual(own::bDType),
                ifUnusual(own::cDType), ifUnusual(own::zDType), ifUnusual(own::dDType),
                ifUnusual(own::dtBiasDType));
}

const OpMods *StateUpdateOp::getMods() { return ops::state_update::form.mods; }

LogicalResult StateUpdateOp::verify() {
  if (failed(verifyFloat(*this, "dtype", getDtype())) ||
      failed(verifyFloat(*this, "weight_dtype", getWeightDtype())) ||
      failed(verifyFloat(*this, "a_dtype", getADtype())) ||
      failed(verifyFloat(*this, "b_dtype", typeOfB())) ||
      failed(verifyFloat(*this, "c_dtype", typeOfC())) ||
      failed(verifyFloat(*this, "z_dtype", typeOfZ())) ||
      failed(verifyFloat(*this, "d_dtype", typeOfD())) ||
      failed(verifyFloat(*this, "dt_bias_dtype", typeOfDtBias())) ||
      failed(verifyCount(*this, "dim", getDimAttr(), maxStateDim)) ||
      failed(verifyCount(*this, "tokens", getTokensAttr(), maxStateTokens)) ||
      failed(verifyCount(*this, "philox_rounds", getPhiloxRoundsAttr(), maxPhiloxRounds)))
    return failure();
  if (!isa<Float16Type, BFloat16Type, Float32Type>(getStateDtype()) &&
      !getStateDtype().isSignlessInteger(16))
    return emitOpError("state_dtype must be f16, bf16, f32 or i16, but is ") << getStateDtype();
  if (const int64_t dstate = getDstateAttr().getInt(); !isDstate(dstate))
    return emitOpError("dstate must be ") << StringRef(dstateRule) << ", but is " << dstate;
  if (getAlgorithm() >= Algorithm::Vertical && getTokens() > 1)
    return emitOpError("algorithm ") << stringifyAlgorithm(getAlgorithm())
                                     << " takes one token, but tokens is " << getTokens();
  return success();
}

} // namespace lanewise::lw
