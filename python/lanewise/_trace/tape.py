"""Records what a mod does, by calling it with stand-ins for its arguments.

Recording only lists its steps, and may be needed at every launch. The costly part, lowering them
to text, is kept for each list.
"""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from lanewise._torch import private
from lanewise._trace.lower import Line, Lowering, Step, refusal
from lanewise._trace.rules import RULES
from lanewise._trace.text import FLOAT32_OVERFLOW, Expr

Mod = Callable[..., Any]

# Modules whose frames lie between a mod and the stand-in that its call reaches.
_RELAYS = frozenset([__name__, "lanewise._trace.trial", *private.RELAYS])
_CONSTANTS = (type(None), type(...), str, torch.dtype, torch.device)
_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
_BINARY = [*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift"]
_COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
_UNARY = ["neg", "pos", "abs", "invert"]
_NO_VALUE = "its value differs from one position to the next; use torch.where, &, | and ~"


class Tape:
    """The steps of one call's mods, with the numbers and tensors that they met."""

    __slots__ = ("described", "device", "line", "numbers", "steps", "tensors")

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.steps: list[Step] = []
        self.numbers: list[Any] = []
        self.tensors: list[Tensor] = []
        self.line: Line | None = None
        self.described: Lowering | None = None  # Of the steps so far, once a mod asks for a dtype.

    def argument(self, name: str) -> Traced:
        self.steps.append(("<argument>", None, 0, (), ("constant", name)))
        return Traced(self, len(self.steps) - 1)

    def call(self, mod: Mod, *, is_mask: bool) -> int:
        """Runs a mod, and returns the step that holds its result."""
        first = len(self.steps)
        self.steps += _MASK_ARGUMENTS if is_mask else _SCORE_ARGUMENTS
        result = mod(*[Traced(self, step) for step in range(first, len(self.steps))])
        code = getattr(mod, "__code__", None) or self.steps[-1][1] or self._caller()[0]
        return self.finish(result, code, is_mask=is_mask)

    def finish(self, result: object, where: CodeType | Line, *, is_mask: bool) -> int:
        try:
            self.steps.append(("<return>", where, -1, (), self.encode(result), _FLAGS[is_mask]))
        except TypeError as error:
            raise refusal("return", where, -1, error) from None
        return len(self.steps) - 1

    def record(self, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Traced:
        where, offset = self._caller()
        if name not in RULES:
            raise refusal(name, where, offset, "mods have no such operation")
        try:
            operands = map(self.encode, (*args, *kwargs.values()))
            self.steps.append((name, where, offset, tuple(kwargs), *operands))
        except TypeError as error:
            raise refusal(name, where, offset, error) from None
        return Traced(self, len(self.steps) - 1)

    def refuse(self, name: str, reason: str) -> NoReturn:
        raise refusal(name, *self._caller(), reason)

    def _caller(self) -> tuple[CodeType | Line, int]:
        if self.line:
            return self.line, 0
        frame = sys._getframe(3)
        while frame.f_globals.get("__name__") in _RELAYS and frame.f_back:
            frame = frame.f_back
        return frame.f_code, frame.f_lasti

    def encode(self, operand: Any) -> object:
        kind = type(operand)
        if kind is Traced:
            if operand.tape is not self:
                raise TypeError("an operand was kept from another call")
            return operand.step
        if kind is float and FLOAT32_OVERFLOW <= abs(operand) < math.inf:
            return "literal", operand  # No scalar can hold it.
        if kind is float or kind is bool or (kind is int and -(2**63) <= operand < 2**63):
            self.numbers.append(operand)
            return kind
        if isinstance(operand, tuple | list):
            return ("tuple" if isinstance(operand, tuple) else "list", *map(self.encode, operand))
        if isinstance(operand, Tensor):
            return "tensor", self._tensor_index(operand), operand.dtype, operand.dim()
        if kind in _CONSTANTS:
            return "constant", operand
        if kind is slice:
            bounds = operand.start, operand.stop, operand.step
            return ("slice", *(self.encode(_as_bound(bound)) for bound in bounds))
        if kind in _SYMBOLIC:
            self.numbers.append(operand)
            return _SYMBOLIC[kind]
        if kind is int:
            raise TypeError(f"{operand} does not fit 64 bits")
        if isinstance(operand, numbers.Real):
            integral = isinstance(operand, numbers.Integral)
            return self.encode(int(operand) if integral else float(operand))  # type: ignore[call-overload]
        if kind.__module__ == "numpy" and getattr(operand, "shape", None) == ():
            return self.encode(operand.item())
        raise TypeError(f"it got a {kind.__name__}, not a tensor or a number")

    def _tensor_index(self, tensor: Tensor) -> int:
        for index, known in enumerate(self.tensors):
            if known is tensor:
                return index
        if tensor.is_complex():
            raise TypeError("mods have no complex numbers")
        self.tensors.append(tensor)
        return len(self.tensors) - 1


def _as_bound(bound: object) -> object:
    return operator.index(bound) if isinstance(bound, Tensor) else bound


_SYMBOLIC: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_FLAGS = ("constant", False), ("constant", True)
_SCORE_ARGUMENTS: list[Step] = [
    ("<argument>", None, 0, (), ("constant", name)) for name in ("score", "b", "h", "q", "kv")
]
_MASK_ARGUMENTS = _SCORE_ARGUMENTS[1:]


class Traced:
    """Stands for a tensor inside a mod."""

    __slots__ = ("step", "tape")
    __array_ufunc__ = None  # NumPy's scalars then leave an operator to this class.

    def __init__(self, tape: Tape, step: int) -> None:
        self.tape = tape
        self.step = step

    @classmethod
    def __torch_function__(
        cls,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Traced:
        kwargs = kwargs or {}
        tape = next(traced_in((*args, *kwargs.values()))).tape
        name: str = func.__name__
        if func is not Tensor.__getitem__:
            if private.is_operator(func):
                tape.refuse(str(func), "mods cannot call operators of torch.ops")
            if name in _IN_PLACE or name == "__setitem__":
                tape.refuse(name, "a mod cannot write to a tensor that it captures or creates")
            if name in _REFLECTED:
                name, args = _REFLECTED[name], args[::-1]
            if func is Tensor.where:
                args = (args[1], args[0], *args[2:])
        return tape.record(name.removeprefix("special_").strip("_"), args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _IN_PLACE:
            return lambda *args, **kwargs: self._update(_IN_PLACE[name], args, kwargs)
        if name not in RULES:
            self.tape.refuse(name, "mods have no such operation")
        return lambda *args, **kwargs: self.tape.record(name, (self, *args), kwargs)

    def _update(self, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Traced:
        result = self.tape.record(name, (self, *args), kwargs)
        self.step = self.tape.record("<assign>", (self, result), {}).step
        return self

    def where(self, condition: object, other: object) -> Traced:
        return self.tape.record("where", (condition, self, other), {})

    def _describe(self) -> Any:
        tape = self.tape
        # A replay that fails leaves the lowering in the middle of a step.
        lowering, tape.described = tape.described, None
        lowering = lowering or Lowering(tape.numbers, tape.tensors, share=False)
        lowering.replay(tape.steps)
        tape.described = lowering
        return lowering.values[self.step]

    @property
    def device(self) -> torch.device:
        return self.tape.device

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self._describe().dtype
        return dtype

    @property
    def shape(self) -> torch.Size:
        return torch.Size(size() for size in self._describe().shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> torch.Size | int:
        return self.shape if dim is None else self.shape[dim]

    def __getitem__(self, key: object) -> Traced:
        return self.tape.record("getitem", (self, key), {})

    def __setitem__(self, key: object, value: object) -> NoReturn:
        self.tape.refuse("__setitem__", "a mod cannot assign to elements")

    def __iter__(self) -> Iterator[Traced]:
        if not self.shape:
            self.tape.refuse("iter", "it is a single element")
        return iter([self[index] for index in range(self.shape[0])])

    def __bool__(self) -> NoReturn:
        self.tape.refuse("bool (if, and, or, not, min or max)", _NO_VALUE)

    def __index__(self) -> NoReturn:
        self.tape.refuse("int (or an index of a Python list)", _NO_VALUE)

    def __float__(self) -> NoReturn:
        self.tape.refuse("float (or a function of math)", _NO_VALUE)

    def __hash__(self) -> NoReturn:
        self.tape.refuse("hash (a key of a dict or set)", _NO_VALUE)


def traced_in(items: Sequence[object]) -> Iterator[Traced]:
    for item in items:
        if type(item) is Traced:
            yield item
        elif isinstance(item, tuple | list):
            yield from traced_in(item)
        elif isinstance(item, slice):
            yield from traced_in((item.start, item.stop, item.step))


def _define_operators(name: str) -> None:
    def forward(self: Traced, other: Any) -> Traced:
        # Most of a mod's steps come here, so the common operands bypass `record`.
        tape, kind = self.tape, type(other)
        frame = sys._getframe(1)
        if tape.line or frame.f_globals.get("__name__") in _RELAYS:
            return tape.record(name, (self, other), {})
        if kind is Traced and other.tape is tape:
            operand = other.step
        else:
            try:
                operand = tape.encode(other)
            except TypeError as error:
                raise refusal(name, frame.f_code, frame.f_lasti, error) from None
        tape.steps.append((name, frame.f_code, frame.f_lasti, (), self.step, operand))
        return Traced(tape, len(tape.steps) - 1)

    def unary(self: Traced) -> Traced:
        return self.tape.record(name, (self,), {})

    def reflected(self: Traced, other: object) -> Traced:
        return self.tape.record("rtruediv" if name == "truediv" else name, (other, self), {})

    def in_place(self: Traced, other: object) -> Traced:
        return self._update(name, (other,), {})

    setattr(Traced, f"__{name}__", unary if name in _UNARY else forward)
    if name in _BINARY:
        setattr(Traced, f"__r{name}__", reflected)
        setattr(Traced, f"__i{name}__", in_place)


for _name in (*_BINARY, *_COMPARISONS, *_UNARY):
    _define_operators(_name)
_REFLECTED = {f"__r{name}__": name for name in (*_BINARY, "div")}
_IN_PLACE = {f"{name}_": name for name in RULES} | {f"__i{name}__": name for name in _BINARY}


class Program(NamedTuple):
    """The expressions of a tape's results, and the lowering that says when they hold."""

    results: list[Expr]
    lowering: Lowering

    def serves(self, tape: Tape) -> bool:
        """Whether it also holds for this tape, which has the same steps."""
        numbers, lowering = tape.numbers, self.lowering
        for position, value in lowering.fixed_numbers.items():
            if numbers[position] is not value and repr(numbers[position]) != repr(value):
                return False
        for first, second in lowering.equal_numbers:
            if repr(numbers[first]) != repr(numbers[second]):
                return False
        for (index, axis), size in lowering.fixed_sizes.items():
            if tape.tensors[index].shape[axis] != size:
                return False
        return True


def lower(tape: Tape, results: Sequence[int]) -> Program:
    # Each use of a number is a scalar of its own. Only when a spec cannot hold that many do the
    # uses of one variable share a scalar, and what still does not fit becomes a literal.
    for share in (False, True):
        lowering = Lowering(tape.numbers, tape.tensors, share=share)
        lowering.replay(tape.steps)
        expressions = [lowering.values[result].at(()) for result in results]
        if not lowering.overflowed:
            break
    lowering.release()
    return Program(expressions, lowering)
