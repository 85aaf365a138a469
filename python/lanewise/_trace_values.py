"""The symbolic tensors that a trace is replayed on, with PyTorch's types and indexing."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from lanewise._trace_text import Expr, literal

Index = tuple[Expr, ...]
# Asking for a size ties the trace to it, so each is asked for only when it matters.
Size = Callable[[], int]


class UnsupportedError(Exception):
    """Says why an operation cannot be expressed; the caller adds its name and place."""


class Value(NamedTuple):
    """A tensor, as a function from an index to the expression of that element."""

    dtype: torch.dtype
    shape: tuple[Size, ...]
    at: Callable[[Index], Expr]


class Number(NamedTuple):
    """A Python number. `fixed` ties the trace to its value; `expr` need not."""

    dtype: torch.dtype
    expr: Callable[[], Expr]
    fixed: Callable[[], Any]


def point(dtype: torch.dtype, expr: Expr) -> Value:
    return Value(dtype, (), lambda _: expr)


def constant(value: float) -> Number:
    return Number(number_dtype(type(value)), lambda: literal(value), lambda: value)


def number_dtype(kind: type) -> torch.dtype:
    return {bool: torch.bool, int: torch.int64, float: torch.float32}[kind]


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
        return point(operand.dtype, operand.expr())
    if not isinstance(operand, Value):
        raise UnsupportedError("an operand is neither a tensor nor a number")
    return operand


def category(dtype: torch.dtype) -> int:
    """0 for bool, 1 for integers and 2 for floats: the mod language's three types."""
    return 2 if dtype.is_floating_point else int(dtype != torch.bool)


def promote(*operands: Value | Number) -> torch.dtype:
    """PyTorch's rule: points outrank numbers, and are outranked, within a category."""
    ranks = [
        (category(x.dtype), 0 if isinstance(x, Number) else 1 + bool(x.shape)) for x in operands
    ]
    best = [x.dtype for x, rank in zip(operands, ranks, strict=True) if rank == max(ranks)]
    return functools.reduce(torch.promote_types, best)


def wrap(expr: Expr, dtype: torch.dtype) -> Expr:
    """A 64-bit result as a narrower integer type holds it."""
    if category(dtype) != 1 or dtype.itemsize == 8:
        return expr
    span = 1 << 8 * dtype.itemsize
    if dtype.is_signed:
        return Expr(f"((({{0}} + {span // 2}) & {span - 1}) - {span // 2})", expr)
    return Expr(f"({{0}} & {span - 1})", expr)


def convert(expr: Expr, source: torch.dtype, target: torch.dtype) -> Expr:
    if target.is_complex:
        raise UnsupportedError("mods have no complex numbers")
    if target == torch.bool and expr.form in ("0", "1"):  # As and_masks and or_masks start.
        return literal(expr.form == "1")
    if category(source) != category(target):
        expr = Expr(("({0} != 0)", "int({0})", "float({0})")[category(target)], expr)
    if category(target) != 1 or torch.promote_types(source, target) == target:
        return expr
    if expr.form in ("b", "h", "q", "kv") and target == torch.int32:
        return expr
    return wrap(expr, target)


def cast(operand: object, dtype: torch.dtype) -> Value:
    value = tensor(operand)
    return Value(dtype, value.shape, lambda at: convert(value.at(at), value.dtype, dtype))


# For each 16-bit float: the bits that float32 has more, its least normal and its step below that.
_NARROW = {torch.float16: (13, 2.0**-14, 2.0**-24), torch.bfloat16: (16, 2.0**-126, 2.0**-133)}


def _round_float(x: Expr, dtype: torch.dtype) -> Expr:
    """To nearest even. Each product is exact, so a fused multiply-add changes nothing."""
    dropped, normal, step = _NARROW[dtype]
    # Veltkamp's splitting, with a large value scaled down so that it cannot overflow.
    large = Expr("(abs({0}) > 1)", x)
    y = Expr(f"where({{1}}, {{0}} * {2.0**-32}, {{0}})", x, large)
    high = Expr("({0} - ({0} - {1}))", Expr(f"({{0}} * {2.0**dropped} + {{0}})", y), y)
    split = Expr(f"where({{1}}, {{0}} * {2.0**32}, {{0}})", high, large)
    shift = 1.5 * 2**23 * step  # Float32's step around this number is `step`.
    tiny = Expr(f"where(abs({{0}}) <= {step / 2}, {{0}} * 0.0, {{0}} + {shift} - {shift})", x)
    largest = torch.finfo(dtype).max
    limit = (largest + 2.0 ** math.frexp(largest)[1]) / 2
    form = f"where(abs({{0}}) < {normal}, {{1}}, where(abs({{0}}) < {limit}, {{2}}, {{0}} * inf))"
    return Expr(form, x, tiny, split)


def written_cast(operand: object, dtype: torch.dtype) -> Value:
    """A cast that the mod asks for. It rounds, where promotion leaves a float in float32."""
    source = tensor(operand)
    value = cast(source, dtype)
    if not dtype.is_floating_point or dtype.itemsize >= 4 or source.dtype in (dtype, torch.bool):
        return value
    if dtype not in _NARROW:
        raise UnsupportedError(f"mods cannot round to {dtype}")
    return elementwise(dtype, lambda x: _round_float(x, dtype), value)


def elementwise(dtype: torch.dtype, build: Callable[..., Expr], *values: Value) -> Value:
    """Applies `build` to the elements of `values`, which broadcast."""
    shaped = [value for value in values if value.shape]
    if not shaped:
        return point(dtype, build(*(value.at(()) for value in values)))
    if len(shaped) == 1:
        return Value(
            dtype, shaped[0].shape, lambda at: build(*(v.at(at if v.shape else ()) for v in values))
        )
    sizes = torch.broadcast_shapes(*([size() for size in v.shape] for v in shaped))  # type: ignore[no-untyped-call,unused-ignore]

    def element(value: Value, at: Index) -> Expr:
        pairs = zip(value.shape, at[len(at) - len(value.shape) :], strict=True)
        return value.at(tuple(literal(0) if size() == 1 else index for size, index in pairs))

    return Value(
        dtype, tuple(map(size_of, sizes)), lambda at: build(*(element(v, at) for v in values))
    )


def _sliced(size: Size, part: slice) -> tuple[Size, Callable[[Expr], Expr]]:
    if part == slice(None):
        return size, lambda index: index
    kept = range(size())[slice(*plain((part.start, part.stop, part.step)))]
    form = f"({kept.start} + {kept.step} * where({{0}} < 0, {{0}} + {len(kept)}, {{0}}))"
    return size_of(len(kept)), lambda index: Expr(form, index)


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
    """Joins as a balanced tree, since the language limits an expression's depth."""
    if len(parts) == 1:
        return parts[0]
    return join(fold(parts[: len(parts) // 2], join), fold(parts[len(parts) // 2 :], join))
