"""PyTorch's arithmetic on single elements, where the mod language has none or another."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from lanewise._trace.text import Expr, decisive, derived_as, double_literal, literal, twofold


def detached(x: Expr, *, wide: bool) -> Expr:
    """`floor` has no derivative, and scaled so it keeps every bit of all but the tiniest floats."""
    whole, scale = (2.0**52, 2.0**120) if wide else (2.0**23, 2.0**100)
    form = f"where(abs({{0}}) < {whole}, floor({{0}} * {scale}) * {1 / scale}, floor({{0}}))"
    return derived_as(x, Expr(form, x)) if x.value is None else x


def count_of_shift(n: Expr) -> Expr:
    """A negative count shifts everything out, where the language would take it for 0."""
    if n.value is not None:
        return n if n.value >= 0 else literal(64)
    return Expr("where({0} < 0, 64, {0})", n)


def _rounded_up(x: Expr, y: Expr) -> Expr:
    """Whether the quotient of two integers is greater toward zero than rounded down."""
    return Expr("({0} % {1} != 0 and ({0} < 0) != ({1} < 0))", x, y)


def truncated_quotient(x: Expr, y: Expr) -> Expr:
    return Expr("({0} // {1} + {2})", x, y, _rounded_up(x, y))


def truncated_remainder(x: Expr, y: Expr) -> Expr:
    return Expr("({0} % {1} - where({2}, {1}, 0))", x, y, _rounded_up(x, y))


def integer_power(x: Expr, n: Expr) -> Expr:
    if n.value is not None and n.value >= 0:
        return Expr("({0} ** {1})", x, n)
    # The language's ** gives a float here, so square and multiply. Only a base of 0 or ±1 has a
    # power from the 64th on that fits, or a negative one that is not 0.
    product, square = literal(1), x
    for bit in range(6):
        product = Expr(f"({{0}} * where(({{1}} & {1 << bit}) != 0, {{2}}, 1))", product, n, square)
        square = Expr("({0} * {0})", square)
    return Expr("where(({2} >> 6) == 0 or abs({1}) == 1, {0}, 0)", product, x, n)


def fmod(x: Expr, y: Expr) -> Expr:
    return Expr("fmod({0}, {1})", decisive(x), decisive(y))


def _falls_short(rest: Expr, y: Expr) -> Expr:
    return Expr("({0} != 0 and ({0} < 0) != ({1} < 0))", rest, y)


def remainder(x: Expr, y: Expr) -> Expr:
    rest, y = fmod(x, y), decisive(y)
    return Expr("where({2}, {0} + {1}, {0})", rest, y, _falls_short(rest, y))


def floor_divide(x: Expr, y: Expr) -> Expr:
    """As in Python. `floor(x / y)` is too large where the division rounds up to a whole number."""
    rest, x, y = fmod(x, y), decisive(x), decisive(y)
    near = Expr("(({0} - {2}) / {1} - {3})", x, y, rest, _falls_short(rest, y))
    whole = Expr("({1} + ({0} - {1} > 0.5))", near, Expr("floor({0})", near))
    quotient = Expr("({0} / {1})", x, y)
    return Expr("where({0} == 0, {1}, where({2} == 0, {1} * 0.0, {3}))", y, quotient, near, whole)


def through_double(function: str, x: Expr) -> Expr:
    """A float32 function that must be exact at ordinary points, as `log2(8)` is."""
    quick = Expr(function, x)
    return twofold(quick, Expr("float({0})", Expr(function, Expr("double(float({0}))", x))))


def rsqrt(x: Expr) -> Expr:
    return twofold(Expr("rsqrt({0})", x), Expr("(1 / sqrt({0}))", x))


# The Python numbers that PyTorch raises to without its general routine. 0, 1 and -1 need no entry.
_SPECIAL_POWERS = {
    0.5: "sqrt({0})",
    -0.5: "(1 / sqrt({0}))",
    2: "({0} * {0})",
    3: "({0} * {0} * {0})",
    -2: "(1 / ({0} * {0}))",
}


def power(x: Expr, y: Expr, *, wide: bool, by_number: bool) -> Expr:
    if by_number and y.value == -0.5:
        return rsqrt(x)
    if by_number and y.value is not None and y.value in _SPECIAL_POWERS:
        return Expr(_SPECIAL_POWERS[y.value], x)
    quick = Expr("({0} ** {1})", x, y)
    exact = quick if wide else Expr("float(double(float({0})) ** float({1}))", x, y)
    if by_number and y.value is None:
        for number, form in _SPECIAL_POWERS.items():
            exact = Expr(f"where({{0}} == {number}, {{1}}, {{2}})", y, Expr(form, x), exact)
    return twofold(quick, exact)


def log10(x: Expr, *, wide: bool) -> Expr:
    form = f"(log({{0}}) * {1 / math.log(10)})"
    if not wide:
        return through_double(form, x)
    quick = Expr(form, x)
    whole = Expr("floor({0} + 0.5)", quick)
    return twofold(quick, Expr("where(10 ** {2} == {0}, {2}, {1})", x, quick, whole))


def log1p(x: Expr, *, wide: bool) -> Expr:
    if wide:  # What the sum rounds away, over the sum, is what its logarithm lacks.
        form = "(log({1}) + where(abs({0}) < 1, ({0} - ({1} - 1)) / {1}, 0))"
        return Expr(form, x, Expr("(1 + {0})", x))
    series = "{0} * (1 - {0} * (0.5 - {0} * (1 / 3 - {0} / 4)))"
    return Expr(f"where(abs({{0}}) < 0.03, {series}, log(1 + {{0}}))", x)


def expm1(x: Expr, *, wide: bool) -> Expr:
    if wide:
        form = "where(abs({0}) < 1, 2 * {1} / (1 - {1}), exp({0}) - 1)"
        return Expr(form, x, Expr("tanh({0} * 0.5)", x))
    series = "{0} * (1 + {0} * (0.5 + {0} * (1 / 6 + {0} / 24)))"
    return Expr(f"where(abs({{0}}) < 0.03, {series}, exp({{0}}) - 1)", x)


def softplus(x: Expr, *, wide: bool) -> Expr:
    """With no threshold. The language's has one at 20, which only a double can tell."""
    if not wide:
        return Expr("softplus({0})", x)
    return Expr("(max({0}, 0) + softplus(-abs({0})))", x)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The coefficients rise from the constant term."""
    total = double_literal(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = Expr("({0} * {1} + {2})", total, x, literal(coefficient))
    return total


@functools.cache
def _erfc_terms() -> list[float]:
    """Chebyshev's series of erfc(x) · exp(x²) in 9.6 / (x + 2) - 2.2, for x from 1 to 6."""
    count = 20
    angles = [math.pi * (node + 0.5) / count for node in range(count)]
    points = [9.6 / (math.cos(angle) + 2.2) - 2 for angle in angles]
    values = [math.erfc(x) * math.exp(x * x) for x in points]
    return [
        math.fsum(y * math.cos(k * angle) for y, angle in zip(values, angles, strict=True))
        * (2 if k else 1)
        / count
        for k in range(count)
    ]


