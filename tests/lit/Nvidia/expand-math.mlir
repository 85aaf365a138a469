// RUN: lanewise-opt %s -nvidia-expand-math | FileCheck %s --implicit-check-not=math.exp \
// RUN:   --implicit-check-not=arith.divf --implicit-check-not=math.sqrt

// CHECK-LABEL: @exp
// CHECK: %[[X:.*]] = arith.mulf
// CHECK: ptx.approx ex2 %[[X]]
func.func @exp(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}

// CHECK-LABEL: @tanh
// CHECK: ptx.approx ex2
// CHECK: ptx.approx rcp
func.func @tanh(%x: f32) -> f32 {
  %y = math.tanh %x : f32
  return %y : f32
}

// A quotient is corrected unless the op allows a reciprocal, or the reciprocal is exact.
// CHECK-LABEL: @divide
// CHECK: arith.constant 2.500000e-01
// CHECK: arith.constant 2.000000e-02
// CHECK: ptx.approx rcp
// CHECK-COUNT-2: math.fma
func.func @divide(%x: f32) -> (f32, f32, f32) {
  %four = arith.constant 4.0 : f32
  %fifty = arith.constant 50.0 : f32
  %a = arith.divf %x, %four : f32
  %b = arith.divf %x, %fifty fastmath<arcp> : f32
  %c = arith.divf %x, %fifty : f32
  return %a, %b, %c : f32, f32, f32
}

// Only a 64-bit division by an unknown would be a call.
// CHECK-LABEL: @integers
// CHECK: arith.divsi {{.*}} : i32
// CHECK-NOT: arith.divsi
// CHECK: arith.fptoui
func.func @integers(%x: i32, %y: i64) -> (i32, i64) {
  %a = arith.divsi %x, %x : i32
  %b = arith.divsi %y, %y : i64
  return %a, %b : i32, i64
}
