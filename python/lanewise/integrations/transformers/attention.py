"""Transformers' attention function. Imports transformers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lanewise._ops.arguments import finite, flag, integer, rate
from lanewise._torch.calls import autocast_dtype, needs_gradients
from lanewise.integrations.transformers.arguments import eager_parameters, refuse_unknown
from lanewise.integrations.transformers.batching import read_step
from lanewise.integrations.transformers.key_lists import as_mask, read_lists
from lanewise.integrations.transformers.mask import Band, LazyMask, band_of
from lanewise.integrations.transformers.op import attend, attend_packed
from lanewise.integrations.transformers.training import train, train_packed

_Reach = tuple[int | None, int | None]  # How many keys a query sees to its left and right.
_NO_BOUNDS = (None,) * (len(Band._fields) - 1)  # The op takes all of a band but `is_padded`.


def _check_broadcasts(name: str, tensor: Tensor, shape: Sequence[int]) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    sizes, dtype = tensor.shape, tensor.dtype
    if len(sizes) != 4 or any(x != full and x != 1 for x, full in zip(sizes, shape, strict=True)):
        raise ValueError(
            f"{name} must have 4 axes and broadcast to {list(shape)}; it is {list(sizes)}"
        )
    if not dtype.is_floating_point and (name, dtype) != ("attention_mask", torch.bool):
        raise ValueError(f"{name} cannot be {dtype}")


def _sinks(s_aux: Tensor | None, sinks: Tensor | None, query: Tensor) -> Tensor | None:
    """One for each head, or with 4 axes one for each query."""
    if s_aux is not None and sinks is not None:
        raise ValueError("s_aux and sinks mean the same; give one of them")
    name, given = ("s_aux", s_aux) if sinks is None else ("sinks", sinks)
    if given is None:
        return None
    if not isinstance(given, Tensor) or given.ndim != 1:
        _check_broadcasts(name, given, (*query.shape[:3], 1))
    elif given.shape[0] != query.shape[1]:
        raise ValueError(f"{name} has {given.shape[0]} values for {query.shape[1]} heads")
    return given


def _starts(q_starts: Any, kv_starts: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    for name, starts in (("cu_seq_lens_q", q_starts), ("cu_seq_lens_k", kv_starts)):
        if not isinstance(starts, Tensor) or starts.dtype not in (torch.int32, torch.int64):
            raise ValueError(f"packed sequences need {name} as a tensor of int32 or int64")
    if q_starts.ndim != 1 or q_starts.shape[0] == 0 or kv_starts.shape != q_starts.shape:
        raise ValueError(
            "cu_seq_lens_q and cu_seq_lens_k must each have one entry for every sequence and one "
            f"more; their shapes are {list(q_starts.shape)} and {list(kv_starts.shape)}"
        )
    narrow = q_starts.to(device, torch.int32).contiguous()
    same = kv_starts is q_starts
    return narrow, narrow if same else kv_starts.to(device, torch.int32).contiguous()


def _hint(name: str, longest: Any) -> int:
    """A longest length only picks the kernel, which is not worth a wait for the device."""
    return 0 if longest is None or isinstance(longest, Tensor) else max(integer(name, longest), 0)


def _reach(causal: bool, window: Any) -> _Reach:
    """FlashAttention's reading of a window: a size that counts the query, or both sides."""
    left = right = None
    if isinstance(window, (tuple, list)) and len(window) == 2:
        sides = [integer("sliding_window", side) for side in window]
        left, right = (None if side < 0 else side for side in sides)
    elif window is not None:
        left = right = integer("sliding_window", window) - 1
        if left < 0:
            raise ValueError(f"sliding_window must be at least 1; it is {window}")
    return left, 0 if causal else right


def _band_at_end(query: Tensor, key: Tensor, reach: _Reach) -> Band:
    shift = torch.full((1,), key.shape[2] - query.shape[2], dtype=torch.int32, device=query.device)
    return Band(shift, *reach)


def _implied_band(query: Tensor, key: Tensor, reach: _Reach) -> Band | None:
    """For a model that makes no mask, and leaves it to the attention function."""
    if reach[0] is None and reach[1] is None:
        return None
    q_len, kv_len = query.shape[2], key.shape[2]
    if q_len != 1 and q_len != kv_len:
        raise ValueError(
            f"without an attention_mask, {q_len} queries have no place in {kv_len} keys"
        )
    return _band_at_end(query, key, reach)


def _split_mask(mask: Tensor, query: Tensor, key: Tensor) -> tuple[Band | None, Tensor | None]:
    """The mask as a band where it still is one, else as a plain tensor."""
    band = band_of(mask)
    if band is not None and mask.shape == (query.shape[0], 1, query.shape[2], key.shape[2]):
        return band, None
    _check_broadcasts("attention_mask", mask, (*query.shape[:3], key.shape[2]))
    return None, mask.written_out() if isinstance(mask, LazyMask) else mask


