"""What surrounds a call: autograd, autocast, and the compilers and modes that may watch it."""

from collections.abc import Hashable

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from _lanewise import native
from lanewise._core.replay import Given
from lanewise._torch.private import (
    count_dispatch_modes,
    current_gpu,
    has_function_mode,
    has_transform,
    in_dual_level,
    is_jit_tracing,
)


def needs_gradients(*tensors: Tensor | None) -> bool:
    """Whether autograd expects a derivative by one of the tensors. Forward mode raises."""
    if in_dual_level():
        for tensor in tensors:
            if tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None:
                raise NotImplementedError("Lanewise computes no forward-mode gradients")
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def refuse_gradients(*tensors: Tensor | None) -> None:
    if needs_gradients(*tensors):
        raise NotImplementedError(
            "this call has no backward pass, but an input requires gradients; "
            "detach it, or use torch.no_grad() or torch.inference_mode()"
        )


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """None unless autocast is on for the tensor's device."""
    device_type = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else None


def autocast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(dtype) if eligible else tensor


def watched() -> bool:
    """Whether a compiler, tracer, mode or transform would see an op."""
    return bool(
        is_dynamo_compiling()
        or count_dispatch_modes()
        or has_function_mode()
        or has_transform()
        or is_jit_tracing()
    )


def unwatched(arguments: tuple[object, ...]) -> bool:
    """Whether no compiler, tracer, mode, transform or subclass would see an op on these."""
    return not watched() and native.plain(arguments)


def situation(query: Tensor, given: Given) -> Hashable | None:
    """The tensors' part of a replay's key, or None if they need more. Not while `watched`."""
    layout = native.layout(given, torch.is_grad_enabled())
    if layout is None or in_dual_level():
        return None
    return layout, query.is_cuda and current_gpu()
