"""Causal attention over a packed or paged batch as a workload: its data and its float64 check."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch

from .attention import Mods
from .batch import Batch, starts
from .mods import CAUSAL
from .reference import Part, attend, sampled_error
from .serving_peers import serving_peers
from .workload import Functions, Problem, Spec, Tensors, set_count

SAMPLED_QUERIES = 16  # Of each sequence.


def sampled_halves(batch: Batch, mods: Functions, t: Tensors) -> Iterator[Part]:
    """Every head of each sequence's sampled queries, from the first to the last."""
    device = t["q"].device
    heads = torch.arange(batch.q_heads, device=device).view(batch.kv_heads, -1, 1)
    for b, (first, end) in enumerate(pairwise(starts(batch.kv_lens))):
        queries, keys = batch.positions(b, device.type)
        k, v = (t[name][first:end].transpose(0, 1) for name in ("packed_k", "packed_v"))
        rows = torch.linspace(0, len(queries) - 1, min(len(queries), SAMPLED_QUERIES))
        for half in rows.round().long().to(device).chunk(2):
            index = sum(batch.q_lens[:b]) + half, heads
            at = b, heads[..., None], queries[half, None], keys
            yield index, partial(attend, (t["q"][index], k, v), at, mods)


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

    def kept(self, aux: Tensors, device: str) -> tuple[int, int]:
        """One head's scores, and the keys that some query sees."""
        assert self.mods.mask
        scores = keys = 0
        for b in range(len(self.batch.q_lens)):
            q, kv = self.batch.positions(b, device)
            seen = self.mods.mask(aux, q[:, None], kv[None])
            scores, keys = scores + int(seen.sum()), keys + int(seen.any(0).sum())
        return scores, keys

    def problem(self, device: str, cache_bytes: int) -> Problem:
        batch = self.batch
        torch.manual_seed(0)
        with torch.device(device):
            aux = self.mods.aux(batch.q_heads, sum(batch.kv_lens))
            out = torch.empty(
                sum(batch.q_lens), batch.q_heads, batch.head_dim, dtype=torch.bfloat16
            )
        scores, keys = self.kept(aux, device)
        key_bytes = 2 * batch.kv_heads * batch.head_dim * out.itemsize
        read = out.nbytes + sum(batch.kv_lens) * key_bytes
        inputs, with_copies = batch.random_sets(set_count(read, cache_bytes), device)
        parts = list(sampled_halves(batch, self.mods.bind(aux), with_copies[0]))
        return Problem(
            inputs=[{**each, **aux} for each in inputs],
            outputs={"out": out},
            flop=4 * batch.head_dim * batch.q_heads * scores,
            traffic=keys * key_bytes + 2 * out.nbytes,
            peers=serving_peers(batch, self.mods, inputs[0]),
            error=sampled_error(parts, out.dtype),
            scalars={"max_seqlen_q": max(batch.q_lens), "max_seqlen_kv": max(batch.kv_lens)},
            peer_inputs=with_copies,
        )
