// RUN: lanewise-opt %s -lw-lane-analysis | FileCheck %s
// RUN: lanewise-opt %s -lw-lane-analysis='mask-min-rank=1 mask-max-width=16 score-max-width=2' \
// RUN:   | FileCheck %s --check-prefix=POLICY
// RUN: lanewise-opt %s -lw-lane-analysis -lw-lane-analysis=force-gather | FileCheck %s \
// RUN:   --check-prefix=FORCED --implicit-check-not='kind = {{[12]}}' --implicit-check-not=aligned_width
// RUN: not lanewise-opt %s -lw-lane-analysis=score-max-width=6 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: a maximum width must be a power of two, not 6

// Kinds print as numbers: 0 is a gather, 1 lane-uniform and 2 contiguous.

lw.aux @doc : i32 {shape = [#lw.extent<4096>], offset = #lw.extent<0>}
lw.aux @bias : f32 {shape = [#lw.extent<?>, #lw.extent<4096>], offset = #lw.extent<0>}
lw.aux @fours : f32 {shape = [#lw.extent<?>, #lw.extent<?*4>], offset = #lw.extent<0>}
lw.aux @ragged : f32 {shape = [#lw.extent<?>, #lw.extent<?>], offset = #lw.extent<0>}
lw.aux @odd : f32 {shape = [#lw.extent<?>, #lw.extent<777>], offset = #lw.extent<0>}
lw.aux @shifted : f32 {shape = [#lw.extent<8>, #lw.extent<64>], offset = #lw.extent<2>}
lw.aux @padded : f32 {shape = [#lw.extent<8>, #lw.extent<64>], offset = #lw.extent<0>,
  strides = [#lw.extent<68>, #lw.extent<1>]}
lw.aux @columns : f32 {shape = [#lw.extent<8>, #lw.extent<64>], offset = #lw.extent<0>,
  strides = [#lw.extent<1>, #lw.extent<8>]}
lw.scalar @n = 3 : i64

// The narrowest contiguous load gives the width.
// CHECK-LABEL: lw.attention
// CHECK-SAME: lw.mask_width = 32 : i32, lw.score_width = 2 : i32
// FORCED: lw.score_width = 1 : i32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  // CHECK: @bias{{.*}}kind = 2 : i32, {{.*}}varies = ["q", "kv"], width = 8 : i32}
  // POLICY: @bias{{.*}}width = 2 : i32}
  %0 = lw.aux_load @bias[%q, %kv] : (i64, i64) -> f32
  // CHECK: @fours{{.*}}kind = 2 : i32, {{.*}}width = 4 : i32}
  %1 = lw.aux_load @fours[%q, %kv] : (i64, i64) -> f32
  // CHECK: @shifted{{.*}}kind = 2 : i32, {{.*}}width = 2 : i32}
  %2 = lw.aux_load @shifted[%h, %kv] : (i64, i64) -> f32
  // CHECK: @padded{{.*}}kind = 2 : i32, {{.*}}width = 4 : i32}
  %3 = lw.aux_load @padded[%h, %kv] : (i64, i64) -> f32
  // CHECK: @doc{{.*}}kind = 2 : i32, {{.*}}varies = ["kv"], width = 8 : i32}
  %doc = lw.aux_load @doc[%kv] : (i64) -> i64
  // CHECK: @bias{{.*}}kind = 0 : i32, reason = "an index uses more than {{.*}}varies = ["h", "kv"]}
  %4 = lw.aux_load @bias[%h, %doc] : (i64, i64) -> f32
  // CHECK: @bias{{.*}}kind = 0 : i32, reason = "an index other than the last depends on kv"
  %5 = lw.aux_load @bias[%kv, %q] : (i64, i64) -> f32
  // CHECK: @columns{{.*}}kind = 0 : i32, reason = "the last stride is not known to be 1"
  %6 = lw.aux_load @columns[%q, %kv] : (i64, i64) -> f32
  lw.yield %score : f32
}

// Only gathers. Just the first can be aligned in some launch.
// CHECK-LABEL: lw.attention
// CHECK-SAME: lw.score_width = 1 : i32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  // CHECK: @ragged{{.*}}kind = 0 : i32, lw.aligned_width = 8 : i32, reason = "the last size
  %0 = lw.aux_load @ragged[%q, %kv] : (i64, i64) -> f32
  // CHECK: @odd{{.*}}kind = 0 : i32, reason = "the last size
  %1 = lw.aux_load @odd[%q, %kv] : (i64, i64) -> f32
  // CHECK: @ragged{{.*}}kind = 0 : i32, reason = "the last index does not count up
  %distance = arith.subi %kv, %q : i64
  %2 = lw.aux_load @ragged[%h, %distance] : (i64, i64) -> f32
  // CHECK: @ragged{{.*}}kind = 0 : i32, reason = "the last index may be negative"
  %eight = arith.constant 8 : i64
  %before = arith.subi %kv, %eight : i64
  %3 = lw.aux_load @ragged[%h, %before] : (i64, i64) -> f32
  lw.yield %score : f32
}

// A short vector does not narrow a mask.
// CHECK-LABEL: lw.attention
// CHECK-SAME: lw.mask_width = 32 : i32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  // CHECK: @doc{{.*}}kind = 1 : i32, reason = "no index depends on kv", varies = ["b"]}
  // POLICY: reason = "no index depends on kv"
  %n = lw.scalar_load @n : i64
  %at = arith.addi %q_start, %n : i64
  %0 = lw.aux_load @doc[%at] : (i64) -> i64
  // CHECK: @doc{{.*}}kind = 0 : i32, reason = "the rank is under this mod's minimum of 2"
  // POLICY-NEXT: @doc{{.*}}kind = 2 : i32, {{.*}}width = 16 : i32}
  %1 = lw.aux_load @doc[%kv] : (i64) -> i64
  %same = arith.cmpi eq, %0, %1 : i64
  lw.yield %same : i1
}
