// RUN: lanewise-opt %s -cpu-expand-math=isa=avx2 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: lanewise-opt %s -cpu-expand-math=isa=sse2 | FileCheck %s --check-prefixes=CHECK,SSE2

// CHECK-LABEL: @exp2
// AVX2: math.floor
// SSE2-NOT: math.floor
// CHECK: arith.shli
// CHECK-COUNT-5: llvm.intr.fmuladd
// CHECK-NOT: math.exp2
func.func @exp2(%x: vector<16xf32>) -> vector<16xf32> {
  %y = math.exp2 %x : vector<16xf32>
  return %y : vector<16xf32>
}

// CHECK-LABEL: @cube
// CHECK-NOT: math.
// CHECK: arith.mulf
// CHECK-NOT: math.
func.func @cube(%x: f32) -> f32 {
  %three = arith.constant 3.0 : f32
  %y = math.powf %x, %three : f32
  return %y : f32
}

// CHECK-LABEL: @halves
// CHECK: llvm.load {{.*}} -> i16
// AVX2: llvm.fpext
// SSE2-NOT: f16
// CHECK: arith.addf {{.*}} : f32
// CHECK-NOT: f16
// CHECK: llvm.store {{.*}} : i16
func.func @halves(%p: !llvm.ptr) {
  %x = llvm.load %p : !llvm.ptr -> f16
  %y = arith.addf %x, %x : f16
  llvm.store %y, %p : f16, !llvm.ptr
  return
}

// 0x43e00000 is 448, which is 126 in e4m3. A NaN is 127.
// CHECK-LABEL: @e4m3
// CHECK-NOT: f8E4M3FN
// CHECK: arith.extui {{.*}} : vector<8xi8> to vector<8xi32>
// CHECK: arith.constant dense<1138753536>
// CHECK: arith.constant dense<126>
// CHECK: arith.constant dense<127>
// CHECK: arith.trunci {{.*}} : vector<8xi32> to vector<8xi8>
// CHECK-NOT: f8E4M3FN
func.func @e4m3(%bits: vector<8xi8>) -> vector<8xi8> {
  %x = arith.bitcast %bits : vector<8xi8> to vector<8xf8E4M3FN>
  %wide = arith.extf %x : vector<8xf8E4M3FN> to vector<8xf32>
  %sum = arith.addf %wide, %wide : vector<8xf32>
  %y = arith.truncf %sum : vector<8xf32> to vector<8xf8E4M3FN>
  %result = arith.bitcast %y : vector<8xf8E4M3FN> to vector<8xi8>
  return %result : vector<8xi8>
}
