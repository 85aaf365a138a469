"""Attention Gym's masks and score mods as workloads, called through flex_attention."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch

import lanewise

from .attention import block_mask, flex_peer, kept_scores, sampled_halves
from .reference import sampled_error
from .results import BLOCK_MASK, OURS, SCORE_MOD
from .workload import Functions, Peer, Problem, Spec, set_count

LENGTH, HEADS, HEAD_DIM = 16384, 8, 128
DOCUMENT_STARTS = (0, 900, 5000, 5300, 9000, 14001, LENGTH)


def natten(generate: Callable[..., Any], length: int, *tile: int) -> Any:
    """Each token of a square sees 13 by 13 of them."""
    return generate(math.isqrt(length), math.isqrt(length), 13, 13, *tile)


def sliding_tiles(masks: Any, length: int) -> Any:
    """Each of 4 by 4 by 4 tiles sees 3 by 3 by 3 of them."""
    tile = 4, math.isqrt(length) // 16, math.isqrt(length) // 16
    canvas, kernel = (tuple(count * size for size in tile) for count in (4, 3))
    return masks.generate_sta_mask_mod_3d(canvas, kernel, tile)


def documents(masks: Any, length: int) -> Any:
    offsets = torch.tensor([each * length // LENGTH for each in DOCUMENT_STARTS], dtype=torch.int32)
    return masks.generate_doc_mask_mod(masks.causal_mask, offsets)


def graphormer(mods: Any, length: int) -> Any:
    hops = torch.randint(16, (1, length, length), dtype=torch.int32)
    return mods.generate_graphormer_spatial_bias(torch.randn(HEADS, 16), hops)


# Each takes the package's module, and the length.
MASKS: dict[str, Callable[[Any, int], Any]] = {
    "natten": lambda m, n: natten(m.generate_natten, n),
    "tiled natten": lambda m, n: natten(m.generate_tiled_natten, n, 8, 8),
    "morton natten": lambda m, n: natten(m.generate_morton_natten, n),
    "sliding tiles 3-D": sliding_tiles,
    "block diffusion": lambda m, n: m.generate_block_diffusion_mask(n // 2, 32),
    "dilated window": lambda m, n: m.generate_dilated_sliding_window(n // 16, 2),
    "global and window": lambda m, n: m.generate_global_sliding_window(
        n // 32, torch.arange(n) < 16
    ),
    "documents": documents,
    "temporal heads": lambda m, n: m.generate_temporal_head_mask_mod(n // 64, 12, 21 * n // 256, 2),
}
SCORE_MODS: dict[str, Callable[[Any, int], Any]] = {
    f"{SCORE_MOD}sandwich": lambda m, n: m.generate_sandwich_bias(
        HEADS, n, device=torch.get_default_device()
    ),
    f"{SCORE_MOD}graphormer": graphormer,
    f"{SCORE_MOD}gelu": lambda m, n: m.generate_activation_score_mod(),
}


def with_mask_mod(mods: Functions) -> Peer:
    score, mask = mods
    return lambda t: lanewise.flex_attention(t["q"], t["k"], t["v"], score, mask_mod=mask)


def with_block_mask(mods: Functions, build: Callable[[], Any]) -> Peer:
    blocks = build()
    return lambda t: lanewise.flex_attention(t["q"], t["k"], t["v"], mods.score_mod, blocks)


@dataclass(frozen=True)
class Gym:
    name: str
    length: int
    spec: Spec = field(default_factory=dict)

    def mods(self, device: str) -> Functions:
        from attn_gym import masks, mods

        with torch.device(device):
            if self.name in MASKS:
                return Functions(None, MASKS[self.name](masks, self.length))
            return Functions(SCORE_MODS[self.name](mods, self.length), masks.causal_mask)

    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        mods, shape = self.mods(device), (1, HEADS, self.length, HEAD_DIM)
        size = math.prod(shape) * torch.bfloat16.itemsize
        inputs = [
            {name: torch.randn(shape, dtype=torch.bfloat16, device=device) for name in "qkv"}
            for _ in range(set_count(3 * size, cache_bytes))
        ]
        blocks = cache(partial(block_mask, mods, self.length, device))
        return Problem(
            inputs=[*inputs],
            outputs={},
            flop=4 * HEAD_DIM * HEADS * kept_scores(mods, self.length, self.length, device),
            traffic=4 * size,
            peers={"flex": lambda: flex_peer(mods, blocks())},
            error=sampled_error(sampled_halves(mods, inputs[0]), torch.bfloat16),
            functions={
                OURS: partial(with_mask_mod, mods),
                BLOCK_MASK: partial(with_block_mask, mods, blocks),
            },
        )
