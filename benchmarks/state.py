"""The selective state update of Mamba-2 as a workload: its data and its float64 check."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from .state_peers import state_peers
from .workload import Problem, Spec, Tensors

HEADS, DIM, DSTATE, GROUPS = 64, 64, 128, 8
SAMPLED_ROWS = 8  # Of the batch.
FLOP_PER_ELEMENT = 5  # Of the state, for each token.
# What float32 arithmetic with a GPU's fast exp and log may cost, over a channel's largest value.
ARITHMETIC_ERROR = 2.0**-16


@dataclass(frozen=True)
class Storage:
    """How the state is kept."""

    spec_name: str
    dtype: torch.dtype
    rounding_error: float  # At most, over a channel's largest value.
    stochastic: bool = False


STORAGES = {
    "f32": Storage("f32", torch.float32, 2.0**-24),
    "bf16": Storage("bf16", torch.bfloat16, 2.0**-8),
    "i16": Storage("i16", torch.int16, 0.5 / 32767),
    "f16 stochastic": Storage("f16", torch.float16, 2.0**-10, stochastic=True),
}


def stored_state(t: Tensors, rows: torch.Tensor) -> torch.Tensor:
    slots = t["state_batch_indices"][rows].long()
    state = t["state"][slots].double()
    return state * t["state_scale"][slots][..., None] if "state_scale" in t else state


def update(t: Tensors, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`out` with a token axis, and the new state, of some rows of the batch, in float64."""
    x, dt, b, c = (
        t[name][rows].double().reshape(len(rows), -1, *t[name].shape[-2:])
        for name in ("x", "dt", "B", "C")
    )
    b, c = (each.repeat_interleave(HEADS // GROUPS, 2)[..., None, :] for each in (b, c))
    delta = torch.nn.functional.softplus(dt + t["dt_bias"])[..., None]
    state, outs = stored_state(t, rows), []
    for i in range(x.shape[1]):
        state = state * (t["A"] * delta[:, i]).exp() + b[:, i] * delta[:, i] * x[:, i, ..., None]
        outs.append((state * c[:, i]).sum(-1) + t["D"] * x[:, i])
    return torch.stack(outs, 1), state


def sampled_error(t: Tensors, storage: Storage) -> Callable[[torch.Tensor], float]:
    """Compare `out` and the state with float64, on rows of the batch from the first to the last.

    Plain PyTorch rounds every step to bf16, which would hide a fault in a finer state. So errors
    are taken over less than its own: over that of rounding the exact result once.
    """
    batch = len(t["x"])
    rows = torch.linspace(0, batch - 1, min(batch, SAMPLED_ROWS)).round().long().to(t["x"].device)
    exact, state = update(t, rows)
    out_unit = (exact.to(t["x"].dtype) - exact).abs().max()
    state_unit = state.abs().amax(-1, keepdim=True) * (storage.rounding_error + ARITHMETIC_ERROR)

    def error(out: torch.Tensor) -> float:
        of_out = (out[rows].view_as(exact) - exact).abs().max() / out_unit
        of_state = ((stored_state(t, rows) - state).abs() / state_unit).max()
        if not (out.isfinite().all() and of_state.isfinite()):
            return math.inf
        return float(max(of_out, of_state))

    return error


def random_weights() -> Tensors:
    """One value a head, in the ranges that Mamba-2 starts from."""
    return {
        "A": (-1 - 15 * torch.rand(HEADS, 1, 1)).expand(HEADS, DIM, DSTATE),
        "D": torch.randn(HEADS, 1).bfloat16().expand(HEADS, DIM),
        "dt_bias": (-2 - 4 * torch.rand(HEADS, 1)).bfloat16().expand(HEADS, DIM),
    }


@dataclass(frozen=True)
class StateUpdate:
    name: str
    batch: int
    tokens: int
    storage: Storage

    @property
    def spec(self) -> Spec:
        return {
            "op": "state_update",
            "dtype": "bf16",
            "state_dtype": self.storage.spec_name,
            "dim": DIM,
            "dstate": DSTATE,
            "dt_softplus": True,
            "tokens": self.tokens,
        }

    def random_states(self, count: int) -> Tensors:
        shape = (count, self.batch, HEADS, DIM, DSTATE)
        if self.storage.dtype.is_floating_point:
            return {"state": torch.randn(shape, dtype=self.storage.dtype)}
        return {
            "state": torch.randint(-32767, 32768, shape, dtype=self.storage.dtype),
            "state_scale": (1 + torch.rand(shape[:-1])) / 32767,
        }

    def random_sets(self, count: int) -> list[Tensors]:
        """Each has a cache of its own, with its slots shuffled."""
        lead = (count, self.batch, self.tokens) if self.tokens > 1 else (count, self.batch)
        stacked = {
            **self.random_states(count),
            "x": torch.randn(*lead, HEADS, DIM).bfloat16(),
            "dt": torch.randn(*lead, HEADS, 1).bfloat16().expand(*lead, HEADS, DIM),
            "B": torch.randn(*lead, GROUPS, DSTATE).bfloat16(),
            "C": torch.randn(*lead, GROUPS, DSTATE).bfloat16(),
        }
        shared = {**random_weights(), "state_batch_indices": torch.randperm(self.batch).int()}
        if self.storage.stochastic:
            shared["rand_seed"] = torch.randint(1 << 62, (1,))
        return [
            {**shared, **{name: each[i] for name, each in stacked.items()}} for i in range(count)
        ]

    def problem(self, device: str, cache_bytes: int) -> Problem:
        elements = self.batch * HEADS * DIM * DSTATE
        torch.manual_seed(0)
        with torch.device(device):
            count = math.ceil(3 * cache_bytes / (elements * self.storage.dtype.itemsize))
            inputs = self.random_sets(count)
        first = inputs[0]
        before = {name: first[name].clone() for name in ("state", "state_scale") if name in first}
        out = torch.empty_like(first["x"])
        read = sum(
            each.nbytes for each in (first["x"], first["dt"][..., 0], first["B"], first["C"])
        )

        def restore() -> None:
            for name, each in before.items():
                first[name].copy_(each)

        return Problem(
            inputs=inputs,
            outputs={"out": out},
            flop=FLOP_PER_ELEMENT * elements * self.tokens,
            traffic=2 * sum(each.nbytes for each in before.values()) + read + out.nbytes,
            peers=state_peers(first, out),
            error=sampled_error(first, self.storage),
            restore=restore,
        )
