// RUN: lanewise-opt %s -split-input-file -tile-to-amd -verify-diagnostics

func.func @f(%map: !tile.tensor_map, %i: i32) attributes {tile.threads = 64 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<8, 64, f16>
  // expected-error @below {{'tile.tma_store' op has no lowering on gfx942}}
  tile.tma_store %map[%i, %i], %b : !tile.buffer<8, 64, f16>
  return
}

// -----

func.func @f(%counter: i64, %place: i32) attributes {tile.threads = 64 : i32} {
  // expected-error @below {{'tile.enter' op has no lowering on gfx942}}
  tile.enter %counter[%place]
  return
}

// -----

#wave = #tile.layout<threads = [16: row 1, 4: col 4, 1: row 16], values = [4: col 1, 1: col 16]>
func.func @f(%at: i64, %flag: i1) attributes {tile.threads = 64 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 16, f32>
  %t = tile.load %b : !tile.buffer<16, 16, f32> -> tensor<16x16xf32, #wave>
  // expected-error @below {{'tile.store' op cannot add on gfx942}}
  tile.store %t {add, cols = 16 : i32, element = f32} : tensor<16x16xf32, #wave> {
  ^bb0(%row: i32):
    tile.yield %at, %flag : i64, i1
  }
  return
}
