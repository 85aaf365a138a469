"""The tensors that mods capture: the form that a launch takes, and their names in errors."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType, MethodType, ModuleType

import torch
from torch import Tensor

from lanewise._torch.private import MODULE_STORES

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_READABLE = frozenset([torch.bool, *_INTEGERS, *_FLOATS])
_MAX_RANK = 5
_MAX_SEARCHED = 10_000


class CapturedError(ValueError):
    """Is raised where the functions are not at hand; `named` then finds the variable."""

    def __init__(self, tensor: Tensor, cause: str) -> None:
        super().__init__(f"a captured tensor {cause}")
        self.tensor, self.cause = tensor, cause

    def named(self, functions: Sequence[object]) -> ValueError:
        name = _name_of(self.tensor, functions)
        return ValueError(f"captured tensor '{name}' {self.cause}" if name else str(self))


def readable(tensor: Tensor, device: torch.device) -> Tensor:
    """A captured tensor in a form that a mod can load from."""
    rank, given = tensor.dim(), tensor
    if rank and tensor.device != device:
        raise CapturedError(given, f"is on {tensor.device}, but query is on {device}")
    if rank > _MAX_RANK:
        raise CapturedError(given, f"has {rank} dimensions; a mod can read up to {_MAX_RANK}")
    if tensor.dtype not in _READABLE:
        try:
            tensor = tensor.float() if tensor.is_floating_point() else tensor.long()
        except (RuntimeError, NotImplementedError):
            raise CapturedError(given, f"is {given.dtype}, which a mod cannot read") from None
    if tensor.is_neg():  # Its memory holds the opposite of its values.
        tensor = tensor.resolve_neg()
    if rank:
        return tensor
    if tensor.is_cpu and device.type != "cpu":  # A fill needs no synchronisation; a copy does.
        return torch.full((1,), tensor.item(), dtype=tensor.dtype, device=device)
    return tensor.to(device).unsqueeze(0)


def _variables(function: FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # It is not set yet.
            continue
    arguments = code.co_varnames[: code.co_argcount]
    yield from zip(reversed(arguments), reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    scope = function.__globals__
    yield from ((name, scope[name]) for name in code.co_names if name in scope)


def _parts(name: str, value: object) -> Iterable[tuple[str, object]]:
    """What a mod can reach through `value`, each with the way to write it."""
    if isinstance(value, FunctionType):
        return _variables(value)
    if isinstance(value, MethodType):
        return [("self", value.__self__), ("", value.__func__)]
    if isinstance(value, functools.partial):
        given = ((f"args[{i}]", item) for i, item in enumerate(value.args))
        return [("", value.func), *value.keywords.items(), *given]
    if isinstance(value, dict):
        return ((f"{name}[{key!r}]", item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return ((f"{name}[{i}]", item) for i, item in enumerate(value))
    if isinstance(value, ModuleType | type | Tensor):
        return ()
    stored = dict(getattr(value, "__dict__", {}))
    if isinstance(value, torch.nn.Module):
        stored = {key: item for at in MODULE_STORES for key, item in stored[at].items()} | stored
    return ((f"{name or 'self'}.{key}", item) for key, item in stored.items())


def _name_of(tensor: Tensor, functions: Sequence[object]) -> str | None:
    """The shortest way to the tensor. One that a mod computes has none."""
    pending = deque(("", function) for function in functions)
    seen: dict[int, object] = {}
    while pending and len(seen) < _MAX_SEARCHED:
        name, value = pending.popleft()
        if value is tensor:
            return name
        if id(value) not in seen:
            seen[id(value)] = value
            pending.extend(_parts(name, value))
    return None
