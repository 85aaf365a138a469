"""The forward and the backward pass, as custom ops that autograd does not see."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from _lanewise import native
from lanewise._core import replay
from lanewise._ops.flash.launch import NAMES
from lanewise._ops.flex.op import new_output, refuse_meta, reworded
from lanewise._ops.flex.plans import launch_with_plan
from lanewise._ops.padding import dense_mask, padded, padded_inputs, unexpanded
from lanewise._ops.training.options import (
    ROWS,
    SCHEMA,
    Options,
    is_deterministic,
    spec_and_scalars,
    split_names,
)
from lanewise._torch.calls import situation
from lanewise._torch.custom_op import define_op
from lanewise._torch.private import maker
from lanewise._trace.captured import readable


def _like(tensor: Tensor, width: int, layout: str) -> Tensor:
    if layout == "bhsd":
        return new_output(tensor, width)
    return tensor.new_empty(*tensor.shape[:-1], width)


def _unpadded(result: Tensor, like: Tensor, width: int, layout: str) -> Tensor:
    return _like(like, width, layout).copy_(result[..., :width]) if width % 8 else result


def _new_lse(q: Tensor, layout: str) -> Tensor:
    *batch, first, second, _ = q.shape
    sizes = (first, second) if layout == "bhsd" else (second, first)
    return q.new_empty((*batch, *sizes), dtype=torch.float32)


def _inputs(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensors: Sequence[Tensor],
    names: str,
    options: Options,
    wanted: Sequence[bool],
) -> dict[str, Tensor]:
    """The tensors that both passes read, in the form that a launch takes."""
    q, k, v = padded_inputs(q, k, v)
    if options.layout == "bhsd" and k.shape[0] == v.shape[0] == 1 != q.shape[0]:
        k, v = k.expand(q.shape[0], -1, -1, -1), v.expand(q.shape[0], -1, -1, -1)
    given = {"q": q, "k": k, "v": v}
    for (name, kind), tensor, is_wanted in zip(split_names(names), tensors, wanted, strict=True):
        if kind == ROWS:  # Each element of an expanded tensor has a gradient of its own.
            given[name] = dense_mask(tensor if is_wanted else unexpanded(tensor))
        elif kind:
            given[name] = readable(tensor, q.device)
        else:
            given[name] = (tensor.float() if name == "sinks" else tensor).contiguous()
    return given


def _reworded(
    error: ValueError, q: Tensor, k: Tensor, tensors: Sequence[Tensor], layout: str
) -> ValueError:
    if layout == "bhsd":
        return reworded(error, tensors, (*q.shape[:3], k.shape[2]))
    return NAMES.reword(error)


def _key(arguments: replay.Given, names: str, options: Options, *rest: Hashable) -> Hashable | None:
    """Of a pass's replay. A list is text there, which tells -0.0 from 0.0."""
    layout = situation(arguments[0], arguments)
    return layout and (layout, names, rest, *[repr(x) if type(x) is list else x for x in options])


def launch_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensors: Sequence[Tensor],
    names: str,
    options: Options,
    *,
    may_keep: bool,
) -> tuple[Tensor, Tensor]:
    layout, arguments = options.layout, (q, k, v, *tensors)
    key = None if options.zero_rest else _key(arguments, names, options, may_keep)
    if prepared := replay.find(key):
        out, lse = replay.run(prepared, arguments)
        return out, lse
    given = _inputs(q, k, v, tensors, names, options, [False] * len(tensors))
    spec, scalars = spec_and_scalars(given, names, q.shape[-1], options)
    out = given["out"] = _like(q, given["v"].shape[-1], layout)
    lse = given["lse"] = _new_lse(q, layout)
    if options.zero_rest:
        out.zero_()
        lse.zero_()
    try:
        if not (options.planned and options.mask_mod):
            native.launch(spec, given, scalars)
        elif launch_with_plan(spec, given, scalars, may_keep=may_keep):
            key = None
    except ValueError as error:
        raise _reworded(error, q, k, tensors, layout) from None
    if key and (remember := replay.recorder(key, arguments, maker)):
        remember(spec, given, scalars)
    return _unpadded(out, q, v.shape[-1], layout), lse


