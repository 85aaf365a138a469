include "mlir/IR/EnumAttr.td"

def Lw_Decay : I32EnumAttr<"Decay", "what a scan's gate varies with", [
    I32EnumAttrCase<"None", 0, "none">, I32EnumAttrCase<"Head", 1, "head">,
    I32EnumAttrCase<"Channel", 2, "channel">]> {
  let cppNamespace = "::lanewise::lw";
}
