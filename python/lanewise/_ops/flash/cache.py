"""FlashAttention's flash_attn_with_kvcache."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from _lanewise import native
from lanewise._core.launch import Names, Scalars
from lanewise._ops.arguments import flag, integer
from lanewise._ops.flash.append import append, refusing
from lanewise._ops.flash.extras import SCHEMA, Extras, call, key_lists, route, with_sinks_and_scales
from lanewise._ops.flash.fp8 import FP8
from lanewise._ops.flash.launch import (
    KEYS,
    LONGEST,
    SCORES,
    Launch,
    Scores,
    attend,
    check_rank,
    check_slopes,
    fake_results,
    new_results,
    read_scores,
)
from lanewise._ops.padding import check_widths
from lanewise._torch.calls import refuse_gradients
from lanewise._torch.custom_op import define_op
from lanewise._trace.tape import Mod

_MAX_REHEARSED = 1024
_NAMES = Names(**KEYS, k="k_cache", v="v_cache", kv_lens="cache_seqlens")
_PLACES = (
    "bool return_lse, Tensor? seqlens, Tensor? batch_idx, Tensor? leftpad, Tensor? table, "
    f"{SCORES}, SymInt num_splits"
)
_rehearsed: set[Hashable] = set()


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
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slopes: Tensor | None,
    seqlens: Tensor | None,
    batch_idx: Tensor | None,
    leftpad: Tensor | None,
) -> None:
    """What the launches cannot see, or would refuse only after the caches were written."""
    per_row = {"cache_seqlens": seqlens, "cache_batch_idx": batch_idx, "cache_leftpad": leftpad}
    check_widths(q, k_cache)
    check_slopes(slopes, q.shape[0], q.shape[2])
    typed = k_cache.dtype == v_cache.dtype and k_cache.dtype in (q.dtype, FP8)
    if k_cache.shape[:3] != v_cache.shape[:3] or not typed:
        raise ValueError(
            f"the caches must have q's dtype, {q.dtype}, or float8_e4m3fn, and the same first "
            f"three sizes; they are {k_cache.dtype} {tuple(k_cache.shape)} and {v_cache.dtype} "
            f"{tuple(v_cache.shape)}"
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


def _vetted(
    cache: Tensor,
    seqlens: Tensor | None,
    batch_idx: Tensor | None,
    leftpad: Tensor | None,
    new: int,
) -> Tensor | None:
    """`seqlens`, refusing the rows that the table of `_attend_to_cache` would misplace."""
    count, capacity = cache.shape[:2]
    given = leftpad if batch_idx is None else batch_idx
    if given is None:
        return seqlens
    if seqlens is None:
        seqlens = torch.full_like(given, capacity)
    if batch_idx is not None:
        outside = batch_idx.clamp(0, count - 1) != batch_idx
        rule = f"cache_batch_idx must name one of the caches' {count} rows"
        seqlens = refusing(outside if new else outside & (seqlens != 0), seqlens, rule, batch_idx)
    if leftpad is not None:
        for name, values in (("cache_seqlens", seqlens), ("cache_leftpad", leftpad)):
            rule = f"{name} must be from 0 to the caches' length, {capacity}"
            seqlens = refusing(values.clamp(0, capacity) != values, seqlens, rule, values)
    return seqlens


def _attend_to_cache(
    launch: Launch,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    ends: Tensor | None,
    batch_idx: Tensor | None,
    leftpad: Tensor | None,
    table: Tensor | None,
    scores: Scores,
    num_splits: int,
    extras: Extras,
    return_lse: bool,
) -> list[Tensor]:
    batch = q.shape[0]
    capacity = _capacity(k, table)
    if ends is None and table is not None:
        ends = q.new_full((batch,), capacity, dtype=torch.int32)
    if ends is not None and (batch_idx is not None or leftpad is not None):
        if batch_idx is None:
            batch_idx = torch.arange(batch, dtype=torch.int32, device=q.device)
        k, v, step = _token_pages(k, v)
        starts = batch_idx * step
        if leftpad is not None:
            starts += leftpad
            ends = ends - torch.minimum(leftpad, ends).clamp_(min=0)
        table = starts[:, None] + torch.arange(capacity, dtype=torch.int32, device=q.device)
    lengths = {
        "kv_lens": None if ends is None else ends.contiguous(),
        "block_table": None if table is None else table.contiguous(),
    }
    hints: Scalars = {}
    if num_splits:
        step = extras.scale_block or 16
        hints["partition_size"] = min(-(-capacity // (step * num_splits)) * step, LONGEST)
    return attend(launch, q, k, v, lengths, hints, scores, return_lse, extras)


def _rehearse(spec: str, tensors: Mapping[str, Tensor | None], scalars: Scalars) -> None:
    """Compiles and checks a launch, and does not run it."""
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    places = {name: place for place, name in enumerate(given)}
    try:
        native.prepare(spec, places, scalars, {}, tuple(given.values()))
    except ValueError as error:
        raise _NAMES.reword(error) from None


# A call that appends nothing has an op of its own, which declares no mutation.
@define_op(
    "flash_attn_read_kvcache",
    fake=fake_results,
    schema=f"(Tensor q, Tensor k_cache, Tensor v_cache, {_PLACES}, {SCHEMA}) -> Tensor[]",
)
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
    *rest: Any,
) -> list[Tensor]:
    _check(q, k_cache, v_cache, slopes, seqlens, batch_idx, leftpad)
    seqlens = _vetted(k_cache, seqlens, batch_idx, leftpad, 0)
    inputs = q, k_cache, v_cache, seqlens, batch_idx, leftpad, table
    scores = Scores(scale, left, right, softcap, slopes)
    return _attend_to_cache(_NAMES.launch, *inputs, scores, num_splits, Extras(*rest), return_lse)


def _as_pair(results: list[Tensor]) -> tuple[Tensor, Tensor]:
    """An op that mutates cannot return a list, so an LSE that was not asked for is empty."""
    return results[0], results[1] if len(results) > 1 else results[0].new_empty(0)


def _fake_pair(
    q: Tensor, k: Tensor, v: Tensor, return_lse: bool, *_: object
) -> tuple[Tensor, Tensor]:
    return _as_pair(new_results(q, v, return_lse))


@define_op(
    "flash_attn_with_kvcache",
    ("k_cache", "v_cache"),
    fake=_fake_pair,
    schema=f"(Tensor q, Tensor(a!) k_cache, Tensor(b!) v_cache, {_PLACES}, Tensor k, Tensor v, "
    f"Tensor? cos, Tensor? sin, bool interleaved, {SCHEMA}) -> (Tensor, Tensor)",
)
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
    *rest: Any,
) -> tuple[Tensor, Tensor]:
    _check(q, k_cache, v_cache, slopes, seqlens, batch_idx, leftpad)
    scores, extras = Scores(scale, left, right, softcap, slopes), Extras(*rest)
    options = batch_idx, leftpad, table, scores, num_splits, extras
    # The caches must not change unless the attention that follows will be launched.
    given = q, k_cache, v_cache, batch_idx, leftpad, table, slopes
    layout = native.layout((*given, *extras.tensors, *extras.captured), False)
    key = layout, scale, left, right, softcap, num_splits, repr((extras[1:6], extras[7:]))
    if layout is None or key not in _rehearsed:
        _attend_to_cache(_rehearse, q, k_cache, v_cache, seqlens, *options, False)
        if len(_rehearsed) >= _MAX_REHEARSED:
            _rehearsed.clear()
        _rehearsed.add(key)

    starts = cast("Tensor", _vetted(k_cache, seqlens, batch_idx, leftpad, k.shape[1]))
    rotary = None if cos is None or sin is None else (cos, sin, interleaved)
    seen = LONGEST if left < 0 else min(max(left + q.shape[1] - k.shape[1], 0), LONGEST)
    place = starts, batch_idx, table
    scales = {name: t for name, t in extras.named().items() if name.endswith("_scale")}
    at_start = left < 0 and right < 0 and not (extras.score_mod or extras.mask_mod)
    q, ends = append(q, k, v, k_cache, v_cache, *place, rotary, at_start, seen, scales)
    return _as_pair(
        _attend_to_cache(_NAMES.launch, q, k_cache, v_cache, ends, *options, return_lse)
    )


@route
def _attend_cache(extras: Extras, *arguments: Any) -> list[Tensor]:
    refuse_gradients(*extras.tensors, *extras.captured)
    return _read(*arguments, *extras)


@route
def _append_to_cache(extras: Extras, *arguments: Any) -> list[Tensor]:
    refuse_gradients(*extras.tensors, *extras.captured)
    return list(_append_and_read(*arguments, *extras))[: 1 + arguments[3]]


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
    window_size: Sequence[int] | None = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    s_aux: Tensor | None = None,
    out: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    scale_block: int | None = None,
    scheduler_metadata: Tensor | None = None,
    indices: Tensor | None = None,
    block_indices: Tensor | None = None,
    block_size: int | tuple[int, int] | None = None,
) -> Any:
    """Writes `k` and `v`, if given, into the caches at `cache_seqlens`, then attends to them.

    Returns the output or, with `return_softmax_lse`, that and the (batch, heads, length) LSE.
    """
    check_rank(4, q=q, k_cache=k_cache, v_cache=v_cache)
    refuse_gradients(q, k_cache, v_cache, k, v, rotary_cos, rotary_sin, alibi_slopes)
    num_splits = integer("num_splits", num_splits)
    return_lse = flag("return_softmax_lse", return_softmax_lse)
    if (k is None) != (v is None):
        raise ValueError("give both k and v, or neither")
    if k is not None and q.dtype == FP8:
        raise ValueError("with FP8 queries, give no k and v: write them to the caches first")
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
    if isinstance(cache_seqlens, Tensor) and not cache_seqlens.dim():
        if cache_seqlens.is_cpu or cache_seqlens.is_floating_point():
            cache_seqlens = integer("cache_seqlens", cache_seqlens)
        else:  # Reading it would synchronise.
            cache_seqlens = cache_seqlens.clamp(-1, LONGEST).int().expand(q.shape[0])
    if cache_seqlens is not None and not isinstance(cache_seqlens, Tensor):
        length = integer("cache_seqlens", cache_seqlens)
        new = 0 if k is None else k.shape[1]
        room = _capacity(k_cache, block_table) - new
        if not 0 <= length <= room:
            raise ValueError(f"cache_seqlens is {length}; the caches allow 0 to {room}")
        if rotary_cos is not None and rotary_cos.dim() and rotary_cos.shape[0] < length + new:
            raise ValueError(
                f"rotary_cos has {rotary_cos.shape[0]} positions, but cache_seqlens and k need "
                f"{length + new}"
            )
        cache_seqlens = q.new_full(q.shape[:1], length, dtype=torch.int32)

    place = cache_seqlens, cache_batch_idx, cache_leftpad, block_table
    scores = read_scores(softmax_scale, causal, window_size, softcap, alibi_slopes)
    arguments = q, k_cache, v_cache, return_lse, *place, *scores, num_splits
    lists = key_lists(q, indices, block_indices, block_size)
    descales = q_descale, k_descale, v_descale
    extras = with_sinks_and_scales(lists, q, k_cache, v_cache, s_aux, descales, scale_block)
    others = extras, score_mod, mask_mod, out, scheduler_metadata
    if k is None or v is None:
        results = call(_attend_cache, arguments, *others)
    elif cache_seqlens is None:
        raise ValueError("k and v need cache_seqlens, which says where they go")
    else:
        tokens = k, v, rotary_cos, rotary_sin, flag("rotary_interleaved", rotary_interleaved)
        results = call(_append_to_cache, (*arguments, *tokens), *others)
    return (results[0], results[1]) if return_lse else results[0]
