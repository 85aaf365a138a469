"""PyTorch's scaled_dot_product_attention."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from lanewise._core import replay
from lanewise._core.launch import Scalars
from lanewise._core.specs import AttentionSpec, Aux, dtype_name
from lanewise._ops.arguments import TORCH_NAMES, finite, flag, refuse_dropout
from lanewise._ops.padding import padded, padded_inputs, padded_size
from lanewise._ops.settings import declared, split_scale
from lanewise._torch.calls import autocast, autocast_dtype, refuse_gradients, situation, watched
from lanewise._torch.custom_op import define_op
from lanewise._torch.private import maker

# The values of torch.nn.attention.bias.CausalVariant. Importing that module loads all of Dynamo.
# A call may have both.
_NOT_CAUSAL, _UPPER_LEFT, _LOWER_RIGHT = 0, 1, 2


@functools.lru_cache(maxsize=1024)
def _spec(
    dtype: torch.dtype,
    head_dim: int,
    v_head_dim: int,
    scale: float | str,
    causal: int,
    mask_dtype: torch.dtype | None,
) -> str:
    masks = ["kv <= q"] if causal & _UPPER_LEFT else []
    aux = score_mod = None
    if mask_dtype is not None:
        # An axis of size 1 broadcasts without a spec of its own.
        aux = {"attn_mask": Aux(dtype_name(mask_dtype), ("?", "?", "?", "?*8"))}
        if mask_dtype == torch.bool:
            masks.append("attn_mask[b, h, q, kv]")
        else:
            score_mod = "score + attn_mask[b, h, q, kv]"
    return AttentionSpec(
        dtype=dtype_name(dtype, "query"),
        head_dim=head_dim,
        v_head_dim=v_head_dim,
        scale=scale,
        causal=bool(causal & _LOWER_RIGHT),
        mask_mod=" and ".join(masks) or None,
        score_mod=score_mod,
        aux=aux,
        scalars=declared(scale),
    ).to_json()


def _dense_mask(mask: Tensor, keys: int) -> Tensor:
    """The mask in aligned rows of whole vectors, so that one kernel serves every length."""
    if 0 in mask.stride()[:3]:
        mask = mask[tuple(slice(None if stride else 1) for stride in mask.stride()[:3])]
    if mask.shape[3] != keys:
        mask = mask.expand(-1, -1, -1, keys)
    mask = padded(mask).contiguous()
    return mask.clone() if mask.data_ptr() % 16 else mask


def _new_output(query: Tensor, shape: torch.Size, width: int) -> Tensor:
    """Keeps the order of the query's heads and tokens, as PyTorch's fused kernels do."""
    batch, heads, length, _ = shape
    _, head_stride, token_stride, _ = query.stride()
    if head_stride < token_stride:
        strides = (length * heads * width, width, heads * width, 1)
        return query.new_empty_strided((batch, heads, length, width), strides)
    return query.new_empty(batch, heads, length, width)


def _fake(query: Tensor, key: Tensor, value: Tensor, *_: object) -> Tensor:
    return _new_output(query, query.shape, value.shape[3])


def _launch(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    causal: int,
    scale: float | None,
    remember: replay.Remember | None,
) -> Tensor:
    shape, v_width = query.shape, value.shape[3]
    scalars: Scalars = {}
    stated = split_scale(scale, shape[3], scalars)
    out = _new_output(query, shape, padded_size(v_width))
    q, k, v = padded_inputs(query, key, value)
    tensors = {"q": q, "k": k, "v": v, "out": out}
    mask_dtype = None
    if attn_mask is not None and attn_mask.numel() and key.shape[2]:
        tensors["attn_mask"] = _dense_mask(attn_mask, key.shape[2])
        mask_dtype = attn_mask.dtype
    spec = _spec(
        query.dtype, padded_size(shape[3]), padded_size(v_width), stated, causal, mask_dtype
    )
    TORCH_NAMES.launch(spec, tensors, scalars)
    if remember:
        remember(spec, tensors, scalars)
    return _new_output(query, shape, v_width).copy_(out[..., :v_width]) if v_width % 8 else out


@define_op("scaled_dot_product_attention", fake=_fake)
def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    causal: int,
    scale: float | None,
) -> Tensor:
    return _launch(query, key, value, attn_mask, causal, scale, None)


def _fold(tensor: Tensor, batch: tuple[int, ...], heads: int) -> Tensor:
    """Broadcasts the leading axes, and joins those of the batch."""
    tail = (heads, *tensor.shape[-2:])
    return tensor.expand(*batch, *tail).reshape(math.prod(batch), *tail)


def _heads(tensor: Tensor) -> int:
    return tensor.shape[-3] if tensor.dim() > 2 else 1


def _broadcast(
    query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool
) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...]]:
    """The three with rank 4, and the leading sizes of the result."""
    rank = max(query.dim(), key.dim(), value.dim())
    if min(query.dim(), key.dim(), value.dim()) < 2:
        raise ValueError("query, key and value must each have at least 2 dimensions")
    batch = tuple(torch.broadcast_shapes(query.shape[:-3], key.shape[:-3], value.shape[:-3]))
    heads, k_heads, v_heads = _heads(query), _heads(key), _heads(value)
    if not enable_gqa and heads == 1:
        heads = max(k_heads, v_heads)
    for count in (k_heads, v_heads):
        if count != heads and count != 1 and not (enable_gqa and count and heads % count == 0):
            raise ValueError(
                f"query, key and value have {_heads(query)}, {k_heads} and {v_heads} heads; "
                "they must broadcast or, with enable_gqa=True, divide the query's"
            )
    kv_heads = max(k_heads, v_heads)
    if k_heads != v_heads and min(k_heads, v_heads) > 1:
        kv_heads = heads
        key = key.repeat_interleave(heads // k_heads, -3)
        value = value.repeat_interleave(heads // v_heads, -3)
    return (
        _fold(query, batch, heads),
        _fold(key, batch, kv_heads),
        _fold(value, batch, kv_heads),
        (*batch, heads) if rank > 2 else (),
    )


def _fold_mask(mask: Tensor, scores: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """The mask with rank 4. Axes that it broadcasts along keep a size of 1 where they can."""
    if mask.dtype not in (torch.bool, torch.float32, dtype):
        raise ValueError(f"attn_mask must be bool, float32 or {dtype}; it is {mask.dtype}")
    shape = (1,) * (len(scores) - mask.dim()) + tuple(mask.shape)
    if len(shape) > len(scores) or any(
        size != 1 and size != full for size, full in zip(shape, scores, strict=True)
    ):
        raise ValueError(f"attn_mask has shape {tuple(mask.shape)}; it must broadcast to {scores}")
    if len(scores) <= 4:
        return mask if mask.dim() == 4 else mask[(None,) * (4 - mask.dim())]
    batch = scores[:-3] if any(size != 1 for size in shape[:-3]) else shape[:-3]
    return _fold(mask.reshape(shape), batch, shape[-3])


def _causal_variant(bias: Any, query: Tensor, key: Tensor) -> int:
    if bias.seq_len_q != query.shape[2] or bias.seq_len_kv != key.shape[2]:
        raise ValueError(
            f"attn_mask is for {bias.seq_len_q} queries and {bias.seq_len_kv} keys; "
            f"there are {query.shape[2]} and {key.shape[2]}"
        )
    return _UPPER_LEFT if bias.variant == _UPPER_LEFT else _LOWER_RIGHT


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention over (..., heads, length, dim) tensors, as in torch.nn.functional.

    `is_causal` aligns to the top left, and applies together with a mask. Dropout and gradients are
    refused.
    """
    if dropout_p != 0:
        refuse_dropout(dropout_p)
    is_causal, enable_gqa = flag("is_causal", is_causal), flag("enable_gqa", enable_gqa)
    if scale is not None:
        scale = finite("scale", scale)
    bias = None
    if attn_mask is not None and hasattr(attn_mask, "seq_len_kv"):
        bias, attn_mask = attn_mask, None
    dtype = autocast_dtype(query)

    given, remember = (query, key, value, attn_mask), None
    layout = None if watched() or bias is not None else situation(query, given)
    if layout:
        call = "sdpa", layout, dtype, is_causal, scale, enable_gqa
        if prepared := replay.find(call):
            return replay.run(prepared, given)[0]
        remember = replay.recorder(call, given, maker)

    if query.is_nested or key.is_nested or value.is_nested:
        raise NotImplementedError("nested tensors are not supported; use flash_attn_varlen_func")
    refuse_gradients(query, key, value, attn_mask)
    if dtype is not None:
        query, key, value = autocast(query, dtype), autocast(key, dtype), autocast(value, dtype)
        attn_mask = None if attn_mask is None else autocast(attn_mask, dtype)

    q, k, v = query.shape, key.shape, value.shape
    if (
        len(q) == len(k) == len(v) == 4
        and q[0] == k[0] == v[0]
        and k[1] == v[1]
        and (enable_gqa or q[1] == k[1])
    ):
        leading: tuple[int, ...] = (q[0], q[1])
    else:
        query, key, value, leading = _broadcast(query, key, value, enable_gqa)

    causal = _UPPER_LEFT if is_causal else _NOT_CAUSAL
    if bias is not None:
        causal |= _causal_variant(bias, query, key)
    if attn_mask is not None:
        attn_mask = _fold_mask(attn_mask, (*leading, q[-2], k[-2]), query.dtype)
    if layout:
        out = _launch(query, key, value, attn_mask, causal, scale, remember)
    else:
        out = _attend(query, key, value, attn_mask, causal, scale)
    return out if len(leading) == 2 else out.reshape(*leading, q[-2], v[-1])
