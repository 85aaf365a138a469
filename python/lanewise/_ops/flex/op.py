"""The custom op behind flex_attention, which takes mods as text."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from _lanewise import native
from lanewise._core.replay import Remember
from lanewise._core.specs import AttentionSpec, Aux, dtype_name
from lanewise._ops.arguments import TORCH_NAMES
from lanewise._ops.flex.plans import launch_with_plan
from lanewise._ops.padding import padded_inputs, padded_size
from lanewise._ops.settings import declared, split_scale
from lanewise._torch.custom_op import define_op
from lanewise._trace.block_mask import TABLE, block_table
from lanewise._trace.captured import CapturedError, readable
from lanewise._trace.mods import Mods

# An aux tensor's name, dtype and rank, and whether its last stride is 1.
Layout = tuple[str, torch.dtype, int, bool]

_MAX_TENSORS, MAX_SCALARS = 16, 32
_MAX_TEXT = 250_000  # Of both mods, which leaves a spec room for its declarations.
_OF_CAPTURED = re.compile(r"tensor 't(\d+)' (.*)")
_OF_MOD = re.compile(r"spec: (\w+_mod):\d+:\d+: the mod (.*)")


def layouts(aux: dict[str, Tensor]) -> tuple[Layout, ...]:
    found: tuple[Layout, ...] = ()
    for name, tensor in aux.items():
        strides = tensor.stride()  # Quicker than asking for the rank and for one stride.
        found += ((name, tensor.dtype, len(strides), strides[-1] == 1),)
    return found


def strided_aux(layout: Layout, *, strict: bool) -> Aux:
    _, element, rank, dense = layout
    return Aux(element, ["?"] * rank, [*"?" * (rank - 1), 1 if dense else "?"], "?", strict)


def check_limits(mods: tuple[str, str], tensors: int) -> None:
    if tensors > _MAX_TENSORS:
        raise ValueError(
            f"score_mod, mask_mod and block_mask read {tensors} tensors; "
            f"the limit is {_MAX_TENSORS}"
        )
    if len(mods[0]) + len(mods[1]) > _MAX_TEXT:
        raise ValueError("score_mod and mask_mod are too long: each may have 16384 operations")


def attention_spec(
    dtype: torch.dtype,
    head_dims: tuple[int, int],
    scale: float | str,
    mods: tuple[str, str],
    aux: tuple[Layout, ...],
    scalar_counts: tuple[int, int],
) -> AttentionSpec:
    """The spec, which holds no length and no value of a tensor or scalar."""
    check_limits(mods, len(aux))
    return AttentionSpec(
        dtype=dtype_name(dtype, "query"),
        head_dim=head_dims[0],
        v_head_dim=head_dims[1],
        scale=scale,
        score_mod=mods[0] or None,
        mask_mod=mods[1] or None,
        aux={layout[0]: strided_aux(layout, strict=layout[0] != TABLE) for layout in aux},
        scalars=named_scalars([0] * scalar_counts[0], [0.0] * scalar_counts[1]) | declared(scale),
    )


@functools.lru_cache(maxsize=1024)
def _spec(*form: Any) -> str:
    return attention_spec(*form).to_json()


def named_scalars(ints: Sequence[int], floats: Sequence[float]) -> dict[str, int | float]:
    scalars: dict[str, int | float] = {f"i{n}": value for n, value in enumerate(ints)}
    for n, value in enumerate(floats):
        scalars[f"f{n}"] = value
    return scalars


def new_output(query: Tensor, width: int) -> Tensor:
    """Has the order of the query's strides, but rows that are dense, as PyTorch's has."""
    batch, heads, length, _ = query.shape
    like = query.stride()
    if like[0] > like[1] > like[2]:
        return query.new_empty(batch, heads, length, width)
    shape, strides, step = (batch, heads, length, width), [1] * 4, width or 1
    # An axis of size 1 has the stride of the next one out.
    for axis in sorted((2, 1, 0), key=lambda axis: (like[axis], bool(shape[axis] != 1))):
        strides[axis] = step
        step *= shape[axis] or 1
    return query.new_empty_strided(shape, strides)


def _outputs(query: Tensor, width: int, with_lse: bool) -> list[Tensor]:
    out = new_output(query, width)
    return [out, query.new_empty(query.shape[:3], dtype=torch.float32)] if with_lse else [out]


def outputs(query: Tensor, value: Tensor, with_lse: bool) -> list[Tensor]:
    return _outputs(query, value.shape[3], with_lse)


def reworded(error: ValueError, captured: Sequence[Tensor], scores: tuple[int, ...]) -> ValueError:
    """A launch's error, in the words of flex_attention."""
    if found := _OF_CAPTURED.match(str(error)):
        return CapturedError(captured[int(found[1])], f"{found[2]}; the scores have shape {scores}")
    if found := _OF_MOD.match(str(error)):
        return ValueError(f"{found[1]} {found[2]}")
    return TORCH_NAMES.reword(error)


