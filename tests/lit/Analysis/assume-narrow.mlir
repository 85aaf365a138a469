// RUN: lanewise-opt %s -lw-assume-narrow | FileCheck %s
// RUN: lanewise-opt %s -lw-assume-narrow -lw-narrow-mods | FileCheck %s --check-prefix=NARROW

lw.scalar @w = 3 : i64

// A division by a scalar gains a guard, and a copy for the launches that break it.
// CHECK: lw.attention {{.*}} lw.assumes = "{{.*}}w.value > 0
// CHECK: %[[W:.*]] = lw.launch_value "w.value" {positive}
// CHECK: lw.floor_div %arg3, %[[W]]
// CHECK: lw.attention {{.*}} lw.fallback
// CHECK-NOT: lw.launch_value

// NARROW: lw.assumes
// NARROW-NOT: arith.div
// NARROW: lw.fallback
// NARROW: arith.div
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %w = lw.scalar_load @w : i64
  %block = lw.floor_div %kv, %w
  %keep = arith.cmpi sle, %block, %q : i64
  lw.yield %keep : i1
}

// A mask that is narrow already gains nothing.
// CHECK: lw.attention bf16 bhsd attributes {head_dim = 64 : i32, scale =
// CHECK-NOT: lw.attention
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %keep = arith.cmpi sle, %kv, %q : i64
  lw.yield %keep : i1
}
