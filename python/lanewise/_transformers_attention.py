"""Transformers' attention function, and the op under it. Imports transformers."""

import functools
import json
from typing import Any

import torch
from torch import Tensor

from lanewise import _core
from lanewise._transformers_mask import Band, LazyMask

# Arguments that change the result or ask for more than it, and what to do instead.
_REFUSED = {
    "head_mask": 'use attn_implementation="eager"',
    "layer_head_mask": 'use attn_implementation="eager"',
    "indices": 'use attn_implementation="sdpa"',
    "block_indices": 'use attn_implementation="sdpa"',
    "cu_seq_lens_q": "mark packed sequences by position_ids alone, with use_cache=False",
    "cu_seq_lens_k": "mark packed sequences by position_ids alone, with use_cache=False",
}

# Each aux tensor's rank, and its condition if it has one. Only `shift` and `first` stay the same
# over a tile, and so let the kernel skip it.
_AUX = {
    "shift": (1, None),
    "first": (1, "kv >= first[b]"),
    "keep": (2, "keep[b, kv]"),
    "segments": (2, "segments[b, q] == segments[b, kv]"),
    "seen": (4, "seen[b, h, q, kv]"),
    "added": (4, None),
    "bias": (4, None),
}


@functools.cache
def _spec(
    dtype: torch.dtype,
    head_dim: int,
    v_head_dim: int,
    scale: float | None,
    aux: tuple[tuple[str, torch.dtype], ...],
    scalars: tuple[str, ...],
) -> str:
    """Holds no length, offset or window size, so that generation never compiles again."""
    conditions = [condition for name, _ in aux if (condition := _AUX[name][1])]
    if "left" in scalars:
        conditions.append("kv >= q + shift[0] - left")
    if "right" in scalars:
        conditions.append("kv <= q + shift[0] + right")
    score = "cap * tanh(score / cap)" if "cap" in scalars else "score"
    score += "".join(f" + {name}[b, h, q, kv]" for name, _ in aux if name in ("added", "bias"))
    declared = {
        name: {
            "dtype": _core.dtype_name(element),
            "shape": ["?"] * _AUX[name][0],
            "strides": [*["?"] * (_AUX[name][0] - 1), 1],
        }
        for name, element in aux
    }
    return json.dumps(
        {
            "op": "attention",
            "dtype": _core.dtype_name(dtype),
            "head_dim": head_dim,
            "v_head_dim": v_head_dim,
            "scale": scale,
            "mask_mod": " and ".join(conditions) or None,
            "score_mod": None if score == "score" else score,
            "aux": declared,
            "scalars": {name: 1.0 if name == "cap" else 0 for name in scalars},
        }
    )


def _new_output(query: Tensor, key: Tensor, value: Tensor, *_: object, **__: object) -> Tensor:
    return query.new_empty(query.shape[0], query.shape[2], query.shape[1], value.shape[3])


@_core.define_op("transformers_attention", fake=_new_output)
def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    cap: float | None,
    sinks: Tensor | None,
    mask: Tensor | None,
    bias: Tensor | None,
    shift: Tensor | None = None,
    left: int | None = None,
    right: int | None = None,
    first: Tensor | None = None,
    stop: Tensor | None = None,
    keep: Tensor | None = None,
    segments: Tensor | None = None,
) -> Tensor:
    """The arguments from `shift` on are a Band. A mod clamps its indices, which broadcasts."""
    out = _new_output(query, key, value)
    if out.numel() == 0 or key.shape[2] == 0:
        return out.zero_()
    given = {
        "shift": None if left is None and right is None else shift,
        "first": first,
        "keep": keep,
        "segments": segments,
        "seen" if mask is not None and mask.dtype == torch.bool else "added": mask,
        "bias": bias,
    }
    aux = {
        name: tensor if tensor.stride(-1) == 1 else tensor.contiguous()
        for name, tensor in given.items()
        if tensor is not None
    }
    numbers = (("left", left), ("right", right), ("cap", cap))
    scalars = {name: number for name, number in numbers if number is not None}
    kinds = tuple((name, tensor.dtype) for name, tensor in aux.items())
    tensors = {
        "q": _core.rows(query),
        "k": _core.rows(key),
        "v": _core.rows(value),
        "out": out.transpose(1, 2),
        "sinks": None if sinks is None else sinks.float().contiguous(),
        "kv_lens": stop,
        **aux,
    }
    spec = _spec(query.dtype, query.shape[3], value.shape[3], scale, kinds, tuple(scalars))
    _core.launch(spec, tensors, scalars)
    return out


def _check_broadcasts(name: str, tensor: Tensor, query: Tensor, key: Tensor) -> None:
    scores = (*query.shape[:3], key.shape[2])
    sizes = zip(tensor.shape, scores, strict=False)
    if tensor.ndim != 4 or any(size != 1 and size != full for size, full in sizes):
        raise ValueError(
            f"{name} must have 4 axes and broadcast to {list(scores)}; it is {list(tensor.shape)}"
        )
    if not tensor.dtype.is_floating_point and (name, tensor.dtype) != (
        "attention_mask",
        torch.bool,
    ):
        raise ValueError(f"{name} cannot be {tensor.dtype}")


def _implied_band(query: Tensor, key: Tensor, causal: bool, window: int | None) -> Band | None:
    """For a model that makes no mask, and leaves it to the attention function."""
    if not causal and window is None:
        return None
    q_len, kv_len = query.shape[2], key.shape[2]
    if q_len != 1 and q_len != kv_len:
        raise ValueError(
            f"without an attention_mask, {q_len} queries have no place in {kv_len} keys"
        )
    shift = torch.full((1,), kv_len - q_len, dtype=torch.int32, device=query.device)
    reach = None if window is None else window - 1
    return Band(shift, reach, 0 if causal else reach)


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
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """An entry of AttentionInterface. A model passes on all of its own keyword arguments too."""
    if dropout:
        raise ValueError("Lanewise has no dropout; call model.eval()")
    if others.get("output_attentions"):
        raise ValueError(
            'Lanewise cannot honour output_attentions; use attn_implementation="eager"'
        )
    for name, advice in _REFUSED.items():
        if others.get(name) is not None:
            raise ValueError(f"Lanewise cannot honour {name}; {advice}")

    band, dense = None, attention_mask
    if attention_mask is None:
        causal = getattr(module, "is_causal", False) if is_causal is None else is_causal
        band = _implied_band(query, key, causal, sliding_window)
    elif not isinstance(attention_mask, Tensor):
        raise TypeError(f"attention_mask must be a tensor, not {type(attention_mask).__name__}")
    else:
        _check_broadcasts("attention_mask", attention_mask, query, key)
        if isinstance(attention_mask, LazyMask):
            whole = attention_mask.shape == (query.shape[0], 1, query.shape[2], key.shape[2])
            if whole and attention_mask.dense is None:
                band, dense = attention_mask.band, None
            else:
                dense = attention_mask.written_out()
    if position_bias is not None:
        _check_broadcasts("position_bias", position_bias, query, key)
    _core.refuse_gradients(query, key, value, s_aux, dense, position_bias)

    if torch.is_autocast_enabled(query.device.type):  # Rotary embeddings come out in float32.
        dtype = torch.get_autocast_dtype(query.device.type)
        query, key, value = query.to(dtype), key.to(dtype), value.to(dtype)
    out = _attend(query, key, value, scaling, softcap, s_aux, dense, position_bias, *(band or ()))
    return out, None
