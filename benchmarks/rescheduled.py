"""Gives another schedule or target to a function of the package, whose signature takes neither."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any
from unittest import mock

import torch

import lanewise
from _lanewise import native
from lanewise._core import replay

from .workload import Call, RefusedError


def rescheduled(calls: Sequence[Call], make: Callable[[str], lanewise.Kernel]) -> list[Call]:
    """Watches the launch that each call makes, and returns calls that repeat it on a new kernel."""
    kernel = cache(make)

    def repeat(spec: str, arguments: dict[str, Any], out: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            kernel(spec)(**arguments)
        return out

    repeats: list[Call] = []
    for call in calls:
        replay.forget()
        with mock.patch.object(native, "launch", wraps=native.launch) as launch:
            out = call()
        if launch.call_count != 1:
            raise RefusedError(f"a call makes {launch.call_count} launches, not one")
        spec, tensors, scalars = launch.call_args.args
        repeats.append(partial(repeat, spec, {**tensors, **scalars}, out))
    try:
        repeats[0]()
    except ValueError as error:
        raise RefusedError(error) from error
    return repeats
