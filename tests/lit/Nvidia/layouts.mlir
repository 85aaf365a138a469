// RUN: lanewise-opt %s -tile-to-ptx | FileCheck %s
// RUN: lanewise-opt %s -tile-to-ptx -ptx-to-llvm | FileCheck %s --check-prefix=ASM

#acc = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16], values = [2: col 1, 2: row 8, 8: col 8]>
#renamed = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16], values = [8: col 8, 2: row 8, 2: col 1]>
#fours = #tile.layout<threads = [4: col 4, 8: row 1, 4: row 16], values = [4: col 1, 2: row 8, 4: col 16]>
#turned = #tile.layout<threads = [4: row 2, 8: col 1, 4: col 16], values = [2: row 1, 2: col 8, 8: row 8]>
#cols = #tile.layout<threads = [4: col 2, 8: row 0, 4: row 0], values = [2: col 1, 8: col 8]>
!halves = !tile.buffer<64, 64, f16>
!floats = !tile.buffer<64, 64, f32>

// The barriers and the buffer alone take 9,216 bytes, or 17,408 with floats.
// CHECK-LABEL: @renames
// CHECK-SAME: tile.shared_bytes = 9216
// CHECK: ptx.ldmatrix
// CHECK-NOT: ptx.{{shuffle|store|barrier}}
// CHECK: return
func.func @renames() attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !halves
  %t = tile.load %b : !halves -> tensor<64x64xf16, #acc>
  %0 = tile.convert_layout %t : tensor<64x64xf16, #acc> -> tensor<64x64xf16, #renamed>
  return
}

// Each of 16 words comes from one of two registers.
// CHECK-LABEL: @shuffles
// CHECK-SAME: tile.shared_bytes = 9216
// CHECK: ptx.ldmatrix
// CHECK-COUNT-32: ptx.shuffle idx
// CHECK-NOT: ptx.{{shuffle|store|barrier}}
// CHECK: return
func.func @shuffles() attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !halves
  %t = tile.load %b : !halves -> tensor<64x64xf16, #acc>
  %0 = tile.convert_layout %t : tensor<64x64xf16, #acc> -> tensor<64x64xf16, #fours>
  return
}

// The tile is written in words, as it lies, and ldmatrix turns it.
// CHECK-LABEL: @transposes
// CHECK-SAME: tile.shared_bytes = 17408
// CHECK: ptx.barrier
// CHECK-COUNT-4: ptx.stmatrix {{.*}}transposed = false
// CHECK-NOT: ptx.st
// CHECK: ptx.barrier
// CHECK-COUNT-4: ptx.ldmatrix {{.*}}transposed = true
func.func @transposes() attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !halves
  %t = tile.load %b : !halves -> tensor<64x64xf16, #acc>
  %u = tile.transpose %t : tensor<64x64xf16, #acc> -> tensor<64x64xf16, #turned>
  %0 = tile.convert_layout %u : tensor<64x64xf16, #turned> -> tensor<64x64xf16, #acc>
  return
}

// Eight lanes meet in three shuffles for each of 16 columns, and then share one slot.
// CHECK-LABEL: @columns
// CHECK-SAME: tile.shared_bytes = 18432
// CHECK-COUNT-48: ptx.shuffle bfly
// CHECK-NOT: ptx.shuffle
// CHECK: ptx.barrier
func.func @columns() attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !floats
  %t = tile.load %b : !floats -> tensor<64x64xf32, #acc>
  %0 = tile.reduce sum %t along cols : tensor<64x64xf32, #acc> -> tensor<1x64xf32, #cols>
  return
}

// A step of the depth is 16 rows of a transposed operand.
// CHECK-LABEL: @transposed_operand
// CHECK: ptx.wgmma {{.*}}lhs_rows_are_depth, lhs_steps = array<i32: 0, 128, 256, 384>
// ASM-LABEL: @transposed_operand
// ASM: m64n64k16.f32.f16.f16 {{.*}}, a, b, 0, 1, 1, 1, 1;
func.func @transposed_operand() attributes {tile.threads = 128 : i32} {
  %a = tile.alloc {stages = 1 : i32} : !halves
  %0 = tile.matmul %a, %a {lhs_transposed} : (!halves, !halves) -> tensor<64x64xf32, #acc>
  return
}

// The counter moves only once the stores have been written, which is later than their reads.
// ASM-LABEL: @in_order
// ASM: ld.acquire.gpu.global
// ASM: fence.proxy.async.global
// ASM: bar.sync
// ASM-COUNT-2: cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.tile.bulk_group [$1, {$2, $3}], [$0];
// ASM: cp.async.bulk.commit_group
// ASM: cp.async.bulk.wait_group.read 0;
// ASM: bar.sync
// ASM: cp.async.bulk.wait_group 0;
// ASM: fence.proxy.async.global
// ASM: st.release.gpu.global
func.func @in_order(%map: !tile.tensor_map, %counter: i64, %i: i32)
    attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !floats
  tile.enter %counter[%i]
  tile.tma_store %map[%i, %i], %b {add} : !floats
  tile.await_stores {pending = 0 : i32}
  tile.leave %counter[%i]
  return
}