def _erf_of_double(x: Expr) -> Expr:
    taylor = [
        2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(18)
    ]
    near = Expr("({0} * {1})", x, _polynomial(Expr("({0} * {0})", x), taylor))
    # From 6 on, the result is 1.
    twice = Expr("(19.2 / (min(abs({0}), 6) + 2) - 4.4)", x)
    later = last = double_literal(0.0)
    for term in reversed(_erfc_terms()):
        earlier = later
        later, last = last, Expr("({0} * {1} - {2} + {3})", twice, last, earlier, literal(term))
    far = Expr("(1 - exp(-{0} * {0}) * ({2} - {1} * 0.5 * {3}))", x, twice, last, later)
    return Expr("where(abs({0}) < 1, {1}, where({0} < 0, -{2}, {2}))", x, near, far)


def erf(x: Expr, *, wide: bool) -> Expr:
    if wide:
        return _erf_of_double(x)
    # Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
    magnitude = derived_as(Expr("abs({0})", x), Expr("where({0} < 0, -{0}, {0})", x))
    t = Expr("(1 / (1 + 0.3275911 * {0}))", magnitude)
    series = "{0} * (-0.284496736 + {0} * (1.421413741 + {0} * (-1.453152027 + {0} * 1.061405429)))"
    size = Expr(f"(1 - {{0}} * (0.254829592 + {series}) * exp(-{{1}} * {{1}}))", t, x)
    return Expr("where({1} < 0, -{0}, {0})", size, x)


def gelu(x: Expr, *, wide: bool, by_tanh: bool) -> Expr:
    if by_tanh:
        step = Expr(f"tanh({math.sqrt(2 / math.pi)} * ({{0}} + 0.044715 * {{0}} ** 3))", x)
    else:
        step = erf(Expr(f"({{0}} * {math.sqrt(0.5)})", x), wide=wide)
    return Expr("(0.5 * {0} * (1 + {1}))", x, step)
