"""Mods under torch.compile. Importing this module imports Dynamo.

Dynamo cannot follow the tracer, and an op cannot take a function. But it captures the function
given to a higher-order operator as a graph, with what it closes over as inputs and under guards.
The operator here runs the tracer over that graph when the back end traces it, so all that is left
in the compiled program is a custom op.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node
from torch.overrides import TorchFunctionMode

from lanewise._ops.flash.extras import ROUTES, Extras
from lanewise._ops.flash.launch import new_results
from lanewise._ops.flex.op import outputs
from lanewise._ops.flex.route import attend_with_mods
from lanewise._torch.calls import needs_gradients
from lanewise._torch.private import FakeTensor, define_graph_operator
from lanewise._trace.lower import Line
from lanewise._trace.mods import Functions, mods_of_tape
from lanewise._trace.tape import Tape

_F = TypeVar("_F", bound=Callable[..., Any])
_FRAME = re.compile(r'File "(.*)", line (\d+).*\n(.*)')
_NUMBER = re.compile(r"(?<![\w.])(?:0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?!\w)", re.I)


def _marker(function: _F) -> _F:
    """Keeps a call as one node. Its body only gives Dynamo the shapes of the results."""
    torch.compiler.allow_in_graph(function)  # type: ignore[no-untyped-call,unused-ignore]
    return function


@_marker
def _argument(query: Tensor, name: str) -> Tensor:
    return query.new_empty((), dtype=torch.float32 if name == "score" else torch.int64)


def _following(results: list[Tensor], *sources: object) -> list[Tensor]:
    if needs_gradients(*(source for source in sources if isinstance(source, Tensor))):
        return [result.requires_grad_().clone() for result in results]
    return results


@_marker
def _attend(returned: Any, q: Tensor, k: Tensor, v: Tensor, lse: bool, *_: Any) -> list[Tensor]:
    return _following(outputs(q, v, lse), q, k, v, returned[0])


@_marker
def _serve(returned: Any, route: str, extras: Any, *arguments: Any) -> list[Tensor]:
    q, _, v, with_lse = arguments[:4]
    return _following(new_results(q, v, with_lse), returned[0], *extras[0], *arguments)


def _parts(key: object) -> tuple[object, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_point(index: object) -> bool:
    """Whether PyTorch's indexing would ask for its value, which a graph does not have."""
    return isinstance(index, Tensor) and not index.dim()


class _IndexByShape(TorchFunctionMode):  # type: ignore[misc]
    """Finds the shape of an indexed fake tensor without asking a 0-dim index for its value."""

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is Tensor.__getitem__:
            key = _parts(args[1])
            unknown = [isinstance(item, FakeTensor) and _is_point(item) for item in key]
            if any(unknown):
                first = tuple(0 if flag else item for flag, item in zip(unknown, key, strict=True))
                return args[0][first].clone()
        return func(*args, **(kwargs or {}))


def _line(node: Node) -> Line:
    frames = [frame for frame in _FRAME.findall(node.stack_trace or "") if frame[0] != __file__]
    file, line, text = frames[-1] if frames else ("<graph>", 0, "")
    numbers = _NUMBER.findall(text)
    values = (int(n, 16) if n[:2].lower() == "0x" else float(n) for n in numbers)
    return Line(f"{file}:{line}", frozenset(values))


class _Replay(Interpreter):  # type: ignore[misc]
    """Runs the captured graph with the tracer's stand-ins for the mods' arguments."""

    def __init__(self, graph: GraphModule, device: torch.device) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self._tape = Tape(device)

    def run_node(self, n: Node) -> Any:
        line = self._tape.line = _line(n)
        args: Any = self.fetch_args_kwargs_from_env(n)[0]
        if n.target is operator.getitem and any(map(_is_point, _parts(args[1]))):
            return self._tape.record("getitem", args, {})
        if n.target not in (_argument, _attend, _serve):
            return super().run_node(n)
        if n.target is _argument:
            return self._tape.argument(args[1])
        score, mask, blocks = (
            None if result is None else self._tape.finish(result, line, is_mask=position > 0)
            for position, result in enumerate(args[0])
        )
        if n.target is _serve:
            mods = mods_of_tape(self._tape, (score, mask, None), (), False)
            return ROUTES[args[1]](Extras(*args[2]).with_mods(mods), *args[3:])
        query, key, value, with_lse, scale, lists, block_size = args[1:]
        mods = mods_of_tape(self._tape, (score, mask, blocks), block_size, len(lists) > 2)
        blocking = list(lists), list(block_size)
        return attend_with_mods(query, key, value, with_lse, scale, mods, *blocking)


def _run(graph: GraphModule, *operands: Any) -> Any:
    device = next(operand.device for operand in operands if isinstance(operand, Tensor))
    return _Replay(graph, device).run(*operands)


_trace_mods = define_graph_operator("lanewise_trace_mods", _run, _IndexByShape)


def _results_of(mods: Functions, query: Tensor) -> list[object]:
    returned: list[object] = []
    for position, mod in enumerate(mods):
        names = ("b", "h", "q", "kv") if position else ("score", "b", "h", "q", "kv")
        returned.append(None if mod is None else mod(*[_argument(query, name) for name in names]))
    return returned


def serve(route: str, mods: Functions, extras: Extras, arguments: tuple[Any, ...]) -> list[Tensor]:
    """Calls a route of FlashAttention's functions."""

    def body(q: Tensor) -> tuple[Tensor, ...]:
        return tuple(_serve(_results_of(mods, q), route, extras[:4], q, *arguments[1:]))

    return list(_trace_mods(body, arguments[0]))


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    with_lse: bool,
    scale: float | None,
    mods: Functions,
    lists: list[Tensor],
    block_size: tuple[int, ...],
) -> Sequence[Tensor]:
    def body(query: Tensor) -> tuple[Tensor, ...]:
        returned = _results_of(mods, query)
        return tuple(_attend(returned, query, key, value, with_lse, scale, lists, block_size))

    results: Sequence[Tensor] = _trace_mods(body, query)
    return results
