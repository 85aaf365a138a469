// RUN: lanewise-opt %s -tile-to-ptx | FileCheck %s
// RUN: lanewise-opt %s -tile-to-ptx | lanewise-opt -ptx-to-llvm | FileCheck %s --check-prefix=ASM

#acc = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16], values = [2: col 1, 2: row 8, 2: col 8]>
#row = #tile.layout<threads = [4: col 0, 8: row 1, 4: row 16], values = [2: row 8]>
!lhs = !tile.buffer<64, 128, bf16>
!rhs = !tile.buffer<16, 128, bf16>
!pipe = !tile.pipeline<stages = 2, producers = 32, consumers = 128, words = 1, gathers = false>

// The depth crosses from one panel to the next after four steps. A row's four threads meet in two
// shuffles.
// CHECK-LABEL: @product
// CHECK-SAME: tile.shared_bytes = 21504
// CHECK: ptx.wgmma bf16{{.*}}lhs_steps = array<i32: 0, 2, 4, 6, 512, 514, 516, 518>
// CHECK-SAME: rhs_steps = array<i32: 0, 2, 4, 6, 128, 130, 132, 134>
// CHECK: ptx.wgmma_wait
// CHECK-COUNT-4: ptx.shuffle bfly
// CHECK-NOT: ptx.shuffle
// ASM-LABEL: @product
// ASM: wgmma.fence{{.*}}m64n16k16.f32.bf16.bf16{{.*}}wgmma.commit_group
// ASM: "wgmma.wait_group.sync.aligned 0;", "=f,=f,=f,=f,=f,=f,=f,=f,0,1,2,3,4,5,6,7"
func.func @product() attributes {tile.threads = 128 : i32} {
  %a = tile.alloc {stages = 1 : i32} : !lhs
  %b = tile.alloc {stages = 1 : i32} : !rhs
  %p = tile.matmul %a, %b {transposed} : (!lhs, !rhs) -> tensor<64x16xf32, #acc>
  %s = tile.wait %p {pending = 0 : i32} : tensor<64x16xf32, #acc>
  %m = tile.reduce max %s : tensor<64x16xf32, #acc> -> tensor<64x1xf32, #row>
  return
}

// A thread has 2 rows and 4 columns. The compare needs no index for each column.
// CHECK-LABEL: @once
// CHECK-COUNT-2: arith.minui {{.*}} : i32
// CHECK-NOT: arith.minui
// CHECK: return
func.func @once(%begin: i32) attributes {tile.threads = 128 : i32} {
  %t = tile.map : () -> tensor<64x16xi1, #acc> {
  ^bb0(%row: i32, %col: i32):
    %kv = arith.addi %begin, %col overflow<nsw> : i32
    %keep = arith.cmpi sle, %kv, %row : i32
    tile.yield %keep : i1
  }
  return
}

// CHECK-LABEL: @roles
// CHECK: ptx.mbarrier_init {{.*}}count = 32
// CHECK: ptx.mbarrier_init {{.*}}count = 128
// CHECK: ptx.barrier {{.*}}threads = 256
// CHECK: ptx.mbarrier_wait
// CHECK: ptx.load
// CHECK: ptx.fence_proxy
// CHECK: ptx.mbarrier_arrive
// CHECK: } else {
// CHECK: ptx.setmaxnreg {count = 40 : i32, raise = false}
// CHECK: ptx.mbarrier_wait
// CHECK: ptx.mbarrier_expect
// CHECK-COUNT-2: ptx.tma_load
// CHECK: ptx.store
// CHECK: ptx.mbarrier_arrive
// ASM-LABEL: @roles(%arg0: !llvm.ptr
// ASM: cp.async.bulk.tensor.2d
func.func @roles(%map: !tile.tensor_map, %n: i32) attributes {tile.threads = 256 : i32} {
  %b = tile.alloc {stages = 2 : i32} : !rhs
  %p = tile.pipeline : !pipe
  tile.roles attributes {threads = array<i32: 128, 32>, registers = array<i32: 0, 40>} {
    %word = tile.take %p[%n] : !pipe -> i32
    tile.release %p[%n] : !pipe
    tile.yield
  }, {
    tile.acquire %p[%n] : !pipe
    tile.tma_load %map[%n, %n], %b, %n, %p[%n] : !rhs, !pipe
    tile.commit %p[%n](%n) : !pipe
    tile.yield
  }
  return
}
