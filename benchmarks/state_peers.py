"""The peers of the state update. Lanewise's tensors have the names of their arguments."""

from collections.abc import Callable
from functools import partial

import torch

from .optional import import_gpu_peer
from .workload import Peer, Tensors

ALGORITHMS = ("simple", "vertical", "horizontal")
PEERS = (*(f"flashinfer_{algorithm}" for algorithm in ALGORITHMS), "mamba")


def flashinfer_peer(algorithm: str, out: torch.Tensor) -> Peer:
    update = import_gpu_peer("flashinfer.mamba", out).selective_state_update
    return lambda t: update(**t, dt_softplus=True, out=out, algorithm=algorithm)


def mamba_peer(out: torch.Tensor) -> Peer:
    module = import_gpu_peer("mamba_ssm.ops.triton.selective_state_update", out)
    return lambda t: module.selective_state_update(**t, dt_softplus=True)


def state_peers(t: Tensors, out: torch.Tensor) -> dict[str, Callable[[], Peer]]:
    """Those that take this row on Hopper. FlashInfer's `auto` is one of its three algorithms."""
    one_token, scaled = t["x"].ndim == 3, "state_scale" in t
    takes = {"simple": True, "vertical": one_token, "horizontal": one_token and not scaled}
    peers: dict[str, Callable[[], Peer]] = {
        f"flashinfer_{algorithm}": partial(flashinfer_peer, algorithm, out)
        for algorithm in ALGORITHMS
        if takes[algorithm]
    }
    if one_token and not scaled and "rand_seed" not in t:
        peers["mamba"] = partial(mamba_peer, out)
    return peers
