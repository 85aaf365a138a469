"""The symbolic tensors that a trace is replayed on, with PyTorch's types and indexing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from lanewise._trace.dtypes import (
    UnsupportedError,
    category,
    convert,
    convert_number,
    is_narrow,
    rounded,
)
from lanewise._trace.text import Expr, literal

Index = tuple[Expr, ...]
# Asking for a size ties the trace to it, so each is asked for only when it matters.
Size = Callable[[], int]


class Value(NamedTuple):
    """A tensor, as a function from an index to the expression of that element."""

    dtype: torch.dtype
    shape: tuple[Size, ...]
    at: Callable[[Index], Expr]


class Number(NamedTuple):
    """A Python number. `fixed` ties the trace to its value; `expr` need not."""

    kind: type
    expr: Callable[[], Expr]
    fixed: Callable[[], Any]

    @property
    def dtype(self) -> torch.dtype:
        if self.kind is float:
            return torch.get_default_dtype()
        return torch.bool if self.kind is bool else torch.int64


def point(dtype: torch.dtype, expr: Expr) -> Value:
    return Value(dtype, (), lambda _: expr)


def constant(value: float) -> Number:
    return Number(type(value), lambda: literal(value), lambda: value)


def size_of(count: int) -> Size:
    return lambda: count


def plain(argument: Any) -> Any:
    """The Python value of an argument such as an axis or a shape."""
    if isinstance(argument, Value):
        raise UnsupportedError("it needs a Python number where it got a tensor")
    if isinstance(argument, Number):
        return argument.fixed()
    if isinstance(argument, tuple | list):
        return tuple(plain(item) for item in argument)
    return argument


def tensor(operand: object) -> Value:
    if isinstance(operand, Number):
        return cast(operand, operand.dtype)
    if not isinstance(operand, Value):
        raise UnsupportedError("an operand is neither a tensor nor a number")
    return operand


def promote(*operands: Value | Number) -> torch.dtype:
    """PyTorch's rule: points outrank numbers, and are outranked, within a category."""
    ranks = [
        (category(x.dtype), 0 if isinstance(x, Number) else 1 + bool(x.shape)) for x in operands
    ]
    best = [x.dtype for x, rank in zip(operands, ranks, strict=True) if rank == max(ranks)]
    return functools.reduce(torch.promote_types, best)


def cast(operand: object, dtype: torch.dtype) -> Value:
    """As promotion converts an operand."""
    if isinstance(operand, Number):
        return point(dtype, convert_number(operand.expr(), operand.kind, dtype))
    value = tensor(operand)
    if value.dtype == dtype:
        return value
    return elementwise(dtype, lambda x: convert(x, value.dtype, dtype), value)


def written_cast(operand: object, dtype: torch.dtype) -> Value:
    """A cast that the mod asks for. It rounds, where promotion may leave a float in float32."""
    if isinstance(operand, Value) and is_narrow(dtype) and operand.dtype not in (dtype, torch.bool):
        return elementwise(dtype, lambda x: rounded(x, dtype), cast(operand, torch.float32))
    return cast(operand, dtype)


def elementwise(dtype: torch.dtype, build: Callable[..., Expr], *values: Value) -> Value:
    """Applies `build` to the elements of `values`, which broadcast. Each is built only once."""
    shaped = [value for value in values if value.shape]
    if not shaped:
        return point(dtype, build(*(value.at(()) for value in values)))
    shape = shaped[0].shape
    broadcasts = len(shaped) > 1
    if broadcasts:
        sizes = torch.broadcast_shapes(*([size() for size in v.shape] for v in shaped))  # type: ignore[no-untyped-call,unused-ignore]
        shape = tuple(map(size_of, sizes))

    def index_into(value: Value, at: Index) -> Index:
        pairs = zip(value.shape, at[len(at) - len(value.shape) :], strict=True)
        return tuple(literal(0) if broadcasts and size() == 1 else index for size, index in pairs)

    @functools.cache
    def element(at: Index) -> Expr:
        return build(*[value.at(index_into(value, at)) for value in values])

    return Value(dtype, shape, element)


def _sliced(size: Size, part: slice) -> tuple[Size, Callable[[Expr], Expr]]:
    if part == slice(None):
        return size, lambda index: index
    kept = range(size())[slice(*plain((part.start, part.stop, part.step)))]
    count = len(kept)
    inside = f"{kept.start} + {kept.step} * where({{0}} < 0, {{0}} + {count}, {{0}})"
    # An index outside the slice must be outside the tensor too, for a launch to refuse it.
    form = f"where({-count} <= {{0}} < {count}, {inside}, {size()})"

    def mapping(index: Expr) -> Expr:
        if isinstance(index.value, int) and -count <= index.value < count:
            return literal(kept[index.value])
        return Expr(form, index)

    return size_of(count), mapping


def getitem(value: Value, key: object) -> Value:
    """Indexes by integers, slices, None and an ellipsis."""
    items: list[Any] = list(key) if type(key) is tuple else [key]
    spare = len(value.shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0:
        raise UnsupportedError(f"too many indices for a tensor of {len(value.shape)} dimensions")
    gap = next((i for i, item in enumerate(items) if item is ...), len(items))
    items[gap : gap + 1] = [slice(None)] * spare

    sizes = iter(value.shape)
    shape: list[Size] = []
    # For each axis of `value`: its index, or the new axis that gives it and how.
    axes: list[Expr | tuple[int, Callable[[Expr], Expr]]] = []
    for item in items:
        if item is None:
            shape.append(size_of(1))
        elif isinstance(item, slice):
            size, mapping = _sliced(next(sizes), item)
            axes.append((len(shape), mapping))
            shape.append(size)
        else:
            index = tensor(item)
            if index.shape or category(index.dtype) != 1 or index.dtype == torch.uint8:
                raise UnsupportedError("an index must be one signed integer")
            next(sizes)
            axes.append(index.at(()))

    def element(at: Index) -> Expr:
        return value.at(tuple(a if isinstance(a, Expr) else a[1](at[a[0]]) for a in axes))

    return Value(value.dtype, tuple(shape), element)


def axis_of(dim: object, rank: int) -> int:
    axis: int = plain(dim)
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise UnsupportedError(f"dimension {axis} is out of range")
    return axis % max(rank, 1)


def fold(parts: Sequence[Value], join: Callable[[Value, Value], Value]) -> Value:
    """Joins as a balanced tree, which keeps a sum accurate and its calls shallow."""
    if len(parts) == 1:
        return parts[0]
    return join(fold(parts[: len(parts) // 2], join), fold(parts[len(parts) // 2 :], join))
