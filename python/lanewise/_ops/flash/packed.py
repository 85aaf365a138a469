"""FlashAttention's functions whose queries, keys and values share a tensor."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lanewise._ops.arguments import integer
from lanewise._ops.flash.dense import flash_attn_func, flash_attn_varlen_func
from lanewise._ops.flash.launch import check_rank


def _unstack(name: str, stacked: Tensor, rank: int) -> tuple[Tensor, ...]:
    """A view for each letter of the name."""
    check_rank(rank, **{name: stacked})
    if stacked.shape[-3] != len(name):
        raise ValueError(
            f"{name} must have a size of {len(name)} on axis {rank - 3}; "
            f"its shape is {tuple(stacked.shape)}"
        )
    return tuple(stacked.unbind(-3))


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` on a (batch, length, 3, heads, dim) tensor."""
    q, k, v = _unstack("qkv", qkv, 5)
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    return flash_attn_func(q, k, v, *options, return_attn_probs)


def flash_attn_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` with keys and values in a (batch, length, 2, heads, dim) tensor."""
    k, v = _unstack("kv", kv, 5)
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    return flash_attn_func(q, k, v, *options, return_attn_probs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` on a (tokens, 3, heads, dim) tensor."""
    q, k, v = _unstack("qkv", qkv, 4)
    check_rank(1, cu_seqlens=cu_seqlens)
    longest = integer("max_seqlen", max_seqlen)
    lengths = cu_seqlens, cu_seqlens, longest, longest
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    arguments = q, k, v, *lengths, *options, return_attn_probs
    return flash_attn_varlen_func(*arguments)


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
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
) -> Any:
    """`flash_attn_varlen_func` with keys and values in a (tokens, 2, heads, dim) tensor."""
    k, v = _unstack("kv", kv, 4)
    lengths = cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    arguments = q, k, v, *lengths, *options, return_attn_probs
    return flash_attn_varlen_func(*arguments)
