// RUN: lanewise-opt %s -tile-to-amd | FileCheck %s

#layout = #tile.layout<threads = [16: row 1, 4: col 4, 1: row 16], values = [4: col 1, 1: col 16]>
!rows = !tile.buffer<16, 48, f16>
!floats = tensor<16x16xf32, #layout>
!halves = tensor<16x16xf16, #layout>

// A buffer is written only between two barriers, and both passes load before either stores.
// CHECK-LABEL: @gather
// CHECK-NOT: amd.store
// CHECK: amd.barrier
// CHECK-NOT: amd.store
// CHECK: amd.read_if
// CHECK-NOT: amd.store
// CHECK: amd.read_if
// CHECK-COUNT-2: amd.store
// CHECK: amd.barrier
// CHECK-NEXT: return
func.func @gather(%start: i64, %length: i32) attributes {tile.threads = 64 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !rows
  tile.gather %b {element = f16, run = 8 : i32} : !rows {
  ^bb0(%row: i32, %col: i32):
    %valid = arith.cmpi slt, %row, %length : i32
    tile.yield %start, %valid : i64, i1
  }
  return
}

// A depth of 48 is a double step and a single one. The weights enter the next product as they are.
// CHECK-LABEL: @products
// CHECK-COUNT-2: amd.load {{.*}} -> (i32, i32, i32, i32)
// CHECK-COUNT-2: amd.mfma f16
// CHECK-COUNT-2: amd.load {{.*}} -> (i32, i32)
// CHECK: %[[S:[0-9]+]]:4 = amd.mfma f16
// CHECK: %[[LOW:[0-9]+]] = amd.pack f16 %[[S]]#0, %[[S]]#1
// CHECK: %[[HIGH:[0-9]+]] = amd.pack f16 %[[S]]#2, %[[S]]#3
// CHECK-COUNT-4: amd.load {{.*}} -> i16
// CHECK: amd.mfma f16{{ ?}}[{{[^]]*}}], [%[[LOW]], %[[HIGH]]],
func.func @products() attributes {tile.threads = 64 : i32} {
  %q = tile.alloc {stages = 1 : i32} : !rows
  %kv = tile.alloc {stages = 1 : i32} : !rows
  %s = tile.matmul %q, %kv {transposed} : (!rows, !rows) -> !floats
  %p = tile.convert %s : !floats -> !halves
  %o = tile.matmul %p, %kv : (!halves, !rows) -> !floats
  return
}
