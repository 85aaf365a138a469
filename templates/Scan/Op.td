include "dialects/Lw/Base.td"
include "templates/Scan/Enums.td"

class Lw_AnyScanOp<string mnemonic, dag more, list<Trait> traits = []>
    : Lw_LaunchedOp<mnemonic, ["getMods", "schedule"], [IsolatedFromAbove] # traits> {
  let arguments = !con((ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim,
                            Lw_Decay:$decay, UnitAttr:$delta, UnitAttr:$qk_l2norm,
                            TypeAttr:$g_dtype, TypeAttr:$beta_dtype, TypeAttr:$state_dtype,
                            UnitAttr:$state_v_first, UnitAttr:$takes_z, Lw_Setting<F64Attr>:$scale),
                       more);
  let regions = (region SizedRegion<1>:$gate, SizedRegion<1>:$step, SizedRegion<1>:$output);
  let assemblyFormat = [{
    $dtype $decay attr-dict-with-keyword `gate` $gate `step` $step `output` $output
  }];
}

def Lw_ScanOp : Lw_AnyScanOp<"scan", (ins)> {
  let summary = "A linear recurrence over a matrix state, with a plain or a delta update";
  let description = [{
    Each region takes the `i64` names `b`, `t`, `h` and `d` of `ScanArg`, then its `f32` inputs, and
    yields an `f32`: the log of the decay, the step and the output. Without `takes_z`, `z` is 0.
  }];
}

def Lw_ScanBackwardOp
    : Lw_AnyScanOp<"scan_backward", (ins FlatSymbolRefArrayAttr:$learnt), [Lw_Backward]> {
  let summary = "The gradients of `lw.scan`, and of each tensor that is `learnt` through its mods";
}
