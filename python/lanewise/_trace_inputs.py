"""Decides when a mod need not be called again, because it could only do what it did before.

That takes two proofs. `Inputs` lists all that the mod's code can reach, afresh at every call. And
`Watch` sees, in one recording, that the mod never looked at a tensor's elements.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lanewise._trace import traced_in
from lanewise._trace_code import TENSOR_ATTRIBUTES, reads_of
from lanewise._trace_ops import RULES

# Beyond this, listing the inputs could cost more than the recording that it saves.
_MAX_OBJECTS = 48
_MAX_ITEMS = 16
_ATOMS = frozenset([int, bool, str, type(None), torch.dtype, torch.device])
_TENSORS = frozenset([Tensor, torch.nn.Parameter])
_VALUES = _ATOMS | _TENSORS | {float, tuple, list, torch.Size}
_PURE = {
    id(function): function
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


class OpaqueError(Exception):
    """A mod reaches something whose effect on it cannot be told without calling it."""


def _attribute(owner: Any, name: str) -> object:
    """A stored attribute. One that is computed may differ each time that it is read."""
    kind = type(owner)
    if kind is ModuleType:
        return owner.__dict__[name]
    if kind.__getattribute__ not in _PLAIN_LOOKUPS:
        raise OpaqueError
    stored = owner.__dict__
    for base in kind.__mro__:
        if name in base.__dict__:
            if hasattr(base.__dict__[name], "__get__"):
                raise OpaqueError
            return stored.get(name, base.__dict__[name])
    if name not in stored and kind.__getattr__ is torch.nn.Module.__getattr__:
        return stored["_parameters" if name in stored["_parameters"] else "_buffers"][name]
    return stored[name]


class Inputs:
    """What some mods can read: tensors, and a key of everything but their elements."""

    __slots__ = ("_places", "key", "tensors")

    def __init__(self, mods: Sequence[object]) -> None:
        self.key: list[object] = []
        self.tensors: list[Tensor] = []
        self._places: dict[int, int] = {}
        try:
            for mod in mods:
                if mod is None:
                    self.key.append(None)
                else:
                    self._add(mod)
        except (KeyError, AttributeError, ValueError):  # An unset name, attribute or cell.
            raise OpaqueError from None

    def _add(self, value: Any) -> None:
        kind, key = type(value), self.key
        if kind in _ATOMS:
            key += kind, value
            return
        if kind is float:
            key += kind, value or repr(value)  # The two zeros are equal, but act differently.
            return
        identity, places = id(value), self._places
        if identity in _PURE:
            key += BuiltinFunctionType, identity
        elif identity in places:
            key.append(places[identity])
        elif len(places) == _MAX_OBJECTS:
            raise OpaqueError
        else:
            places[identity] = len(places)
            if kind in _TENSORS:
                if value.is_nested:
                    raise OpaqueError
                key += value.dtype, value.shape
                self.tensors.append(value)
            elif kind is FunctionType:
                self._add_function(value)
            elif kind is functools.partial:
                key.append(kind)
                for part in (value.func, value.args, value.keywords):
                    self._add(part)
            else:
                self._add_items(value)
                return
            if value.__dict__ and not TENSOR_ATTRIBUTES.isdisjoint(value.__dict__):
                raise OpaqueError

    def _add_items(self, items: Any) -> None:
        kind = type(items)
        if kind not in (tuple, list, dict, torch.Size) or len(items) > _MAX_ITEMS:
            raise OpaqueError
        self.key += kind, len(items)
        for item in (*items, *items.values()) if kind is dict else items:
            self._add(item)

    def _add_function(self, function: Any) -> None:
        reads = reads_of(function.__code__)
        if reads is None:
            raise OpaqueError
        self.key.append(reads)
        for root, attributes in reads.paths:
            if type(root) is int:
                value = function.__closure__[root].cell_contents
            elif root in function.__globals__:
                value = function.__globals__[root]
            else:
                value = function.__builtins__[root]
            for position, name in enumerate(attributes):
                if type(value) in _VALUES:
                    if not TENSOR_ATTRIBUTES.issuperset(attributes[position:]):
                        raise OpaqueError
                    self.key.append((position,))
                    break
                value = _attribute(value, name)
            self._add(value)
        if function.__defaults__ or function.__kwdefaults__:
            self.key.append(FunctionType)
            self._add(function.__defaults__)
            self._add(function.__kwdefaults__)
        self.key.append(...)


# What a key of `Inputs` settles.
_SETTLED = (
    *(getattr(Tensor, name).__get__ for name in ("dtype", "shape", "ndim")),
    *(Tensor.dim, Tensor.size, Tensor.__len__, Tensor.is_complex, torch.promote_types),
)


class Watch(TorchFunctionMode):  # type: ignore[misc]
    """Notices an operation that PyTorch runs, where the others are only recorded."""

    computed = False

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
            self.computed = True
        return func(*args, **kwargs)
