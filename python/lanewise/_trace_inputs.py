"""Decides when a mod need not be called again, because it could only do what it did before.

That takes two proofs. `inputs_of` lists all that the mod's code can reach, afresh at every call.
And `watch` sees, in one recording, that the mod never looked at a tensor's elements.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from _lanewise import native
from lanewise._trace import traced_in
from lanewise._trace_code import TENSOR_ATTRIBUTES, reads_of
from lanewise._trace_ops import RULES

_R = TypeVar("_R")
# A key of everything that some mods can read but their tensors' elements, and those tensors.
Inputs = tuple[bytes, list[Tensor]]

_PURE = {
    function: function
    for function in (
        *(abs, bool, float, int, len, max, min, pow, range, round, sum),
        *(getattr(home, name, None) for home in (torch, torch.nn.functional) for name in RULES),
        *vars(math).values(),
    )
    if isinstance(function, BuiltinFunctionType | FunctionType | type)
    and function.__name__[0] != "_"
}
_PLAIN_LOOKUPS: tuple[object, ...] = tuple(
    kind.__getattribute__ for kind in (object, ModuleType, SimpleNamespace)
)


def _attribute(owner: Any, name: str) -> object:
    """A stored attribute. One that is computed may differ each time that it is read."""
    kind = type(owner)
    if kind.__getattribute__ not in _PLAIN_LOOKUPS:
        raise AttributeError(name)
    stored = owner.__dict__
    for base in kind.__mro__:
        if name in base.__dict__:
            if hasattr(base.__dict__[name], "__get__"):
                raise AttributeError(name)
            return stored.get(name, base.__dict__[name])
    if name not in stored and kind.__getattr__ is torch.nn.Module.__getattr__:
        return stored["_parameters" if name in stored["_parameters"] else "_buffers"][name]
    return stored[name]


native.bind_rules(
    SimpleNamespace(
        reads_of=reads_of,
        attribute=_attribute,
        pure=_PURE,
        tensor_attributes=TENSOR_ATTRIBUTES,
        function=FunctionType,
        partial=functools.partial,
        size=torch.Size,
        dtype=torch.dtype,
        device=torch.device,
    )
)
inputs_of = native.mod_inputs

# What a key of `Inputs` settles.
_SETTLED = (
    *(getattr(Tensor, name).__get__ for name in ("dtype", "shape", "ndim")),
    *(Tensor.dim, Tensor.size, Tensor.__len__, Tensor.is_complex, torch.promote_types),
)


class _ComputesError(Exception):
    pass


class _Watch(TorchFunctionMode):  # type: ignore[misc]
    """Stops at an operation that PyTorch would run, where the others are only recorded."""

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        operands = (*args, *kwargs.values())
        settled = func in _SETTLED and sum(isinstance(x, Tensor) for x in operands) <= 1
        if not settled and next(traced_in(operands), None) is None:
            raise _ComputesError
        return func(*args, **kwargs)


def watch(record: Callable[[], _R]) -> _R | None:
    """What `record` returns, or None if it fails or would have PyTorch compute something.

    It runs on a thread of its own, to which the mode belongs. Python cannot install and remove one
    on the caller's thread so that a KeyboardInterrupt at any point leaves none behind. Nor can
    `threading` start a thread so: it may be left holding one of its locks.
    """
    results: list[_R] = []
    running = _thread.allocate_lock()
    running.acquire()

    def run() -> None:
        try:
            with contextlib.suppress(Exception), _Watch():
                results.append(record())
        finally:
            running.release()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # There is no thread to be had, or Python is shutting down.
        return None
    running.acquire()
    return results[0] if results else None
