include "dialects/Lw/Base.td"

def Lw_AttentionBackwardOp : Lw_LaunchedOp<"attention_backward", ["getMods", "schedule"],
                                           [IsolatedFromAbove, Lw_Attends, Lw_Backward]> {
  let summary = "The gradients of `lw.attention`";
  let description = [{
    The regions, and the attributes that `lw.attention` has too, mean what they do there. Each float
    tensor that is `learnt` gets a gradient through the score mod.
  }];
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim,
                       Lw_Setting<F64Attr>:$scale, Lw_Layout:$layout,
                       OptionalAttr<Lw_Setting<I64Attr>>:$window_left,
                       OptionalAttr<FlatSymbolRefAttr>:$window_right,
                       OptionalAttr<Lw_Setting<F64Attr>>:$dropout, FlatSymbolRefArrayAttr:$learnt,
                       UnitAttr:$deterministic);
  let regions = (region MaxSizedRegion<1>:$mask, MaxSizedRegion<1>:$score,
                        MaxSizedRegion<1>:$bounds);
  let assemblyFormat = [{
    $dtype $layout attr-dict-with-keyword (`mask` $mask^)? (`score` $score^)? (`bounds` $bounds^)?
  }];
  let extraClassDeclaration = [{
    std::optional<::mlir::Type> getKvDtype() { return {}; }
    std::optional<::mlir::Type> getQDtype() { return {}; }
    std::optional<uint32_t> getPageSize() { return {}; }
  }];
}
