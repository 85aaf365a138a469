"""The caller's numbers in any form that they come in, and errors in the caller's words."""

import operator
import re
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor

from lanewise._core import launch, refuse_gradients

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


class Names:
    """What a function calls the tensors, scalars and keys of its spec, for the sake of errors.

    For example, `Names(q="query", head_dim="the last size of query").launch(spec, tensors)`.
    """

    # A message quotes a name, or has it before 's, or starts with it as a key of the spec.
    _MENTION = re.compile(r"^spec: (\w+): |(?:^tensor |^scalar |')'?(\w+)'(?!s)|(\w+)(?='s\b)")

    def __init__(self, **names: str) -> None:
        self._names = names

    def _rename(self, mention: re.Match[str]) -> str:
        key, quoted, owner = mention.groups()
        name = key or quoted or owner
        return self._names.get(name, name) + (" " if key else "")

    def reword(self, error: ValueError) -> ValueError:
        return ValueError(self._MENTION.sub(self._rename, str(error)).removeprefix("spec: "))

    def launch(
        self,
        spec: str,
        tensors: Mapping[str, Tensor | None],
        scalars: Mapping[str, int | float] | None = None,
    ) -> None:
        try:
            launch(spec, tensors, scalars or {})
        except ValueError as error:
            raise self.reword(error) from None
