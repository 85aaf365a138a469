// The register block follows the instruction set: its sums are what the loop over depth carries.
// RUN: lanewise-opt %s -tile-to-cpu=isa=sse2 | FileCheck %s -DSUMS=2
// RUN: lanewise-opt %s -tile-to-cpu=isa=avx2 | FileCheck %s -DSUMS=6
// RUN: lanewise-opt %s -tile-to-cpu=isa=avx512 | FileCheck %s -DSUMS=24
// RUN: not lanewise-opt %s -tile-to-cpu=isa=neon 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CHECK: :[[SUMS]] = scf.for
// CHECK: llvm.intr.fmuladd{{.*}} -> vector<16xf32>
// CHECK-NOT: llvm.store
// CHECK: scf.yield
// UNKNOWN: unknown instruction set 'neon'
!q = !tile.buffer<64, 32, f32>
!k = !tile.buffer<48, 32, f32>
func.func @scores() {
  %q = tile.alloc {stages = 1 : i32} : !q
  %k = tile.alloc {stages = 1 : i32} : !k
  %s = tile.matmul %q, %k {transposed} : (!q, !k) -> tensor<64x48xf32>
  return
}
