"""Turns the steps that mods took into their text in the mod language."""

from __future__ import annotations

import ast
import functools
from collections.abc import Hashable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from torch import Tensor

from lanewise._trace.dtypes import UnsupportedError
from lanewise._trace.literals import line_of, operand_sources, written
from lanewise._trace.rules import RULES
from lanewise._trace.text import Expr, literal
from lanewise._trace.values import Number, Value, constant

_MAX_SCALARS = 32


class Line(NamedTuple):
    """A step's place in a captured graph, which keeps source text in place of bytecode."""

    place: str
    numbers: frozenset[float]


# An operation's name, its place with the offset in it, its keywords, and then its operands.
# An operand is the number of an earlier step, the type of the next Python number, or a tuple that
# starts with its own kind.
Step = tuple[Any, ...]
Source = ast.expr | None


def refusal(name: str, where: CodeType | Line, offset: int, reason: object) -> NotImplementedError:
    at = where.place if isinstance(where, Line) else f"{where.co_filename}:{line_of(where, offset)}"
    return NotImplementedError(f"{at}: cannot trace '{name.strip('<>')}': {reason}")


class Lowering:
    """Replays steps on symbolic tensors, and notes what the result assumes of the inputs."""

    def __init__(self, numbers: Sequence[Any], tensors: Sequence[Tensor], *, share: bool) -> None:
        self._numbers = numbers
        self._tensors = tensors
        self._share = share
        self._next_number = 0
        self._scalars: dict[Hashable, tuple[int, Expr]] = {}
        self.values: list[Value] = []
        self.overflowed = False
        # The positions of the numbers that are the scalars i0, i1... and f0, f1...
        self.ints: list[int] = []
        self.floats: list[int] = []
        self.fixed_numbers: dict[int, float] = {}
        self.equal_numbers: set[tuple[int, int]] = set()
        self.fixed_sizes: dict[tuple[int, int], int] = {}

    def replay(self, steps: Sequence[Step]) -> None:
        """Goes on from the last step that it has replayed."""
        for name, where, offset, keywords, *operands in steps[len(self.values) :]:
            found = operand_sources(where, offset, name) if isinstance(where, CodeType) else []
            sources = [*[None] * len(operands), *found][-len(operands) :]
            args = [
                self._decode(operand, source, where, (offset, position))
                for position, (operand, source) in enumerate(zip(operands, sources, strict=True))
            ]
            split = len(args) - len(keywords)
            try:
                named = dict(zip(keywords, args[split:], strict=True))
                self.values.append(RULES[name](*args[:split], **named))
            except UnsupportedError as error:
                raise refusal(name, where, offset, error) from None
            except (TypeError, AttributeError, RuntimeError) as error:
                raise refusal(name, where, offset, "these arguments are not supported") from error

    def release(self) -> None:
        """Drops the inputs, so that a kept lowering holds no tensor alive."""
        self._tensors, self._numbers, self.values = (), (), []

    def _decode(self, operand: Any, source: Source, where: CodeType | Line, slot: Hashable) -> Any:
        if type(operand) is int:
            return self.values[operand]
        if isinstance(operand, type):
            return self._number(operand, source, where, slot)
        kind, *items = operand
        if kind == "constant":
            return items[0]
        if kind == "literal":
            return constant(items[0])
        if kind == "tensor":
            index, dtype, rank = items
            shape = tuple(functools.partial(self._size, index, axis) for axis in range(rank))
            form = f"t{index}[{', '.join(f'{{{axis}}}' for axis in range(rank)) or 0}]"
            return Value(dtype, shape, lambda at: Expr(form, *at))
        sources = getattr(source, "elts", [])
        if len(sources) != len(items):
            sources = [None] * len(items)
        parts = [self._decode(item, sources[i], where, (slot, i)) for i, item in enumerate(items)]
        return slice(*parts) if kind == "slice" else tuple(parts) if kind == "tuple" else parts

    def _size(self, index: int, axis: int) -> int:
        return self.fixed_sizes.setdefault((index, axis), int(self._tensors[index].shape[axis]))

    def _number(self, kind: type, source: Source, where: CodeType | Line, slot: Hashable) -> Number:
        position = self._next_number
        self._next_number += 1
        value = self._numbers[position]
        known = isinstance(value, int | float)  # Under a compiler it may be symbolic.
        is_literal = known and (
            abs(value) in where.numbers if isinstance(where, Line) else written(source) == value
        )

        def fixed() -> float:
            return self.fixed_numbers.setdefault(position, kind(value))

        def expr() -> Expr:
            key: Any = position
            if self._share and known:
                key = where, ast.dump(source) if source else slot, kind, value
            scalar = None if is_literal else self._scalar(key, position, kind)
            return scalar or literal(fixed())

        return Number(kind, expr, fixed)

    def _scalar(self, key: Hashable, position: int, kind: type) -> Expr | None:
        if key not in self._scalars:
            if len(self._scalars) == _MAX_SCALARS:
                self.overflowed = True
                return None
            prefix, positions = ("f", self.floats) if kind is float else ("i", self.ints)
            name = Expr(f"{prefix}{len(positions)}")
            positions.append(position)
            self._scalars[key] = position, Expr("({0} != 0)", name) if kind is bool else name
        first, scalar = self._scalars[key]
        if first != position:
            self.equal_numbers.add((first, position))
        return scalar
