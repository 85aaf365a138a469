include "mlir/Pass/PassBase.td"

def Differentiate : Pass<"lw-differentiate", "::mlir::ModuleOp"> {
  let summary = "Has the mods of a backward op, but for a mask, yield their derivatives too";
  let description = [{
    They are found in reverse mode: by each float argument, and then by each load of a learnt tensor, which
    gains `lw.derivative`. `score * t[h]` becomes:
    ```mlir
    %0 = lw.aux_load @t[%h] {lw.derivative = 2 : i32} : (i64) -> f32
    %1 = arith.mulf %score, %0 : f32
    lw.yield %1, %0, %score : f32, f32, f32
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
}

def TransposeMods : Pass<"lw-transpose-mods", "::mlir::ModuleOp"> {
  let summary = "Swaps the names of queries and keys in the mods of a backward op";
  let description = [{
    Its tiles have a row for each key. With the names swapped, all that serves a tile of queries
    against many of keys serves it too.
  }];
}

def LaneAnalysis : Pass<"lw-lane-analysis", "::mlir::ModuleOp"> {
  let summary = "Classifies each aux load as a gather, lane-uniform or contiguous";
  let description = [{
    Sets `kind`, `width`, `varies`, `reason` and `lw.aligned_width` on each `lw.aux_load` of a mod,
    and `lw.mask_width` and `lw.score_width` on the op. The mods of `lw.state_update` follow the
    options for a score mod, and give `lw.step_width` and `lw.gate_width`.

    With `bias` of shape `[?, 4096]`:

    ```mlir
    lw.aux_load @bias[%q, %kv] {kind = 2 : i32, width = 8 : i32, varies = ["q", "kv"], ...}
    ```
  }];
  let options = [
    Option<"maskMaxWidth", "mask-max-width", "unsigned", "32", "Widest run in a mask mod">,
    Option<"maskMinRank", "mask-min-rank", "unsigned", "2",
           "Least rank of a contiguous load in a mask mod">,
    Option<"scoreMaxWidth", "score-max-width", "unsigned", "8", "Widest run in a score mod">,
    Option<"scoreMinRank", "score-min-rank", "unsigned", "1",
           "Least rank of a contiguous load in a score mod">,
    Option<"forceGather", "force-gather", "bool", "false", "Makes every load a gather">
  ];
}

def AssumeNarrow : Pass<"lw-assume-narrow", "::mlir::ModuleOp"> {
  let summary = "Proves 32 bits from a launch's sizes and scalars, behind a guard";
  let description = [{
    It acts where a mod would divide by a scalar, or compute in 64 bits for each key. The op gains
    the guard as `lw.assumes`, and is followed by a copy, `lw.fallback`, that assumes nothing.
    `kv // w * w` becomes:
    ```mlir
    %w = lw.launch_value "w.value" {positive} : i64
    %0 = lw.floor_div %kv, %w
    %1 = arith.muli %0, %w : i64
    %2 = lw.assume_narrow %1
    ```
  }];
}

def MaskBounds : Pass<"lw-mask-bounds", "::mlir::ModuleOp"> {
  let summary = "Compiles the mask a second time, over intervals";
  let description = [{
    Fills the `bounds` region of each `lw.attention` that has a mask. For `kv <= q`:

    ```mlir
    %may = arith.cmpi sle, %kv_min, %q_max : i64
    %must = arith.cmpi sle, %kv_max, %q_min : i64
    lw.yield %may, %must : i1, i1
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def NarrowMods : Pass<"lw-narrow-mods", "::mlir::ModuleOp"> {
  let summary = "Expands floor division, and computes in 32 bits where that is safe";
  let description = [{
    Leaves only `arith`, `math`, loads and `lw.launch_value` in mods and bounds, and sets
    `non_negative` on loads. Block arguments keep their types. `kv // 64` becomes:

    ```mlir
    %0 = arith.trunci %kv : i64 to i32
    %1 = arith.shrsi %0, %c6_i32 : i32
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}
