include "mlir/IR/EnumAttr.td"

def Lw_Algorithm : I32EnumAttr<"Algorithm", "the schedule of a state update", [
    I32EnumAttrCase<"Auto", 0, "auto">, I32EnumAttrCase<"Simple", 1, "simple">,
    I32EnumAttrCase<"Vertical", 2, "vertical">, I32EnumAttrCase<"Horizontal", 3, "horizontal">]> {
  let cppNamespace = "::lanewise::lw";
}
