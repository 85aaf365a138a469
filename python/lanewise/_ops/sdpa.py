"""PyTorch's scaled_dot_product_attention."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from lanewise._core import replay
from lanewise._core.launch import Scalars
from lanewise._core.specs import AttentionSpec, Aux, dtype_name
from lanewise._ops.arguments import TORCH_NAMES, finite, flag, rate
from lanewise._ops.padding import dense_mask, padded_inputs, padded_size, unexpanded
from lanewise._ops.settings import declared, split_scale
from lanewise._ops.training.autograd import attend
from lanewise._ops.training.options import LOOSE, ROWS, Options
from lanewise._torch.calls import autocast, autocast_dtype, needs_gradients, situation, watched
from lanewise._torch.custom_op import define_op
from lanewise._torch.private import maker

# The values of torch.nn.attention.bias.CausalVariant. Importing that module loads all of Dynamo.
# A call may have both.
_NOT_CAUSAL, _UPPER_LEFT, _LOWER_RIGHT = 0, 1, 2


def _mods(causal: int, mask_dtype: torch.dtype | None) -> tuple[str, str]:
    """The score mod and the mask mod."""
    masks = ["kv <= q"] if causal & _UPPER_LEFT else []
    if mask_dtype == torch.bool:
        masks.append("attn_mask[b, h, q, kv]")
    adds = mask_dtype is not None and mask_dtype != torch.bool
    return "score + attn_mask[b, h, q, kv]" if adds else "", " and ".join(masks)


@functools.lru_cache(maxsize=1024)
def _spec(
    dtype: torch.dtype,
    head_dim: int,
    v_head_dim: int,
    scale: float | str,
    causal: int,
    mask_dtype: torch.dtype | None,
) -> str:
    score_mod, mask_mod = _mods(causal, mask_dtype)
    aux = None
    if mask_dtype is not None:
        # An axis of size 1 broadcasts without a spec of its own.
        aux = {"attn_mask": Aux(dtype_name(mask_dtype), ("?", "?", "?", "?*8"))}
    return AttentionSpec(
        dtype=dtype_name(dtype, "query"),
        head_dim=head_dim,
        v_head_dim=v_head_dim,
        scale=scale,
        causal=bool(causal & _LOWER_RIGHT),
        mask_mod=mask_mod or None,
        score_mod=score_mod or None,
        aux=aux,
        scalars=declared(scale),
    ).to_json()


def _by_key(mask: Tensor | None, keys: int) -> Tensor | None:
    """The mask with an element for each key, or None if there are no scores."""
    if mask is None or not mask.numel() or not keys:
        return None
    return mask if mask.shape[3] == keys else mask.expand(-1, -1, -1, keys)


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
    if attn_mask is not None and (attn_mask := _by_key(attn_mask, key.shape[2])) is not None:
        tensors["attn_mask"] = dense_mask(unexpanded(attn_mask))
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


def _level(mask: Tensor, causal: int, queries: int) -> Tensor:
    """The most that a float mask adds to each query's scores, to be taken off again.

    A row that is masked wholly, by a finite number, has an LSE too large to hold the count of its
    keys. The backward pass would find each weight to be 1.
    """
    mask, keys = unexpanded(mask.detach()), mask.shape[3]
    if not causal:
        return mask.amax(3).nan_to_num(neginf=0)
    ahead = min(0 if causal & _UPPER_LEFT else keys, keys - queries if causal & _LOWER_RIGHT else 0)
    last = torch.arange(ahead, queries + ahead, device=mask.device).clamp(0, mask.shape[3] - 1)
    if mask.shape[2] == 1:
        return mask.cummax(3).values[:, :, 0, last].nan_to_num(neginf=0)
    unseen = torch.arange(mask.shape[3], device=mask.device) > last[:, None]
    return mask.masked_fill(unseen, -torch.inf).amax(3).nan_to_num(neginf=0)


def _train(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    causal: int,
    scale: float | None,
    dropout: float,
) -> Tensor:
    mask = _by_key(attn_mask, key.shape[2])
    score_mod, mask_mod = _mods(causal, None if mask is None else mask.dtype)
    tensors = {"attn_mask" + ROWS: mask}
    if mask is not None and score_mod:
        score_mod += " - level[b, h, q]"
        tensors["level" + LOOSE] = _level(mask, causal, query.shape[2])
    right = 0 if causal & _LOWER_RIGHT else -1
    options = Options("bhsd", scale, -1, right, score_mod, mask_mod=mask_mod, dropout=dropout)
    return attend(query, key, value, tensors, options)[0]


def _fold(tensor: Tensor, batch: tuple[int, ...], heads: int) -> Tensor:
    """Broadcasts the leading axes, and joins those of the batch."""
    tail = (heads, *tensor.shape[-2:])
    return tensor.expand(*batch, *tail).reshape(math.prod(batch), *tail)


def _heads(tensor: Tensor) -> int:
    return tensor.shape[-3] if tensor.dim() > 2 else 1


def _broadcast(
    query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool, trains: bool
) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...]]:
    """The three with rank 4, and the leading sizes of the result.

    If it `trains`, keys that every row shares keep a batch of 1, so the kernel sums their gradient.
    """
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
    shared = trains and math.prod(key.shape[:-3]) == math.prod(value.shape[:-3]) == 1
    kv_batch = (1,) * len(batch) if shared else batch
    return (
        _fold(query, batch, heads),
        _fold(key, kv_batch, kv_heads),
        _fold(value, kv_batch, kv_heads),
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

    `is_causal` aligns to the top left, and applies together with a mask.
    """
    dropout = rate("dropout_p", dropout_p) if dropout_p != 0 else 0.0
    is_causal, enable_gqa = flag("is_causal", is_causal), flag("enable_gqa", enable_gqa)
    if scale is not None:
        scale = finite("scale", scale)
    bias = None
    if attn_mask is not None and hasattr(attn_mask, "seq_len_kv"):
        bias, attn_mask = attn_mask, None
    dtype = autocast_dtype(query)

    given, remember = (query, key, value, attn_mask), None
    layout = None if dropout or watched() or bias is not None else situation(query, given)
    if layout:
        call = "sdpa", layout, dtype, is_causal, scale, enable_gqa
        if prepared := replay.find(call):
            return replay.run(prepared, given)[0]
        remember = replay.recorder(call, given, maker)

    if query.is_nested or key.is_nested or value.is_nested:
        raise NotImplementedError("nested tensors are not supported; use flash_attn_varlen_func")
    trains = needs_gradients(query, key, value, attn_mask) or dropout != 0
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
        query, key, value, leading = _broadcast(query, key, value, enable_gqa, trains)

    causal = _UPPER_LEFT if is_causal else _NOT_CAUSAL
    if bias is not None:
        causal |= _causal_variant(bias, query, key)
    if attn_mask is not None:
        attn_mask = _fold_mask(attn_mask, (*leading, q[-2], k[-2]), query.dtype)
    if layout:
        out = _launch(query, key, value, attn_mask, causal, scale, remember)
    elif trains:
        out = _train(query, key, value, attn_mask, causal, scale, dropout)
    else:
        out = _attend(query, key, value, attn_mask, causal, scale)
    return out if len(leading) == 2 else out.reshape(*leading, q[-2], v[-1])
