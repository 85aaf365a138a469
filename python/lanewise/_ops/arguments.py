"""The caller's numbers in any form that they come in."""

import operator
from typing import Any, cast

import torch
from torch import Tensor

from lanewise._core.launch import Names
from lanewise._torch.calls import refuse_gradients

_LARGEST_FLOAT32 = torch.finfo(torch.float32).max


def _wrong(name: str, kind: str, value: object) -> TypeError:
    shape = getattr(value, "shape", ())
    shown = f"has shape {tuple(shape)}" if shape else f"is {value!r}"
    return TypeError(f"{name} must be {kind}; it {shown}")


def integer(name: str, value: Any) -> int:
    """An int, a NumPy integer or an integer tensor of one element, as an int."""
    if type(value) is int or isinstance(value, torch.SymInt):
        return cast("int", value)
    try:
        return operator.index(value)
    except TypeError:
        raise _wrong(name, "an integer", value) from None


def real(name: str, value: Any) -> float:
    """A Python or NumPy number, or a tensor of one element, as a float."""
    if type(value) is float or isinstance(value, torch.SymFloat):
        return cast("float", value)
    if isinstance(value, Tensor):
        refuse_gradients(value)
        value = value.detach()
    if isinstance(value, (str, bytes)):
        raise _wrong(name, "a number", value)
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise _wrong(name, "a number", value) from None


def finite(name: str, value: Any) -> float:
    """`real`, for a number that a kernel takes as a finite float32, such as a scale."""
    number = real(name, value)
    if not abs(number) <= _LARGEST_FLOAT32:
        raise ValueError(f"{name} must be finite as a float32; it is {number}")
    return number


def flag(name: str, value: Any) -> bool:
    """A bool, or None or a number in its place, as a bool."""
    if type(value) is bool:
        return value
    if isinstance(value, (str, bytes)):
        raise _wrong(name, "True or False", value)
    try:
        return bool(value)
    except (ValueError, RuntimeError):
        raise _wrong(name, "True or False", value) from None


def rate(name: str, value: Any) -> float:
    number = real(name, value)
    if not 0 <= number <= 1:
        raise ValueError(f"{name} must be from 0 to 1; it is {number}")
    return number


# What PyTorch's attention functions call the tensors and keys of a spec.
TORCH_NAMES = Names(
    q="query",
    k="key",
    v="value",
    dtype="query's dtype",
    head_dim="the padded head dim of query and key",
    v_head_dim="the padded head dim of value",
)
