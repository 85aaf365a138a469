"""The custom op behind flex_attention, which takes mods as text."""

import functools
import json
from collections.abc import Sequence

import torch
from torch import Tensor

from lanewise._block_mask import TABLE, block_table
from lanewise._core import define_op, dtype_name, launch, rows
from lanewise._replay import Remember

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_READABLE = frozenset([torch.bool, *_INTEGERS, torch.float16, torch.bfloat16, torch.float32])
# An aux tensor's name, dtype and rank, and whether its last stride is 1.
Layout = tuple[str, torch.dtype, int, bool]


def readable(tensor: Tensor, device: torch.device) -> Tensor:
    """A captured tensor in a form that a mod can load from."""
    if tensor.dtype not in _READABLE:
        tensor = tensor.float() if tensor.is_floating_point() else tensor.long()
    if tensor.dim():
        if tensor.device != device:
            raise ValueError(f"a mod reads a tensor on {tensor.device}, but query is on {device}")
        return tensor
    if tensor.is_cpu and device.type != "cpu":  # A fill needs no synchronisation; a copy does.
        return torch.full((1,), tensor.item(), dtype=tensor.dtype, device=device)
    return tensor.to(device).unsqueeze(0)


def layouts(aux: dict[str, Tensor]) -> tuple[Layout, ...]:
    found: tuple[Layout, ...] = ()
    for name, tensor in aux.items():
        strides = tensor.stride()  # Quicker than asking for the rank and for one stride.
        found += ((name, tensor.dtype, len(strides), strides[-1] == 1),)
    return found


@functools.lru_cache(maxsize=1024)
def attention_spec(
    dtype: torch.dtype,
    head_dims: tuple[int, int],
    scale: float | None,
    mods: tuple[str, str],
    aux: tuple[Layout, ...],
    scalar_counts: tuple[int, int],
) -> str:
    """The spec, which holds no length and no value of a tensor or scalar."""
    tensors = {
        name: {
            "dtype": dtype_name(element),
            "shape": ["?"] * rank,
            "strides": ["?"] * (rank - 1) + [1 if dense else "?"],
            "offset": "?",
        }
        for name, element, rank, dense in aux
    }
    return json.dumps(
        {
            "op": "attention",
            "dtype": dtype_name(dtype),
            "head_dim": head_dims[0],
            "v_head_dim": head_dims[1],
            "scale": scale,
            "score_mod": mods[0] or None,
            "mask_mod": mods[1] or None,
            "aux": tensors,
            "scalars": named_scalars([0] * scalar_counts[0], [0.0] * scalar_counts[1]),
        }
    )


def named_scalars(ints: Sequence[int], floats: Sequence[float]) -> dict[str, int | float]:
    scalars: dict[str, int | float] = {f"i{n}": value for n, value in enumerate(ints)}
    for n, value in enumerate(floats):
        scalars[f"f{n}"] = value
    return scalars


def _outputs(
    query: Tensor, batch: int, heads: int, length: int, width: int, with_lse: bool
) -> list[Tensor]:
    out = query.new_empty(batch, heads, length, width)
    if with_lse:
        return [out, query.new_empty(batch, heads, length, dtype=torch.float32)]
    return [out]


def outputs(query: Tensor, value: Tensor, with_lse: bool) -> list[Tensor]:
    batch, heads, length, _ = query.shape
    return _outputs(query, batch, heads, length, value.shape[3], with_lse)


def _fake(query: Tensor, key: Tensor, value: Tensor, with_lse: bool, *_: object) -> list[Tensor]:
    return outputs(query, value, with_lse)


def launch_flex(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    with_lse: bool,
    scale: float | None,
    mods: tuple[str, str, Sequence[Tensor], Sequence[int], Sequence[float]],
    table: Tensor | None,
    remember: Remember | None = None,
) -> list[Tensor]:
    score_mod, mask_mod, captured, ints, floats = mods
    tensors = {}
    for n, tensor in enumerate(captured):
        tensors[f"t{n}"] = readable(tensor, query.device)
    if table is not None:
        tensors[TABLE] = table
    batch, heads, length, head_dim = query.shape
    kv_batch, _, _, v_head_dim = value.shape
    spec = attention_spec(
        query.dtype,
        (head_dim, v_head_dim),
        scale,
        (score_mod, mask_mod),
        layouts(tensors),
        (len(ints), len(floats)),
    )
    key, value = rows(key), rows(value)
    if kv_batch != batch:
        key, value = key.expand(batch, -1, -1, -1), value.expand(batch, -1, -1, -1)
    results = _outputs(query, batch, heads, length, v_head_dim, with_lse)
    tensors["q"], tensors["k"], tensors["v"], tensors["out"] = rows(query), key, value, results[0]
    if with_lse:
        tensors["lse"] = results[1]
    scalars = named_scalars(ints, floats) if ints or floats else {}
    launch(spec, tensors, scalars)
    if remember:
        remember(spec, tensors, scalars)
    return results


@define_op("flex_attention", fake=_fake)
def flex_op(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    with_lse: bool,
    scale: float | None,
    score_mod: str,
    mask_mod: str,
    captured: Sequence[Tensor],
    ints: Sequence[int],
    floats: Sequence[float],
    lists: Sequence[Tensor],
    block_size: Sequence[int],
) -> list[Tensor]:
    table = block_table(lists, block_size, query, key) if lists else None
    mods = score_mod, mask_mod, captured, ints, floats
    return launch_flex(query, key, value, with_lse, scale, mods, table)
