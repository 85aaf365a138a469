"""PyTorch's operations, written in the mod language."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from lanewise._trace import formulas
from lanewise._trace.dtypes import UnsupportedError, category, convert, is_narrow, stored, wrap
from lanewise._trace.text import Expr, decisive, derived_as, twofold
from lanewise._trace.values import (
    Number,
    Value,
    axis_of,
    cast,
    constant,
    elementwise,
    fold,
    getitem,
    plain,
    point,
    promote,
    size_of,
    tensor,
    written_cast,
)

Operand = Value | Number
Rule = Callable[..., Value]
# An element's format string, or a function that builds it.
Form = str | Callable[..., Expr]

# A reduction is written out, and a mod's size is limited.
_MAX_REDUCED = 256


def _build(form: Form, *elements: Expr) -> Expr:
    return Expr(form, *elements) if isinstance(form, str) else form(*elements)


def _apply(form: Form, dtype: torch.dtype, *values: Value) -> Value:
    """An operation whose result is surely a value of `dtype`."""
    return elementwise(dtype, functools.partial(_build, form), *values)


def _compute(form: Form, dtype: torch.dtype, *values: Value) -> Value:
    """One whose result may have to wrap or be rounded."""
    return elementwise(dtype, lambda *elements: stored(_build(form, *elements), dtype), *values)


def _deciding(form: str) -> Form:
    return lambda *elements: Expr(form, *map(decisive, elements))


def _kinked(plain: str, derivable: str) -> Form:
    """Two forms of one value, which have different derivatives at a kink."""
    return lambda *elements: derived_as(Expr(plain, *elements), Expr(derivable, *elements))


def _promoted(*operands: object) -> torch.dtype:
    known = [x for x in operands if isinstance(x, Operand)]
    if len(known) != len(operands):
        raise UnsupportedError("an operand is neither a tensor nor a number")
    return promote(*known)


def _floating(*operands: object) -> torch.dtype:
    dtype = _promoted(*operands)
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def _factor(x: object, dtype: torch.dtype) -> Value:
    """An operand of arithmetic, where a number is not rounded to 16 bits first."""
    return cast(x, torch.float32 if isinstance(x, Number) and is_narrow(dtype) else dtype)


def _typed(
    arity: int, bools: Form | None, ints: Form | None, floats: Form | None, *, grows: bool = False
) -> Rule:
    """An operation in its operands' promoted type, with a form for each type that it takes."""

    def rule(*operands: Operand) -> Value:
        if len(operands) != arity:
            raise UnsupportedError(f"it takes {arity} tensors or numbers")
        dtype = _promoted(*operands)
        form = (bools, ints, floats)[category(dtype)]
        if form is None:
            raise UnsupportedError(f"it does not take {dtype}")
        if grows:
            return _compute(form, dtype, *(_factor(x, dtype) for x in operands))
        return _apply(form, dtype, *(cast(x, dtype) for x in operands))

    return rule


def _compare(symbol: str) -> Rule:
    def rule(input: Operand, other: Operand) -> Value:
        dtype = _promoted(input, other)
        form = _deciding(f"({{0}} {symbol} {{1}})")
        return _apply(form, torch.bool, cast(input, dtype), cast(other, dtype))

    return rule


def _logical(form: str) -> Rule:
    return lambda input, other: _apply(
        form, torch.bool, cast(input, torch.bool), cast(other, torch.bool)
    )


def _test(form: str) -> Rule:
    return lambda input: _apply(_deciding(form), torch.bool, tensor(input))


def _real(form: Form, double: Form | None = None) -> Rule:
    """A function of one float, perhaps with another form for a float64."""

    def rule(input: Operand) -> Value:
        dtype = _floating(input)
        chosen = double if double and dtype == torch.float64 else form
        return _compute(chosen, dtype, cast(input, dtype))

    return rule


def _by_width(formula: Callable[..., Expr], **options: bool) -> Rule:
    return _real(*(functools.partial(formula, wide=wide, **options) for wide in (False, True)))


def _logarithm(form: str) -> Rule:
    return _real(functools.partial(formulas.through_double, form), form)


def _whole(form: str) -> Rule:
    return _typed(1, None, "{0}", _deciding(form))


def _shift(symbol: str) -> Form:
    return lambda x, n: Expr(f"({{0}} {symbol} {{1}})", x, formulas.count_of_shift(n))


