// RUN: lanewise-opt %s -nvidia-expand-math -tile-to-ptx -ptx-to-llvm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: lanewise-opt %s -nvidia-expand-math=target=sm_80 -tile-to-ptx=target=sm_80 -ptx-to-llvm \
// RUN:   | FileCheck %s --implicit-check-not='{{griddepcontrol|starts_early|e4m3x2|fence.proxy}}'
// RUN: not lanewise-opt %s -tile-to-ptx=target=cpu 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: unknown GPU target 'cpu'

!gathered = !tile.pipeline<stages = 2, producers = 32, consumers = 128, words = 0, gathers = true>

// CHECK-LABEL: @vectors
// CHECK-SAME: tile.shared_bytes = 0
// HOPPER-SAME: tile.starts_early
// HOPPER: griddepcontrol.launch_dependents
// CHECK: llvm.load {{.*}} invariant {alignment = 8 : i64} {{.*}} vector<8xi8>
// HOPPER: griddepcontrol.wait
// CHECK: llvm.load %{{[0-9]+}} {alignment = 16 : i64} {{.*}} vector<8xbf16>
// HOPPER-COUNT-4: cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1
// CHECK: llvm.store {{.*}} {alignment = 8 : i64} : vector<8xi8>
// CHECK: llvm.store {{.*}} {alignment = 16 : i64} : vector<8xf16>
func.func @vectors(%from: i64, %to: i64) attributes {tile.threads = 128 : i32} {
  tile.allow_next
  %bytes = tile.read %from : vector<8xf8E4M3FN>
  tile.await_prior
  %halves = tile.fetch %to : vector<8xbf16>
  %narrow = arith.truncf %halves : vector<8xbf16> to vector<8xf8E4M3FN>
  %wide = arith.extf %bytes : vector<8xf8E4M3FN> to vector<8xf16>
  tile.write %to, %narrow : vector<8xf8E4M3FN>
  tile.write %to, %wide : vector<8xf16>
  return
}

// Barriers 1 and 2 are for ping-pong. One warp needs no barrier.
// CHECK-LABEL: @claims
// CHECK: _wait.parity
// HOPPER-NEXT: fence.proxy.async
// CHECK: atom.global.add.u32
// HOPPER: %[[ID:.*]] = arith.constant 3 : i32
// HOPPER-NEXT: "bar.sync $0, 128;", "r" %[[ID]]
// CHECK: st.shared.b32
// CHECK: bar.sync $0, 128;
// CHECK: ld.shared.b32
// CHECK: atom.global.add.u32
// CHECK-NOT: bar.sync
// CHECK-COUNT-2: shfl.sync.idx
func.func @claims(%counter: i64, %turn: i32) attributes {tile.threads = 256 : i32} {
  %p = tile.pipeline : !gathered
  tile.roles attributes {threads = array<i32: 128, 32>, registers = array<i32: 0, 0>} {
    tile.take %p[%turn] {for_matmul} : !gathered
    %ticket = tile.claim %counter, %turn
    tile.write %counter, %ticket : i32
    tile.yield
  }, {
    %ticket = tile.claim %counter, %turn
    %thread = tile.thread_id
    %other = tile.shuffle %thread, %ticket : i32
    tile.yield
  }
  return
}

// The XOR is the swizzle.
// CHECK-LABEL: @picks
// CHECK: arith.xori
// CHECK: ld.shared.v4.b32
// CHECK: llvm.store {{.*}} : vector<8xi16>
// CHECK: ld.shared.v2.b32
// CHECK: llvm.store {{.*}} : vector<4xi16>
func.func @picks(%to: i64, %row: i32, %col: i32) attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 128, i16>
  %long = tile.pick %b[%row, %col] : !tile.buffer<16, 128, i16> -> vector<8xi16>
  tile.write %to, %long : vector<8xi16>
  %short = tile.pick %b[%row, %col] : !tile.buffer<16, 128, i16> -> vector<4xi16>
  tile.write %to, %short : vector<4xi16>
  return
}
