"""Expressions of the mod language, and their text."""

from __future__ import annotations

import functools
import math
from collections import Counter

# Well inside the language's limit on nested brackets.
_MAX_NESTING = 16
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
_SAME = "{0}"


class Expr:
    """A format string over operands; without operands, a name or a literal."""

    __slots__ = ("decides", "derivable", "exact", "form", "of_score", "operands", "value")

    def __init__(self, form: str, *operands: Expr, value: float | None = None) -> None:
        self.form = form
        self.operands = operands
        self.value = value  # Of a literal.
        self.of_score: bool = form == "score" or any(operand.of_score for operand in operands)
        self.decides = False
        self.exact: Expr | None = None
        self.derivable: Expr | None = None


def decisive(expr: Expr) -> Expr:
    """`expr`, for an operation such as `<` or `floor`, whose result its last bit can change."""
    if not expr.operands:
        return expr
    marked = Expr(_SAME, expr)
    marked.decides = True
    return marked


def twofold(quick: Expr, exact: Expr) -> Expr:
    """`quick`, or on the way to a `decisive` value `exact`, which has PyTorch's last bit too."""
    if quick.of_score:  # The score's own last bit differs from PyTorch's.
        return quick
    choice = Expr(_SAME, quick)
    choice.exact = exact
    return choice


def derived_as(plain: Expr, derivable: Expr) -> Expr:
    """`plain`, or in the backward pass `derivable`, which has PyTorch's derivative too."""
    choice = Expr(_SAME, plain)
    choice.derivable = derivable
    return choice


def _signed(text: str, value: float) -> Expr:
    return Expr(f"({text})" if text.startswith("-") else text, value=value)


@functools.lru_cache(maxsize=1024, typed=True)
def _whole(value: int) -> Expr:
    """Equal indices are one object, by which a tensor remembers its elements."""
    if value == -(2**63):
        return Expr(f"({value + 1} - 1)", value=value)
    return _signed(repr(value), value)


def literal(value: float) -> Expr:
    """A bool, int or float32 as the language writes it."""
    if not isinstance(value, float):
        return _whole(value)
    if math.isnan(value):
        return Expr("(inf - inf)", value=value)
    fits = abs(value) < FLOAT32_OVERFLOW
    return _signed(repr(value if fits else math.copysign(math.inf, value)), value)


def double_literal(value: float) -> Expr:
    return Expr(f"double({'inf - inf' if math.isnan(value) else repr(value)})", value=value)


def _number(root: Expr, derivable: bool) -> list[tuple[str, tuple[int, ...]]]:
    """The distinct terms, each as a form and its operands' places. The root is the last."""
    places: dict[tuple[str, tuple[int, ...]], int] = {}
    place_of: dict[tuple[Expr, bool], int] = {}
    pending = [(root, False)]
    while pending:
        expr, exactly = pending[-1]
        chosen = (exactly and expr.exact) or (derivable and expr.derivable)
        parts = (chosen,) if chosen else expr.operands
        uses = [(part, exactly or expr.decides) for part in parts]
        missing = [use for use in uses if use not in place_of]
        if missing:
            pending += reversed(missing)
        elif expr.form == _SAME:
            place_of[pending.pop()] = place_of[uses[0]]
        else:
            term = expr.form, tuple(place_of[use] for use in uses)
            place_of[pending.pop()] = places.setdefault(term, len(places))
    return list(places)


def render(root: Expr, *, derivable: bool = False) -> str:
    """The text of a mod, in which whatever is used twice is a binding."""
    terms = _number(root, derivable)
    uses: Counter[int] = Counter()
    for form, operands in terms:
        for position, operand in enumerate(operands):
            uses[operand] += form.count(f"{{{position}}}")

    bindings: list[str] = []
    texts: list[str] = []
    depths: list[int] = []
    for place, (form, operands) in enumerate(terms):
        text = form.format(*(texts[operand] for operand in operands))
        brackets = form.count("(") + form.count("[")
        depth = max((depths[operand] + brackets for operand in operands), default=0)
        if operands and place + 1 < len(terms) and (uses[place] > 1 or depth > _MAX_NESTING):
            bindings.append(f"x{len(bindings)} = {_bare(form, text)}")
            text, depth = f"x{len(bindings) - 1}", 0
        texts.append(text)
        depths.append(depth)
    return "; ".join([*bindings, _bare(terms[-1][0], texts[-1])])


def _bare(form: str, text: str) -> str:
    # A form that starts with a bracket is wholly inside it.
    return text[1:-1] if form.startswith("(") else text
