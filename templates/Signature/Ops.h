// Each op's tensors and scalars, one file an op. templates/Kit/Signature/Signature.h states their rules.
#pragma once

#include "templates/Kit/Signature/Signature.h"

namespace lanewise::rules {

void addArguments(Signature &signature, lw::AttentionOp op, const Target &target);
void addArguments(Signature &signature, lw::AppendOp op, const Target &target);
void addArguments(Signature &signature, lw::MergeOp op, const Target &target);
void addArguments(Signature &signature, lw::StateUpdateOp op, const Target &target);
void addArguments(Signature &signature, lw::SparseMlaOp op, const Target &target);
void addArguments(Signature &signature, lw::SparseMlaPlanOp op, const Target &target);

/// What mods read: each `lw.aux` and `lw.scalar` in `module`.
void addDeclarations(Signature &signature, mlir::Block &module);

/// Refuses an aux tensor that the launch's shapes and scalars show to be too short for `op`'s mods.
void requireCoverage(Signature &signature, mlir::Operation *op);

} // namespace lanewise::rules
