// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#rows = #tile.layout<threads = [16: row 1, 2: col 4], values = [4: col 1]>
func.func @f(%t: tensor<16x8xf32, #rows>) {
  // expected-error @below {{disagrees with the result's layout}}
  %0 = tile.map %t : (tensor<16x8xf32, #rows>) -> tensor<16x8xf32, #warp> {
  ^bb0(%row: i32, %col: i32, %x: f32):
    tile.yield %x : f32
  }
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#each = #tile.layout<threads = [16: row 1, 2: col 0], values = []>
func.func @f(%t: tensor<16x1xf32, #each>) {
  // expected-error @below {{disagrees with the result's layout}}
  %0 = tile.map %t : (tensor<16x1xf32, #each>) -> tensor<16x8xf32, #warp> {
  ^bb0(%row: i32, %col: i32, %x: f32):
    tile.yield %x : f32
  }
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#rows = #tile.layout<threads = [16: row 1, 2: col 4], values = [4: col 1]>
func.func @f(%x: f32) {
  // expected-error @below {{results differ in layout}}
  %0:2 = tile.map : () -> (tensor<16x8xf32, #warp>, tensor<16x8xf32, #rows>) {
  ^bb0(%row: i32, %col: i32):
    tile.yield %x, %x : f32, f32
  }
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
func.func @f(%t: tensor<16x8xf32>) {
  // expected-error @below {{has tiles that are not laid out over the same threads}}
  %0 = tile.convert_layout %t : tensor<16x8xf32> -> tensor<16x8xf32, #warp>
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#two = #tile.layout<threads = [16: row 1, 4: col 2], values = [2: col 1]>
func.func @f(%t: tensor<16x8xf32, #warp>) {
  // expected-error @below {{has tiles that are not laid out over the same threads}}
  %0 = tile.convert_layout %t : tensor<16x8xf32, #warp> -> tensor<16x8xf32, #two>
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
func.func @f(%t: tensor<16x16xf32, #warp>) {
  // expected-error @below {{whose layout does not cover it exactly}}
  %0 = tile.scan sum %t along rows : tensor<16x16xf32, #warp>
  return
}

// -----

#gaps = #tile.layout<threads = [4: col 4, 8: row 1], values = [2: col 1, 2: row 8]>
func.func @f(%t: tensor<16x14xf32, #gaps>) {
  // expected-error @below {{whose layout does not cover it exactly}}
  %0 = tile.scan sum %t along rows : tensor<16x14xf32, #gaps>
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>) {
  // expected-error @below {{must keep the shape}}
  %0 = tile.convert_layout %t : tensor<16x8xf32> -> tensor<8x16xf32>
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#rows = #tile.layout<threads = [16: row 1, 2: col 4], values = [4: col 1]>
func.func @f(%t: tensor<16x8xf32, #warp>) {
  // expected-error @below {{must keep the shape and the layout}}
  %0 = tile.convert %t : tensor<16x8xf32, #warp> -> tensor<16x8xf16, #rows>
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
func.func @f(%t: tensor<16x8xf32, #warp>) {
  // expected-error @below {{must transpose the shape and the layout}}
  %0 = tile.transpose %t : tensor<16x8xf32, #warp> -> tensor<16x8xf32, #warp>
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#each = #tile.layout<threads = [16: row 1, 2: col 0], values = []>
func.func @f(%t: tensor<16x8xf32, #warp>) {
  // expected-error @below {{result disagrees with the input's layout}}
  %0 = tile.reduce sum %t : tensor<16x8xf32, #warp> -> tensor<16x1xf32, #each>
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>) {
  // expected-error @below {{must keep the number of columns}}
  %0 = tile.reduce sum %t along cols : tensor<16x8xf32> -> tensor<16x1xf32>
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>) {
  // expected-error @below {{must give one column of at least 23 rows}}
  %0 = tile.reduce sum %t along diagonals : tensor<16x8xf32> -> tensor<22x1xf32>
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>) {
  // expected-error @below {{runs only along rows or columns}}
  %0 = tile.scan sum %t along diagonals : tensor<16x8xf32>
  return
}

// -----

#warp = #tile.layout<threads = [4: col 2, 8: row 1], values = [2: col 1, 2: row 8]>
#rows = #tile.layout<threads = [16: row 1, 2: col 4], values = [4: col 1]>
func.func @f(%a: tensor<16x8xf16, #rows>, %b: !tile.buffer<8, 8, f16>) {
  // expected-error @below {{left operand disagrees with the result's layout}}
  %0 = tile.matmul %a, %b
    : (tensor<16x8xf16, #rows>, !tile.buffer<8, 8, f16>) -> tensor<16x8xf32, #warp>
  return
}

// -----

func.func @f(%a: tensor<8x8xf16>, %b: !tile.buffer<8, 8, f16>) {
  // expected-error @below {{transposes only buffers}}
  %0 = tile.matmul %a, %b {lhs_transposed}
    : (tensor<8x8xf16>, !tile.buffer<8, 8, f16>) -> tensor<8x8xf32>
  return
}

// -----

func.func @f(%a: !tile.buffer<16, 8, f16>, %b: !tile.buffer<8, 8, f16>) {
  // expected-error @below {{cannot multiply 8x16 by 8x8}}
  %0 = tile.matmul %a, %b {lhs_transposed}
    : (!tile.buffer<16, 8, f16>, !tile.buffer<8, 8, f16>) -> tensor<16x8xf32>
  return
}

// -----

func.func @f(%t: tensor<16x8xf32>, %at: i64, %flag: i1) {
  // expected-error @below {{adds only to f32}}
  tile.store %t {add, cols = 8 : i32, element = f16} : tensor<16x8xf32> {
  ^bb0(%row: i32):
    tile.yield %at, %flag : i64, i1
  }
  return
}

// -----

func.func @f(%map: !tile.tensor_map, %i: i32, %b: !tile.buffer<8, 48, f16>) {
  // expected-error @below {{needs a multiple of 8 rows, each a multiple of 128 bytes}}
  tile.tma_store %map[%i, %i], %b : !tile.buffer<8, 48, f16>
  return
}

// -----

func.func @f(%map: !tile.tensor_map, %i: i32, %b: !tile.buffer<8, 128, i8>) {
  // expected-error @below {{adds only f32, f16 and bf16}}
  tile.tma_store %map[%i, %i], %b {add} : !tile.buffer<8, 128, i8>
  return
}
