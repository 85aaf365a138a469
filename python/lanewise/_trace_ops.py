"""PyTorch's operations, written in the mod language."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from lanewise._trace_text import Expr, literal
from lanewise._trace_values import (
    Number,
    UnsupportedError,
    Value,
    axis_of,
    cast,
    category,
    constant,
    elementwise,
    fold,
    getitem,
    plain,
    point,
    promote,
    size_of,
    tensor,
    wrap,
    written_cast,
)

Operand = Value | Number
Rule = Callable[..., Value]

# A reduction is written out, and a mod holds 4,096 operations and operands.
_MAX_REDUCED = 256


def _apply(form: str, dtype: torch.dtype, *values: Value) -> Value:
    return elementwise(dtype, functools.partial(Expr, form), *values)


def _typed(bools: str | None, ints: str | None, floats: str | None, *, wraps: bool = False) -> Rule:
    """An operation in its operands' promoted type, with a form for each type that it takes."""
    arity = 2 if "{1}" in f"{bools}{ints}{floats}" else 1

    def rule(*operands: Operand) -> Value:
        if len(operands) != arity or not all(isinstance(x, Operand) for x in operands):
            raise UnsupportedError(f"it takes {arity} tensors or numbers")
        dtype = promote(*operands)
        form = (bools, ints, floats)[category(dtype)]
        if form is None:
            raise UnsupportedError(f"it does not take {dtype}")
        value = _apply(form, dtype, *(_operand(x, dtype) for x in operands))
        return elementwise(dtype, lambda x: wrap(x, dtype), value) if wraps else value

    return rule


def _operand(x: Operand, dtype: torch.dtype) -> Value:
    # An integer number is left whole, where a wrap would hide a literal from the compiler.
    whole = isinstance(x, Number) and category(x.dtype) == category(dtype)
    return tensor(x) if whole else cast(x, dtype)


def _compare(symbol: str) -> Rule:
    return lambda input, other: _apply(
        f"({{0}} {symbol} {{1}})", torch.bool, tensor(input), tensor(other)
    )


def _in(dtype: torch.dtype, form: str, result: torch.dtype | None = None) -> Rule:
    """An operation whose operands are first converted to `dtype`."""
    arity = 2 if "{1}" in form else 1

    def rule(*operands: Operand) -> Value:
        if len(operands) != arity:
            raise UnsupportedError(f"it takes {arity} tensors or numbers")
        return _apply(form, result or dtype, *(cast(x, dtype) for x in operands))

    return rule


def _real(form: str) -> Rule:
    return _in(torch.float32, form)


_TRUNCATED = "where(({0} < 0) != ({1} < 0), -(abs({0}) // abs({1})), abs({0}) // abs({1}))"
_add = _typed("({0} | {1})", "({0} + {1})", "({0} + {1})", wraps=True)
_sub = _typed(None, "({0} - {1})", "({0} - {1})", wraps=True)
_mul = _typed("({0} & {1})", "({0} * {1})", "({0} * {1})", wraps=True)
_divide = _real("({0} / {1})")
_floor_divide = _typed(None, "({0} // {1})", "({0} // {1})")
_trunc = _typed(None, "{0}", "where({0} < 0, ceil({0}), floor({0}))")
# The language's min and max drop a NaN, and PyTorch's keep it.
_maximum = _typed("({0} | {1})", "max({0}, {1})", "where({0} < {1} or {1} != {1}, {1}, {0})")
_minimum = _typed("({0} & {1})", "min({0}, {1})", "where({0} > {1} or {1} != {1}, {1}, {0})")
_or = _in(torch.bool, "({0} | {1})")
_and = _in(torch.bool, "({0} & {1})")


def _scaled(rule: Rule) -> Rule:
    return lambda input, other, *, alpha=None: rule(
        input, other if alpha is None else _mul(other, alpha)
    )


def _div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return _divide(input, other)
    if rounding_mode == "floor":
        return _floor_divide(input, other)
    if rounding_mode != "trunc":
        raise UnsupportedError(f"unknown rounding_mode {rounding_mode!r}")
    if promote(input, other).is_floating_point:
        return _trunc(_divide(input, other))
    return _typed(None, _TRUNCATED, None)(input, other)


def _fmod(input: Operand, other: Operand) -> Value:
    return _sub(input, _mul(_div(input, other, rounding_mode="trunc"), other))


