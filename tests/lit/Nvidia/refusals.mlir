// RUN: lanewise-opt %s -split-input-file -tile-to-ptx=target=sm_80 -verify-diagnostics

func.func @f() attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<64, 16, f16>
  // expected-error @below {{needs a layout over 128 threads, in warps of 32, on sm_80}}
  %0 = tile.load %b : !tile.buffer<64, 16, f16> -> tensor<64x16xf16>
  return
}

// -----

#acc = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16], values = [2: col 1, 2: row 8, 2: col 8]>
func.func @f() attributes {tile.threads = 256 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<64, 16, f16>
  // expected-error @below {{needs a layout over 256 threads, in warps of 32, on sm_80}}
  %0 = tile.load %b : !tile.buffer<64, 16, f16> -> tensor<64x16xf16, #acc>
  return
}

// -----

func.func @f(%map: !tile.tensor_map, %i: i32) attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<8, 64, f16>
  // expected-error @below {{'tile.tma_store' op needs TMA, and there is none on sm_80}}
  tile.tma_store %map[%i, %i], %b : !tile.buffer<8, 64, f16>
  return
}

// -----

#line = #tile.layout<threads = [64: row 1, 2: col 8], values = [8: col 1]>
func.func @f() attributes {tile.threads = 128 : i32} {
  %a = tile.alloc {stages = 1 : i32} : !tile.buffer<64, 16, f16>
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 16, f16>
  // expected-error @below {{cannot give its result in that layout on sm_80}}
  %0 = tile.matmul %a, %b
    : (!tile.buffer<64, 16, f16>, !tile.buffer<16, 16, f16>) -> tensor<64x16xf32, #line>
  return
}

// -----

#acc = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16], values = [2: col 1, 2: row 8, 2: col 8]>
#renamed = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16], values = [2: col 8, 2: row 8, 2: col 1]>
func.func @f() attributes {tile.threads = 128 : i32} {
  %a = tile.alloc {stages = 1 : i32} : !tile.buffer<64, 16, f16>
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 16, f16>
  %t = tile.load %a : !tile.buffer<64, 16, f16> -> tensor<64x16xf16, #renamed>
  // expected-error @below {{cannot take its left operand in that layout on sm_80}}
  %0 = tile.matmul %t, %b
    : (tensor<64x16xf16, #renamed>, !tile.buffer<16, 16, f16>) -> tensor<64x16xf32, #acc>
  return
}

// -----

#wide = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16, 2: col 96], values = [2: col 1, 2: row 8, 12: col 8]>
func.func @f() attributes {tile.threads = 256 : i32} {
  %a = tile.alloc {stages = 1 : i32} : !tile.buffer<64, 16, f16>
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 192, f16>
  // expected-error @below {{cannot divide those columns among its groups on sm_80}}
  %0 = tile.matmul %a, %b
    : (!tile.buffer<64, 16, f16>, !tile.buffer<16, 192, f16>) -> tensor<64x192xf32, #wide>
  return
}

// -----

#renamed = #tile.layout<threads = [4: col 2, 8: row 1, 4: row 16], values = [2: col 8, 2: row 8, 2: col 1]>
func.func @f() attributes {tile.threads = 128 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<64, 16, i8>
  // expected-error @below {{needs runs of whole bytes, at least two, on sm_80}}
  %0 = tile.load %b : !tile.buffer<64, 16, i8> -> tensor<64x16xi8, #renamed>
  return
}

// -----

// expected-error @below {{cannot take a tile or a buffer}}
func.func @f(%b: !tile.buffer<64, 16, f16>) attributes {tile.threads = 128 : i32} {
  return
}

// -----

func.func @f() attributes {tile.threads = 64 : i32} {
  %a = tile.alloc {stages = 1 : i32} : !tile.buffer<64, 16, f8E4M3FN>
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 64, f8E4M3FN>
  // expected-error @below {{'tile.transpose_copy' op needs FP8 matmuls, and there are none on sm_80}}
  tile.transpose_copy %a, %b : !tile.buffer<64, 16, f8E4M3FN>, !tile.buffer<16, 64, f8E4M3FN>
  return
}
