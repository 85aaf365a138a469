"""Finds in a function's bytecode all that it can read besides its arguments.

Only listed instructions and attributes pass, so what a newer Python adds is refused, not missed.
"""

from __future__ import annotations

import dis
import functools
import itertools
from types import CodeType
from typing import NamedTuple

from torch import Tensor

from lanewise._trace_ops import RULES

# The attributes that may be taken of a value whose origin is not known.
TENSOR_ATTRIBUTES = frozenset(
    name
    for name in (*RULES, "shape", "size", "dim", "ndim", "dtype", "device")
    if hasattr(Tensor, name)
)

# These touch only the frame's own stack and locals, or apply an operator to what is there.
_LOCAL_FAMILIES = (
    "LOAD_FAST",
    "STORE_FAST",
    "BINARY_",
    "INPLACE_",
    "UNARY_",
    "JUMP_",
    "POP_JUMP_",
    "ROT_",
    "DUP_TOP",
)
_LOCAL = frozenset(
    [
        *(
            "RESUME",
            "NOP",
            "NOT_TAKEN",
            "EXTENDED_ARG",
            "COPY_FREE_VARS",
            "COPY",
            "SWAP",
            "POP_TOP",
        ),
        *("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_VALUE", "RETURN_CONST"),
        *("COMPARE_OP", "CONTAINS_OP", "TO_BOOL", "GET_ITER", "FOR_ITER", "END_FOR", "POP_ITER"),
        *("BUILD_TUPLE", "BUILD_LIST", "BUILD_SLICE", "UNPACK_SEQUENCE"),
        *("PUSH_NULL", "PRECALL", "KW_NAMES", "CALL", "CALL_KW"),
        *("CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_METHOD"),
    ]
)

# A global's name or a closure cell's index, and the attributes that are taken of it in turn.
Path = tuple[str | int, tuple[str, ...]]


_serials = itertools.count()


class Reads(NamedTuple):
    serial: int  # Stands for the code in a key. No other code ever has it.
    paths: tuple[Path, ...]


@functools.lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads | None:
    """None if the code may write outside its frame, or read by a way that is not followed."""
    paths: list[Path] = []
    on_path = after_none = False
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        if instruction.is_jump_target:
            on_path = after_none = False
        if name == "LOAD_GLOBAL":
            paths.append((value, ()))
            on_path = True
        elif name == "LOAD_DEREF" and value in code.co_freevars:
            paths.append((code.co_freevars.index(value), ()))
            on_path = True
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            if on_path:
                paths[-1] = paths[-1][0], (*paths[-1][1], value)
            elif value not in TENSOR_ATTRIBUTES:
                return None
        elif name in _LOCAL or name.startswith(_LOCAL_FAMILIES) or (name == "IS_OP" and after_none):
            on_path = False
        else:
            return None
        after_none = name == "LOAD_CONST" and value is None
    return Reads(next(_serials), tuple(dict.fromkeys(paths)))
