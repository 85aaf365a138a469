include "dialects/Lw/Base.td"

def Lw_AppendOp : Lw_LaunchedOp<"append"> {
  let summary = "Writes new tokens' keys and values into a cache";
  let description = [{
    `layout`, `page_size` and `kv_dtype` are those of the `lw.attention` that reads the cache. A
    packed append needs `page_size`. With `rotary = #lw.rotary<halves>` or `<interleaved>`, the keys
    and optionally the queries are rotated at their positions.
  }];
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim, Lw_Layout:$layout,
                       OptionalAttr<I32Attr>:$page_size, OptionalAttr<TypeAttr>:$kv_dtype,
                       OptionalAttr<Lw_RotaryAttr>:$rotary);
  let assemblyFormat = "$dtype $layout attr-dict";
}
