// RUN: lanewise-opt %s | lanewise-opt | FileCheck %s
// RUN: lanewise-opt %s -mlir-print-op-generic | lanewise-opt | FileCheck %s

// CHECK: #layout = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#turned = #tile.layout<threads = [4: row 2, 8: col 1], values = [2: row 1, 2: col 8]>
#cols = #tile.layout<threads = [4: col 2, 8: row 0], values = [2: col 1]>
#column = #tile.layout<threads = [32: row 1], values = []>
#rows = #tile.layout<threads = [16: row 1, 2: col 4], values = [4: col 1]>
!ring = !tile.pipeline<stages = 2, producers = 128, consumers = 256, words = 1, gathers = true>
!keys = !tile.buffer<8, 64, bf16>

// CHECK-LABEL: @scalars
func.func @scalars(%address: i64) {
  // CHECK-NEXT: tile.block_id
  %0 = tile.block_id
  // CHECK-NEXT: tile.block_count
  %1 = tile.block_count
  // CHECK-NEXT: tile.read %arg0 : bf16
  %2 = tile.read %address : bf16
  return
}

// CHECK-LABEL: @tiles
func.func @tiles(%s: tensor<16x8xf32>, %flags: tensor<16x1xi1>, %keys: !keys, %out: i64) {
  // CHECK-NEXT: %0 = tile.reduce max %arg0 : tensor<16x8xf32> -> tensor<16x1xf32>
  %max = tile.reduce max %s : tensor<16x8xf32> -> tensor<16x1xf32>
  // CHECK-NEXT: tile.reduce sum %arg0 : tensor<16x8xf32> -> tensor<16x4xf32>
  %sum = tile.reduce sum %s : tensor<16x8xf32> -> tensor<16x4xf32>
  // CHECK-NEXT: %2 = tile.map %arg0, %0 : ({{.*}}) -> tensor<16x8xf32> {
  // CHECK: tile.yield %{{.*}} : f32
  %p = tile.map %s, %max : (tensor<16x8xf32>, tensor<16x1xf32>) -> tensor<16x8xf32> {
  ^bb0(%row: i32, %col: i32, %x: f32, %y: f32):
    %d = arith.subf %x, %y : f32
    tile.yield %d : f32
  }
  // CHECK: tile.any %arg1 : tensor<16x1xi1>
  %any = tile.any %flags : tensor<16x1xi1>
  // CHECK-NEXT: %4 = tile.convert %2 : tensor<16x8xf32> -> tensor<16x8xbf16>
  %half = tile.convert %p : tensor<16x8xf32> -> tensor<16x8xbf16>
  // CHECK-NEXT: %5 = tile.matmul %4, %arg2 : (tensor<16x8xbf16>, !tile.buffer<8, 64, bf16>) -> tensor<16x64xf32>
  %o = tile.matmul %half, %keys : (tensor<16x8xbf16>, !keys) -> tensor<16x64xf32>
  // CHECK-NEXT: %6 = tile.wait %5 {pending = 1 : i32} : tensor<16x64xf32>
  %done = tile.wait %o {pending = 1 : i32} : tensor<16x64xf32>
  // CHECK-NEXT: tile.store %6 {cols = 40 : i32, element = bf16} : tensor<16x64xf32> {
  // CHECK: tile.yield %arg3, %3 : i64, i1
  tile.store %done {cols = 40 : i32, element = bf16} : tensor<16x64xf32> {
  ^bb0(%row: i32):
    tile.yield %out, %any : i64, i1
  }
  return
}

// CHECK-LABEL: @layouts
func.func @layouts(%s: tensor<16x8xf32, #warp>) {
  // CHECK-NEXT: tile.convert_layout %arg0 : tensor<16x8xf32, #layout> -> tensor<16x8xf32, #layout1>
  %0 = tile.convert_layout %s : tensor<16x8xf32, #warp> -> tensor<16x8xf32, #rows>
  // CHECK-NEXT: tile.transpose %arg0 : {{.*}} -> tensor<8x16xf32, #layout2>
  %1 = tile.transpose %s : tensor<16x8xf32, #warp> -> tensor<8x16xf32, #turned>
  // CHECK-NEXT: tile.reduce sum %arg0 along cols : {{.*}} -> tensor<1x8xf32, #layout3>
  %2 = tile.reduce sum %s along cols : tensor<16x8xf32, #warp> -> tensor<1x8xf32, #cols>
  // CHECK-NEXT: tile.reduce max %arg0 along diagonals : {{.*}} -> tensor<32x1xf32, #layout4>
  %3 = tile.reduce max %s along diagonals : tensor<16x8xf32, #warp> -> tensor<32x1xf32, #column>
  // CHECK-NEXT: tile.scan sum %arg0 along rows {reverse} : tensor<16x8xf32, #layout>
  %4 = tile.scan sum %s along rows {reverse} : tensor<16x8xf32, #warp>
  return
}

