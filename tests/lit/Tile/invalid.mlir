// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

func.func @f() {
  // expected-error @below {{needs a result}}
  tile.map : () -> () {
  ^bb0(%row: i32, %col: i32):
    tile.yield
  }
  return
}

// -----

func.func @f(%t: tensor<16x4xf32>) {
  // expected-error @below {{input 'tensor<16x4xf32>' does not broadcast to the result's shape}}
  %0 = tile.map %t : (tensor<16x4xf32>) -> tensor<16x8xf32> {
  ^bb0(%row: i32, %col: i32, %x: f32):
    tile.yield %x : f32
  }
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{results differ in shape}}
  %0:2 = tile.map : () -> (tensor<16x8xf32>, tensor<16x1xf32>) {
  ^bb0(%row: i32, %col: i32):
    tile.yield %x, %x : f32, f32
  }
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>) {
  // expected-error @below {{body must take ('i32', 'i32', 'f32')}}
  %0 = tile.map %t : (tensor<16x8xf32>) -> tensor<16x8xf32> {
  ^bb0(%x: f32):
    tile.yield %x : f32
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{body must yield ('f32')}}
  %0 = tile.map : () -> tensor<16x8xf32> {
  ^bb0(%row: i32, %col: i32):
    tile.yield %row : i32
  }
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>) {
  // expected-error @below {{must keep the number of rows}}
  %0 = tile.reduce max %t : tensor<16x8xf32> -> tensor<8x1xf32>
  return
}

// -----

func.func @f(%a: !tile.buffer<8, 64, bf16>) {
  // expected-error @below {{cannot multiply 8x64 by 8x64 into 'tensor<8x64xf32>'}}
  %0 = tile.matmul %a, %a : (!tile.buffer<8, 64, bf16>, !tile.buffer<8, 64, bf16>) -> tensor<8x64xf32>
  return
}

// -----

func.func @f(%a: !tile.buffer<8, 64, bf16>) {
  // expected-error @below {{cannot multiply 8x64 by 64x8 into 'tensor<8x64xf32>'}}
  %0 = tile.matmul %a, %a {transposed}
    : (!tile.buffer<8, 64, bf16>, !tile.buffer<8, 64, bf16>) -> tensor<8x64xf32>
  return
}

// -----

func.func @f(%a: tensor<16x8xf16>, %b: !tile.buffer<8, 64, bf16>) {
  // expected-error @below {{operands differ in element type}}
  %0 = tile.matmul %a, %b : (tensor<16x8xf16>, !tile.buffer<8, 64, bf16>) -> tensor<16x64xf32>
  return
}

// -----

func.func @f(%a: tensor<16x8xbf16>, %b: !tile.buffer<8, 64, bf16>, %acc: tensor<16x8xf32>) {
  // expected-error @below {{accumulator and result differ in type}}
  %0 = tile.matmul %a, %b, %acc
    : (tensor<16x8xbf16>, !tile.buffer<8, 64, bf16>, tensor<16x8xf32>) -> tensor<16x64xf32>
  return
}

// -----

func.func @f(%b: !tile.buffer<8, 64, bf16>) {
  // expected-error @below {{result must have the buffer's shape and element type}}
  %0 = tile.load %b : !tile.buffer<8, 64, bf16> -> tensor<8x64xf32>
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>, %at: i64, %flag: i1) {
  // expected-error @below {{stores more columns than the tile has}}
  tile.store %t {cols = 9 : i32, element = f32} : tensor<16x8xf32> {
  ^bb0(%row: i32):
    tile.yield %at, %flag : i64, i1
  }
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>, %at: i64) {
  // expected-error @below {{body must yield ('i64', 'i1')}}
  tile.store %t {cols = 8 : i32, element = f32} : tensor<16x8xf32> {
  ^bb0(%row: i32):
    tile.yield %at : i64
  }
  return
}

// -----

func.func @f(%b: !tile.buffer<8, 64, bf16>) {
  // expected-error @below {{is larger than its buffer}}
  %view = tile.view %b : !tile.buffer<8, 64, bf16> -> !tile.buffer<8, 64, f32>
  return
}

// -----

func.func @f(%b: !tile.buffer<8, 64, bf16>, %at: i64, %flag: i1) {
  // expected-error @below {{run must divide the buffer's columns}}
  tile.gather %b {element = bf16, run = 3 : i32} : !tile.buffer<8, 64, bf16> {
  ^bb0(%row: i32, %col: i32):
    tile.yield %at, %flag : i64, i1
  }
  return
}

// -----

func.func @f(%b: !tile.buffer<8, 64, bf16>, %at: i64, %flag: i1) {
  // expected-error @below {{run must divide the buffer's columns}}
  tile.gather %b {element = bf16, run = 0 : i32} : !tile.buffer<8, 64, bf16> {
  ^bb0(%row: i32, %col: i32):
    tile.yield %at, %flag : i64, i1
  }
  return
}

// -----

func.func @f(%b: !tile.buffer<8, 64, bf16>, %at: i64, %flag: i1) {
  // expected-error @below {{body must yield ('i64', 'i1', 'i1')}}
  tile.gather %b {element = bf16, run = 8 : i32} : !tile.buffer<8, 64, bf16> {
  ^bb0(%row: i32, %col: i32):
    tile.yield %at, %flag, %at : i64, i1, i64
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a thread count and a register count for each role}}
  tile.roles attributes {threads = array<i32: 128, 128>, registers = array<i32: 0>} {
    tile.yield
  }
  return
}

// -----

!ring = !tile.pipeline<stages = 2, producers = 128, consumers = 256, words = 1, gathers = true>
func.func @f(%ring: !ring, %i: i32) {
  // expected-error @below {{has 2 message words, but the pipeline carries 1}}
  tile.commit %ring[%i](%i, %i) : !ring
  return
}

// -----

!ring = !tile.pipeline<stages = 2, producers = 128, consumers = 256, words = 1, gathers = true>
func.func @f(%ring: !ring, %i: i32) {
  // expected-error @below {{has 0 message words, but the pipeline carries 1}}
  tile.take %ring[%i] : !ring
  return
}

// -----

// expected-error @below {{a mode needs size >= 1 and stride >= 0}}
#empty = #tile.layout<threads = [0: row 1], values = []>

// -----

func.func @f(%b: !tile.buffer<8, 64, f16>, %i: i32) {
  // expected-error @below {{result must have the buffer's element type}}
  %0 = tile.pick %b[%i, %i] : !tile.buffer<8, 64, f16> -> vector<8xbf16>
  return
}

// -----

func.func @f(%b: !tile.buffer<8, 64, f32>, %i: i32) {
  // expected-error @below {{result must have 4, 8 or 16 bytes}}
  %0 = tile.pick %b[%i, %i] : !tile.buffer<8, 64, f32> -> vector<8xf32>
  return
}

// -----

func.func @f(%a: !tile.buffer<64, 16, f8E4M3FN>) {
  // expected-error @below {{each of the other's transposed shape}}
  tile.transpose_copy %a, %a : !tile.buffer<64, 16, f8E4M3FN>, !tile.buffer<64, 16, f8E4M3FN>
  return
}

// -----

func.func @f(%a: !tile.buffer<64, 64, f8E4M3FN>) {
  // expected-error @below {{needs the rows of e4m3 operands to run along the depth}}
  %0 = tile.matmul %a, %a
      : (!tile.buffer<64, 64, f8E4M3FN>, !tile.buffer<64, 64, f8E4M3FN>) -> tensor<64x64xf32>
  return
}
