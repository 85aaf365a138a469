include "mlir/IR/EnumAttr.td"

def Lw_CacheLayout : I32EnumAttr<"CacheLayout", "how the caches of a sparse MLA are laid out", [
    I32EnumAttrCase<"Dense", 0, "dense">, I32EnumAttrCase<"Packed", 1, "packed">,
    I32EnumAttrCase<"Paged", 2, "paged">]> {
  let cppNamespace = "::lanewise::lw";
}

def Lw_LatentFormat : I32EnumAttr<"LatentFormat", "how a sparse MLA's latents are quantised", [
    I32EnumAttrCase<"V32", 0, "deepseek_v32">, I32EnumAttrCase<"V4", 1, "deepseek_v4">]> {
  let cppNamespace = "::lanewise::lw";
}
