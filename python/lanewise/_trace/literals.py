"""Finds an operation's operands in a function's source, to tell which numbers are written there.

A number's kind follows its place, not its value. A literal's value is still checked at each call.
"""

import ast
import functools
import linecache
from types import CodeType
from typing import Any

_ARITHMETIC = (ast.Constant, ast.UnaryOp, ast.BinOp, ast.unaryop, ast.operator)
_SYNONYMS = {"mult": "mul", "truediv": "div", "rtruediv": "div", "noteq": "ne"}
_SYNONYMS |= dict.fromkeys(["gt", "ge", "gte", "le", "lte"], "lt")
_parse: Any = functools.lru_cache(maxsize=8)(ast.parse)


def written(source: ast.expr | None) -> object:
    """The value of an expression of constants, such as `-1 / 8`, and otherwise None."""
    if source is None or not all(isinstance(node, _ARITHMETIC) for node in ast.walk(source)):
        return None
    return eval(ast.unparse(source))


def line_of(code: CodeType, offset: int) -> int:
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line)
    return next(lines, code.co_firstlineno)


def _operation(node: ast.AST) -> tuple[str, list[ast.expr]]:
    match node:
        case ast.Compare(a, [op], [b]):  # Python turns `2 < x` into `x > 2`.
            return type(op).__name__.lower(), [a, b] if written(a) is None else [b, a]
        case ast.BinOp(a, op, b) | ast.AugAssign(a, op, b):
            return type(op).__name__.lower().removeprefix("bit"), [a, b]
        case ast.Call(function, args, keywords):
            name = ast.unparse(function).rpartition(".")[2].strip("_")
            return name, [*args, *(keyword.value for keyword in keywords)]
    return ("getitem", [node.slice]) if isinstance(node, ast.Subscript) else ("", [])


def _constant_locals(code: CodeType, around: list[Any]) -> dict[str, ast.expr]:
    """The locals that are assigned once, from a literal."""
    function = [n for n in around if getattr(n, "name", None) == code.co_name][-1:]
    nodes = [n for each in function for n in ast.walk(each)]
    stores = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    values = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    own = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :]
    return {
        x: values[x] for x in own if stores.count(x) == 1 and written(values.get(x)) is not None
    }


@functools.lru_cache(maxsize=4096)
def operand_sources(code: CodeType, offset: int, name: str) -> list[ast.expr | None]:
    """The last operands of the operation `name` at `offset`, as far as the source shows them."""
    try:
        body = _parse("".join(linecache.getlines(code.co_filename))).body
    except (SyntaxError, ValueError):  # The file has changed since it was run.
        return []
    line = line_of(code, offset)
    nodes: list[Any] = [n for s in body if s.lineno <= line <= s.end_lineno for n in ast.walk(s)]
    around = [n for n in nodes if getattr(n, "lineno", line + 1) <= line <= n.end_lineno]
    if hasattr(code, "co_positions"):  # The innermost operation that ends with the instruction.
        _, last, start, end = list(code.co_positions())[offset // 2]
        ending = (n for n in around if (n.end_lineno, n.end_col_offset) == (last, end))
        found = [n for n in ending if (n.lineno, n.col_offset) <= (line, start)][-1:]
    else:  # Python 3.10 has no columns, so the line's operations of this name must all agree.
        name = _SYNONYMS.get(name, name)
        found = [n for n in around if _SYNONYMS.get(own := _operation(n)[0], own) == name]
    known = _constant_locals(code, around)
    lists = [[known.get(ast.unparse(x), x) for x in _operation(n)[1][::-1]] for n in found]
    rivals = zip(*lists, strict=False)
    return [x[0] if len(set(map(written, x))) == 1 else None for x in rivals][::-1]
