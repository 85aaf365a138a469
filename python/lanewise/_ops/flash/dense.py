"""FlashAttention's flash_attn_func and flash_attn_varlen_func."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lanewise._core.launch import Scalars
from lanewise._ops.arguments import flag, integer, rate
from lanewise._ops.flash.launch import (
    NAMES,
    Scores,
    attend,
    check_rank,
    check_slopes,
    fake_results,
    read_scores,
    score_text,
)
from lanewise._ops.training import autograd
from lanewise._ops.training.options import LOOSE, Options
from lanewise._torch.calls import needs_gradients
from lanewise._torch.custom_op import define_op

_launch = NAMES.launch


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


def _train(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    scores: Scores,
    dropout: float,
    deterministic: bool,
    starts: tuple[Tensor, Tensor] | None = None,
    longest: tuple[int, int] = (0, 0),
) -> list[Tensor]:
    scale, left, right, softcap, slopes = scores
    tensors = {} if starts is None else {"cu_seqlens_q": starts[0], "cu_seqlens_kv": starts[1]}
    alibi = False
    if slopes is not None:
        check_slopes(slopes, q.shape[0] if starts is None else starts[0].numel() - 1, q.shape[-2])
        if slopes.numel():
            alibi = True
            tensors["alibi_slopes" + LOOSE] = slopes.reshape(-1, slopes.shape[-1])
    options = Options(
        "bshd" if starts is None else "packed",
        scale,
        left,
        right,
        score_text("f0" if softcap > 0 else None, alibi, right == 0),
        floats=[softcap] if softcap > 0 else [],
        dropout=dropout,
        deterministic=flag("deterministic", deterministic),
        longest_q=longest[0],
        longest_kv=longest[1],
    )
    out, lse = autograd.attend(q, k, v, tensors, options)
    return [out, lse.masked_fill(lse == -math.inf, math.inf)] if return_lse else [out]


def _returned(results: list[Tensor]) -> Any:
    """FlashAttention's third result is for its own tests, and is empty here."""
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
    empty tensor. `deterministic` is about the gradients: the results always are.
    """
    dropout = rate("dropout_p", dropout_p)
    check_rank(4, q=q, k=k, v=v)
    scores = read_scores(softmax_scale, causal, window_size, softcap, alibi_slopes)
    return_lse = flag("return_attn_probs", return_attn_probs)
    if needs_gradients(q, k, v, alibi_slopes) or dropout:
        return _returned(_train(q, k, v, return_lse, Scores(*scores), dropout, deterministic))
    return _returned(_dense(q, k, v, return_lse, *scores))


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
    dropout = rate("dropout_p", dropout_p)
    check_rank(3, q=q)
    check_rank(3 if block_table is None else 4, k=k, v=v)
    check_rank(1, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k)
    scores = read_scores(softmax_scale, causal, window_size, softcap, alibi_slopes)
    longest = integer("max_seqlen_q", max_seqlen_q), integer("max_seqlen_k", max_seqlen_k)
    lengths = cu_seqlens_q, cu_seqlens_k, *longest, block_table
    return_lse = flag("return_attn_probs", return_attn_probs)
    if needs_gradients(q, k, v, alibi_slopes) or dropout:
        if block_table is None:
            options = Scores(*scores), dropout, deterministic, (cu_seqlens_q, cu_seqlens_k), longest
            return _returned(_train(q, k, v, return_lse, *options))
        message = "a call with block_table has no backward pass and no dropout"
        if dropout:
            raise NotImplementedError(message)
        compute = functools.partial(_varlen, q, k, v, return_lse, *scores, *lengths)
        return _returned(autograd.Final.apply(message, compute, q, k, v, alibi_slopes))
    return _returned(_varlen(q, k, v, return_lse, *scores, *lengths))
