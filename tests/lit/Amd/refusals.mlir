// RUN: lanewise-opt %s -split-input-file -tile-to-amd -verify-diagnostics

func.func @f(%map: !tile.tensor_map, %i: i32) attributes {tile.threads = 64 : i32} {
  %b = tile.alloc {stages = 1 : i32} : !tile.buffer<8, 64, f16>
  // expected-error @below {{'tile.tma_store' op has no lowering on gfx942}}
  tile.tma_store %map[%i, %i], %b : !tile.buffer<8, 64, f16>
  return
}
