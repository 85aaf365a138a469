"""A call of flash_attn_func in FP8 as a workload, beside FlashAttention-3 and our own bf16."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch

import lanewise

from .attention import Mods, kept_scores, sampled_halves
from .flash import fa3_peer, swapped
from .mods import CAUSAL, PLAIN
from .reference import sampled_error
from .results import BF16, OURS
from .workload import Peer, Problem, Spec, Tensors, set_count


@dataclass(frozen=True)
class Fp8:
    name: str
    shape: tuple[int, int, int, int]  # Batch, length, heads and head dim.
    mods: Mods
    spec: Spec = field(default_factory=dict)

    def problem(self, device: str, cache_bytes: int) -> Problem:
        """The descales are 1, so both dtypes hold the same numbers."""
        batch, length, heads, dim = self.shape
        torch.manual_seed(0)
        with torch.device(device):
            mods = self.mods.bind(self.mods.aux(heads, length))
            first = {name: torch.randn(self.shape).to(torch.float8_e4m3fn) for name in "qkv"}
        read = 3 * first["q"].nbytes
        inputs: list[Tensors] = [
            {name: x.clone() for name, x in first.items()}
            | {name + BF16: x.bfloat16() for name, x in first.items()}
            for _ in range(set_count(read, cache_bytes))
        ]
        is_built_in = self.mods is PLAIN or self.mods is CAUSAL
        options = {"causal": self.mods is CAUSAL} if is_built_in else mods._asdict()
        peers: dict[str, Callable[[], Peer]] = {"fa3": partial(fa3_peer, options, first["q"])}

        def ours(suffix: str) -> Peer:
            return lambda t: lanewise.flash_attn_func(*(t[x + suffix] for x in "qkv"), **options)

        wide = swapped({name: inputs[0][name + BF16] for name in "qkv"})
        error = sampled_error(sampled_halves(mods, wide), torch.float8_e4m3fn)
        return Problem(
            inputs=inputs,
            outputs={},
            flop=4 * dim * batch * heads * kept_scores(mods, length, length, device),
            traffic=read + wide["q"].nbytes,
            peers=peers if is_built_in else {},
            error=lambda out: error(out.transpose(1, 2)),
            functions={OURS: partial(ours, ""), BF16: partial(ours, BF16)},
        )