def refuse_meta(query: Tensor, others: Sequence[Tensor], captured: Sequence[Tensor]) -> None:
    """One meta tensor brings a call to a fake, which would give a real query unwritten results."""
    for tensor in (*others, *captured):
        if tensor.device.type == "meta" and query.device.type != "meta":
            cause = f"is on meta, but query is on {query.device}"
            if any(tensor is each for each in captured):
                raise CapturedError(tensor, cause)
            raise ValueError(f"key, value or block_mask {cause}")


def _fake(query: Tensor, key: Tensor, value: Tensor, with_lse: bool, *rest: Any) -> list[Tensor]:
    refuse_meta(query, (key, value, *rest[6]), rest[3])
    return outputs(query, value, with_lse)


def launch_flex(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    with_lse: bool,
    scale: float | None,
    mods: Mods,
    table: Tensor | None,
    remember: Remember | None = None,
    *,
    may_keep: bool = True,
) -> list[Tensor]:
    score_mod, mask_mod, captured, ints, floats, _ = mods
    tensors = {}
    for n, tensor in enumerate(captured):
        tensors[f"t{n}"] = readable(tensor, query.device)
    if table is not None:
        tensors[TABLE] = table
    batch, heads, length, head_dim = query.shape
    kv_batch, _, _, v_head_dim = value.shape
    scalars = named_scalars(ints, floats) if ints or floats else {}
    is_full = len(scalars) >= MAX_SCALARS
    stated = scale if scale is not None and is_full else split_scale(scale, head_dim, scalars)
    q, k, v = padded_inputs(query, key, value)
    width = padded_size(v_head_dim)
    spec = _spec(
        query.dtype,
        (padded_size(head_dim), width),
        stated,
        (score_mod, mask_mod),
        layouts(tensors),
        (len(ints), len(floats)),
    )
    if kv_batch != batch:
        k, v = k.expand(batch, -1, -1, -1), v.expand(batch, -1, -1, -1)
    results = _outputs(query, width, with_lse)
    tensors["q"], tensors["k"], tensors["v"], tensors["out"] = q, k, v, results[0]
    if with_lse:
        tensors["lse"] = results[1]
    try:
        if not mask_mod:
            native.launch(spec, tensors, scalars)
        elif launch_with_plan(spec, tensors, scalars, may_keep=may_keep):
            remember = None
    except ValueError as error:
        raise reworded(error, captured, (batch, heads, length, key.shape[2])) from None
    if width != v_head_dim:
        results[0] = new_output(query, v_head_dim).copy_(results[0][..., :v_head_dim])
    elif remember:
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
    mods = Mods(score_mod, mask_mod, captured, ints, floats)
    # A compiled graph may run this in a memory pool of its own, which nothing may outlive.
    return launch_flex(query, key, value, with_lse, scale, mods, table, may_keep=False)
