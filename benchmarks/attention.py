"""Dense attention as a workload: its data, its peers and its float64 check."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from .reference import Part, attend, sampled_error
from .workload import Functions, Peer, Problem, Spec, Tensors

DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}


@dataclass(frozen=True)
class Mods:
    """The same mask and score mods twice: as keys of a spec, and as PyTorch functions."""

    spec: Spec = field(default_factory=dict)
    mask: Callable[..., torch.Tensor] | None = None  # Of aux, q and kv.
    score: Callable[..., torch.Tensor] | None = None  # Of aux, score, h, q and kv.
    aux: Callable[[int, int], Tensors] = lambda heads, length: {}
    kept: Callable[[int], int] | None = None  # Scores at a length, where counting takes too long.
    # The arguments that make scaled_dot_product_attention do the same, where any do.
    sdpa: Callable[[Tensors], Mapping[str, Any]] | None = None

    def bind(self, aux: Tensors) -> Functions:
        mask, score = self.mask, self.score
        return Functions(
            (lambda s, b, h, q, kv: score(aux, s, h, q, kv)) if score else None,
            (lambda b, h, q, kv: mask(aux, q, kv)) if mask else None,
        )


def sdpa_peer(backend: SDPBackend, options: Mapping[str, object]) -> Peer:
    def run(t: Tensors) -> torch.Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(t["q"], t["k"], t["v"], **options)

    return run


def flex_peer(mods: Functions, length: int, device: str) -> Peer:
    # Imported here because it takes seconds, which a run without this peer need not spend.
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    blocks = mods.mask_mod and create_block_mask(mods.mask_mod, None, None, length, length, device)
    torch.compiler.reset()  # After a few recompiles, Dynamo would fall back to eager code.
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda t: compiled(t["q"], t["k"], t["v"], mods.score_mod, blocks)


def sampled_halves(mods: Functions, t: Tensors) -> list[Part]:
    """Rows of four heads, which include the first and the last."""
    batch, heads, length, _ = t["q"].shape
    with t["q"].device:
        b, h = (torch.arange(4) * (size - 1) // 3 for size in (batch, heads))
        rows, keys = torch.randint(length, (128,)).sort().values, torch.arange(t["k"].shape[2])
    rows[0], rows[-1] = 0, length - 1
    k, v = (t[name][b, h // (heads // t["k"].shape[1])] for name in "kv")
    b, h = b[:, None, None], h[:, None, None]

    def part(rows: torch.Tensor) -> Part:
        at = b[..., None], h[..., None], rows[:, None], keys
        return (b, h, rows), partial(attend, (t["q"][b, h, rows], k, v), at, mods)

    return [part(half) for half in rows.chunk(2)]


@dataclass(frozen=True)
class Attention:
    name: str
    shape: tuple[int, int, int, int]  # Batch, heads, length and head dim.
    mods: Mods
    dtype: str = "bf16"
    group: int = 1  # Query heads to a key head.

    @property
    def spec(self) -> Spec:
        return {"op": "attention", "dtype": self.dtype, "head_dim": self.shape[3], **self.mods.spec}

    def problem(self, device: str, cache_bytes: int) -> Problem:
        batch, heads, length, dim = self.shape
        torch.manual_seed(0)
        with torch.device(device):
            aux = self.mods.aux(heads, length)
            out = torch.empty(self.shape, dtype=DTYPES[self.dtype])
            at = torch.arange(length)
        sets = max(1, math.ceil(cache_bytes / out.nbytes))  # Three times the cache, or more.
        keys = batch, heads // self.group, length, dim
        shapes = {"q": self.shape, "k": keys, "v": keys}
        inputs: list[Tensors] = [
            {**{name: out.new_empty(shape).normal_() for name, shape in shapes.items()}, **aux}
            for _ in range(sets)
        ]
        kept = length * length
        if self.mods.kept:
            kept = self.mods.kept(length)
        elif self.mods.mask:
            kept = sum(int(self.mods.mask(aux, q[:, None], at[None]).sum()) for q in at.split(2048))
        return Problem(
            inputs=inputs,
            outputs={"out": out},
            flop=4 * dim * batch * heads * kept,
            traffic=out.nbytes + sum(tensor.nbytes for tensor in inputs[0].values()),
            peers=self.peers(aux, device),
            error=sampled_error(sampled_halves(self.mods.bind(aux), inputs[0]), out.dtype),
        )

    def peers(self, aux: Tensors, device: str) -> dict[str, Callable[[], Peer]]:
        peers: dict[str, Callable[[], Peer]] = {
            "flex": partial(flex_peer, self.mods.bind(aux), self.shape[2], device)
        }
        if self.mods.sdpa:
            options = {**self.mods.sdpa(aux), "enable_gqa": self.group > 1}
            peers["cudnn"] = partial(sdpa_peer, SDPBackend.CUDNN_ATTENTION, options)
            if "attn_mask" not in options:  # On a GPU this is FlashAttention-2, which takes none.
                peers["flash"] = partial(sdpa_peer, SDPBackend.FLASH_ATTENTION, options)
        return peers
