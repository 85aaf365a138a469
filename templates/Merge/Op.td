include "dialects/Lw/Base.td"

def Lw_MergeOp : Lw_LaunchedOp<"merge"> {
  let summary = "Joins two attention results over disjoint keys by their log-sum-exps";
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim);
  let assemblyFormat = "$dtype attr-dict";
}
