// RUN: lanewise-opt %s -lw-transpose-mods | FileCheck %s

// CHECK: lw.attention_backward {{.*}} lw.transposed
// CHECK: %[[SHIFT:.*]] = arith.subi %arg4, %arg5
// CHECK: %[[POS:.*]] = arith.addi %arg3, %[[SHIFT]]
// CHECK: arith.cmpi sle, %arg2, %[[POS]]
lw.attention_backward bf16 bhsd attributes {
    head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0, learnt = []} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %shift = arith.subi %kv_len, %q_len : i64
  %q_pos = arith.addi %q, %shift : i64
  %keep = arith.cmpi sle, %kv, %q_pos : i64
  lw.yield %keep : i1
}