def _pow(input: Operand, exponent: Operand) -> Value:
    dtype = promote(input, exponent)
    if dtype.is_floating_point:
        return _apply("({0} ** {1})", dtype, cast(input, dtype), tensor(exponent))
    base = cast(input, torch.int64)
    if isinstance(exponent, Number) and exponent.expr().form.isdigit():
        return cast(_apply("({0} ** {1})", torch.int64, base, tensor(exponent)), dtype)

    # The language's ** gives a float here, so square and multiply. Only a base of 0 or ±1 has a
    # power from the 64th on that fits, or a negative one that is not 0.
    def power(x: Expr, n: Expr) -> Expr:
        product, square = literal(1), x
        for bit in range(6):
            product = Expr(
                f"({{0}} * where(({{1}} & {1 << bit}) != 0, {{2}}, 1))", product, n, square
            )
            square = Expr("({0} * {0})", square)
        return Expr("where(({2} >> 6) == 0 or abs({1}) == 1, {0}, 0)", product, x, n)

    return cast(elementwise(torch.int64, power, base, cast(exponent, torch.int64)), dtype)


def _where(condition: Value, input: Operand, other: Operand) -> Value:
    if condition.dtype != torch.bool:
        raise UnsupportedError(f"the condition must be a bool, not {condition.dtype}")
    dtype = promote(input, other)
    sides = (_operand(x, dtype) for x in (input, other))
    return _apply("where({0}, {1}, {2})", dtype, tensor(condition), *sides)


