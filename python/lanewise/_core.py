"""What every op is made of: a launch on PyTorch's tensors, and registration as a custom op."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad

import _lanewise
from _lanewise import native

_P = ParamSpec("_P")
_R = TypeVar("_R")

_DTYPE_NAMES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "e4m3",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
}


class _Capsules:
    """Serves the extension where PyTorch has no DLPack exchange table."""

    def export(self, tensor: Tensor) -> tuple[object, bool]:
        # `__dlpack__` refuses parameters and other GPUs than the current one, and the older
        # versions that come here export no 8-bit floats.
        e4m3 = tensor.dtype == torch.float8_e4m3fn
        return torch._C._to_dlpack(tensor.view(torch.uint8) if e4m3 else tensor), e4m3

    def stream(self, gpu: int) -> int:
        return int(torch._C._cuda_getCurrentRawStream(gpu))

    def allocate(self, size: int, gpu: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device="cpu" if gpu < 0 else f"cuda:{gpu}")


def bind(exchange: object) -> None:
    """Gives the extension PyTorch's DLPack exchange table, or with None makes it use capsules."""
    native.bind(Tensor, torch.nn.Parameter, exchange, _Capsules())


bind(getattr(Tensor, "__dlpack_c_exchange_api__", None))

VERSION = native.version()
launch = native.launch
_library = torch.library.Library("lanewise", "FRAGMENT")


def cli_path() -> Path:
    """The `lanewise` program."""
    return Path(_lanewise.PROGRAM)


def rows(t: Tensor) -> Tensor:
    """`t`, or a copy if its last stride or alignment does not suit. Only for use inside an op."""
    return t if native.has_rows(t) else t.clone(memory_format=torch.contiguous_format)


def dtype_name(dtype: torch.dtype, owner: str = "a tensor") -> str:
    """The type's name in a spec."""
    if dtype not in _DTYPE_NAMES:
        raise ValueError(f"{owner} is {dtype}, for which Lanewise has no kernels")
    return _DTYPE_NAMES[dtype]


def refuse_gradients(*tensors: Tensor | None) -> None:
    """Raises if autograd expects a derivative with respect to one of the tensors."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                raise NotImplementedError(
                    "Lanewise has no backward pass, but an input requires gradients; "
                    "call it under torch.no_grad() or torch.inference_mode()"
                )
    if forward_ad._current_level >= 0:
        for tensor in tensors:
            if tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None:
                raise NotImplementedError("Lanewise computes no forward-mode gradients")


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


_compiling, _tracing = torch.compiler.is_dynamo_compiling, torch._C._is_tracing
_dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._is_torch_function_mode_enabled
_transforms = torch._C._are_functorch_transforms_active


def watched() -> bool:
    """Whether a compiler, tracer, mode or transform would see an op."""
    return bool(
        _compiling() or _dispatch_modes() or _function_modes() or _transforms() or _tracing()
    )


def unwatched(arguments: tuple[object, ...]) -> bool:
    """Whether no compiler, tracer, mode, transform or subclass would see an op on these."""
    return not watched() and native.plain(arguments)


def define_op(
    name: str, mutates: Sequence[str] = (), *, fake: Callable[..., object]
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Registers an annotated function as the custom op `lanewise::<name>`.

    The dispatcher costs more than a launch, so the callable that results goes through it only
    when something may be watching.
    """

    def define(function: Callable[_P, _R]) -> Callable[_P, _R]:
        run: Callable[..., _R] = _marking_writes(function, mutates) if mutates else function

        def kernel(*args: object, **kwargs: object) -> _R:
            refuse_gradients(*_tensors_in(args))
            return run(*args, **kwargs)

        schema = torch.library.infer_schema(function, mutates_args=mutates)
        _library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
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