_add = _typed(2, "({0} | {1})", "({0} + {1})", "({0} + {1})", grows=True)
_sub = _typed(2, None, "({0} - {1})", "({0} - {1})", grows=True)
_mul = _typed(2, "({0} & {1})", "({0} * {1})", "({0} * {1})", grows=True)
_trunc = _whole("where({0} < 0, ceil({0}), floor({0}))")
# The language's min and max drop a NaN, and PyTorch's keep it.
_GREATER = "where({0} < {1} or {1} != {1}, {1}, {0})"
_LESSER = "where({0} > {1} or {1} != {1}, {1}, {0})"
# At a tie a clamp gives the gradient to its input, and these two give each side half.
_at_least = _typed(2, "({0} | {1})", "max({0}, {1})", _GREATER)
_at_most = _typed(2, "({0} & {1})", "min({0}, {1})", _LESSER)
_SHARED = "where({0} != {0} or {1} != {1}, {0} + {1}, %s({0}, {1}))"
_maximum = _typed(2, "({0} | {1})", "max({0}, {1})", _kinked(_GREATER, _SHARED % "max"))
_minimum = _typed(2, "({0} & {1})", "min({0}, {1})", _kinked(_LESSER, _SHARED % "min"))
_RELU = _kinked("where({0} < 0, 0.0, {0})", "where({0} <= 0, 0.0, {0})")
_or = _logical("({0} | {1})")
_and = _logical("({0} & {1})")


def _scaled(rule: Rule) -> Rule:
    def scaled(input: Operand, other: Operand, *, alpha: Operand | None = None) -> Value:
        if alpha is None:
            return rule(input, other)
        dtype = _promoted(input, other)
        return rule(cast(input, dtype), cast(_mul(cast(other, dtype), alpha), dtype))

    return scaled


def _divide(input: Operand, other: Operand) -> Value:
    dtype = _floating(input, other)
    return _compute("({0} / {1})", dtype, _factor(input, dtype), _factor(other, dtype))


def _divide_number(input: Operand, other: Value) -> Value:
    """For `number / tensor`, PyTorch multiplies by the reciprocal."""
    dtype = _floating(input, other)

    def quotient(x: Expr, y: Expr) -> Expr:
        inverse = stored(Expr("(1 / {0})", y), dtype)
        return twofold(Expr("({0} / {1})", x, y), Expr("({0} * {1})", inverse, x))

    return _compute(quotient, dtype, _factor(input, dtype), cast(other, dtype))


def _divides_exactly(input: Operand, other: Operand) -> bool:
    """Whether an integer meets a power of two. Then the language's own `//` and `%` are right."""
    if input.dtype.is_floating_point or not isinstance(other, Number):
        return False
    value = other.expr().value
    return value is not None and 2**-16 <= value <= 2**15 and math.frexp(value)[0] == 0.5


def _quotient(ints: Form, input: Operand, other: Operand) -> Value:
    dtype = _promoted(input, other)
    if dtype == torch.bool:
        raise UnsupportedError(f"it does not take {dtype}")

    def quotient(x: Expr, y: Expr) -> Expr:  # Only the least integer over -1 wraps.
        return _build(ints, x, y) if y.value not in (None, -1) else wrap(_build(ints, x, y), dtype)

    return _apply(quotient, dtype, cast(input, dtype), cast(other, dtype))


def _floor_divide(input: Operand, other: Operand) -> Value:
    dtype = _promoted(input, other)
    if not dtype.is_floating_point:
        return _quotient("({0} // {1})", input, other)
    form = _deciding("({0} // {1})") if _divides_exactly(input, other) else formulas.floor_divide
    return _compute(form, dtype, _factor(input, dtype), _factor(other, dtype))


def _remainder(input: Operand, other: Operand) -> Value:
    dtype = _promoted(input, other)
    if not dtype.is_floating_point:
        return _typed(2, None, "({0} % {1})", None)(input, other)
    form = _deciding("({0} % {1})") if _divides_exactly(input, other) else formulas.remainder
    return _compute(form, dtype, cast(input, dtype), cast(other, dtype))


def _div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return _divide(input, other)
    if rounding_mode == "floor":
        return _floor_divide(input, other)
    if rounding_mode != "trunc":
        raise UnsupportedError(f"unknown rounding_mode {rounding_mode!r}")
    if _promoted(input, other).is_floating_point:
        return _trunc(_divide(input, other))
    return _quotient(formulas.truncated_quotient, input, other)


def _pow(input: Operand, exponent: Operand) -> Value:
    dtype, by_number = _promoted(input, exponent), isinstance(exponent, Number)
    if dtype.is_floating_point:
        form = functools.partial(formulas.power, wide=dtype == torch.float64, by_number=by_number)
        return _compute(form, dtype, cast(input, dtype), _factor(exponent, dtype))
    operands = cast(input, dtype), exponent if by_number else cast(exponent, dtype)
    whole = (cast(x, torch.int64) for x in operands)
    return cast(_apply(formulas.integer_power, torch.int64, *whole), dtype)


