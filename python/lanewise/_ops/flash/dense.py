"""FlashAttention's flash_attn_func and flash_attn_varlen_func."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lanewise._core.launch import Names, Scalars
from lanewise._ops.arguments import flag, integer, rate
from lanewise._ops.flash.extras import SCHEMA, Extras, call, key_lists, route, with_sinks_and_scales
from lanewise._ops.flash.launch import (
    KEYS,
    LONGEST,
    NAMES,
    SCORES,
    Scores,
    attend,
    check_rank,
    check_slopes,
    fake_results,
    read_scores,
)
from lanewise._ops.flash.training import train
from lanewise._ops.training import autograd
from lanewise._torch.custom_op import define_op
from lanewise._trace.tape import Mod

_USED = Names(**KEYS, kv_lens="seqused_k", max_seqlen_kv="max_seqlen_k")
_INPUTS = "Tensor q, Tensor k, Tensor v, bool return_lse"
_LENGTHS = (
    "Tensor cu_seqlens_q, Tensor? cu_seqlens_k, Tensor? seqused_k, Tensor? block_table, "
    "SymInt max_seqlen_q, SymInt max_seqlen_k, bool uncut"
)


@define_op(
    "flash_attn_func", fake=fake_results, schema=f"({_INPUTS}, {SCORES}, {SCHEMA}) -> Tensor[]"
)
def _dense(q: Tensor, k: Tensor, v: Tensor, return_lse: bool, *rest: Any) -> list[Tensor]:
    scores = Scores(*rest[:5])
    check_slopes(scores.slopes, q.shape[0], q.shape[2])
    return attend(NAMES.launch, q, k, v, {}, {}, scores, return_lse, Extras(*rest[5:]))


@define_op(
    "flash_attn_varlen_func",
    fake=fake_results,
    schema=f"({_INPUTS}, {_LENGTHS}, {SCORES}, {SCHEMA}) -> Tensor[]",
)
def _varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Any,
    seqused_k: Tensor | None,
    table: Tensor | None,
    max_seqlen_q: int,
    max_seqlen_k: int,
    uncut: bool,
    *rest: Any,
) -> list[Tensor]:
    scores = Scores(*rest[:5])
    check_slopes(scores.slopes, cu_seqlens_q.numel() - 1, q.shape[1])
    lengths = {"cu_seqlens_q": cu_seqlens_q.contiguous()}
    if table is None and seqused_k is not None:  # Pages of one token start a sequence anywhere.
        steps = torch.arange(max_seqlen_k or k.shape[0], dtype=torch.int32, device=q.device)
        table = cu_seqlens_k[:-1, None] + steps
        k, v, table = (
            k[:, None],
            v[:, None],
            table.masked_fill_(table >= cu_seqlens_k[1:, None], -1),
        )
    if table is None:
        lengths["cu_seqlens_kv"] = cu_seqlens_k.contiguous()
    else:
        lengths["block_table"] = table if table.stride(-1) == 1 else table.contiguous()
        lengths["kv_lens"] = cu_seqlens_k.diff() if seqused_k is None else seqused_k.contiguous()
    hints: Scalars = {"max_seqlen_q": max_seqlen_q, "max_seqlen_kv": max_seqlen_k}
    if uncut:
        hints["partition_size"] = LONGEST
    launch = (NAMES if seqused_k is None else _USED).launch
    return attend(launch, q, k, v, lengths, hints, scores, return_lse, Extras(*rest[5:]))


@route
def _attend_dense(
    extras: Extras,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    dropout: float,
    deterministic: bool,
    *scores: Any,
) -> list[Tensor]:
    if extras.needs_gradients(q, k, v, scores[-1]) or dropout:
        return train(q, k, v, return_lse, Scores(*scores), extras, dropout, deterministic)
    return _dense(q, k, v, return_lse, *scores, *extras)


@route
def _attend_varlen(
    extras: Extras,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    dropout: float,
    deterministic: bool,
    *rest: Any,
) -> list[Tensor]:
    """`rest` is the lengths and then the scores, as `_varlen` takes them."""
    if not (extras.needs_gradients(q, k, v, rest[-1]) or dropout):
        return _varlen(q, k, v, return_lse, *rest, *extras)
    if rest[2] is None and rest[3] is None:
        options = Scores(*rest[7:]), extras, dropout, deterministic
        return train(q, k, v, return_lse, *options, (rest[0], rest[1]), (rest[4], rest[5]))
    culprit = "seqused_k" if rest[3] is None else "block_table"
    message = f"a call with {culprit} has no backward pass and no dropout"
    if dropout:
        raise NotImplementedError(message)
    compute = functools.partial(_varlen, q, k, v, return_lse, *rest, *extras)
    sources = q, k, v, rest[-1], *extras.tensors, *extras.captured
    return list(autograd.Final.apply(message, compute, *sources))


def _returned(results: list[Tensor], with_probs: bool) -> Any:
    """FlashAttention's third result is for its own tests, and is empty here."""
    if with_probs:
        return results[0], results[1], results[0].new_empty(0)
    return results[0] if len(results) == 1 else tuple(results)


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] | None = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    s_aux: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    scale_block: int | None = None,
    indices: Tensor | None = None,
    block_indices: Tensor | None = None,
    block_size: int | tuple[int, int] | None = None,
) -> Any:
    """Attention over (batch, length, heads, dim) tensors; masks align to the bottom right.

    Returns the output or, with `return_attn_probs`, that, the (batch, heads, length) LSE and an
    empty tensor. `deterministic` is about the gradients: the results always are.
    """
    training = rate("dropout_p", dropout_p), flag("deterministic", deterministic)
    check_rank(4, q=q, k=k, v=v)
    scores = read_scores(softmax_scale, causal, window_size, softcap, alibi_slopes)
    with_probs = flag("return_attn_probs", return_attn_probs)
    lists = key_lists(q, indices, block_indices, block_size)
    descales = q_descale, k_descale, v_descale
    extras = with_sinks_and_scales(lists, q, k, v, s_aux, descales, scale_block)
    arguments = q, k, v, with_probs, *training, *scores
    return _returned(call(_attend_dense, arguments, extras, score_mod, mask_mod), with_probs)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int = 0,
    max_seqlen_k: int = 0,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] | None = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
    *,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    seqused_k: Tensor | None = None,
    s_aux: Tensor | None = None,
    out: Tensor | None = None,
    return_softmax_lse: bool = False,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    scale_block: int | None = None,
    scheduler_metadata: Tensor | None = None,
    num_splits: int = 0,
    fa_version: int | None = None,
    indices: Tensor | None = None,
    block_indices: Tensor | None = None,
    block_size: int | tuple[int, int] | None = None,
) -> Any:
    """`flash_attn_func` over packed (tokens, heads, dim) tensors; the LSE is (heads, tokens).

    With `block_table`, `k` and `v` are (pages, page_size, heads, dim). `fa_version` chooses among
    FlashAttention's own kernels.
    """
    training = rate("dropout_p", dropout_p), flag("deterministic", deterministic)
    check_rank(3, q=q)
    check_rank(3 if block_table is None else 4, k=k, v=v)
    check_rank(1, cu_seqlens_q=cu_seqlens_q)
    if cu_seqlens_k is not None:
        check_rank(1, cu_seqlens_k=cu_seqlens_k)
    elif seqused_k is None or block_table is None:
        raise ValueError("give cu_seqlens_k, or both seqused_k and block_table")
    scores = read_scores(softmax_scale, causal, window_size, softcap, alibi_slopes)
    longest = integer("max_seqlen_q", max_seqlen_q), integer("max_seqlen_k", max_seqlen_k)
    uncut = integer("num_splits", num_splits) == 1
    lengths = cu_seqlens_q, cu_seqlens_k, seqused_k, block_table, *longest, uncut
    with_probs = flag("return_attn_probs", return_attn_probs)
    return_lse = flag("return_softmax_lse", return_softmax_lse) or with_probs
    lists = key_lists(q, indices, block_indices, block_size)
    descales = q_descale, k_descale, v_descale
    extras = with_sinks_and_scales(lists, q, k, v, s_aux, descales, scale_block)
    arguments = q, k, v, return_lse, *training, *lengths, *scores
    results = call(_attend_varlen, arguments, extras, score_mod, mask_mod, out, scheduler_metadata)
    return _returned(results, with_probs)
