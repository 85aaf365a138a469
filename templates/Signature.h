#pragma once

#include "dialects/Lw/Lw.h"
#include "runtime/Artifact.h"
#include "templates/Target.h"

namespace lanewise {

/// The tensors and scalars that a launch of `op` takes, and all that its kernels may assume:
///
/// - `q`, `k`, `v` and `out` have rank 4 in the op's layout, sizes that agree, and unit last
///   strides. Their addresses and other strides are multiples of `target.rowAlignment` bytes.
/// - `lse` (f32; batch, q_heads, q_len), `sinks` (f32; q_heads) and `kv_lens` (i32; batch) are
///   optional. `lse` has any strides; the other two are dense.
/// - Each `lw.aux` beside `op` is as declared and is not empty. Its address, less `offset`
///   elements, is a multiple of `auxAlignment`.
/// - No stride is negative and no size exceeds `lw::maxExtent`. kv_heads is at least 1 and divides
///   q_heads. batch * q_heads * ceildiv(q_len, 16) is below 2^30. Other sizes may be 0.
Signature attentionSignature(lw::AttentionOp op, const Target &target);

/// The bytes in the widest aligned run along the last axis that a declaration promises: a power of
/// two from the element's size to 16. A last size or another stride of "?" promises one element.
int auxAlignment(lw::AuxOp aux);

/// The DType of a storage type in the lw dialect.
DType dtypeOf(mlir::Type type);

} // namespace lanewise
