"""The textbook formula of attention, and the check of a result against it in float64."""

import math
from collections.abc import Callable, Sequence

import torch

from .workload import Functions

# Some of a result: its index, and a function that computes it with every step in a dtype.
Part = tuple[object, Callable[[torch.dtype], torch.Tensor]]


def attend(
    qkv: Sequence[torch.Tensor], at: Sequence[torch.Tensor], mods: Functions, dtype: torch.dtype
) -> torch.Tensor:
    """Queries are [key heads, group, rows, dim], and keys and values [key heads, keys, dim].

    `at` holds the mods' b, h, q and kv, which broadcast to the scores. A query with no key gives 0.
    In FP8 it is the baseline of docs/fp8.md, which rounds only the weights and the output.
    """
    in_fp8 = dtype == torch.float8_e4m3fn
    dtype = torch.float32 if in_fp8 else dtype
    q, k, v = (each.to(dtype) for each in qkv)
    scores = torch.einsum("hgqd,hkd->hgqk", q, k) / math.sqrt(q.shape[-1])
    if mods.score_mod:
        scores = mods.score_mod(scores, *at).to(dtype)
    hidden = ~mods.mask_mod(*at) if mods.mask_mod else scores.new_zeros((), dtype=torch.bool)
    weights = scores.masked_fill(hidden, -math.inf).softmax(-1).masked_fill(hidden, 0)
    if in_fp8:
        step = weights.amax(-1, keepdim=True).clamp(min=1e-30) / 256
        weights = (weights / step).to(torch.float8_e4m3fn).float() * step
    out = torch.einsum("hgqk,hkd->hgqd", weights, v)
    return out.bfloat16() if in_fp8 else out


def sampled_error(parts: Sequence[Part], dtype: torch.dtype) -> Callable[[torch.Tensor], float]:
    """A result's largest error over that of plain PyTorch in `dtype`, in its worst part.

    Each part must meet the bound by itself. Otherwise the queries that see few keys, whose values
    and errors are the largest, would hide a fault in the others.
    """
    exact = [compute(torch.float64) for _, compute in parts]

    def largest(samples: Sequence[torch.Tensor]) -> torch.Tensor:
        pairs = zip(samples, exact, strict=True)
        return torch.stack([(a.reshape_as(b) - b).abs().max() for a, b in pairs])

    plain = largest([compute(dtype) for _, compute in parts])

    def error(out: torch.Tensor) -> float:
        if not out.isfinite().all():
            return math.inf
        errors = largest([out[index] for index, _ in parts])
        return float((errors / plain).where(errors != 0, 0).max())

    return error
