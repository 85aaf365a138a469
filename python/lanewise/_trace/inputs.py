"""Lists what mods may read, afresh at every call. `trial` shows that they read nothing else.

The list follows names, not instructions, so it is the same in every version of Python.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from _lanewise import native
from lanewise._torch.private import MODULE_STORES
from lanewise._trace.rules import RULES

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
_serials = itertools.count()


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@functools.lru_cache(maxsize=1024)
def _names_of(code: CodeType) -> tuple[int, tuple[str, ...]] | None:
    """A number that no other code ever has, and the names of its globals and attributes.

    None if it has a name such as `__dict__`, which leads to what is not named.
    """
    names = tuple(dict.fromkeys(_names_in(code)))
    return None if any(name.startswith("__") for name in names) else (next(_serials), names)


def _stored(owner: Any, names: tuple[str, ...]) -> dict[str, object]:
    """Those of the attributes that are stored. One that is computed may differ at each read."""
    kind = type(owner)
    if not names or kind.__getattribute__ not in _PLAIN_LOOKUPS or not kind.__dictoffset__:
        return {}
    own = owner.__dict__
    found = {}
    if issubclass(kind, torch.nn.Module) and kind.__getattr__ is torch.nn.Module.__getattr__:
        for store in MODULE_STORES:
            found.update(own.get(store, ()))
    found.update(own)
    inherited: dict[str, object] = {}
    for base in kind.__mro__[-2::-1]:
        if not (members := vars(base)).keys().isdisjoint(names):
            inherited |= {name: members[name] for name in names if name in members}
    for name, member in inherited.items():
        if hasattr(type(member), "__get__"):
            found.pop(name, None)
        elif name not in own:
            found[name] = member
    return found


native.bind_rules(
    SimpleNamespace(
        names_of=_names_of,
        stored=_stored,
        pure=_PURE,
        function=FunctionType,
        partial=functools.partial,
        size=torch.Size,
        dtype=torch.dtype,
        device=torch.device,
    )
)
inputs_of = native.mod_inputs
