// RUN: lanewise-opt %s -tile-to-ptx | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: lanewise-opt %s -tile-to-ptx=target=sm_80 | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: lanewise-opt %s -tile-to-ptx -ptx-to-llvm | FileCheck %s --check-prefix=ASM

!keys = !tile.buffer<128, 128, bf16>
!ragged = !tile.buffer<24, 48, f16>

// A thread reads the table once, for one of the eight rows that it shares with seven others.
// CHECK-LABEL: @paged
// CHECK-NOT: scf.while
// CHECK: tile.read
// CHECK-NOT: tile.read
// CHECK-COUNT-16: ptx.cp_async %
// CHECK-NOT: {{tile.read|ptx.cp_async %}}
// CHECK: ptx.cp_async_wait
// ASM-LABEL: @paged
// ASM: setp.eq.u32 p, $2, 0;{{.*}}cp.async.cg.shared.global [$0], [$1], 16, p;
func.func @paged(%table: i64, %length: i32) attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !keys
  tile.gather %b {element = bf16, run = 8 : i32} : !keys {
  ^bb0(%row: i32, %col: i32):
    %two = arith.constant 2 : i32
    %eight = arith.constant 8 : i64
    %index = arith.extui %row : i32 to i64
    %offset = arith.muli %index, %eight : i64
    %entry = arith.addi %table, %offset : i64
    %start = tile.read %entry : i64
    %valid = arith.cmpi slt, %row, %length : i32
    %bytes = arith.muli %col, %two : i32
    %wide = arith.extui %bytes : i32 to i64
    %address = arith.addi %start, %wide : i64
    tile.yield %address, %valid : i64, i1
  }
  return
}

// Two passes, whose loads both start before a conversion. Spare threads store nothing.
// CHECK-LABEL: @e4m3
// CHECK-COUNT-2: ptx.read_if
// CHECK-NOT: ptx.read_if
// HOPPER-COUNT-4: ptx.unpack_e4m3
// AMPERE-COUNT-12: ptx.fma_pairs f16
// CHECK: scf.if
// CHECK-NEXT: ptx.store {{.*}} (i32, i32, i32, i32, i32)
// CHECK: scf.if
// CHECK-NEXT: ptx.store
// HOPPER: ptx.fence_proxy
// AMPERE-NOT: ptx.fence_proxy
// ASM-LABEL: @e4m3
// ASM: @$3 ld.global.nc.L1::no_allocate.v2.b32 {$0, $1}, [$2];
// ASM: cvt.rn.f16x2.e4m3x2
func.func @e4m3(%start: i64, %length: i32) attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !ragged
  tile.gather %b {element = f8E4M3FN, run = 8 : i32} : !ragged {
  ^bb0(%row: i32, %col: i32):
    %valid = arith.cmpi slt, %row, %length : i32
    %wide = arith.extui %col : i32 to i64
    %address = arith.addi %start, %wide : i64
    tile.yield %address, %valid : i64, i1
  }
  return
}
