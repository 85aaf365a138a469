"""FlashAttention's flash_attn_func and flash_attn_varlen_func."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from lanewise._core import define_op, dtype_name, launch, refuse_gradients
from lanewise._padding import padded_inputs


@functools.lru_cache(maxsize=1024)
def _spec(
    dtype: torch.dtype,
    head_dim: int,
    v_head_dim: int,
    packed: bool,
    page_size: int | None,
    scale: float,
    left: int,
    right: int,
    softcap: bool,
    alibi: bool,
) -> str:
    spec: dict[str, object] = {
        "op": "attention",
        "dtype": dtype_name(dtype),
        "head_dim": head_dim,
        "v_head_dim": v_head_dim,
        "layout": "packed" if packed else "bshd",
        "page_size": page_size,
        "scale": scale,
    }
    if left < 0 and right == 0:
        spec["causal"] = True
    elif left >= 0 or right >= 0:
        spec["window"] = [None if side < 0 else side for side in (left, right)]
    score = "score"
    if softcap:
        spec["scalars"] = {"softcap": 1.0}
        score = "softcap * tanh(score / softcap)"
    if alibi:
        # A mod's index is clamped, so one row of slopes serves every sequence.
        spec["aux"] = {"alibi_slopes": {"dtype": "f32", "shape": ["?", "?"]}}
        # With no key after its query the bias is linear, which is faster.
        score += " - alibi_slopes[b, h] * " + ("(q_pos - kv)" if right == 0 else "abs(q_pos - kv)")
    if softcap or alibi:
        spec["score_mod"] = score
    return json.dumps(spec)


def window(causal: bool, window_size: Sequence[int]) -> tuple[int, int]:
    """The keys kept to the left and right of a query; a negative side is open."""
    left, right = window_size
    return left, 0 if causal else right


def check_rank(rank: int, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.dim() != rank:
            raise ValueError(f"{name} must have rank {rank}; its shape is {tuple(tensor.shape)}")


def check_slopes(slopes: Tensor | None, batch: int, heads: int) -> None:
    if slopes is not None and (
        slopes.dtype != torch.float32 or slopes.shape not in ((heads,), (batch, heads))
    ):
        raise ValueError(
            f"alibi_slopes must be float32 with shape ({heads},) or ({batch}, {heads}); "
            f"it is {slopes.dtype} with shape {tuple(slopes.shape)}"
        )


def _new_lse(q: Tensor) -> Tensor:
    return q.new_empty((*q.shape[:-3], q.shape[-2], q.shape[-3]), dtype=torch.float32)


def new_results(q: Tensor, v: Tensor, return_lse: bool) -> list[Tensor]:
    *tokens, _ = q.shape
    out = q.new_empty(*tokens, v.shape[-1])
    return [out, _new_lse(q)] if return_lse else [out]


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Mapping[str, Tensor | None],
    hints: Mapping[str, int],
    scale: float | None,
    left: int,
    right: int,
    softcap: float,
    slopes: Tensor | None,
    return_lse: bool,
) -> list[Tensor]:
    """The output and, if asked for, the LSE. Rank 3 queries are packed."""
    v_width = v.shape[-1]
    if scale is None:
        scale = 1 / math.sqrt(q.shape[-1] or 1)
    q, k, v = padded_inputs(q, k, v)
    results = new_results(q, v, return_lse)
    tensors = {"q": q, "k": k, "v": v, "out": results[0], **lengths}
    if return_lse:
        tensors["lse"] = results[1]
    alibi = False
    if slopes is not None and slopes.numel():
        alibi = True
        tensors["alibi_slopes"] = slopes.reshape(-1, slopes.shape[-1]).contiguous()
    page_size = None if lengths.get("block_table") is None else k.shape[1]
    capped = softcap > 0
    widths = q.shape[-1], v.shape[-1]
    spec = _spec(q.dtype, *widths, q.dim() == 3, page_size, scale, left, right, capped, alibi)
    launch(spec, tensors, {**hints, "softcap": softcap} if capped else hints)
    if v_width % 8:
        results[0] = results[0][..., :v_width].clone(memory_format=torch.contiguous_format)
    if return_lse:
        # FlashAttention gives +inf for a query that sees no key.
        results[1].nan_to_num_(nan=math.nan, posinf=math.inf, neginf=math.inf)
    return results


def _fake(q: Tensor, k: Tensor, v: Tensor, return_lse: bool, *_: object) -> list[Tensor]:
    return new_results(q, v, return_lse)


@define_op("flash_attn_func", fake=_fake)
def _dense(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    scale: float | None,
    left: int,
    right: int,
    softcap: float,
    slopes: Tensor | None,
) -> list[Tensor]:
    if slopes is not None:
        check_slopes(slopes, q.shape[0], q.shape[2])
    return attend(q, k, v, {}, {}, scale, left, right, softcap, slopes, return_lse)


@define_op("flash_attn_varlen_func", fake=_fake)
def _varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    scale: float | None,
    left: int,
    right: int,
    softcap: float,
    slopes: Tensor | None,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    block_table: Tensor | None,
) -> list[Tensor]:
    check_slopes(slopes, cu_seqlens_q.numel() - 1, q.shape[1])
    lengths = {"cu_seqlens_q": cu_seqlens_q.contiguous()}
    if block_table is None:
        lengths["cu_seqlens_kv"] = cu_seqlens_k.contiguous()
    else:
        lengths["block_table"] = block_table.contiguous()
        lengths["kv_lens"] = cu_seqlens_k.diff()
    hints = {"max_seqlen_q": max_seqlen_q, "max_seqlen_kv": max_seqlen_k}
    return attend(q, k, v, lengths, hints, scale, left, right, softcap, slopes, return_lse)


def _refuse_dropout(dropout_p: float) -> None:
    if dropout_p != 0:
        raise NotImplementedError(f"Lanewise has no dropout; dropout_p is {dropout_p}")


def _returned(results: list[Tensor]) -> Any:
    """Without dropout, FlashAttention's third result is an empty tensor."""
    out = results[0]
    return out if len(results) == 1 else (out, results[1], out.new_empty(0))


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention over (batch, length, heads, dim) tensors; masks align to the bottom right.

    Returns the output or, with `return_attn_probs`, that, the (batch, heads, length) LSE and an
    empty tensor. The result is deterministic whatever `deterministic` is.
    """
    _refuse_dropout(dropout_p)
    refuse_gradients(q, k, v, alibi_slopes)
    check_rank(4, q=q, k=k, v=v)
    left, right = window(causal, window_size)
    return _returned(
        _dense(q, k, v, return_attn_probs, softmax_scale, left, right, softcap, alibi_slopes)
    )


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """`flash_attn_func` over packed (tokens, heads, dim) tensors; the LSE is (heads, tokens).

    With `block_table`, `k` and `v` are (pages, page_size, heads, dim).
    """
    _refuse_dropout(dropout_p)
    refuse_gradients(q, k, v, alibi_slopes)
    check_rank(3, q=q)
    check_rank(3 if block_table is None else 4, k=k, v=v)
    left, right = window(causal, window_size)
    scores = softmax_scale, left, right, softcap, alibi_slopes
    # Callers often pass the maxima as tensors of one element.
    longest = [int(n) if isinstance(n, Tensor) else n for n in (max_seqlen_q, max_seqlen_k)]
    lengths = cu_seqlens_q, cu_seqlens_k, longest[0], longest[1], block_table
    return _returned(_varlen(q, k, v, return_attn_probs, *scores, *lengths))
