include "dialects/Lw/Base.td"

def Lw_RmsNormOp : Lw_LaunchedOp<"rms_norm"> {
  let summary = "Divides each row by the root of its mean square";
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim);
  let assemblyFormat = "$dtype attr-dict";
}
