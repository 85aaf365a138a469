"""FlashAttention's flash_attn_func and flash_attn_varlen_func."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lanewise._core.launch import Names, Scalars
from lanewise._ops.arguments import flag, integer, refuse_dropout
from lanewise._ops.flash.launch import (
    KEYS,
    Scores,
    attend,
    check_rank,
    check_slopes,
    fake_results,
    read_scores,
)
from lanewise._torch.calls import refuse_gradients
from lanewise._torch.custom_op import define_op

_launch = Names(
    **KEYS, cu_seqlens_kv="cu_seqlens_k", kv_lens="cu_seqlens_k", max_seqlen_kv="max_seqlen_k"
).launch


@define_op("flash_attn_func", fake=fake_results)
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
    return attend(_launch, q, k, v, {}, {}, Scores(scale, left, right, softcap, slopes), return_lse)


@define_op("flash_attn_varlen_func", fake=fake_results)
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
    hints: Scalars = {"max_seqlen_q": max_seqlen_q, "max_seqlen_kv": max_seqlen_k}
    scores = Scores(scale, left, right, softcap, slopes)
    return attend(_launch, q, k, v, lengths, hints, scores, return_lse)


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
    refuse_dropout(dropout_p)
    check_rank(4, q=q, k=k, v=v)
    refuse_gradients(q, k, v, alibi_slopes)
    scores = read_scores(softmax_scale, causal, window_size, softcap, alibi_slopes)
    return _returned(_dense(q, k, v, flag("return_attn_probs", return_attn_probs), *scores))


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
    refuse_dropout(dropout_p)
    check_rank(3, q=q)
    check_rank(3 if block_table is None else 4, k=k, v=v)
    check_rank(1, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k)
    refuse_gradients(q, k, v, alibi_slopes)
    scores = read_scores(softmax_scale, causal, window_size, softcap, alibi_slopes)
    longest = integer("max_seqlen_q", max_seqlen_q), integer("max_seqlen_k", max_seqlen_k)
    lengths = cu_seqlens_q, cu_seqlens_k, *longest, block_table
    return_lse = flag("return_attn_probs", return_attn_probs)
    return _returned(_varlen(q, k, v, return_lse, *scores, *lengths))
