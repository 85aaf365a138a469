include "dialects/Lw/Base.td"

def Lw_CacheWriteOp : Lw_LaunchedOp<"cache_write"> {
  let summary = "Writes each new token's key and value into the slot of a paged cache that it names";
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim,
                       OptionalAttr<TypeAttr>:$kv_dtype);
  let assemblyFormat = "$dtype attr-dict";
}
