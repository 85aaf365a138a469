// RUN: lanewise-opt %s -split-input-file -tile-to-cpu -cpu-expand-math -verify-diagnostics

func.func @pingPong() {
  // expected-error @+1 {{'tile.ping_pong' op has no meaning on the CPU}}
  tile.ping_pong start
  return
}

// -----

// expected-error @+1 {{needs a body, numbers as arguments, and no result}}
func.func @tensor_map(%map: !tile.tensor_map) {
  return
}

// -----

func.func @ragged() {
  // expected-error @+1 {{needs a multiple of 16 rows on the CPU}}
  %t = tile.map : () -> tensor<8x8xi32> {
  ^bb0(%row: i32, %col: i32):
    tile.yield %row : i32
  }
  return
}

// -----

func.func @constant() {
  // expected-error @+1 {{cannot give 'tensor<16x1xf32>' on the CPU}}
  %t = arith.constant dense<0.0> : tensor<16x1xf32>
  return
}

// -----

!half = !tile.buffer<16, 16, f16>
func.func @half_matmul() {
  %b = tile.alloc {stages = 1 : i32} : !half
  // expected-error @+1 {{needs f32 operands on the CPU}}
  %t = tile.matmul %b, %b : (!half, !half) -> tensor<16x16xf32>
  return
}

// -----

func.func @partial_reduce() {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 16, f32>
  %t = tile.load %b : !tile.buffer<16, 16, f32> -> tensor<16x16xf32>
  // expected-error @+1 {{must give one column on the CPU}}
  %r = tile.reduce sum %t : tensor<16x16xf32> -> tensor<16x4xf32>
  return
}

// -----

func.func @branch_in_map(%flag: i1) {
  %t = tile.map : () -> tensor<16x8xi32> {
  ^bb0(%row: i32, %col: i32):
    // expected-error @+1 {{cannot be vectorised}}
    scf.if %flag {
    }
    tile.yield %row : i32
  }
  return
}

// -----

// expected-error @+1 {{the kernel needs 8388608 bytes of scratch, but a block has 4194304}}
func.func @too_big() {
  %b = tile.alloc {stages = 2 : i32} : !tile.buffer<1024, 1024, f32>
  return
}

// -----

func.func @library_call(%x: f32) {
  // expected-error @+1 {{'math.erf' op is not supported on the CPU}}
  %y = math.erf %x : f32
  return
}

// -----

func.func @f(%map: !tile.tensor_map, %i: i32) {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<8, 64, f16>
  // expected-error @below {{'tile.tma_store' op has no meaning on the CPU}}
  tile.tma_store %map[%i, %i], %b : !tile.buffer<8, 64, f16>
  return
}

// -----

func.func @f() {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 16, f32>
  %t = tile.load %b : !tile.buffer<16, 16, f32> -> tensor<16x16xf32>
  %row = tile.reduce sum %t along cols : tensor<16x16xf32> -> tensor<1x16xf32>
  // expected-error @below {{'tile.scan' op needs a multiple of 16 rows on the CPU}}
  %0 = tile.scan sum %row along cols : tensor<1x16xf32>
  return
}
