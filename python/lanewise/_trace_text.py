"""Expressions of the mod language, and their text."""

from __future__ import annotations

import math
from collections import Counter

# Well inside the language's limit on nested brackets.
_MAX_NESTING = 12
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


class Expr:
    """A format string over operands; without operands, a name or a literal."""

    __slots__ = ("form", "operands")

    def __init__(self, form: str, *operands: Expr) -> None:
        self.form = form
        self.operands = operands


def literal(value: float) -> Expr:
    """A bool, int or float as the language writes it."""
    if isinstance(value, float):
        if math.isnan(value):
            return Expr("(inf - inf)")
        if abs(value) >= _FLOAT32_OVERFLOW:
            value = math.copysign(math.inf, value)
    elif value == -(2**63):
        return Expr(f"({value + 1} - 1)")
    text = repr(value)
    return Expr(f"({text})" if text.startswith("-") else text)


def render(root: Expr) -> str:
    """The text of a mod, in which whatever is used twice is a binding."""
    numbers: dict[tuple[str, tuple[int, ...]], int] = {}
    number_of: dict[Expr, int] = {}
    pending = [root]
    while pending:
        expr = pending[-1]
        missing = [operand for operand in expr.operands if operand not in number_of]
        if missing:
            pending += reversed(missing)
        else:
            key = expr.form, tuple(number_of[operand] for operand in expr.operands)
            number_of[pending.pop()] = numbers.setdefault(key, len(numbers))

    uses: Counter[int] = Counter()
    for form, operands in numbers:
        for position, operand in enumerate(operands):
            uses[operand] += form.count(f"{{{position}}}")

    bindings: list[str] = []
    texts: list[str] = []
    depths: list[int] = []
    for number, (form, operands) in enumerate(numbers):
        text = form.format(*(texts[operand] for operand in operands))
        depth = max((depths[operand] + 1 for operand in operands), default=0)
        if operands and number != number_of[root] and (uses[number] > 1 or depth > _MAX_NESTING):
            bindings.append(f"x{len(bindings)} = {_bare(form, text)}")
            text, depth = f"x{len(bindings) - 1}", 0
        texts.append(text)
        depths.append(depth)
    return "; ".join([*bindings, _bare(root.form, texts[number_of[root]])])


def _bare(form: str, text: str) -> str:
    # A form that starts with a bracket is wholly inside it.
    return text[1:-1] if form.startswith("(") else text
