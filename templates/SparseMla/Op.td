include "dialects/Lw/Base.td"
include "templates/SparseMla/Enums.td"

// What decides which keys a query of a sparse MLA sees.
defvar Lw_MlaReach = (ins Lw_CacheLayout:$layout_kv, UnitAttr:$packed_q, I32Attr:$cmp_ratio,
                          OptionalAttr<Lw_Setting<I32Attr>>:$ori_left,
                          OptionalAttr<Lw_Setting<I32Attr>>:$ori_right, UnitAttr:$cmp_causal);

def Lw_SparseMlaOp : Lw_LaunchedOp<"sparse_mla", ["getMods", "schedule"], [IsolatedFromAbove]> {
  let summary = "Attention over original and compressed latents, each both a key and a value";
  let description = [{
    A latent has `head_dim` columns, and the first `v_head_dim` are the value. A query sees the
    original latents from `ori_left` before its position to `ori_right` after it; an absent side is
    open. With `cmp_causal` it sees only the compressed entries that are complete at its position.

    `score` may be empty, and is as in `lw.attention`. There `kv_len` and `kv_start` are those of
    the original latents, and compressed entry j has `kv = kv_len + j`.

    With `kv_format`, the caches are bytes, as `QuantisedLatent` describes. With `statistics`, a
    launch also writes each row's greatest score, and its LSE without the sink.
  }];
  let arguments = !con((ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim,
                            Lw_Setting<F64Attr>:$scale, OptionalAttr<Lw_LatentFormat>:$kv_format,
                            UnitAttr:$statistics), Lw_MlaReach);
  let regions = (region MaxSizedRegion<1>:$score);
  let assemblyFormat = "$dtype $layout_kv attr-dict-with-keyword (`score` $score^)?";
}

def Lw_SparseMlaPlanOp : Lw_LaunchedOp<"sparse_mla_plan", ["getMods"]> {
  let summary = "Deals the work of a `lw.sparse_mla` with the same attributes among cores";
  let arguments = Lw_MlaReach;
  let assemblyFormat = "$layout_kv attr-dict";
}
