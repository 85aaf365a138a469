"""Registration as a custom op."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor

from lanewise._torch.calls import refuse_gradients, unwatched

_P = ParamSpec("_P")
_R = TypeVar("_R")

_library = torch.library.Library("lanewise", "FRAGMENT")


def _tensors_in(values: Iterable[object]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from _tensors_in(value)


def _marking_writes(function: Callable[..., _R], mutates: Sequence[str]) -> Callable[..., _R]:
    """Raises the versions of written tensors, by which autograd notices a stale saved one."""
    names = list(inspect.signature(function).parameters)
    places = [(names.index(name), name) for name in mutates]

    def run(*args: object, **kwargs: object) -> _R:
        result = function(*args, **kwargs)
        written = [args[at] if at < len(args) else kwargs.get(name) for at, name in places]
        torch.autograd.graph.increment_version(list(_tensors_in(written)))
        return result

    return run


def define_op(
    name: str, mutates: Sequence[str] = (), *, fake: Callable[..., object] | None, schema: str = ""
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Registers an annotated function as the custom op `lanewise::<name>`.

    With no `fake` it is made of other ops, and autograd and compilers see those.

    The dispatcher costs more than a launch, so the callable that results goes through it only
    when something may be watching.
    """

    def define(function: Callable[_P, _R]) -> Callable[_P, _R]:
        run: Callable[..., _R] = _marking_writes(function, mutates) if mutates else function

        def kernel(*args: object, **kwargs: object) -> _R:
            refuse_gradients(*_tensors_in(args))
            return run(*args, **kwargs)

        signature = schema or torch.library.infer_schema(function, mutates_args=mutates)
        _library.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
        if fake is None:
            _library.impl(name, run, "CompositeImplicitAutograd")
        else:
            _library.impl(name, kernel, "CompositeExplicitAutograd")
            torch.library.register_fake(f"lanewise::{name}", fake, lib=_library)
        op: Callable[..., _R] = getattr(torch.ops.lanewise, name).default

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> _R:
            if unwatched((*args, *kwargs.values()) if kwargs else args):
                return run(*args, **kwargs)
            return op(*args, **kwargs)

        return cast("Callable[_P, _R]", call)

    return define
