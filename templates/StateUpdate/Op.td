include "dialects/Lw/Base.td"
include "templates/StateUpdate/Enums.td"

def Lw_StateUpdateOp : Lw_LaunchedOp<"state_update", ["getMods", "schedule"], [IsolatedFromAbove]> {
  let summary = "The selective state update of a Mamba layer, with a step mod and a gate mod";
  let description = [{
    Both regions are filled. They take the `i64` names `b`, `t`, `h` and `d` of `StateArg`, and
    yield an `f32`. `step` also takes the `f32` sum of `dt` and `dt_bias`, and gives the step size.
    `gate` also takes the `f32` values `y` and `z`, and gives the output. In a launch without the
    tensor `z`, that value is 0; but with `gate_needs_z` the gate is skipped, and the output is `y`.

    `B`, `C` and `z` have `dtype`, and `D` and `dt_bias` have `weight_dtype`, unless they have an
    attribute of their own.
  }];
  let arguments = (ins TypeAttr:$dtype, TypeAttr:$state_dtype, TypeAttr:$weight_dtype,
                       TypeAttr:$a_dtype, I32Attr:$dim, I32Attr:$dstate, I32Attr:$tokens,
                       I32Attr:$philox_rounds, Lw_Algorithm:$algorithm, UnitAttr:$gate_needs_z,
                       OptionalAttr<TypeAttr>:$b_dtype, OptionalAttr<TypeAttr>:$c_dtype,
                       OptionalAttr<TypeAttr>:$z_dtype, OptionalAttr<TypeAttr>:$d_dtype,
                       OptionalAttr<TypeAttr>:$dt_bias_dtype);
  let extraClassDeclaration = [{
    mlir::Type typeOfB() { return getBDtype().value_or(getDtype()); }
    mlir::Type typeOfC() { return getCDtype().value_or(getDtype()); }
    mlir::Type typeOfZ() { return getZDtype().value_or(getDtype()); }
    mlir::Type typeOfD() { return getDDtype().value_or(getWeightDtype()); }
    mlir::Type typeOfDtBias() { return getDtBiasDtype().value_or(getWeightDtype()); }
  }];
  let regions = (region SizedRegion<1>:$step, SizedRegion<1>:$gate);
  let assemblyFormat = "$dtype $algorithm attr-dict-with-keyword `step` $step `gate` $gate";
}
