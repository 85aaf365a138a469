// RUN: lanewise-opt %s -split-input-file -tile-to-cpu | FileCheck %s

// CHECK-LABEL: func.func @entry
// CHECK-SAME: (%[[WORDS:.*]]: !llvm.ptr, %[[BLOCK:.*]]: i32, %[[BLOCKS:.*]]: i32, %{{.*}}: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias})
// CHECK-SAME: tile.shared_bytes = 0
// CHECK: llvm.getelementptr inbounds %[[WORDS]]
// CHECK: llvm.load {{.*}} -> f32
// CHECK: arith.subi %[[BLOCKS]], %[[BLOCK]]
func.func @entry(%scale: f32 {tile.value = "scale.value"}) {
  %block = tile.block_id
  %blocks = tile.block_count
  %left = arith.subi %blocks, %block : i32
  return
}

// -----

// Each op runs in the outermost loop that it can, and is a vector only if it varies by row.
// CHECK-LABEL: func.func @map
// CHECK: math.sqrt %{{.*}} : f32
// CHECK: scf.for
// CHECK:   llvm.intr.masked.gather {{.*}} -> vector<16xf32>
// CHECK:   scf.for
// CHECK:     llvm.load {{.*}} -> f32
// CHECK:     arith.mulf {{.*}} : f32
// CHECK:     arith.addf {{.*}} : vector<16xf32>
// CHECK:     llvm.store {{.*}} : vector<16xf32>
func.func @map(%x: f32) {
  %t = tile.map : () -> tensor<32x8xf32> {
  ^bb0(%row: i32, %col: i32):
    %r = arith.extsi %row : i32 to i64
    %c = arith.extsi %col : i32 to i64
    %byCol = tile.read %c : f32
    %byRow = tile.read %r : f32
    %root = math.sqrt %x : f32
    %product = arith.mulf %byCol, %root : f32
    %sum = arith.addf %byRow, %product : f32
    tile.yield %sum : f32
  }
  return
}

// -----

// An accumulator keeps one slot through a loop and a branch, and is never copied.
// CHECK-LABEL: func.func @in_place
// CHECK-SAME: tile.shared_bytes = 384
// CHECK-COUNT-2: llvm.store
// CHECK-NOT: llvm.store
!acc = tensor<16x2xf32>
func.func @in_place(%n: i32, %live: i1) {
  %lhs = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 3, f32>
  %rhs = tile.alloc {stages = 1 : i32} : !tile.buffer<3, 2, f32>
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %first = tile.matmul %lhs, %rhs : (!tile.buffer<16, 3, f32>, !tile.buffer<3, 2, f32>) -> !acc
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %first) -> !acc : i32 {
    %next = scf.if %live -> !acc {
      %done = tile.wait %acc {pending = 0 : i32} : !acc
      scf.yield %done : !acc
    } else {
      scf.yield %acc : !acc
    }
    scf.yield %next : !acc
  }
  return
}

// -----

// CHECK-LABEL: func.func @one_thread
// CHECK-NOT: tile.a
// CHECK: %[[OLD:.*]] = llvm.atomicrmw add
// CHECK: %[[THREAD:.*]] = arith.constant 0 : i32
// CHECK: %[[SUM:.*]] = arith.addi %[[OLD]], %[[THREAD]]
// CHECK: llvm.store %[[SUM]]
func.func @one_thread(%counter: i64, %amount: i32) {
  tile.allow_next
  tile.await_prior
  %old = tile.claim %counter, %amount
  %thread = tile.thread_id
  %same = tile.shuffle %old, %old : i32
  %sum = arith.addi %same, %thread : i32
  tile.write %counter, %sum : i32
  return
}

// -----

// A vector at one address is one access, and assumes only its element's alignment.
// CHECK-LABEL: func.func @vectors
// CHECK: llvm.load {{.*}} {alignment = 2 : i64} : !llvm.ptr -> vector<8xbf16>
// CHECK: llvm.load {{.*}} {alignment = 1 : i64} : !llvm.ptr -> vector<8xi8>
// CHECK: llvm.store {{.*}} {alignment = 2 : i64} : vector<8xbf16>
// CHECK: llvm.store {{.*}} {alignment = 1 : i64} : vector<8xi8>
func.func @vectors(%from: i64, %to: i64) {
  %x = tile.read %from : vector<8xbf16>
  %y = tile.fetch %from : vector<8xf8E4M3FN>
  tile.write %to, %x : vector<8xbf16>
  tile.write %to, %y : vector<8xf8E4M3FN>
  return
}

// -----

// CHECK-LABEL: func.func @gather_e4m3
// CHECK: llvm.load {{.*}} -> vector<16xi8>
// CHECK: arith.extf {{.*}} : vector<16xf8E4M3FN> to vector<16xf32>
// CHECK: llvm.store {{.*}} : vector<16xf32>
func.func @gather_e4m3(%from: i64, %valid: i1) {
  %buffer = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 16, f32>
  tile.gather %buffer {element = f8E4M3FN, run = 16 : i32} : !tile.buffer<16, 16, f32> {
  ^bb0(%row: i32, %col: i32):
    tile.yield %from, %valid : i64, i1
  }
  return
}
