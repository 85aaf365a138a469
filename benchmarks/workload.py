"""What a row of a suite gives the runner. Each operation has its own class of workload."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import torch

Spec = Mapping[str, object]
Schedule = Mapping[str, int]
Tensors = Mapping[str, torch.Tensor]
Output = Any  # A tensor or, from a backward pass, a tuple of gradients.
Call = Callable[[], Output]
Peer = Callable[[Tensors], Output]

# A right result's error is at most this many times that of plain PyTorch in the same dtype.
ERROR_BOUND = 2.0


def set_count(set_bytes: int, cache_bytes: int) -> int:
    """How many sets of inputs fill three times the cache."""
    return max(1, math.ceil(3 * cache_bytes / set_bytes))


class RefusedError(Exception):
    """A kernel declines this input. Any other exception is a fault."""


class Functions(NamedTuple):
    """Mods, as flex_attention takes them."""

    score_mod: Callable[..., torch.Tensor] | None = None
    mask_mod: Callable[..., torch.Tensor] | None = None


@dataclass(frozen=True)
class Problem:
    """A workload's data on a device."""

    inputs: list[Tensors]  # Sets to take in turn, which together overflow the cache.
    outputs: Tensors  # A launch of the workload's spec writes these. One is named "out".
    flop: int
    traffic: int  # Bytes that must be read or written once.
    peers: Mapping[str, Callable[[], Peer]]  # Each does its untimed set-up, and returns the peer.
    error: Callable[[Output], float]  # Of a result for inputs[0], over plain PyTorch's.
    scalars: Mapping[str, int] = field(default_factory=dict)  # Of Lanewise's launches.
    peer_inputs: list[Tensors] | None = None  # The same sets, where peers need other layouts too.
    restore: Callable[[], None] | None = None  # Puts back what calls change in inputs[0].
    # Where the workload has no spec: the package's functions, by column, made as the peers are.
    functions: Mapping[str, Callable[[], Peer]] = field(default_factory=dict)


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> Spec:
        """Empty where the problem has `functions`."""

    def problem(self, device: str, cache_bytes: int) -> Problem: ...
