"""FlashAttention's flash_attn_with_kvcache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lanewise._core import define_op, refuse_gradients
from lanewise._flash import attend, check_rank, check_slopes, new_results, window
from lanewise._flash_append import append
from lanewise._padding import check_widths

_LONGEST_PARTITION = 2**29


def _capacity(cache: Tensor, table: Tensor | None) -> int:
    tokens: int = cache.shape[1]
    return tokens if table is None else tokens * table.shape[1]


def _token_pages(k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, int]:
    """Dense caches as pages of one token, and the pages from one cache row to the next.

    A block table can then start a sequence anywhere, and the caches' length is not in the spec.
    """
    count, length = k.shape[:2]
    step = k.stride(0) // max(k.stride(1), 1)
    if step < length or any(t.stride(0) != step * t.stride(1) for t in (k, v)):
        return k.flatten(0, 1)[:, None], v.flatten(0, 1)[:, None], length
    pages = (count - 1) * step + length if count and length else 0
    k, v = (t.as_strided((pages, 1, *t.shape[2:]), (t.stride(1), *t.stride()[1:])) for t in (k, v))
    return k, v, step


def _check(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, slopes: Tensor | None, **per_row: Tensor | None
) -> None:
    """What the launches cannot see, or would refuse only after the caches were written."""
    check_widths(q, k_cache)
    check_slopes(slopes, q.shape[0], q.shape[2])
    if k_cache.shape[:3] != v_cache.shape[:3] or not q.dtype == k_cache.dtype == v_cache.dtype:
        raise ValueError(
            f"the caches must have q's dtype, {q.dtype}, and the same first three sizes; they are "
            f"{k_cache.dtype} {tuple(k_cache.shape)} and {v_cache.dtype} {tuple(v_cache.shape)}"
        )
    if k_cache.shape[2] == 0 or q.shape[2] % k_cache.shape[2]:
        raise ValueError(f"the caches' {k_cache.shape[2]} heads must divide q's {q.shape[2]}")
    for name, tensor in per_row.items():
        if tensor is not None and (tensor.dtype != torch.int32 or tensor.shape != q.shape[:1]):
            raise ValueError(
                f"{name} must be int32 with shape ({q.shape[0]},); "
                f"it is {tensor.dtype} with shape {tuple(tensor.shape)}"
            )
    for name, tensor in {"k_cache": k_cache, "alibi_slopes": slopes, **per_row}.items():
        if tensor is not None and tensor.device != q.device:
            raise ValueError(f"{name} is on {tensor.device}, but q is on {q.device}")


def _attend_to_cache(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    ends: Tensor | None,
    batch_idx: Tensor | None,
    leftpad: Tensor | None,
    table: Tensor | None,
    scale: float | None,
    left: int,
    right: int,
    softcap: float,
    slopes: Tensor | None,
    num_splits: int,
) -> list[Tensor]:
    batch = q.shape[0]
    capacity = _capacity(k, table)
    remapped = batch_idx is not None or leftpad is not None
    if ends is None and (remapped or table is not None):
        ends = q.new_full((batch,), capacity, dtype=torch.int32)
    if ends is not None and remapped:
        if batch_idx is None:
            batch_idx = torch.arange(batch, dtype=torch.int32, device=q.device)
        k, v, step = _token_pages(k, v)
        starts = batch_idx * step
        if leftpad is not None:
            leftpad = leftpad.clamp(0, capacity)
            starts += leftpad
            ends = ends.clamp(0, capacity) - leftpad
        table = starts[:, None] + torch.arange(capacity, dtype=torch.int32, device=q.device)
    lengths = {
        "kv_lens": None if ends is None else ends.contiguous(),
        "block_table": None if table is None else table.contiguous(),
    }
    hints = {}
    if num_splits:
        hints["partition_size"] = min(-(-capacity // (16 * num_splits)) * 16, _LONGEST_PARTITION)
    return attend(q, k, v, lengths, hints, scale, left, right, softcap, slopes, return_lse)


def _fake(q: Tensor, k: Tensor, v: Tensor, return_lse: bool, *_: object) -> list[Tensor]:
    return new_results(q, v, return_lse)


# A call that appends nothing has an op of its own, which declares no mutation.
@define_op("flash_attn_read_kvcache", fake=_fake)
def _read(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    return_lse: bool,
    seqlens: Tensor | None,
    batch_idx: Tensor | None,
    leftpad: Tensor | None,
    table: Tensor | None,
    scale: float | None,
    left: int,
    right: int,
    softcap: float,
    slopes: Tensor | None,
    num_splits: int,
) -> list[Tensor]:
    per_row = {"cache_seqlens": seqlens, "cache_batch_idx": batch_idx, "cache_leftpad": leftpad}
    _check(q, k_cache, v_cache, slopes, **per_row)
    options = batch_idx, leftpad, table, scale, left, right, softcap, slopes, num_splits
    return _attend_to_cache(q, k_cache, v_cache, return_lse, seqlens, *options)


def _as_pair(results: list[Tensor]) -> tuple[Tensor, Tensor]:
    """An op that mutates cannot return a list, so an LSE that was not asked for is empty."""
    return results[0], results[1] if len(results) > 1 else results[0].new_empty(0)


def _fake_pair(
    q: Tensor, k: Tensor, v: Tensor, return_lse: bool, *_: object
) -> tuple[Tensor, Tensor]:
    return _as_pair(new_results(q, v, return_lse))


@define_op("flash_attn_with_kvcache", ("k_cache", "v_cache"), fake=_fake_pair)
def _append_and_read(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    return_lse: bool,
    seqlens: Tensor,
    batch_idx: Tensor | None,
    leftpad: Tensor | None,
    table: Tensor | None,
    scale: float | None,
    left: int,
    right: int,
    softcap: float,
    slopes: Tensor | None,
    num_splits: int,
    k: Tensor,
    v: Tensor,
    cos: Tensor | None,
    sin: Tensor | None,
    interleaved: bool,
) -> tuple[Tensor, Tensor]:
    per_row = {"cache_seqlens": seqlens, "cache_batch_idx": batch_idx, "cache_leftpad": leftpad}
    _check(q, k_cache, v_cache, slopes, **per_row)
    ends = seqlens + k.shape[1]
    rotary = None if cos is None or sin is None else (cos, sin, interleaved)
    q = append(q, k, v, k_cache, v_cache, ends, batch_idx, table, rotary, left < 0 and right < 0)
    options = batch_idx, leftpad, table, scale, left, right, softcap, slopes, num_splits
    return _as_pair(_attend_to_cache(q, k_cache, v_cache, return_lse, ends, *options))


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes `k` and `v`, if given, into the caches at `cache_seqlens`, then attends to them.

    Returns the output or, with `return_softmax_lse`, that and the (batch, heads, length) LSE.
    """
    refuse_gradients(q, k_cache, v_cache, k, v, rotary_cos, rotary_sin, alibi_slopes)
    check_rank(4, q=q, k_cache=k_cache, v_cache=v_cache)
    if (k is None) != (v is None):
        raise ValueError("give both k and v, or neither")
    if (rotary_cos is None) != (rotary_sin is None):
        raise ValueError("give both rotary_cos and rotary_sin, or neither")
    if rotary_cos is not None and k is None:
        raise ValueError("rotary_cos and rotary_sin need the new tokens, k and v")
    if num_splits < 0:
        raise ValueError(f"num_splits must not be negative; it is {num_splits}")
    if block_table is not None:
        check_rank(2, block_table=block_table)
        if cache_batch_idx is not None or cache_leftpad is not None:
            raise ValueError("block_table excludes cache_batch_idx and cache_leftpad")
    elif cache_batch_idx is None and k_cache.shape[0] != q.shape[0]:
        if k_cache.shape[0] < q.shape[0]:
            raise ValueError(f"q has {q.shape[0]} rows, but the caches have {k_cache.shape[0]}")
        k_cache, v_cache = k_cache[: q.shape[0]], v_cache[: q.shape[0]]
    if k is not None and v is not None:
        check_rank(4, k=k, v=v)
    if cache_seqlens is not None and not isinstance(cache_seqlens, Tensor):
        room = _capacity(k_cache, block_table) - (0 if k is None else k.shape[1])
        if not 0 <= cache_seqlens <= room:
            raise ValueError(f"cache_seqlens is {cache_seqlens}; the caches allow 0 to {room}")
        cache_seqlens = q.new_full(q.shape[:1], cache_seqlens, dtype=torch.int32)

    left, right = window(causal, window_size)
    place = cache_seqlens, cache_batch_idx, cache_leftpad, block_table
    scores = softmax_scale, left, right, softcap, alibi_slopes, num_splits
    arguments = q, k_cache, v_cache, return_softmax_lse, *place, *scores
    results: Sequence[Tensor]
    if k is None or v is None:
        results = _read(*arguments)
    elif cache_seqlens is None:
        raise ValueError("k and v need cache_seqlens, which says where they go")
    else:
        results = _append_and_read(*arguments, k, v, rotary_cos, rotary_sin, rotary_interleaved)
    return (results[0], results[1]) if return_softmax_lse else results[0]
