"""Shows that mods depend on nothing but their key, so that they need not be called again.

Copies of them are run in a world that holds only what the key lists. Whatever else they reach
for is not there, and an operation on a tensor's elements is stopped.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import CellType, FrameType, FunctionType
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lanewise._trace.inputs import inputs_of
from lanewise._trace.tape import traced_in

_R = TypeVar("_R")

# What a key of `Inputs` settles.
_SETTLED = (
    *(getattr(Tensor, name).__get__ for name in ("dtype", "shape", "ndim")),
    *(Tensor.dim, Tensor.size, Tensor.__len__, Tensor.is_complex, torch.promote_types),
)


def _refuse(*_: object) -> NoReturn:
    raise TypeError("the key does not settle this")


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
            _refuse()
        return func(*args, **kwargs)


class _Holder:
    """Stands for an object of no known type. All that works is to read its listed attributes."""

    __bool__ = __eq__ = __hash__ = __repr__ = __setattr__ = __delattr__ = _refuse


class _World:
    """Copies of what some mods can reach."""

    def __init__(self, reads: list[tuple[object, dict[str, object]]]) -> None:
        self.escaped = False
        self._builtins = {"__import__": self._import}
        self._copies: dict[int, Any] = {}
        self._named: dict[int, dict[str, object]] = {}
        for owner, named in reads:
            self._named.setdefault(id(owner), {}).update(named)

    def _import(self, *args: Any) -> object:
        """Only a library's C code, which asks with an empty list, gets its module."""
        self.escaped = True
        return __import__(*args) if args[3] == [] else _refuse()

    def trace(self, frame: FrameType, event: str, _: object) -> Any:
        """Notes an exception in a copy, which may catch it and go another way than its original."""
        self.escaped |= event == "exception"
        return self.trace if frame.f_builtins is self._builtins else None

    def copy(self, value: Any) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = self._new(value)
        return self._copies[id(value)]

    def _new(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._named:
            return self._function(value) if kind is FunctionType else self._holder(value)
        if kind is functools.partial:
            return kind(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if kind is dict:
            return {self.copy(key): self.copy(item) for key, item in value.items()}
        return kind(map(self.copy, value)) if kind is tuple or kind is list else value

    def _holder(self, value: object) -> _Holder:
        holder = self._copies[id(value)] = _Holder()
        vars(holder).update(self._new(self._named[id(value)]))
        return holder

    def _function(self, value: FunctionType) -> FunctionType:
        originals = value.__closure__ or ()
        scope, cells = {"__builtins__": self._builtins}, tuple(CellType() for _ in originals)
        function = self._copies[id(value)] = FunctionType(value.__code__, scope, closure=cells)
        scope.update(self._new(self._named[id(value)]))
        for cell, original in zip(cells, originals, strict=True):
            cell.cell_contents = self.copy(original.cell_contents)
        function.__defaults__ = self.copy(value.__defaults__)
        function.__kwdefaults__ = self.copy(value.__kwdefaults__)
        return function


def try_copies(record: Callable[[Any], _R], mods: tuple[object, ...], key: bytes) -> _R | None:
    """What `record` returns for copies of the mods, or None if they need more than `key` settles.

    It runs on a thread of its own, to which the mode belongs. Python cannot install and remove one
    on the caller's thread so that a KeyboardInterrupt at any point leaves none behind. Nor can
    `threading` start a thread so: it may be left holding one of its locks.
    """
    reads: list[tuple[object, dict[str, object]]] = []
    inputs = inputs_of(mods, reads)
    if inputs is None or inputs[0] != key:  # The mods have changed what they read.
        return None
    results: list[_R] = []
    running = _thread.allocate_lock()
    running.acquire()

    def run() -> None:
        try:
            with contextlib.suppress(Exception), _Watch():
                world = _World(reads)
                copies = world.copy(mods)
                sys.settrace(world.trace)
                result = record(copies)
                if not world.escaped:
                    results.append(result)
        finally:
            sys.settrace(None)
            running.release()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # There is no thread to be had, or Python is shutting down.
        return None
    running.acquire()
    return results[0] if results else None