// CHECK-LABEL: @stores
func.func @stores(%map: !tile.tensor_map, %i: i32, %keys: !keys, %counter: i64) {
  // CHECK-NEXT: tile.sync
  tile.sync
  // CHECK-NEXT: tile.enter %arg3[%arg1]
  tile.enter %counter[%i]
  // CHECK-NEXT: tile.tma_store %arg0[%arg1, %arg1], %arg2 {add} : !tile.buffer<8, 64, bf16>
  tile.tma_store %map[%i, %i], %keys {add} : !keys
  // CHECK-NEXT: tile.await_stores {pending = 1 : i32}
  tile.await_stores {pending = 1 : i32}
  // CHECK-NEXT: tile.leave %arg3[%arg1]
  tile.leave %counter[%i]
  return
}

// CHECK-LABEL: @buffers
func.func @buffers(%i: i32, %address: i64, %flag: i1, %acc: tensor<8x8xf32>) {
  // CHECK-NEXT: %0 = tile.alloc {stages = 2 : i32} : !tile.buffer<8, 64, bf16>
  %first = tile.alloc {stages = 2 : i32} : !keys
  // CHECK-NEXT: %1 = tile.stage %0[%arg0] : !tile.buffer<8, 64, bf16>
  %keys = tile.stage %first[%i] : !keys
  // CHECK-NEXT: tile.gather %1 {element = f32, run = 4 : i32} : !tile.buffer<8, 64, bf16> {
  // CHECK: tile.yield %arg1, %arg2, %arg2 : i64, i1, i1
  tile.gather %keys {element = f32, run = 4 : i32} : !keys {
  ^bb0(%row: i32, %col: i32):
    tile.yield %address, %flag, %flag : i64, i1, i1
  }
  // CHECK: tile.load %1 : !tile.buffer<8, 64, bf16> -> tensor<8x64xbf16>
  %tile = tile.load %keys : !keys -> tensor<8x64xbf16>
  // CHECK-NEXT: tile.matmul %0, %1, %arg3 {transposed} :
  %s = tile.matmul %first, %keys, %acc {transposed} : (!keys, !keys, tensor<8x8xf32>) -> tensor<8x8xf32>
  // CHECK-NEXT: tile.view %1 : !tile.buffer<8, 64, bf16> -> !tile.buffer<8, 32, f32>
  %view = tile.view %keys : !keys -> !tile.buffer<8, 32, f32>
  return
}

// CHECK-LABEL: @roles
func.func @roles(%map: !tile.tensor_map, %i: i32, %keys: !keys) {
  // CHECK-NEXT: %0 = tile.pipeline : !tile.pipeline<stages = 2, producers = 128, consumers = 256, words = 1, gathers = true>
  %ring = tile.pipeline : !ring
  // CHECK-NEXT: tile.roles attributes {registers = array<i32: 24, 240>, threads = array<i32: 128, 256>} {
  tile.roles attributes {threads = array<i32: 128, 256>, registers = array<i32: 24, 240>} {
    // CHECK-NEXT: tile.acquire %0[%arg1] : !tile.pipeline
    tile.acquire %ring[%i] : !ring
    // CHECK-NEXT: tile.tma_load %arg0[%arg1, %arg1], %arg2, %arg1, %0[%arg1] : !tile.buffer
    tile.tma_load %map[%i, %i], %keys, %i, %ring[%i] : !keys, !ring
    // CHECK-NEXT: tile.commit %0[%arg1]{{ ?}}(%arg1) : !tile.pipeline
    tile.commit %ring[%i](%i) : !ring
    tile.yield
  // CHECK: }, {
  }, {
    // CHECK-NEXT: tile.ping_pong start
    tile.ping_pong start
    // CHECK-NEXT: tile.take %0[%arg1] : !tile.pipeline<{{.*}}> -> i32
    %message = tile.take %ring[%i] : !ring -> i32
    // CHECK-NEXT: tile.ping_pong take
    tile.ping_pong take
    // CHECK-NEXT: tile.ping_pong pass
    tile.ping_pong pass
    // CHECK-NEXT: tile.release %0[%arg1] : !tile.pipeline
    tile.release %ring[%i] : !ring
    tile.yield
  }
  return
}
