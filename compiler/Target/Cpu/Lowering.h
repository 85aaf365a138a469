// The code for each tile op. It goes in before the op, which stays for the caller to erase.
#pragma once

#include "compiler/Target/Cpu/Isa.h"
#include "compiler/Target/Cpu/Scratch.h"
#include "compiler/Target/Cpu/Slots.h"
#include "dialects/Tile/Tile.h"

namespace lanewise::cpu {

// Elementwise.cpp
void lower(tile::MapOp op, Scratch &scratch);
void lower(tile::AnyOp op, Scratch &scratch);

// Reductions.cpp
void lower(tile::ReduceOp op, Scratch &scratch);
void lower(tile::ScanOp op, Scratch &scratch);

// Matmul.cpp
void lower(tile::MatmulOp op, Scratch &scratch, const Isa &isa);

// FewRows.cpp
/// Up to so many real rows, a matmul of one panel takes a row at a time.
constexpr int fewRows = 6;
void multiplyFewRows(Emitter &b, tile::MatmulOp op, Scratch &scratch, mlir::Value count);

// Copies.cpp
void lower(tile::GatherOp op, Scratch &scratch);
void lower(tile::LoadOp op, Scratch &scratch);
void lower(tile::PutOp op, Scratch &scratch);
void lower(tile::ConvertLayoutOp op, Scratch &scratch);
void lower(tile::TransposeOp op, Scratch &scratch);
void lower(tile::StoreOp op, Scratch &scratch);
/// Copies the tiles that are handed on at `op` and change slot.
void lowerHandovers(mlir::Operation *op, Scratch &scratch);

} // namespace lanewise::cpu
