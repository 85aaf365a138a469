// RUN: lanewise-opt %s -lw-lane-analysis -lw-mask-bounds -lw-narrow-mods \
// RUN:   | FileCheck %s --implicit-check-not=lw.floor_div --implicit-check-not=lw.mod

lw.aux @ints : i32 {shape = [#lw.extent<?>, #lw.extent<64>], offset = #lw.extent<0>}
lw.aux @longs : i64 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.scalar @w = 3 : i64

// Each name is truncated once, the grouping stays, and the bounds are narrowed too.
// CHECK-LABEL: lw.attention
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[Q:.*]] = arith.trunci %arg2 : i64 to i32
// CHECK-NEXT: %[[KV:.*]] = arith.trunci %arg3
// CHECK-NEXT: %[[Q_LEN:.*]] = arith.trunci %arg4
// CHECK-NEXT: %[[KV_LEN:.*]] = arith.trunci %arg5
// CHECK-NEXT: %[[SHIFT:.*]] = arith.subi %[[KV_LEN]], %[[Q_LEN]] overflow<nsw> : i32
// CHECK-NEXT: %[[POS:.*]] = arith.addi %[[Q]], %[[SHIFT]] overflow<nsw> : i32
// CHECK-NEXT: arith.cmpi sle, %[[KV]], %[[POS]] : i32
// CHECK: } bounds {
// CHECK-COUNT-2: arith.cmpi sle, {{.*}} : i32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %shift = arith.subi %kv_len, %q_len : i64
  %q_pos = arith.addi %q, %shift : i64
  %keep = arith.cmpi sle, %kv, %q_pos : i64
  lw.yield %keep : i1
}

// A wide scalar is clamped once, and each element compares in 32 bits.
// CHECK-LABEL: lw.attention
// CHECK: %[[W:.*]] = lw.scalar_load @w
// CHECK: %[[FLOOR:.*]] = arith.maxsi %[[W]]
// CHECK-NEXT: %[[CLAMPED:.*]] = arith.minsi %[[FLOOR]]
// CHECK-NEXT: %[[SMALL:.*]] = arith.trunci %[[CLAMPED]]
// CHECK-NEXT: arith.cmpi sle, %{{.*}}, %[[SMALL]] : i32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %w = lw.scalar_load @w : i64
  %distance = arith.subi %q, %kv : i64
  %keep = arith.cmpi sle, %distance, %w : i64
  lw.yield %keep : i1
}

// CHECK-LABEL: lw.attention
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  %c7 = arith.constant 7 : i64
  %c64 = arith.constant 64 : i64
  %distance = arith.subi %kv, %q : i64
  // CHECK: %[[ROW:.*]] = arith.shrsi %{{.*}}, %c6_i32 : i32
  %row = lw.floor_div %distance, %c64
  // CHECK-NEXT: %[[COL:.*]] = arith.remui %{{.*}}, %c7_i32 : i32
  %col = lw.mod %kv, %c7
  // Equal loads merge, and keep their class.
  // CHECK-NEXT: %[[INT:.*]] = lw.aux_load @ints[%[[ROW]], %[[COL]]] {kind = 0 : i32,
  // CHECK-SAME: non_negative = array<i1: false, true>{{.*}} : (i32, i32) -> i32
  // CHECK-NEXT: %[[REAL:.*]] = arith.sitofp %[[INT]] : i32 to f32
  // CHECK-NEXT: arith.mulf %[[REAL]], %[[REAL]]
  %0 = lw.aux_load @ints[%row, %col] : (i64, i64) -> i64
  %1 = lw.aux_load @ints[%row, %col] : (i64, i64) -> i64
  %2 = arith.sitofp %0 : i64 to f32
  %3 = arith.sitofp %1 : i64 to f32
  %4 = arith.mulf %2, %3 : f32
  lw.yield %4 : f32
}

// What may not fit stays wide, and a divisor that may be 0 or -1 is replaced first.
// CHECK-LABEL: lw.attention
// CHECK: %[[AT:.*]] = arith.muli %arg2, %arg3 : i64
// CHECK: %[[LONG:.*]] = lw.aux_load @longs[%[[AT]]]{{.*}} : (i64) -> i64
// CHECK: %[[W:.*]] = lw.scalar_load @w
// CHECK-DAG: arith.cmpi eq, %[[W]], %c0_i64
// CHECK-DAG: arith.cmpi eq, %[[W]], %c-1_i64
// CHECK: %[[SAFE:.*]] = arith.select %{{.*}}, %c1_i64, %[[W]]
// CHECK: arith.divsi %[[LONG]], %[[SAFE]] : i64
// CHECK: arith.sitofp %{{.*}} : i64 to f32
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64,
     %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  %at = arith.muli %q, %kv : i64
  %long = lw.aux_load @longs[%at] : (i64) -> i64
  %w = lw.scalar_load @w : i64
  %0 = lw.floor_div %long, %w
  %1 = arith.sitofp %0 : i64 to f32
  lw.yield %1 : f32
}
