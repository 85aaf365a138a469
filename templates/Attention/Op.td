include "dialects/Lw/Base.td"

def Lw_AttentionOp
    : Lw_LaunchedOp<"attention", ["getMods", "schedule"], [IsolatedFromAbove, Lw_Attends]> {
  let summary = "Softmax attention with a mask mod and a score mod";
  let description = [{
    Each region may be empty. `mask` takes the `i64` names of `ModArg` and yields an `i1`; built-in
    masks are written into it. `score` takes those names and then the `f32` score, and yields an
    `f32`. `window_left` repeats the built-in window's left side: keys behind it may hold anything.
    `window_right` repeats its right side where that is a scalar, which a launch then checks.
    `page_size` makes K and V paged. `kv_dtype` is `f8E4M3FN`, or absent where they are of `dtype`.
    So is `q_dtype`, which needs `kv_dtype`, and whose scales may differ every `scale_block` tokens.
    With `key_block`, each `query_block` queries attend to a list of blocks of so many keys.

    `-lw-mask-bounds` fills `bounds`, the mask over intervals. It takes the least and the greatest
    value of each name (`b_min, b_max, h_min, ...`), and yields whether the mask may hold somewhere
    in that box, and whether it surely holds everywhere.
  }];
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim,
                       Lw_Setting<F64Attr>:$scale, Lw_Layout:$layout,
                       OptionalAttr<Lw_Setting<I64Attr>>:$window_left,
                       OptionalAttr<FlatSymbolRefAttr>:$window_right,
                       OptionalAttr<I32Attr>:$page_size, OptionalAttr<TypeAttr>:$kv_dtype,
                       OptionalAttr<Lw_Setting<F64Attr>>:$dropout,
                       OptionalAttr<I32Attr>:$key_block, OptionalAttr<I32Attr>:$query_block,
                       OptionalAttr<TypeAttr>:$q_dtype, OptionalAttr<I32Attr>:$scale_block);
  let regions = (region MaxSizedRegion<1>:$mask, MaxSizedRegion<1>:$score,
                        MaxSizedRegion<1>:$bounds);
  let assemblyFormat = [{
    $dtype $layout attr-dict-with-keyword (`mask` $mask^)? (`score` $score^)? (`bounds` $bounds^)?
  }];
}
