"""Keeps a mask's lists of tiles from call to call, where only sizes and scalars decide them."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor

from _lanewise import native
from lanewise._core.launch import Scalars

_MAX_BYTES = 256 << 20
_MAX_PLANS, _MAX_SPECS = 64, 1024


@dataclass
class _Plan:
    memory: Tensor
    stream: object  # That wrote it; None on the CPU.
    written: Tensor  # A flag that the host can read while a graph is captured, unlike an event.
    in_graph: bool = False  # It must then outlive the graph, which may be for ever.

    def lend(self) -> Tensor | None:
        """The memory, if a launch on the current stream would find it written."""
        if self.stream is None:
            return self.memory
        stream = torch.cuda.current_stream(self.memory.device)
        capturing = torch.cuda.is_current_stream_capturing()
        if (capturing or stream != self.stream) and not self.written.item():
            return None
        if capturing:
            self.in_graph = True
        elif stream != self.stream:
            self.memory.record_stream(stream)
        return self.memory


_plans: dict[Hashable, _Plan] = {}  # The one that was used last is last.
_lock = threading.Lock()
_simple: set[str] = set()  # Specs whose masks take no plan.


def _make_room(size: int) -> bool:
    spare = _MAX_BYTES - sum(plan.memory.numel() for plan in _plans.values())
    idle = [key for key, plan in _plans.items() if not plan.in_graph]
    if size > spare + sum(_plans[key].memory.numel() for key in idle):
        return False
    while size > spare or (idle and len(_plans) >= _MAX_PLANS):
        spare += _plans.pop(idle.pop(0)).memory.numel()
    return True


def _new_memory(spec: str, tensors: dict[str, Tensor], scalars: Scalars) -> Tensor | None:
    """Room for a plan, if this launch would use one: it then needs less workspace."""
    kernel = native.compile(spec, tensors["q"], "spec", {}, (), False)
    size = native.workspace_size(kernel, tensors, scalars)
    memory = tensors["q"].new_empty(size, dtype=torch.uint8)
    try:
        rest = native.workspace_size(kernel, tensors | {"mask_plan": memory}, scalars)
    except ValueError:
        if len(_simple) >= _MAX_SPECS:
            _simple.clear()
        _simple.add(spec)
        return None
    with _lock:
        return memory if rest < size and _make_room(size) else None


def launch_with_plan(
    spec: str, tensors: dict[str, Tensor], scalars: Scalars, *, may_keep: bool
) -> bool:
    """Launches, and says whether such a call has a plan. One is made only if it `may_keep`."""
    if spec in _simple:
        native.launch(spec, tensors, scalars)
        return False
    q = tensors["q"]
    key = spec, q.device, q.shape, tensors["k"].shape, repr(scalars | {"scale": None})
    with _lock:
        if plan := _plans.pop(key, None):
            _plans[key] = plan
            lent = plan.lend()
    if plan:
        native.launch(spec, {**tensors, "mask_plan": lent}, scalars)
        return True
    may_keep = may_keep and not (q.is_cuda and torch.cuda.is_current_stream_capturing())
    memory = _new_memory(spec, tensors, scalars) if may_keep else None
    native.launch(spec, {**tensors, "mask_plan_out": memory}, scalars)
    if memory is None:
        return False
    written = torch.zeros(1, device="cpu", pin_memory=q.is_cuda)
    written.copy_(torch.ones(1, device=q.device), non_blocking=True)
    stream = torch.cuda.current_stream(q.device) if q.is_cuda else None
    with _lock:
        _plans.setdefault(key, _Plan(memory, stream, written))
    return True