def _sign(input: Value) -> Value:
    def sign(x: Expr) -> Expr:
        whole = Expr("(({0} > 0) - ({0} < 0))", decisive(x))
        return convert(whole, torch.int8, input.dtype) if input.dtype.is_floating_point else whole

    return input if input.dtype == torch.bool else _apply(sign, input.dtype, input)


def _invert(input: Value) -> Value:
    return _typed(1, "(~{0})", "(~{0})", None, grows=not input.dtype.is_signed)(input)


def _where(condition: Value, input: Operand, other: Operand) -> Value:
    if condition.dtype != torch.bool:
        raise UnsupportedError(f"the condition must be a bool, not {condition.dtype}")
    dtype = _promoted(input, other)
    sides = cast(input, dtype), cast(other, dtype)
    return _apply("where({0}, {1}, {2})", dtype, tensor(condition), *sides)


def _clamp(input: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    dtype = _promoted(input, *(bound for bound in (min, max) if bound is not None))
    value = cast(input, dtype)
    raised = value if min is None else _at_least(value, cast(min, dtype))
    return raised if max is None else _at_most(raised, cast(max, dtype))


def _gelu(input: Value, approximate: str = "none") -> Value:
    return _by_width(formulas.gelu, by_tanh=approximate == "tanh")(input)


def _softplus(input: Value, beta: Operand | None = None, threshold: Operand | None = None) -> Value:
    dtype = _floating(input)
    inner = torch.float32 if is_narrow(dtype) else dtype
    x = cast(input, inner) if beta is None else _mul(cast(input, inner), cast(beta, inner))
    if threshold is None:
        y = _real("softplus({0})")(x)
    else:
        form = "where({0} > {1}, {0}, {2})"
        y = _apply(form, inner, x, cast(threshold, inner), _by_width(formulas.softplus)(x))
    return cast(y if beta is None else _divide(y, cast(beta, inner)), dtype)


def _log_sigmoid(x: Expr, *, wide: bool) -> Expr:
    return Expr("(-{0})", formulas.softplus(Expr("(-{0})", x), wide=wide))


def _leaky_relu(input: Value, negative_slope: Operand) -> Value:
    dtype = _floating(input)
    form = _kinked("where({0} < 0, {0} * {1}, {0})", "where({0} <= 0, {0} * {1}, {0})")
    return _compute(form, dtype, cast(input, dtype), _factor(negative_slope, dtype))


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


def _summand(input: Value) -> Value:
    """Floats of 16 bits are summed in float32, and integers in int64."""
    if not input.dtype.is_floating_point:
        return cast(input, torch.int64)
    return cast(input, torch.float32) if is_narrow(input.dtype) else input


_total = _reduction(_add, _summand)


def _sum(input: Value, dim: object = None, keepdim: object = False) -> Value:
    total = _total(input, dim, keepdim)
    return cast(total, input.dtype) if input.dtype.is_floating_point else total


def _mean(input: Value, dim: object = None, keepdim: object = False) -> Value:
    total = _total(input, dim, keepdim)
    before, after = (math.prod(size() for size in x.shape) for x in (input, total))
    return cast(_divide(total, constant(before // after)), _floating(input))


def _dot(input: Value, other: Value) -> Value:
    if len(input.shape) != 1 or len(other.shape) != 1 or input.shape[0]() != other.shape[0]():
        raise UnsupportedError("it takes two vectors of one length")
    return cast(_total(_mul(_summand(input), _summand(other))), promote(input, other))


def _selection(join: Rule) -> Rule:
    """A reduction that picks an element. Those that tie share its gradient evenly."""
    reduce = _reduction(join)

    def either(picked: Expr, mean: Expr) -> Expr:
        choice = derived_as(picked, mean)
        choice.exact = picked  # The mean may differ in its last bit.
        return choice

    def rule(input: Value, dim: object = None, keepdim: object = False) -> Value:
        picked = reduce(input, dim, keepdim)
        if not picked.dtype.is_floating_point:
            return picked
        ties = _apply("({0} == {1})", torch.bool, input, reduce(input, dim, True))
        total = _total(_where(ties, input, constant(0)), dim, keepdim)
        return _apply(either, picked.dtype, picked, _divide(total, _total(ties, dim, keepdim)))

    return rule


def _extreme(join: Rule, selection: Rule) -> Rule:
    def rule(input: Value, other: object = None) -> Value:
        if other is not None and not isinstance(other, Value):
            raise UnsupportedError("use amax or amin to reduce a dimension")
        return selection(input) if other is None else join(input, other)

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


def _detach(input: Value) -> Value:
    if not input.dtype.is_floating_point:
        return input
    form = functools.partial(formulas.detached, wide=input.dtype == torch.float64)
    return _apply(form, input.dtype, input)


def _full_like(
    input: Value, fill_value: Operand, *, dtype: torch.dtype | None = None, device: object = None
) -> Value:
    fill = _detach(written_cast(fill_value, dtype or input.dtype))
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
    if isinstance(value, Number) and not plain(is_mask):
        return cast(value, torch.float32)
    single = _squeeze(tensor(value))
    if single.shape:
        raise UnsupportedError("a mod must return one element")
    if plain(is_mask) and single.dtype != torch.bool:
        raise UnsupportedError(f"a mask_mod must return a bool, not {single.dtype}")
    return single if plain(is_mask) else cast(single, torch.float32)


def _argument(name: str) -> Value:
    return point(torch.float32 if name == "score" else torch.int64, Expr(name))


_FUNCTIONS = ("exp", "exp2", "tanh", "sqrt", "sin", "cos", "sigmoid")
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
    "rtruediv": _divide_number,
    "floor_divide floordiv": _floor_divide,
    "remainder mod": _remainder,
    "fmod": _typed(2, None, formulas.truncated_remainder, formulas.fmod),
    "pow": _pow,
    "square": lambda input: _pow(input, constant(2)),
    "neg negative": _typed(1, None, "(-{0})", "(-{0})", grows=True),
    "abs absolute": _typed(1, None, "abs({0})", "abs({0})", grows=True),
    "sign sgn": _sign,
    "pos positive clone contiguous": tensor,
    "detach": _detach,
    "lt less": _compare("<"),
    "le less_equal": _compare("<="),
    "gt greater": _compare(">"),
    "ge greater_equal": _compare(">="),
    "eq": _compare("=="),
    "ne not_equal": _compare("!="),
    "and bitwise_and": _typed(2, "({0} & {1})", "({0} & {1})", None),
    "or bitwise_or": _typed(2, "({0} | {1})", "({0} | {1})", None),
    "xor bitwise_xor": _typed(2, "({0} ^ {1})", "({0} ^ {1})", None),
    "invert bitwise_not": _invert,
    "lshift bitwise_left_shift": _typed(2, None, _shift("<<"), None, grows=True),
    "rshift bitwise_right_shift": _typed(2, None, _shift(">>"), None),
    "logical_and": _and,
    "logical_or": _or,
    "logical_xor": _logical("({0} ^ {1})"),
    "logical_not": lambda input: _invert(cast(input, torch.bool)),
    "isnan": _test("({0} != {0})"),
    "isinf": _test("(abs({0}) == inf)"),
    "isfinite": _test("(abs({0}) < inf)"),
    "where": _where,
    "masked_fill": lambda input, mask, value: _where(mask, cast(value, input.dtype), input),
    "maximum": _maximum,
    "minimum": _minimum,
    "max": _extreme(_maximum, _selection(_at_least)),
    "min": _extreme(_minimum, _selection(_at_most)),
    "clamp clip": _clamp,
    "clamp_min": lambda input, min: _at_least(input, min),
    "clamp_max": lambda input, max: _at_most(input, max),
    "floor": _whole("floor({0})"),
    "ceil": _whole("ceil({0})"),
    "trunc fix": _trunc,
    "round": _whole(_EVEN),
    **{name: _real(f"{name}({{0}})") for name in _FUNCTIONS},
    "rsqrt": _real(formulas.rsqrt),
    "reciprocal": _real("(1 / {0})"),
    "log": _logarithm("log({0})"),
    "log2": _logarithm("log2({0})"),
    "log10": _by_width(formulas.log10),
    "log1p": _by_width(formulas.log1p),
    "expm1": _by_width(formulas.expm1),
    "tan": _real("(sin({0}) / cos({0}))"),
    "erf": _by_width(formulas.erf),
    "gelu": _gelu,
    "softplus": _softplus,
    "log_sigmoid": _by_width(_log_sigmoid),
    "silu": _pure(_real("silu({0})")),
    "relu": _pure(_typed(1, None, "max({0}, 0)", _RELU)),
    "leaky_relu": _pure(_leaky_relu),
    "sum": _sum,
    "mean": _mean,
    "any": _reduction(_or, lambda x: cast(x, torch.bool)),
    "all": _reduction(_and, lambda x: cast(x, torch.bool)),
    "amax": _selection(_at_least),
    "amin": _selection(_at_most),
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
