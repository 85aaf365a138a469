"""What a row of a suite gives the runner. Each operation has its own class of workload."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import torch

from .library import Spec

Tensors = Mapping[str, torch.Tensor]
Call = Callable[[], torch.Tensor]
Peer = Callable[[Tensors], torch.Tensor]

# A right result's error is at most this many times that of plain PyTorch in the same dtype.
ERROR_BOUND = 2.0


@dataclass(frozen=True)
class Prelude:
    """A launch that runs once, untimed, and writes one more input of the timed ones."""

    spec: Spec
    tensors: Tensors
    scalars: Mapping[str, int]
    result: str  # The tensor that it writes.


@dataclass(frozen=True)
class Problem:
    """A workload's data on a device."""

    inputs: list[Tensors]  # Sets to take in turn, which together overflow the cache.
    outputs: Tensors  # Lanewise writes these. One is named "out".
    flop: int
    traffic: int  # Bytes that must be read or written once.
    peers: Mapping[str, Callable[[], Peer]]  # Each does its untimed set-up, and returns the peer.
    error: Callable[[torch.Tensor], float]  # Of a result for inputs[0], over plain PyTorch's.
    scalars: Mapping[str, int] = field(default_factory=dict)  # Of Lanewise's launches.
    peer_inputs: list[Tensors] | None = None  # The same sets, where peers need other layouts too.
    restore: Callable[[], None] | None = None  # Puts back what calls change in inputs[0].
    prelude: Prelude | None = None


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> Spec: ...

    def problem(self, device: str, cache_bytes: int) -> Problem: ...
