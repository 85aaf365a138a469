"""Tells the numbers written in a function's code from those that it looks up or computes.

The answer belongs to a place in the bytecode, never to a value, so a number is of one kind in
every call. It only affects speed: a literal's value is still checked at each call.
"""

from __future__ import annotations

import bisect
import dis
import functools
import itertools
from collections import Counter
from types import CodeType
from typing import NamedTuple


class Written(NamedTuple):
    """A constant of the code."""

    value: object


# An operand's source is a Written, a variable's name, a list of sources for a tuple, or None.
Source = object

_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_VARIABLES = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_DEREF")
_NEUTRAL = ("PRECALL", "KW_NAMES", "EXTENDED_ARG", "NOP")


def _constant_locals(code: CodeType, instructions: list[dis.Instruction]) -> dict[str, Written]:
    """The locals that are assigned once, from a literal."""
    stores: Counter[str] = Counter()
    found = {}
    for before, store in itertools.pairwise(instructions):
        if store.opname.startswith("STORE_FAST"):
            stores.update(store.argval if isinstance(store.argval, tuple) else [store.argval])
            if before.opname in _CONSTANTS and not store.is_jump_target:
                found[store.argval] = Written(before.argval)
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {name: found[name] for name in found if stores[name] == 1 and name not in arguments}


@functools.lru_cache(maxsize=256)
def _stacks(code: CodeType) -> tuple[list[int], list[list[Source]]]:
    """Each instruction's offset, and the sources of what is on the stack before it."""
    instructions = list(dis.get_instructions(code))
    constants = _constant_locals(code, instructions)
    stacks = []
    stack: list[Source] = []
    for instruction in instructions:
        name, count = instruction.opname, instruction.arg or 0
        if instruction.is_jump_target:
            stack = []
        stacks.append(stack[:-1] if name in ("CALL_KW", "CALL_FUNCTION_KW") else stack)
        if name in _CONSTANTS:
            stack = [*stack, Written(instruction.argval)]
        elif name in _VARIABLES:
            stack = [*stack, constants.get(instruction.argval, instruction.argval)]
        elif name == "BUILD_TUPLE" and 0 < count <= len(stack):
            stack = [*stack[:-count], stack[-count:]]
        elif name not in _NEUTRAL:
            effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
            if name == "CALL":  # Python 3.11 counts its arguments under PRECALL.
                effect = -count - 1
            stack = stack + [None] * effect if effect > 0 else [*stack[: effect - 1], None]
    return [instruction.offset for instruction in instructions], stacks


def operand_sources(code: CodeType, offset: int, count: int) -> list[Source]:
    """The sources of the last `count` operands of the instruction at `offset`."""
    offsets, stacks = _stacks(code)
    padded = [None] * count + stacks[bisect.bisect_right(offsets, offset) - 1]
    return padded[len(padded) - count :]


def place(code: CodeType, offset: int) -> str:
    """The file and line of an instruction."""
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line)
    return f"{code.co_filename}:{next(lines, code.co_firstlineno)}"
