#pragma once

#include "dialects/Lw/Lw.h"
#include "runtime/Artifact/Artifact.h"
#include "templates/Kit/Target.h"

namespace lanewise {

/// The tensors and scalars that a launch of `op`, which is `lw::Launched`, takes, and all that its
/// kernels may assume. Nothing is assumed of a tensor's contents.
///
/// Every op:
/// - No stride is negative, and an axis of size 1 has stride 0. Sizes agree and may be 0. None
///   exceeds `lw::maxExtent`, but a cu_seqlens has one entry more than the batch.
/// - Tensors of rows have a unit last stride. Their addresses and other strides are multiples of
///   `target.rowAlignment` bytes; for e4m3, of as many elements as for a 16-bit type.
/// - Index tensors are i32 with a unit last stride, but for those of `lw.state_update`.
///
/// `lw.attention` and `lw.append`, whose tokens are `q`, `out`; or `k_new`, `v_new`, `q`, `q_out`:
/// - Tokens have rank 4 in the op's layout. Packed, they are (total, heads, dim), with
///   `cu_seqlens_q` (batch + 1). Tokens in all * heads < `lw::maxRows`.
/// - Without a page size, `k` and `v` are in that layout too. Packed, they come with
///   `cu_seqlens_kv` (batch + 1) and no `kv_lens`.
/// - With one, they are (pages, page_size, kv_heads, dim), with `block_table` (batch, max_pages).
///   max_pages * page_size may exceed `lw::maxExtent`.
/// - `kv_lens` (batch) is optional for unpaged attention, and otherwise required.
/// - An e4m3 cache has `k_scale` and `v_scale` (f32; 1 or kv_heads; any stride).
/// - kv_heads is at least 1.
///
/// `lw.attention`:
/// - kv_heads divides q_heads. `lse` (f32; batch, q_heads, q_len, or packed q_heads, total_q; any
///   strides) and `sinks` (f32; q_heads; dense) are optional.
/// - The integers `max_seqlen_q`, `max_seqlen_kv` and `partition_size` are from 0, the default, to
///   `lw::maxExtent`. The last is a multiple of `lw::partitionStep`.
/// - Each `lw.aux` beside `op` is as declared and is not empty. Its address, less `offset`
///   elements, is a multiple of `auxAlignment`.
///
/// `lw.append` writes `k` and `v`. Only with `rotary` does it take these:
/// - `rotary_cos` and `rotary_sin` (positions, rotary_dim / 2), with a unit last stride and no
///   alignment beyond an element's. positions is at least 1. rotary_dim is a positive multiple of
///   `lw::rotaryStep` up to head_dim.
/// - `q` and `q_out`, both or neither, with any head count. `q_out` may be exactly `q`.
/// - The integer `rotate_q_at_start`: 0, the default, or 1.
///
/// `lw.merge`:
/// - `out_a`, `out_b` and `out` are rows (n0, n1, n2, head_dim); n0 * n1 * n2 < `lw::maxRows`.
/// - `lse_a`, `lse_b` and the optional `lse` are f32 (n0, n1, n2), with any strides.
/// - `out` may be exactly `out_a` or `out_b`, and `lse` exactly `lse_a` or `lse_b`.
///
/// `lw.state_update`, whose tensors have any strides but for the two that hold rows. A caller may
/// leave out the axes in brackets. `rows` is batch, or one less than the size of `cu_seqlens`.
/// - `state` is rows (slots, [heads,] dim, dstate). `state_scale` (f32; slots, [heads,] dim[, 1])
///   is given exactly when the state is i16.
/// - `x`, `dt`, `out` and the optional `z` are (batch, [T,] [heads,] dim), and `B` and `C` (batch,
///   [T,] [groups,] dstate). T is `tokens`, or 1 with `cu_seqlens`. groups is at least 1 and
///   divides heads. batch * heads * dim and rows * heads * dim are below `lw::maxChannels`.
/// - `A` is ([heads,] dim, dstate), and the optional `D` and `dt_bias` ([heads,] dim).
/// - Index tensors are optional, and i32 or i64: `cu_seqlens` (rows + 1), never with a TMA
///   algorithm; `state_batch_indices` and `dst_state_batch_indices` (rows[, columns]), with at
///   least one column; `intermediate_state_indices` and `num_accepted_tokens` (rows). The last
///   comes with `state_batch_indices`, and with at least `tokens` columns of destinations.
/// - The optional `intermediate_states_buffer` is rows (any, steps, heads, dim, dstate), with steps
///   at least `tokens`. `intermediate_state_scales` (f32; its first four sizes) is given exactly
///   when that is given and i16.
/// - The optional `rand_seed` is one i64, for an f16 state.
/// - The integers are `pad_slot_id` (any; -1 by default), `disable_state_update` (0 or 1) and
///   `cache_steps` (0, or at least `tokens`).
///
/// `lw.sparse_mla` and `lw.sparse_mla_plan`, where S is `ori` or `cmp`, and `tokens` is the axes
/// (batch, q_len), or with `packed_q` (total). Index tensors are optional unless said otherwise.
/// - `cu_seqlens_q` (batch + 1) is given exactly with `packed_q`. `seqused_q`, `seqused_S_kv` and
///   `cmp_residual_kv` are (batch). `S_topk_length` is (tokens, 1), and comes only with a list.
/// - In the packed cache layout, `cu_seqlens_S_kv` (batch + 1) is given exactly for each source
/// that
///   there is; in the others it is never taken. A paged original source has `seqused_ori_kv`, and a
///   paged compressed one that or `seqused_cmp_kv`. There is at least one source.
/// - `metadata` is i32, dense, (cores + 1, `lw::CutWords`), with 1 to `lw::maxPlanCores` cores.
///
/// `lw.sparse_mla`:
/// - `q` and `out` are rows (tokens, heads, dim), and tokens in all * heads < `lw::maxRows`.
/// - The optional `S_kv` are rows (batch, length, 1, head_dim), (total, 1, head_dim) or (pages,
///   page_size, 1, head_dim), with a page size of at least 1. A paged one has `S_block_table`
///   (batch, max_pages). `S_sparse_indices` is (tokens, 1, topk), and comes only with `S_kv`.
/// - `lse` (f32; batch, 1, q_len, heads, or packed 1, total, heads; any strides), `sinks` (f32;
///   heads; dense) and `metadata` are optional.
///
/// `lw.sparse_mla_plan` writes `metadata`. In place of the shapes it takes integers from 0, the
/// default, to `lw::maxExtent`: `num_heads_q`; without `packed_q`, `batch_size` and `max_seqlen_q`,
/// with a product of the three below `lw::maxRows`; `max_seqlen_S_kv`, the length of a dense cache
/// (0 for no bound if `seqused_S_kv` is given); and `S_topk` (0 for no list). `has_S_kv` is 0 or 1,
/// by default 1.
Signature signatureOf(mlir::Operation *op, const Target &target);

/// The bytes in the widest aligned run along the last axis that a declaration promises: a power of
/// two from the element's size to 16. A last size or another stride of "?" promises one element.
int auxAlignment(lw::AuxOp aux);

/// The DType of a storage type in the lw dialect.
DType dtypeOf(mlir::Type type);

} // namespace lanewise
