include "mlir/IR/EnumAttr.td"

def Lw_CacheLayout : I32EnumAttr<"CacheLayout", "how the caches of a sparse MLA are laid out", [
    I32EnumAttrCase<"Dense", 0, "dense">, I32EnumAttrCase<"Packed", 1, "packed">,
    I32EnumAttrCase<"Paged", 2, "paged">]> {
  let cppNamespace = "::lanewise::lw";
}
