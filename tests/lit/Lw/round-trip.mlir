// RUN: lanewise-opt %s -o %t
// RUN: FileCheck %s < %t
// RUN: lanewise-opt %t -mlir-print-op-generic | lanewise-opt | diff %t -

// CHECK: lw.aux @bias : bf16 {offset = #lw.extent<?*4>, shape = [#lw.extent<?>, #lw.extent<4096>], strides = [#lw.extent<?*8>, #lw.extent<1>]}
lw.aux @bias : bf16 {shape = [#lw.extent<?>, #lw.extent<4096>], strides = [#lw.extent<?*8>, #lw.extent<1>], offset = #lw.extent<?*4>}
// CHECK: lw.aux @doc : ui8
lw.aux @doc : ui8 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
// CHECK: lw.scalar @cap = 3.000000e+01 : f32
lw.scalar @cap = 30.0 : f32

// CHECK: lw.attention bf16 bhsd attributes {head_dim = 192 : i32, scale = -5.000000e-01 : f64, v_head_dim = 128 : i32, window_left = 7 : i64} mask {
lw.attention bf16 bhsd attributes {head_dim = 192 : i32, v_head_dim = 128 : i32, scale = -0.5 : f64, window_left = 7 : i64} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  // CHECK: %[[BLOCK:.*]] = lw.floor_div %arg3, %arg4
  %block = lw.floor_div %kv, %q_len
  // CHECK: lw.mod %[[BLOCK]], %arg1
  %slot = lw.mod %block, %h
  %index = arith.trunci %slot : i64 to i32
  // CHECK: lw.aux_load @doc[%{{.*}}] {non_negative = array<i1: true>} : (i32) -> i32
  %doc = lw.aux_load @doc[%index] {non_negative = array<i1: true>} : (i32) -> i32
  %keep = arith.cmpi eq, %doc, %index : i32
  lw.yield %keep : i1
// CHECK: } score {
} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  // CHECK: lw.scalar_load @cap : f32
  %cap = lw.scalar_load @cap : f32
  // CHECK: lw.aux_load @bias[%arg2, %arg3] {kind = 2 : i32, varies = ["q", "kv"], width = 4 : i32} : (i64, i64) -> f32
  %bias = lw.aux_load @bias[%q, %kv] {kind = 2 : i32, varies = ["q", "kv"], width = 4 : i32} : (i64, i64) -> f32
  %0 = arith.minnumf %bias, %cap : f32
  lw.yield %0 : f32
// CHECK: } bounds {
} bounds {
^bb0(%b_min: i64, %b_max: i64, %h_min: i64, %h_max: i64, %q_min: i64, %q_max: i64, %kv_min: i64, %kv_max: i64, %q_len_min: i64, %q_len_max: i64, %kv_len_min: i64, %kv_len_max: i64, %q_start_min: i64, %q_start_max: i64, %kv_start_min: i64, %kv_start_max: i64):
  %maybe = arith.constant true
  %surely = arith.constant false
  // CHECK: lw.yield %true, %false : i1, i1
  lw.yield %maybe, %surely : i1, i1
}
