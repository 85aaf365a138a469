// RUN: lanewise-opt %s -amd-expand-math | FileCheck %s --implicit-check-not=math.log \
// RUN:   --implicit-check-not=math.sin --implicit-check-not=arith.extf{{.*}}f8

// The unit takes subnormals for zero.
// CHECK-LABEL: @log2
// CHECK: %[[TINY:.*]] = arith.cmpf olt
// CHECK: %[[X:.*]] = arith.select %[[TINY]]
// CHECK: %[[Y:.*]] = amd.approx log2 %[[X]]
// CHECK: %[[MENDED:.*]] = arith.subf %[[Y]]
// CHECK: arith.select %[[TINY]], %[[MENDED]], %[[Y]]
func.func @log2(%x: f32) -> f32 {
  %y = math.log2 %x : f32
  return %y : f32
}

// It takes turns, so nothing multiplies by 2π again.
// CHECK-LABEL: @sin
// CHECK: math.roundeven
// CHECK: %[[TURNS:.*]] = arith.truncf
// CHECK-NEXT: amd.approx sin %[[TURNS]]
func.func @sin(%x: f32) -> f32 {
  %y = math.sin %x : f32
  return %y : f32
}

// CHECK-LABEL: @widen
// CHECK: arith.bitcast %arg0 : f8E4M3FN to i8
func.func @widen(%x: f8E4M3FN) -> f32 {
  %y = arith.extf %x : f8E4M3FN to f32
  return %y : f32
}
