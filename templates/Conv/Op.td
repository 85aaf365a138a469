include "dialects/Lw/Base.td"

class Lw_AnyConvOp<string mnemonic> : Lw_LaunchedOp<mnemonic, ["schedule"]> {
  let arguments = (ins TypeAttr:$dtype, TypeAttr:$weight_dtype, I32Attr:$width, UnitAttr:$silu);
  let assemblyFormat = "$dtype attr-dict";
}

def Lw_CausalConvOp : Lw_AnyConvOp<"causal_conv"> {
  let summary = "A short depthwise convolution over each token and those before it";
}

def Lw_CausalConvBackwardOp : Lw_AnyConvOp<"causal_conv_backward"> {
  let summary = "The gradients of `lw.causal_conv`";
}
