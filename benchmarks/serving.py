"""Causal attention over a packed or paged batch as a workload: its data and its float64 check."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from .attention import Mods
from .batch import Batch, starts
from .library import Spec
from .mods import CAUSAL
from .serving_peers import serving_peers
from .workload import Problem, Tensors

SAMPLED_QUERIES = 16  # Of each sequence.


def attend(
    batch: Batch, mods: Mods, t: Tensors, b: int, rows: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """Some queries of one sequence, by the textbook formula with every step in `dtype`."""
    queries, keys = batch.positions(b, rows.device.type)
    at = queries[rows, None], keys[None, :]
    q = t["q"][sum(batch.q_lens[:b]) + rows].to(dtype).unflatten(1, (batch.kv_heads, -1))
    k, v = (t[name][keys].to(dtype) for name in ("packed_k", "packed_v"))
    scores = torch.einsum("qhgd,khd->hgqk", q, k) / math.sqrt(batch.head_dim)
    if mods.score:
        heads = torch.arange(batch.q_heads, device=q.device).view(batch.kv_heads, -1, 1, 1)
        scores = mods.score(t, scores, heads, *at).to(dtype)
    if mods.mask:
        scores = scores.masked_fill(~mods.mask(t, *at), -math.inf)
    return torch.einsum("hgqk,khd->qhgd", scores.softmax(-1), v).flatten(1, 2)


def sampled_error(batch: Batch, mods: Mods, t: Tensors) -> Callable[[torch.Tensor], float]:
    """Compare with float64 on every head of each sequence's sampled queries, first to last.

    Each half of each sequence must meet the bound by itself. Otherwise the queries that see few
    keys, whose values and errors are the largest, would hide a fault in the others.
    """
    halves = [
        (b, half.to(t["q"].device))
        for b, length in enumerate(batch.q_lens)
        for half in torch.linspace(0, length - 1, min(length, SAMPLED_QUERIES))
        .round()
        .long()
        .chunk(2)
    ]
    first = starts(batch.q_lens)
    tokens = torch.cat([first[b] + rows for b, rows in halves])
    exact, plain = (
        torch.cat([attend(batch, mods, t, b, rows, dtype) for b, rows in halves])
        for dtype in (torch.float64, t["q"].dtype)
    )

    def largest(sample: torch.Tensor) -> torch.Tensor:
        by_token = (sample.double() - exact).abs().amax((1, 2)).cpu()
        return torch.stack([half.max() for half in by_token.split([len(r) for _, r in halves])])

    def error(out: torch.Tensor) -> float:
        if not out.isfinite().all():
            return math.inf
        return float((largest(out[tokens]) / largest(plain)).max())

    return error


@dataclass(frozen=True)
class Serving:
    name: str
    batch: Batch
    mods: Mods = CAUSAL  # Causal at least. Its functions take places among the packed keys.

    @property
    def spec(self) -> Spec:
        spec = {"op": "attention", "dtype": "bf16", "head_dim": self.batch.head_dim}
        paging = {"page_size": self.batch.page_size} if self.batch.page_size else {}
        return {**spec, "layout": "packed", **paging, **self.mods.spec}

    def kept_scores(self, aux: Tensors, device: str) -> int:
        """Of one head."""
        assert self.mods.mask
        places = (self.batch.positions(b, device) for b in range(len(self.batch.q_lens)))
        return int(sum(self.mods.mask(aux, q[:, None], kv[None]).sum() for q, kv in places))

    def problem(self, device: str, cache_bytes: int) -> Problem:
        batch = self.batch
        torch.manual_seed(0)
        with torch.device(device):
            aux = self.mods.aux(batch.q_heads, sum(batch.kv_lens))
            out = torch.empty(
                sum(batch.q_lens), batch.q_heads, batch.head_dim, dtype=torch.bfloat16
            )
        read = out.nbytes + 2 * sum(batch.kv_lens) * batch.kv_heads * batch.head_dim * out.itemsize
        inputs, with_copies = batch.random_sets(max(1, math.ceil(3 * cache_bytes / read)), device)
        return Problem(
            inputs=[{**each, **aux} for each in inputs],
            outputs={"out": out},
            flop=4 * batch.head_dim * batch.q_heads * self.kept_scores(aux, device),
            traffic=read + out.nbytes,
            peers=serving_peers(batch, self.mods, inputs[0]),
            error=sampled_error(batch, self.mods, {**with_copies[0], **aux}),
            scalars={"max_seqlen_q": max(batch.q_lens), "max_seqlen_kv": max(batch.kv_lens)},
            peer_inputs=with_copies,
        )