def _scale(module: Any, scaling: Any, query: Tensor) -> float | None:
    if scaling is not None:
        return finite("scaling", scaling)
    if not hasattr(module, "scale_attn_weights"):
        return None
    # In early releases GPT-2's layer leaves its scale to its eager function.
    scale = query.shape[3] ** -0.5 if module.scale_attn_weights else 1.0
    by_depth = getattr(module, "scale_attn_by_inverse_layer_idx", False)
    return float(scale / (module.layer_idx + 1) if by_depth else scale)


def _has_own_triangle(module: Any) -> bool:
    """In early releases GPT-2's eager function adds a causal mask that the layer holds."""
    return (
        hasattr(module, "scale_attn_weights")
        and isinstance(getattr(module, "bias", None), Tensor)
        and not getattr(module, "is_cross_attention", False)
    )


def attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    is_causal: bool | None = None,
    sliding_window: int | tuple[int, int] | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    sinks: Tensor | None = None,
    position_bias: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    indices: Tensor | None = None,
    block_indices: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """An entry of AttentionInterface. A model passes on all of its own keyword arguments too."""
    dropout = 0.0 if dropout is None else rate("dropout", dropout)
    refuse_unknown(type(module), others)
    if query.ndim != 4 or key.ndim != 4 or value.ndim != 4:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in (query, key, value))
        raise ValueError(f"query, key and value must have 4 axes; their shapes are {shapes}")
    scale = _scale(module, scaling, query)
    cap = None if softcap is None else finite("softcap", softcap) or None
    sinks = _sinks(s_aux, sinks, query)
    lists, block = read_lists(module, indices, block_indices, query, key)

    longest_kv = others.get("max_length_k")
    batched = others.get("read_index") is not None
    if batched:
        if position_bias is not None or lists is not None:
            name = "position_bias" if lists is None else "key lists"
            raise ValueError(f"Lanewise cannot honour {name} in continuous batching")
        given = {**others, "cu_seq_lens_k": cu_seq_lens_k}
        key, value, cu_seq_lens_k, longest_kv, sliding_window = read_step(module, key, value, given)
        attention_mask, is_causal = None, True
    starts = None
    if cu_seq_lens_q is not None or cu_seq_lens_k is not None:
        starts = _starts(cu_seq_lens_q, cu_seq_lens_k, query.device)

    band = dense = None
    reach: _Reach = (None, None)
    if attention_mask is not None:
        band, dense = _split_mask(attention_mask, query, key)
    elif starts is not None or lists is not None or not eager_parameters(type(module)):
        # An eager function masks nothing without a mask, whatever its layer's `is_causal` says.
        causal = getattr(module, "is_causal", False) if is_causal is None else is_causal
        reach = _reach(flag("is_causal", causal), sliding_window)
    if band is None and _has_own_triangle(module):
        reach = (reach[0], 0)
        band = _band_at_end(query, key, reach)
    if starts is not None and band is not None and band.is_padded:
        raise ValueError(
            "cu_seq_lens_q cannot go with an attention_mask that has padding; leave one of them out"
        )
    if position_bias is not None:
        _check_broadcasts("position_bias", position_bias, (*query.shape[:3], key.shape[2]))
    trains = needs_gradients(query, key, value, sinks, dense, position_bias) or dropout > 0

    if (dtype := autocast_dtype(query)) is not None:  # Rotary embeddings come out in float32.
        query, key, value = query.to(dtype), key.to(dtype), value.to(dtype)
    common = (query, key, value, scale, cap, sinks)
    if starts is not None and attention_mask is None and position_bias is None and lists is None:
        longest_q = _hint("max_length_q", others.get("max_length_q", others.get("max_seqlen_q")))
        hints = longest_q, _hint("max_length_k", longest_kv)
        packed = (*common, *reach, *starts, *hints, batched)
        return train_packed(dropout, *packed) if trains else attend_packed(*packed), None
    band = band or _implied_band(query, key, reach)
    bounds: Sequence[Any] = _NO_BOUNDS if band is None else band[:-1]
    if trains and lists is not None:
        dense = as_mask(lists, block, dense, query, key)
    arguments: Sequence[Any] = (*common, dense, position_bias, *bounds, *(starts or (None, None)))
    listed: Sequence[Any] = lists, block
    return train(dropout, *arguments) if trains else attend(*arguments, *listed), None


def paged_attention(*args: Any, **kwargs: Any) -> tuple[Tensor, None]:
    """The entry "paged|lanewise", for which models make no masks."""
    if kwargs.get("read_index") is None:
        raise ValueError(
            '"paged|lanewise" serves only continuous batching; '
            'call model.set_attn_implementation("lanewise") for other calls'
        )
    return attention(*args, **kwargs)
