"""Scans and the causal convolution as workloads, through FLA's functions and our drop-ins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import lanewise

from .devices import on_capture_stream
from .optional import import_gpu_peer
from .results import OURS
from .workload import Output, Peer, Problem, Spec, Tensors, set_count

# Each layer's function, and whether its update is the delta rule.
LAYERS = {"gated_delta_rule": True, "kda": True, "simple_gla": False}
CHECKED_TOKENS = 96


def backward_of(forward: Callable[[Tensors], torch.Tensor], sets: Sequence[Tensors]) -> Peer:
    """The backward pass alone. The forward pass runs here, once for each set of inputs."""
    graphs = {}
    with on_capture_stream(sets[0]["d_out"]):
        for t in sets:
            leaves = {name: x.detach().requires_grad_() for name, x in t.items() if name != "d_out"}
            graphs[id(t)] = forward(leaves), list(leaves.values())
    return lambda t: torch.autograd.grad(*graphs[id(t)], t["d_out"], retain_graph=True)


def error_of(
    results: Callable[[torch.dtype], Sequence[torch.Tensor]], sample: Callable[[Any], Any]
) -> Callable[[Output], float]:
    """The worst result's largest error, over that of `results` in bfloat16."""
    exact, plain = results(torch.float64), results(torch.bfloat16)

    def error(out: Output) -> float:
        outs = out if isinstance(out, tuple) else (out,)
        if not all(each.isfinite().all() for each in outs):
            return math.inf
        triples = zip(outs, exact, plain, strict=False)
        return max(float((sample(a) - b).abs().max() / (c - b).abs().max()) for a, b, c in triples)

    return error


def recurrence(t: Tensors, delta: bool) -> torch.Tensor:
    q, k, v, g = (t[name] for name in "qkvg")
    state, outputs = t.get("initial_state", q.new_zeros(*v.shape[::2], q.shape[3], v.shape[3])), []
    for at in range(q.shape[1]):
        state = state * g[:, at].exp().reshape(*state.shape[:2], -1, 1)
        update = v[:, at, :, None]
        if delta:
            update = (update - k[:, at, :, None] @ state) * t["beta"][:, at, :, None, None]
        state = state + k[:, at, ..., None] * update
        outputs.append((q[:, at, :, None] * q.shape[3] ** -0.5 @ state)[:, :, 0])
    return torch.stack(outputs, 1)


@dataclass(frozen=True)
class Scan:
    """One token a row is a step, from a float32 state.

    The check takes the last tokens of the last head. A gate of -100 before them leaves them nothing
    of the earlier ones, so that a short recurrence gives their results.
    """

    name: str
    layer: str
    shape: tuple[int, int, int]  # Batch, tokens and heads.
    dims: tuple[int, int] = (128, 128)
    backward: bool = False
    spec: Spec = field(default_factory=dict)

    def random_inputs(self) -> Tensors:
        def random(*sizes: int) -> torch.Tensor:
            return torch.randn(*self.shape, *sizes, dtype=torch.bfloat16)

        q, k = (functional.normalize(random(self.dims[0]), dim=-1) for _ in "qk")
        g = -torch.rand(*self.shape, *self.dims[: self.layer == "kda"]) / 8
        if self.shape[1] > CHECKED_TOKENS:
            g[-1, -CHECKED_TOKENS, -1] = -100
        tensors = {"q": q, "k": k, "v": random(self.dims[1]), "g": g}
        if LAYERS[self.layer]:
            tensors["beta"] = random().sigmoid()
        if self.shape[1] == 1:
            tensors["initial_state"] = torch.randn(self.shape[0], self.shape[2], *self.dims)
        return tensors | ({"d_out": random(self.dims[1])} if self.backward else {})

    def caller(self, package: Any, sets: Sequence[Tensors]) -> Peer:
        form = "fused_recurrent" if self.shape[1] == 1 else "chunk"
        function = getattr(package, f"{form}_{self.layer}")

        def forward(t: Tensors) -> torch.Tensor:
            return function(**t, output_final_state=not self.backward)[0]

        return backward_of(forward, sets) if self.backward else forward

    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        with torch.device(device):
            first = self.random_inputs()
            read = sum(t.nbytes for t in first.values())
            inputs = [
                first,
                *(self.random_inputs() for _ in range(set_count(read, cache_bytes) - 1)),
            ]
        states = self.shape[0] * self.shape[2] * math.prod(self.dims) * 4

        def sample(tensor: torch.Tensor) -> torch.Tensor:
            return tensor if self.shape[1] == 1 else tensor[-1:, -CHECKED_TOKENS:, -1:]

        def results(dtype: torch.dtype) -> Sequence[torch.Tensor]:
            t = {name: sample(x).to(dtype).detach().requires_grad_() for name, x in first.items()}
            d_out, out = t.pop("d_out", None), recurrence(t, LAYERS[self.layer])
            return (
                torch.autograd.grad(out, list(t.values()), d_out)
                if self.backward
                else [out.detach()]
            )

        def fla() -> Peer:
            return self.caller(import_gpu_peer(f"fla.ops.{self.layer}", first["q"]), inputs)

        products = (3 if LAYERS[self.layer] else 2) * (3 if self.backward else 1)
        return Problem(
            inputs=inputs,
            outputs={},
            flop=2 * products * math.prod(self.shape) * math.prod(self.dims),
            traffic=2 * read - first["v"].nbytes
            if self.backward
            else read + first["v"].nbytes + states,
            peers={"fla": fla},
            error=error_of(results, sample),
            functions={OURS: partial(self.caller, lanewise, inputs)},
        )


@dataclass(frozen=True)
class Convolution:
    """Of width 4, with SiLU."""

    name: str
    shape: tuple[int, int, int]  # Batch, tokens and channels.
    backward: bool = False
    spec: Spec = field(default_factory=dict)

    def problem(self, device: str, cache_bytes: int) -> Problem:
        def random(*sizes: int) -> torch.Tensor:
            return torch.randn(sizes, dtype=torch.bfloat16, device=device)

        torch.manual_seed(0)
        size, weight = 2 * math.prod(self.shape), random(self.shape[2], 4)
        inputs: list[Tensors] = [
            {"x": random(*self.shape), "weight": weight}
            | ({"d_out": random(*self.shape)} if self.backward else {})
            for _ in range(set_count(size, cache_bytes))
        ]

        def ours(t: Tensors) -> torch.Tensor:
            out: Any = lanewise.causal_conv1d_fn(t["x"].mT, t["weight"], activation="silu")
            return out.mT

        def results(dtype: torch.dtype) -> Sequence[torch.Tensor]:
            x = inputs[0]["x"][..., -64:].to(dtype).detach().requires_grad_()
            filters = weight[-64:, None].to(dtype)
            out = functional.silu(torch.conv1d(functional.pad(x.mT, (3, 0)), filters, groups=64)).mT
            if not self.backward:
                return [out.detach()]
            return [*torch.autograd.grad(out, x, inputs[0]["d_out"][..., -64:].to(dtype))]

        return Problem(
            inputs=inputs,
            outputs={},
            flop=size * (12 if self.backward else 4),
            traffic=size * (3 if self.backward else 2),
            peers={},
            error=error_of(results, lambda out: out[..., -64:]),
            functions={OURS: lambda: backward_of(ours, inputs) if self.backward else ours},
        )
