// RUN: lanewise-opt %s -amd-to-llvm | FileCheck %s --implicit-check-not='{{ amd\.}}'

// ds_bpermute names a lane by its byte.
// CHECK-LABEL: @shuffle
// CHECK: %[[TWO:.*]] = llvm.mlir.constant(2 : i32)
// CHECK: %[[BYTE:.*]] = arith.shli %arg1, %[[TWO]]
// CHECK: "llvm.amdgcn.ds.bpermute"(%[[BYTE]], %arg0)
func.func @shuffle(%x: i32, %lane: i32) -> i32 {
  %y = amd.shuffle %x, %lane : i32
  return %y : i32
}

// CHECK-LABEL: @exchange
// CHECK: llvm.store {{.*}}alignment = 8{{.*}} vector<2xi32>, !llvm.ptr<3>
// CHECK-NEXT: llvm.fence syncscope("workgroup") release
// CHECK-NEXT: "llvm.amdgcn.s.barrier"
// CHECK-NEXT: llvm.fence syncscope("workgroup") acquire
// CHECK-NOT: invariant
// CHECK: llvm.load %{{[0-9]+}} {alignment = 4 : i64} : !llvm.ptr<3>
func.func @exchange(%at: i32, %x: i32) -> i32 {
  amd.store %at, %x, %x : (i32, i32, i32) -> ()
  amd.barrier
  %y = amd.load %at : (i32) -> i32
  return %y : i32
}

// CHECK-LABEL: @read_if
// CHECK: scf.if %arg1
// CHECK: llvm.load {{.*}} invariant {{.*}}!llvm.ptr<1> -> vector<2xi32>
// CHECK: else
// CHECK: llvm.mlir.zero
func.func @read_if(%at: i64, %valid: i1) -> i32 {
  %words:2 = amd.read_if %at, %valid : (i64, i1) -> (i32, i32)
  return %words#1 : i32
}

// CHECK-LABEL: @count
// CHECK: llvm.atomicrmw add {{.*}} syncscope("agent") monotonic
func.func @count(%at: i64, %x: i32) -> i32 {
  %old = amd.atomic_add %at, %x : (i64, i32) -> i32
  return %old : i32
}

// CHECK-LABEL: @functions
// CHECK-NEXT: "llvm.amdgcn.exp2"
// CHECK-NEXT: "llvm.amdgcn.log"
// CHECK-NEXT: "llvm.amdgcn.sin"
// CHECK-NEXT: "llvm.amdgcn.cos"
// CHECK-NEXT: "llvm.amdgcn.rsq"
// CHECK-NEXT: "llvm.amdgcn.sqrt"
// CHECK-NEXT: "llvm.amdgcn.rcp"
func.func @functions(%x: f32) -> f32 {
  %0 = amd.approx exp2 %x
  %1 = amd.approx log2 %0
  %2 = amd.approx sin %1
  %3 = amd.approx cos %2
  %4 = amd.approx rsqrt %3
  %5 = amd.approx sqrt %4
  %6 = amd.approx rcp %5
  return %6 : f32
}

// CHECK-LABEL: @mfma
// CHECK-DAG: %[[A:.*]] = vector.from_elements %arg0, %arg1
// CHECK-DAG: %[[B:.*]] = vector.from_elements %arg1, %arg0
// CHECK-DAG: %[[LHS:.*]] = llvm.bitcast %[[A]] : vector<2xi32> to vector<4xf16>
// CHECK-DAG: %[[RHS:.*]] = llvm.bitcast %[[B]]
// CHECK: "llvm.amdgcn.mfma.f32.16x16x16f16"(%[[LHS]], %[[RHS]],
func.func @mfma(%a: i32, %b: i32, %c: f32) -> f32 {
  %d:4 = amd.mfma f16 [%a, %b], [%b, %a], [%c, %c, %c, %c] : f32, f32, f32, f32
  return %d#0 : f32
}
