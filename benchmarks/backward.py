"""Backward passes as workloads. Every kernel is reached through autograd, as in training."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend

import lanewise

from . import gym
from .attention import Mods, block_mask, flex_peer, kept_scores, sdpa_peer
from .devices import on_capture_stream
from .flash import fa4_peer, swapped
from .gradients import gradients_error
from .mods import CAUSAL, PLAIN
from .results import DETERMINISTIC, OURS
from .workload import Functions, Peer, Problem, Spec, Tensors

Makers = Mapping[str, Callable[[], Peer]]
INPUTS = ("q", "k", "v", "d_out")


def differentiate(
    make: Callable[[], Peer], t: Tensors, learnt: Tensors, with_forward: bool
) -> Peer:
    """A call that gives the gradients. Without `with_forward`, the forward pass runs once, here."""
    forward = make()
    leaves = {name: t[name].detach().requires_grad_() for name in "qkv"}
    grad = partial(torch.autograd.grad, inputs=[*leaves.values(), *learnt.values()])
    if with_forward:
        # A process's first backward pass imports modules and starts a thread, whatever it computes.
        torch.autograd.grad(leaves["q"] + 1, leaves["q"], t["d_out"])
        return lambda _: grad(forward(leaves), grad_outputs=t["d_out"])
    with on_capture_stream(t["q"]):  # Autograd runs a backward pass on its forward's stream.
        out = forward(leaves)
    return lambda _: grad(out, grad_outputs=t["d_out"], retain_graph=True)


def backward_problem(
    t: Tensors,
    learnt: Tensors,
    bind: Callable[[Tensors], Functions],
    ours: Makers,
    peers: Makers,
    with_forward: bool = False,
) -> Problem:
    """Heads come before tokens. One set of inputs overflows the cache in every row."""
    batch, heads, length, dim = t["q"].shape

    def backwards(forwards: Makers) -> Makers:
        return {
            name: partial(differentiate, make, t, learnt, with_forward)
            for name, make in forwards.items()
        }

    return Problem(
        inputs=[t],
        outputs={},
        flop=10 * dim * batch * heads * kept_scores(bind(learnt), length, length, t["q"].device),
        traffic=8 * t["q"].nbytes,
        peers=backwards(peers),
        error=gradients_error(t, learnt, bind),
        functions=backwards(ours),
    )


def random_inputs(shape: tuple[int, ...], device: str) -> Tensors:
    return {name: torch.randn(shape, dtype=torch.bfloat16, device=device) for name in INPUTS}


def flash_function(options: dict[str, Any], q: torch.Tensor) -> Peer:
    return lambda t: lanewise.flash_attn_func(**t, **options)


@dataclass(frozen=True)
class FlashBackward:
    name: str
    shape: tuple[int, int, int, int]  # Batch, length, heads and head dim.
    causal: bool
    spec: Spec = field(default_factory=dict)

    @property
    def kernel_key(self) -> Hashable:
        return "backward", self.shape[3], self.causal

    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        t = swapped(random_inputs(self.shape, device))

        def tokens_first(make: Callable[..., Peer], deterministic: bool) -> Peer:
            call = make({"causal": self.causal, "deterministic": deterministic}, t["q"])
            return lambda leaves: call(swapped(leaves)).transpose(1, 2)

        ours = {
            OURS: partial(tokens_first, flash_function, False),
            DETERMINISTIC: partial(tokens_first, flash_function, True),
        }
        peers = {
            "fa4": partial(tokens_first, fa4_peer, False),
            "fa4_deterministic": partial(tokens_first, fa4_peer, True),
            "cudnn": partial(sdpa_peer, SDPBackend.CUDNN_ATTENTION, {"is_causal": self.causal}),
            "flash": partial(sdpa_peer, SDPBackend.FLASH_ATTENTION, {"is_causal": self.causal}),
        }
        return backward_problem(t, {}, (CAUSAL if self.causal else PLAIN).bind, ours, peers)


def flex_problem(
    t: Tensors, learnt: Tensors, bind: Callable[[Tensors], Functions], with_forward: bool = False
) -> Problem:
    mods = bind(learnt)

    def flex() -> Peer:
        from torch._functorch import config

        # A compiled backward pass that reuses the memory of its saved tensors can run only once.
        config.donated_buffer = False
        return flex_peer(mods, block_mask(mods, t["q"].shape[2], t["q"].device.type))

    ours = {OURS: partial(gym.with_mask_mod, mods)}
    return backward_problem(t, learnt, bind, ours, {"flex": flex}, with_forward)


@dataclass(frozen=True)
class FlexBackward:
    name: str
    shape: tuple[int, int, int, int]  # Batch, heads, length and head dim.
    mods: Mods
    with_forward: bool = False
    spec: Spec = field(default_factory=dict)

    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        _, heads, length, _ = self.shape
        with torch.device(device):
            aux = self.mods.aux(heads, length)
        learnt = {name: each for name, each in aux.items() if each.requires_grad}

        def bind(tables: Tensors) -> Functions:
            return self.mods.bind({**aux, **tables})

        return flex_problem(random_inputs(self.shape, device), learnt, bind, self.with_forward)


class GymBackward(gym.Gym):
    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        mods, shape = self.mods(device), (1, gym.HEADS, self.length, gym.HEAD_DIM)
        return flex_problem(random_inputs(shape, device), {}, lambda _: mods)
