#include "compiler/Frontend/ImportMod.h"
#include "compiler/Frontend/ImportOp.h"

using namespace mlir;

namespace lanewise::frontend {

void importStateUpdate(OpBuilder &builder, Location loc, const Spec &spec) {
  const StateSpec &state = spec.state;
  const auto own = [&](std::optional<DType> dtype) {
    return dtype ? TypeAttr::get(elementType(builder, *dtype)) : TypeAttr();
  };
  // The two enums list the algorithms in one order.
  auto op = lw::StateUpdateOp::create(
      builder, loc, elementType(builder, spec.dtype), elementType(builder, state.stateDType),
      elementType(builder, state.weightDType), elementType(builder, state.aDType), state.dim,
      state.dstate, state.tokens, state.philoxRounds, static_cast<lw::Algorithm>(state.algorithm),
      /*gate_needs_z=*/state.gateMod.empty(), own(state.bDType), own(state.cDType),
      own(state.zDType), own(state.dDType), own(state.dtBiasDType));
  const auto fill = [&](Region &region, ModKind kind, const std::string &text, const char *absent) {
    importRegion(region, kind, ModText{formOf(kind).key, text.empty() ? absent : text}, spec);
  };
  fill(op.getStep(), ModKind::Step, state.dtMod, state.dtSoftplus ? "softplus(dt)" : "dt");
  fill(op.getGate(), ModKind::Gate, state.gateMod, "y * silu(z)");
}

} // namespace lanewise::frontend