def _clamp(input: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    raised = input if min is None else _maximum(input, min)
    return raised if max is None else _minimum(raised, max)


def _erf(input: Operand) -> Value:
    # Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
    x = cast(input, torch.float32)
    t = _real("(1 / (1 + 0.3275911 * abs({0})))")(x)
    series = "{0} * (-0.284496736 + {0} * (1.421413741 + {0} * (-1.453152027 + {0} * 1.061405429)))"
    size = _real(f"(1 - {{0}} * (0.254829592 + {series}) * exp(-{{1}} * {{1}}))")(t, x)
    return _real("where({1} < 0, -{0}, {0})")(size, x)


def _gelu(input: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        step = _real("tanh(0.7978845608 * ({0} + 0.044715 * {0} ** 3))")(input)
    else:
        step = _erf(_mul(input, constant(math.sqrt(0.5))))
    return _real("(0.5 * {0} * (1 + {1}))")(input, step)


def _softplus(input: Value, beta: Operand | None = None, threshold: Operand | None = None) -> Value:
    x = input if beta is None else _mul(input, beta)
    y = _real("softplus({0})")(x)
    if threshold is not None:
        y = _where(_compare(">")(x, threshold), x, y)
    return y if beta is None else _divide(y, beta)


def _pure(rule: Rule) -> Rule:
    """A function of torch.nn.functional, which passes on `inplace` even when it is off."""

    def checked(*args: Any, inplace: Number | None = None, **kwargs: Any) -> Value:
        if plain(inplace):
            raise UnsupportedError("inplace=True is not supported")
        return rule(*args, **kwargs)

    return checked


def _reduction(join: Rule, start: Callable[[Value], Value] = tensor) -> Rule:
    def rule(input: Value, dim: object = None, keepdim: object = False) -> Value:
        value, rank, dims = start(input), len(input.shape), plain(dim)
        if not isinstance(dims, tuple):
            dims = () if dims is None else (dims,)
        axes = {axis_of(d, rank) for d in dims} if dims and rank else set(range(rank))
        count = math.prod(value.shape[axis]() for axis in axes)
        if not 0 < count <= _MAX_REDUCED:
            raise UnsupportedError(f"a mod can reduce 1 to {_MAX_REDUCED} elements, not {count}")
        kept = (None,) if plain(keepdim) else ()
        for axis in sorted(axes, reverse=True):
            before = (slice(None),) * axis
            keys = [(*before, constant(i), *kept) for i in range(value.shape[axis]())]
            value = fold([getitem(value, key) for key in keys], join)
        return value

    return rule


_sum = _reduction(_add, lambda x: x if x.dtype.is_floating_point else cast(x, torch.int64))


def _mean(input: Value, dim: object = None, keepdim: object = False) -> Value:
    total = _sum(input, dim, keepdim)
    before, after = (math.prod(size() for size in x.shape) for x in (input, total))
    return _divide(total, constant(before // after))


def _dot(input: Value, other: Value) -> Value:
    if len(input.shape) != 1 or len(other.shape) != 1 or input.shape[0]() != other.shape[0]():
        raise UnsupportedError("it takes two vectors of one length")
    product = _mul(input, other)
    return cast(_sum(product), product.dtype)


def _extreme(join: Rule) -> Rule:
    def rule(input: Value, other: object = None) -> Value:
        if other is not None and not isinstance(other, Value):
            raise UnsupportedError("use amax or amin to reduce a dimension")
        return _reduction(join)(input) if other is None else join(input, other)

    return rule


def _unsqueeze(input: Value, dim: object) -> Value:
    return getitem(input, (*[slice(None)] * axis_of(dim, len(input.shape) + 1), None))


def _squeeze(input: Value, dim: object = None) -> Value:
    rank = len(input.shape)
    axes = range(rank) if dim is None else [axis_of(dim, rank)]
    drop = [axis in axes and size() == 1 for axis, size in enumerate(input.shape)]
    return getitem(input, tuple(constant(0) if dropped else slice(None) for dropped in drop))


def _to(
    input: Value, *args: object, dtype: torch.dtype | None = None, device: object = None
) -> Value:
    for argument in args:
        if isinstance(argument, Value):
            dtype = argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
    return written_cast(input, dtype or input.dtype)


def _full_like(
    input: Value, fill_value: Operand, *, dtype: torch.dtype | None = None, device: object = None
) -> Value:
    fill = written_cast(fill_value, dtype or input.dtype)
    return Value(fill.dtype, input.shape, lambda _: fill.at(()))


def _new_full(input: Value, size: object, fill_value: Operand, **kwargs: Any) -> Value:
    sizes = plain(size)
    shape = tuple(map(size_of, sizes if isinstance(sizes, tuple) else (sizes,)))
    return _full_like(input._replace(shape=shape), fill_value, **kwargs)


def _assign(target: Value, result: Value) -> Value:
    """Ends an in-place operation, which keeps its target's type."""
    if target.shape or result.shape:
        raise UnsupportedError("only a single element can change in place")
    if category(result.dtype) > category(target.dtype):
        raise UnsupportedError(f"a {result.dtype} result cannot be stored in {target.dtype}")
    return cast(result, target.dtype)


def _result(value: Operand, is_mask: object) -> Value:
    single = _squeeze(tensor(value))
    if single.shape:
        raise UnsupportedError("a mod must return one element")
    if plain(is_mask) and single.dtype != torch.bool:
        raise UnsupportedError(f"a mask_mod must return a bool, not {single.dtype}")
    return single if plain(is_mask) else cast(single, torch.float32)


def _argument(name: str) -> Value:
    return point(torch.float32 if name == "score" else torch.int64, Expr(name))


_FUNCTIONS = ("exp", "exp2", "log", "log2", "tanh", "sqrt", "rsqrt", "sin", "cos", "sigmoid")
_CASTS = {
    "bool": torch.bool,
    "byte": torch.uint8,
    "char": torch.int8,
    "short": torch.int16,
    "int": torch.int32,
    "long": torch.int64,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "float": torch.float32,
    "double": torch.float64,
}
_EVEN = (
    "where({0} - floor({0}) == 0.5, 2 * floor({0} / 2 + 0.5), "
    "floor({0}) + ({0} - floor({0}) > 0.5))"
)
_EXPM1 = "where(abs({0}) < 0.03, {0} * (1 + {0} * (0.5 + {0} * (1 / 6 + {0} / 24))), exp({0}) - 1)"
_LOG1P = "where(abs({0}) < 0.03, {0} * (1 - {0} * (0.5 - {0} * (1 / 3 - {0} / 4))), log(1 + {0}))"

# Each key lists the names of one operation. Those in angle brackets are the tracer's own.
_RULES: dict[str, Rule] = {
    "<argument>": _argument,
    "<assign>": _assign,
    "<return>": _result,
    "getitem": getitem,
    "add": _scaled(_add),
    "sub subtract": _scaled(_sub),
    "mul multiply": _mul,
    "div divide true_divide truediv": _div,
    "floor_divide floordiv": _floor_divide,
    "remainder mod": _typed(None, "({0} % {1})", "({0} % {1})"),
    "fmod": _fmod,
    "pow": _pow,
    "square": lambda input: _mul(input, input),
    "neg negative": _typed(None, "(-{0})", "(-{0})", wraps=True),
    "abs absolute": _typed(None, "abs({0})", "abs({0})", wraps=True),
    "sign sgn": _typed("{0}", "(({0} > 0) - ({0} < 0))", "float(({0} > 0) - ({0} < 0))"),
    "pos positive clone detach contiguous": tensor,
    "lt less": _compare("<"),
    "le less_equal": _compare("<="),
    "gt greater": _compare(">"),
    "ge greater_equal": _compare(">="),
    "eq": _compare("=="),
    "ne not_equal": _compare("!="),
    "and bitwise_and": _typed("({0} & {1})", "({0} & {1})", None, wraps=True),
    "or bitwise_or": _typed("({0} | {1})", "({0} | {1})", None, wraps=True),
    "xor bitwise_xor": _typed("({0} ^ {1})", "({0} ^ {1})", None, wraps=True),
    "invert bitwise_not": _typed("(~{0})", "(~{0})", None, wraps=True),
    "lshift bitwise_left_shift": _typed(None, "({0} << {1})", None, wraps=True),
    "rshift bitwise_right_shift": _typed(None, "({0} >> {1})", None),
    "logical_and": _and,
    "logical_or": _or,
    "logical_xor": _in(torch.bool, "({0} ^ {1})"),
    "logical_not": _in(torch.bool, "(~{0})"),
    "isnan": _in(torch.float32, "({0} != {0})", torch.bool),
    "isinf": _in(torch.float32, "(abs({0}) == inf)", torch.bool),
    "isfinite": _in(torch.float32, "(abs({0}) < inf)", torch.bool),
    "where": _where,
    "masked_fill": lambda input, mask, value: _where(mask, cast(value, input.dtype), input),
    "maximum": _maximum,
    "minimum": _minimum,
    "max": _extreme(_maximum),
    "min": _extreme(_minimum),
    "clamp clip": _clamp,
    "clamp_min": lambda input, min: _maximum(input, min),
    "clamp_max": lambda input, max: _minimum(input, max),
    "floor": _typed(None, "{0}", "floor({0})"),
    "ceil": _typed(None, "{0}", "ceil({0})"),
    "trunc fix": _trunc,
    "round": _typed(None, "{0}", _EVEN),
    **{name: _real(f"{name}({{0}})") for name in _FUNCTIONS},
    "reciprocal": _real("(1 / {0})"),
    "log10": _real("(log({0}) * 0.4342944819)"),
    "log1p": _real(_LOG1P),
    "expm1": _real(_EXPM1),
    "tan": _real("(sin({0}) / cos({0}))"),
    "erf": _erf,
    "gelu": _gelu,
    "softplus": _softplus,
    "log_sigmoid": _real("(-softplus(-{0}))"),
    "silu": _pure(_real("silu({0})")),
    "relu": _pure(_typed(None, "max({0}, 0)", "where({0} < 0, 0.0, {0})")),
    "leaky_relu": _pure(
        lambda input, negative_slope: _real("where({0} < 0, {0} * {1}, {0})")(input, negative_slope)
    ),
    "sum": _sum,
    "mean": _mean,
    "any": _reduction(_or, lambda x: cast(x, torch.bool)),
    "all": _reduction(_and, lambda x: cast(x, torch.bool)),
    "amax": _reduction(_maximum),
    "amin": _reduction(_minimum),
    "dot matmul": _dot,
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    "to type type_as": _to,
    **{name: functools.partial(written_cast, dtype=dtype) for name, dtype in _CASTS.items()},
    "full_like": _full_like,
    "zeros_like": functools.partial(_full_like, fill_value=constant(0)),
    "ones_like": functools.partial(_full_like, fill_value=constant(1)),
    "new_full": _new_full,
    "new_zeros": functools.partial(_new_full, fill_value=constant(0)),
    "new_ones": functools.partial(_new_full, fill_value=constant(1)),
    "new_tensor": lambda input, data, **kwargs: _new_full(input, (), data, **kwargs),
}
RULES = {name: rule for names, rule in _RULES.items() for name in names.split()}
