// RUN: lanewise-opt %s -lw-mask-bounds | FileCheck %s
// RUN: lanewise-opt %s -lw-mask-bounds -lw-mask-bounds | FileCheck %s

// In `bounds`, %arg4 and %arg5 are the ends of q, and %arg6 and %arg7 those of kv.

lw.aux @doc : i32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.scalar @w = 3 : i64

// Causal: the lengths are points, and each answer is one comparison.
// CHECK-LABEL: } bounds {
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[SHIFT:.*]] = arith.subi %arg10, %arg8
// CHECK-NEXT: %[[LO:.*]] = arith.addi %arg4, %[[SHIFT]]
// CHECK-NEXT: %[[HI:.*]] = arith.addi %arg5, %[[SHIFT]]
// CHECK-NEXT: %[[MUST:.*]] = arith.cmpi sle, %arg7, %[[LO]]
// CHECK-NEXT: %[[MAY:.*]] = arith.cmpi sle, %arg6, %[[HI]]
// CHECK-NEXT: lw.yield %[[MAY]], %[[MUST]]
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %shift = arith.subi %kv_len, %q_len : i64
  %q_pos = arith.addi %q, %shift : i64
  %keep = arith.cmpi sle, %kv, %q_pos : i64
  lw.yield %keep : i1
}

// A scalar needs no guard where nothing can wrap.
// CHECK-LABEL: } bounds {
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[W:.*]] = lw.scalar_load @w
// CHECK-NEXT: %[[LO:.*]] = arith.subi %arg4, %arg7
// CHECK-NEXT: %[[HI:.*]] = arith.subi %arg5, %arg6
// CHECK-NEXT: %[[MUST:.*]] = arith.cmpi sle, %[[HI]], %[[W]]
// CHECK-NEXT: %[[MAY:.*]] = arith.cmpi sle, %[[LO]], %[[W]]
// CHECK-NEXT: lw.yield %[[MAY]], %[[MUST]]
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %w = lw.scalar_load @w : i64
  %distance = arith.subi %q, %kv : i64
  %keep = arith.cmpi sle, %distance, %w : i64
  lw.yield %keep : i1
}

// A load at a point is made once.
// CHECK-LABEL: } bounds {
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[END:.*]] = lw.aux_load @doc[%arg0]
// CHECK-NEXT: %[[MUST:.*]] = arith.cmpi slt, %arg7, %[[END]]
// CHECK-NEXT: %[[MAY:.*]] = arith.cmpi slt, %arg6, %[[END]]
// CHECK-NEXT: lw.yield %[[MAY]], %[[MUST]]
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %end = lw.aux_load @doc[%b] : (i64) -> i64
  %keep = arith.cmpi slt, %kv, %end : i64
  lw.yield %keep : i1
}

// Loads over a range are probes: the bounds take their ends, and yield them at the least corner.
// CHECK-LABEL: } bounds {
// CHECK-NEXT: ^bb0({{.*}} %arg15: i64, %arg16: i32, %arg17: i32, %arg18: i32, %arg19: i32)
// CHECK: lw.aux_load @doc[%arg4]
// CHECK: lw.aux_load @doc[%arg6]
// CHECK: lw.yield {{.*}} : i1, i1, i32, i32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %0 = lw.aux_load @doc[%q] : (i64) -> i64
  %1 = lw.aux_load @doc[%kv] : (i64) -> i64
  %keep = arith.cmpi eq, %0, %1 : i64
  lw.yield %keep : i1
}

// CHECK-LABEL: lw.attention
// CHECK-NOT: bounds
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0}
