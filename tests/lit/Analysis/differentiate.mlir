// RUN: lanewise-opt %s -lw-differentiate | FileCheck %s

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @frozen : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}

// Only a learnt load gains a result.
// CHECK-LABEL: lw.attention_backward
// CHECK-SAME: lw.differentiated
// CHECK: %[[T:.*]] = lw.aux_load @t[%arg1] {lw.derivative = 2 : i32}
// CHECK: lw.aux_load @frozen[%arg3] :
// CHECK: %[[SUM:.*]] = arith.addf
// CHECK: lw.yield %[[SUM]], %[[T]], %arg8 : f32, f32, f32
lw.attention_backward bf16 bhsd attributes {
    head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0, learnt = [@t]} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  %gain = lw.aux_load @t[%h] : (i64) -> f32
  %bias = lw.aux_load @frozen[%kv] : (i64) -> f32
  %scaled = arith.mulf %score, %gain : f32
  %sum = arith.addf %scaled, %bias : f32
  lw.yield %sum : f32
}

// The derivative of the side that is not chosen is selected away, not multiplied by 0.
// CHECK-LABEL: lw.attention_backward
// CHECK: %[[CHOSEN:.*]] = arith.cmpi
// CHECK: %[[SLOPE:.*]] = arith.divf %{{.*}}, %arg8
// CHECK: %[[SETTLED:.*]] = arith.select %[[CHOSEN]], %[[SLOPE]]
// CHECK: lw.yield %{{.*}}, %[[SETTLED]] : f32, f32
lw.attention_backward bf16 bhsd attributes {
    head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0, learnt = []} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  %near = arith.cmpi sle, %kv, %q : i64
  %log = math.log %score : f32
  %zero = arith.constant 0.0 : f32
  %either = arith.select %near, %log, %zero : f32
  lw.yield %either : f32
}

// A forward op stays as it is.
// CHECK-LABEL: lw.attention bf16
// CHECK: lw.yield %arg8 : f32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  lw.yield %score : f32
}
