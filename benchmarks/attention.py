"""Dense attention as a workload: its data, its peers and its float64 check."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from .library import Spec
from .workload import Peer, Problem, Tensors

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
    sdpa: Callable[[Tensors], Mapping[str, object]] | None = None


def sdpa_peer(backend: SDPBackend, options: Mapping[str, object]) -> Peer:
    def run(t: Tensors) -> torch.Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(t["q"], t["k"], t["v"], **options)

    return run


def flex_peer(mods: Mods, aux: Tensors, length: int, device: str) -> Peer:
    # Imported here because it takes seconds, which a run without this peer need not spend.
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask, score = mods.mask, mods.score
    blocks = None
    if mask:
        blocks = create_block_mask(
            lambda b, h, q, kv: mask(aux, q, kv), None, None, length, length, device
        )
    score_mod = (lambda s, b, h, q, kv: score(aux, s, h, q, kv)) if score else None
    torch.compiler.reset()  # After a few recompiles, Dynamo would fall back to eager code.
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda t: compiled(t["q"], t["k"], t["v"], score_mod, blocks)


def attend(
    mods: Mods, t: Tensors, b: int, h: int, rows: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """Some rows of one head's result, by the textbook formula with every step in `dtype`."""
    group = t["q"].shape[1] // t["k"].shape[1]
    q, k, v = (t[name][b, h if name == "q" else h // group].to(dtype) for name in "qkv")
    at = rows[:, None], torch.arange(len(k), device=k.device)[None, :]
    scores = q[rows] @ k.T / math.sqrt(k.shape[1])
    if mods.score:
        scores = mods.score(t, scores, h, *at).to(dtype)
    if mods.mask:
        scores = scores.masked_fill(~mods.mask(t, *at), -math.inf)
    return scores.softmax(-1) @ v


def sampled_error(mods: Mods, t: Tensors) -> Callable[[torch.Tensor], float]:
    """Compare with float64 on sampled rows, which include the first and the last.

    Each half of the rows must meet the bound by itself. Otherwise a causal mask's first rows,
    whose values and errors are the largest, would hide a fault in the later ones.
    """
    batch, heads, length, _ = t["q"].shape
    pairs = [((batch - 1) * i // 3, (heads - 1) * i // 3) for i in range(4)]
    inner = torch.randint(length, (126,), device=t["q"].device).sort().values
    rows = torch.cat([inner.new_tensor([0]), inner, inner.new_tensor([length - 1])])
    exact, plain = (
        torch.stack([attend(mods, t, b, h, rows, dtype) for b, h in pairs])
        for dtype in (torch.float64, t["q"].dtype)
    )

    def largest(sample: torch.Tensor) -> torch.Tensor:
        return (sample.double() - exact).abs().unflatten(1, (2, -1)).amax((0, 2, 3))

    def error(out: torch.Tensor) -> float:
        if not out.isfinite().all():
            return math.inf
        sample = torch.stack([out[b, h, rows] for b, h in pairs])
        return float((largest(sample) / largest(plain)).max())

    return error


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
            error=sampled_error(self.mods, inputs[0]),
        )

    def peers(self, aux: Tensors, device: str) -> dict[str, Callable[[], Peer]]:
        peers: dict[str, Callable[[], Peer]] = {
            "flex": partial(flex_peer, self.mods, aux, self.shape[2], device)
        }
        if self.mods.sdpa:
            options = {**self.mods.sdpa(aux), "enable_gqa": self.group > 1}
            peers["cudnn"] = partial(sdpa_peer, SDPBackend.CUDNN_ATTENTION, options)
            if "attn_mask" not in options:  # On a GPU this is FlashAttention-2, which takes none.
                peers["flash"] = partial(sdpa_peer, SDPBackend.FLASH_ATTENTION, options)
        return peers
