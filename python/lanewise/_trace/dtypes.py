"""PyTorch's dtypes on the mod language's types.

An integer of any width is an int that lies in its dtype's range. A float64 is a double, and every
other float a float32, which for a 16-bit dtype may hold more bits than the dtype does.
"""

from __future__ import annotations

import math
import struct

import torch

from lanewise._trace.text import (
    FLOAT32_OVERFLOW,
    Expr,
    decisive,
    derived_as,
    double_literal,
    literal,
    twofold,
)

# For each 16-bit float: the bits that float32 has more, its least normal and its step below that.
_NARROW = {torch.float16: (13, 2.0**-14, 2.0**-24), torch.bfloat16: (16, 2.0**-126, 2.0**-133)}


class UnsupportedError(Exception):
    """Says why an operation cannot be expressed; the caller adds its name and place."""


def category(dtype: torch.dtype) -> int:
    """0 for bool, 1 for integers and 2 for floats."""
    return 2 if dtype.is_floating_point else int(dtype != torch.bool)


def is_narrow(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point and dtype.itemsize < 4)


def _range(dtype: torch.dtype) -> range:
    if dtype == torch.bool:
        return range(2)
    span = 1 << 8 * dtype.itemsize
    return range(-span // 2, span // 2) if dtype.is_signed else range(span)


def wrap(expr: Expr, dtype: torch.dtype) -> Expr:
    """A 64-bit result as a narrower integer type holds it."""
    if category(dtype) != 1 or dtype.itemsize == 8:
        return expr
    held = _range(dtype)
    if expr.value is not None:
        return literal(held[(int(expr.value) - held.start) % len(held)])
    if dtype.is_signed:
        return Expr(f"((({{0}} + {held.stop}) & {len(held) - 1}) - {held.stop})", expr)
    return Expr(f"({{0}} & {len(held) - 1})", expr)


def _overflow(dtype: torch.dtype) -> float:
    """The least number that rounds to infinity."""
    largest: float = torch.finfo(dtype).max
    return (largest + 2.0 ** math.frexp(largest)[1]) / 2


def _round_number(value: float, dtype: torch.dtype) -> float:
    """By way of float32, as PyTorch does."""
    if abs(value) < FLOAT32_OVERFLOW:
        value = struct.unpack("f", struct.pack("f", value))[0]
    if not abs(value) < _overflow(dtype):
        return value * math.inf
    dropped, _, least = _NARROW[dtype]
    step = max(2.0 ** (math.frexp(value)[1] - 24 + dropped), least)
    return math.copysign(round(value / step) * step, value)


def rounded(x: Expr, dtype: torch.dtype) -> Expr:
    """To nearest even. Each product is exact, so a fused multiply-add changes nothing."""
    if not is_narrow(dtype) or x.value == 0:
        return x
    if dtype not in _NARROW:
        raise UnsupportedError(f"mods cannot round to {dtype}; work in float32")
    if x.value is not None:
        return literal(_round_number(x.value, dtype))
    dropped, normal, step = _NARROW[dtype]
    # Veltkamp's splitting, with a large value scaled down so that it cannot overflow.
    large = Expr("(abs({0}) > 1)", x)
    y = Expr(f"where({{1}}, {{0}} * {2.0**-32}, {{0}})", x, large)
    high = Expr("({0} - ({0} - {1}))", Expr(f"({{0}} * {2.0**dropped} + {{0}})", y), y)
    split = Expr(f"where({{1}}, {{0}} * {2.0**32}, {{0}})", high, large)
    shift = 1.5 * 2**23 * step  # Float32's step around this number is `step`.
    tiny = Expr(f"where(abs({{0}}) <= {step / 2}, {{0}} * 0.0, {{0}} + {shift} - {shift})", x)
    limit = _overflow(dtype)
    form = f"where(abs({{0}}) < {normal}, {{1}}, where(abs({{0}}) < {limit}, {{2}}, {{3}}))"
    # A cast's derivative is 1, where it gives 0 or an infinity too.
    sloping = Expr(f"({{0}} + {shift} - {shift})", x)
    huge = derived_as(Expr("({0} * inf)", x), Expr("({0} + where({0} < 0, -inf, inf))", x))
    return Expr(form, x, derived_as(tiny, sloping), split, huge)


def stored(expr: Expr, dtype: torch.dtype) -> Expr:
    """The result of arithmetic in `dtype`. A 16-bit float is rounded only where that can tell."""
    return twofold(expr, rounded(expr, dtype)) if is_narrow(dtype) else wrap(expr, dtype)


def _to_float(expr: Expr, source: torch.dtype, *, wide: bool) -> Expr:
    if source.is_floating_point and wide == (source == torch.float64):
        return expr
    if source == torch.uint64:  # It is held as the signed integer of the same bits.
        expr = Expr(f"(double({{0}} >> 11 & {2**53 - 1}) * 2048 + ({{0}} & 2047))", expr)
    if not wide:
        small = expr.value is not None and not source.is_floating_point and abs(expr.value) < 2**24
        return literal(float(expr.value or 0)) if small else Expr("float({0})", expr)
    # A bare literal or scalar would bring all its digits.
    bare = source.is_floating_point and not expr.operands
    return Expr("double(float({0}))" if bare else "double({0})", expr)


def convert(expr: Expr, source: torch.dtype, target: torch.dtype) -> Expr:
    """As promotion converts an element."""
    if target.is_complex:
        raise UnsupportedError("mods have no complex numbers")
    if source == target:
        return expr
    if target == torch.bool:
        if isinstance(expr.value, int):  # As and_masks and or_masks start.
            return literal(expr.value != 0)
        return Expr("({0} != 0)", decisive(expr))
    if target.is_floating_point:
        real = _to_float(expr, source, wide=target == torch.float64)
        fits = source == torch.bool or (category(source) == 1 and source.itemsize == 1)
        return real if fits and target in _NARROW else stored(real, target)
    if source.is_floating_point:
        return wrap(Expr("int({0})", decisive(expr)), target)
    if source == torch.bool:
        return Expr("int({0})", expr)
    held, room = _range(source), _range(target)
    is_position = expr.form in ("b", "h", "q", "kv") and target == torch.int32
    fits = is_position or (room.start <= held.start and held.stop <= room.stop)
    return expr if fits else wrap(expr, target)


def convert_number(expr: Expr, kind: type, target: torch.dtype) -> Expr:
    """A Python number of type `kind` as an element, with nothing rounded on the way."""
    source = {bool: torch.bool, int: torch.int64, float: torch.float64}[kind]
    if not target.is_floating_point or target == torch.float64:
        if kind is float:
            expr = Expr("double({0})", expr) if expr.value is None else double_literal(expr.value)
        return convert(expr, source, target)
    return rounded(expr if kind is float else convert(expr, source, torch.float32), target)
