"""Every use of PyTorch's private API, so that a new release has one file to break."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor as FakeTensor
from torch.autograd import forward_ad
from torch.utils._pytree import tree_map_only as tree_map_only

# Most have a public form too, which takes several times as long.
is_jit_tracing = torch._C._is_tracing
count_dispatch_modes = torch._C._len_torch_dispatch_stack
has_function_mode = torch._C._is_torch_function_mode_enabled
has_transform = torch._C._are_functorch_transforms_active
has_autocast = torch._C._is_any_autocast_enabled
current_gpu = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
without_subclasses = torch._C.DisableTorchFunctionSubclass

# What Dynamo asks of a graph's input, besides its public properties.
VIEW_QUERIES = Tensor._base.__get__, Tensor._is_view
# The modules whose frames lie between a call and the `__torch_function__` that it reaches.
RELAYS = (
    "torch.overrides",
    "torch._tensor",
    "torch._ops",
    "torch._jit_internal",
    "torch.nn.functional",
    "torch.utils._device",
)
# The entries of a Module's `__dict__` in which its `__getattr__` looks.
MODULE_STORES = "_parameters", "_buffers", "_modules"


def in_dual_level() -> bool:
    return bool(forward_ad._current_level >= 0)


def version_of(tensor: Tensor) -> int:
    version: int = tensor._version
    return version


def is_operator(function: object) -> bool:
    """Whether it is one of torch.ops."""
    return "_ops." in (getattr(function, "__module__", None) or "")


def maker(like: Tensor) -> Callable[[], Tensor]:
    """Inductor's allocators skip the dispatcher, but serve only the current GPU."""
    shape, strides, device = tuple(like.shape), like.stride(), like.device
    direct = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}", None)
    if direct and (like.is_cpu or device.index == current_gpu()):
        return functools.partial(direct, shape, strides, like.dtype)
    return functools.partial(torch.empty_strided, shape, strides, dtype=like.dtype, device=device)


def define_graph_operator(
    name: str, run: Callable[..., Any], capturing: Callable[[], AbstractContextManager[Any]]
) -> Callable[..., Any]:
    """An operator of a function and its operands. Calling this imports Dynamo.

    Dynamo captures the function as a graph under `capturing`, with what it closes over as further
    operands. The back end then traces `run(graph, *operands)`.
    """
    from torch._dynamo.variables import higher_order_ops
    from torch._higher_order_ops.base_hop import BaseHOP

    class Operator(BaseHOP):  # type: ignore[misc]
        def __call__(self, subgraph: Any, *operands: Any, **kwargs: Any) -> Any:
            return run(subgraph, *operands)

    class Variable(higher_order_ops.BaseHOPVariable):  # type: ignore[misc]
        supports_aliasing = True  # Operands are often views of one tensor.
        _ALLOW_FALLBACK_TO_EAGER = False  # The function may mean nothing outside a graph.

        def _call_function(self, *args: Any, **kwargs: Any) -> Any:
            with capturing():
                return super()._call_function(*args, **kwargs)

    higher_order_ops._hop_name_to_variable_class[name] = Variable
    return Operator(name)