def _fake_results(
    q: Tensor, k: Tensor, v: Tensor, tensors: Sequence[Tensor], names: str, layout: str, *_: Any
) -> tuple[Tensor, Tensor]:
    refuse_meta(q, (k, v), tensors)
    return _like(q, v.shape[-1], layout), _new_lse(q, layout)


@define_op("attention_forward", fake=_fake_results, schema=f"({SCHEMA}) -> (Tensor, Tensor)")
def forward_op(
    q: Tensor, k: Tensor, v: Tensor, tensors: Sequence[Tensor], names: str, *options: Any
) -> tuple[Tensor, Tensor]:
    # A compiled graph may run this in a memory pool of its own, which nothing may outlive.
    return launch_forward(q, k, v, tensors, names, Options(*options), may_keep=False)


def _launch_backward(
    arguments: tuple[Any, ...], names: str, options: Options, wanted: Sequence[bool], key: Hashable
) -> list[Tensor]:
    """The gradients of q, k and v, and then float32 sums for the tensors that are `wanted`."""
    q, k, v, *tensors, d_out, d_lse, out, lse = arguments
    given, layout = _inputs(q, k, v, tensors, names, options, wanted), options.layout
    inputs = {"q": q, "k": k, "v": v}
    written = {f"d_{n}": _like(t, given[n].shape[-1], layout) for n, t in inputs.items()}
    frozen: tuple[str, ...] = ()
    for (name, kind), is_wanted in zip(split_names(names), wanted, strict=True):
        if is_wanted:
            written[f"d_{name}"] = q.new_empty(given[name].shape, dtype=torch.float32)
        elif kind and given[name].is_floating_point():
            frozen += (name,)
    spec, scalars = spec_and_scalars(given, names, q.shape[-1], options, frozen)
    d_out = d_out.contiguous() if 0 in d_out.stride() else d_out
    given |= {"d_out": padded(d_out), "out": padded(out), "lse": lse, **written}
    if d_lse is not None:
        given["d_lse"] = d_lse
    try:
        native.launch(spec, given, scalars)
    except ValueError as error:
        raise _reworded(error, q, k, tensors, layout) from None
    if key and (remember := replay.recorder(key, arguments, maker, list(written))):
        remember(spec, given, scalars)
    for name, tensor in inputs.items():
        written[f"d_{name}"] = _unpadded(written[f"d_{name}"], tensor, tensor.shape[-1], layout)
    return list(written.values())


def _gradient_of(tensor: Tensor, sums: Tensor) -> Tensor:
    """From a launch's float32 sums, which may have padded rows or an axis for a single number."""
    if sums.shape != tensor.shape:
        part = sums[..., : tensor.shape[-1]] if tensor.dim() else sums[0]
        return tensor.new_empty(tensor.shape).copy_(part)
    return sums.to(tensor.dtype)


def _fake_gradients(*arguments: Any) -> list[Tensor]:
    wanted, q, k, v, tensors, _, layout = arguments[4:11]
    learnt = itertools.compress(tensors, wanted)
    found = [_like(t, t.shape[-1], layout) for t in (q, k, v)]
    return found + [t.new_empty(t.shape) for t in learnt]


@define_op(
    "attention_backward",
    fake=_fake_gradients,
    schema=f"(Tensor d_out, Tensor? d_lse, Tensor out, Tensor lse, bool[] wanted, {SCHEMA}) "
    "-> Tensor[]",
)
def backward_op(
    d_out: Tensor,
    d_lse: Tensor | None,
    out: Tensor,
    lse: Tensor,
    wanted: Sequence[bool],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensors: Sequence[Tensor],
    names: str,
    *rest: Any,
) -> list[Tensor]:
    """The gradients of q, k and v, and then of those `tensors` that are `wanted`."""
    options, arguments = Options(*rest), (q, k, v, *tensors, d_out, d_lse, out, lse)
    key = _key(arguments, names, options, tuple(wanted), is_deterministic(options))
    if prepared := replay.find(key):
        found = replay.run(prepared, arguments)
    else:
        found = _launch_backward(arguments, names, options, wanted, key)
    learnt = itertools.compress(tensors, wanted)
    return found[:3] + [_gradient_of(*pair) for pair in zip(learnt, found[3:], strict=True)]
