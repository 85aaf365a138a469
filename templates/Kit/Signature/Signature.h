#pragma once

#include "dialects/Lw/Lw.h"
#include "runtime/Artifact/Artifact.h"
#include "templates/Kit/Target.h"

namespace lanewise {

/// The tensors and scalars that a launch of `op`, which is `lw::Launched`, takes, and all that its
/// kernels may assume. docs/api.md lists each op's. Nothing is assumed of a tensor's contents.
///
/// - No stride is negative, and an axis of size 1 has stride 0. Sizes agree and may be 0. None
///   exceeds `lw::maxExtent`, but a cu_seqlens has one entry more than the batch.
/// - Tensors of rows have a unit last stride. Their addresses and other strides are multiples of
///   `target.rowAlignment` bytes; for e4m3, of as many elements as for a 16-bit type.
/// - Tokens in all * heads < `lw::maxRows`. max_pages * page_size may exceed `lw::maxExtent`.
/// - Each `lw.aux` beside `op` is as declared and is not empty. Its address, less `offset`
///   elements, is a multiple of `auxAlignment`.
Signature signatureOf(mlir::Operation *op, const Target &target);

/// What mods read: each `lw.aux` and `lw.scalar` in `module`.
void addDeclarations(Signature &signature, mlir::Block &module);

/// The bytes in the widest aligned run along the last axis that a declaration promises: a power of
/// two from the element's size to 16. A last size or another stride of "?" promises one element.
int auxAlignment(lw::AuxOp aux);

/// The DType of a storage type in the lw dialect.
DType dtypeOf(mlir::Type type);

} // namespace lanewise
