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
from .workload import Functions, Peer, Problem, Spec, Tensors, set_count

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


def sdpa(options: Mapping[str, object], t: Tensors) -> torch.Tensor:
    return scaled_dot_product_attention(t["q"], t["k"], t["v"], **options)


def sdpa_peer(backend: SDPBackend, options: Mapping[str, object]) -> Peer:
    def run(t: Tensors) -> torch.Tensor:
        with sdpa_kernel(backend):
            return sdpa(options, t)

    return run


def block_mask(mods: Functions, length: int, device: str) -> Any:
    # Imported here because it takes seconds, which a run without this peer need not spend.
    from torch.nn.attention.flex_attention import create_block_mask

    return mods.mask_mod and create_block_mask(mods.mask_mod, None, None, length, length, device)


def flex_peer(mods: Functions, blocks: Any) -> Peer:
    from torch.nn.attention.flex_attention import flex_attention

    torch.compiler.reset()  # After a few recompiles, Dynamo would fall back to eager code.
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda t: compiled(t["q"], t["k"], t["v"], mods.score_mod, blocks)


def kept_scores(mods: Functions, queries: int, keys: int, device: str) -> int:
    """Of the first head."""
    if not mods.mask_mod:
        return queries * keys
    q, kv = torch.arange(queries, device=device)[:, None], torch.arange(keys, device=device)[None]
    first = q.new_zeros(())
    return sum(int(mods.mask_mod(first, first, rows, kv).sum()) for rows in q.split(2048))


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
    queries: int = 0  # 0 for as many as there are keys.

    @property
    def spec(self) -> Spec:
        return {"op": "attention", "dtype": self.dtype, "head_dim": self.shape[3], **self.mods.spec}

    def problem(self, device: str, cache_bytes: int) -> Problem:
        batch, heads, length, dim = self.shape
        torch.manual_seed(0)
        queries, keys = (
            (batch, heads, self.queries or length, dim),
            (batch, heads // self.group, length, dim),
        )
        with torch.device(device):
            aux = self.mods.aux(heads, length)
            out = torch.empty(queries, dtype=DTYPES[self.dtype])
        shapes, mods = {"q": queries, "k": keys, "v": keys}, self.mods.bind(aux)
        sets = set_count(sum(map(math.prod, shapes.values())) * out.itemsize, cache_bytes)
        inputs: list[Tensors] = [
            {**{name: out.new_empty(shape).normal_() for name, shape in shapes.items()}, **aux}
            for _ in range(sets)
        ]
        counted = self.mods.kept
        kept = counted(length) if counted else kept_scores(mods, queries[2], length, device)
        return Problem(
            inputs=inputs,
            outputs={"out": out},
            flop=4 * dim * batch * heads * kept,
            traffic=out.nbytes + sum(tensor.nbytes for tensor in inputs[0].values()),
            peers=self.peers(aux, device),
            error=sampled_error(sampled_halves(mods, inputs[0]), out.dtype),
        )

    def peers(self, aux: Tensors, device: str) -> dict[str, Callable[[], Peer]]:
        mods = self.mods.bind(aux)
        peers: dict[str, Callable[[], Peer]] = {
            "flex": lambda: flex_peer(mods, block_mask(mods, self.shape[2], device))
        }
        if self.mods.sdpa:
            options = {**self.mods.sdpa(aux), "enable_gqa": self.group > 1}
            peers["sdpa"] = lambda: partial(sdpa, options)
            peers["cudnn"] = partial(sdpa_peer, SDPBackend.CUDNN_ATTENTION, options)
            if "attn_mask" not in options:  # On a GPU this is FlashAttention-2, which takes none.
                peers["flash"] = partial(sdpa_peer, SDPBackend.FLASH_ATTENTION, options)
        return peers
