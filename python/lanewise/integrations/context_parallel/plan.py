"""Which process holds each block of the sequence, and which blocks of keys it needs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lanewise._ops.training.passes import launch_forward
from lanewise._trace.mods import Mods
from lanewise.integrations.context_parallel.positions import placed_call

# Runs of blocks need the fewest keys of others, so they may be this much less even.
_SLACK = 1.05


def count_scores(mask: Mods, rows: tuple[int, int], queries: Tensor, keys: Tensor) -> Tensor:
    """The kept scores of each block of queries on each of keys, over `rows`: batch and heads.

    The blocks are rows of positions. Where every score is 0, the LSE counts a query's keys.
    """
    size = keys.shape[1]
    if not mask.mask_mod:
        return keys.new_full((len(queries), len(keys)), size * size, dtype=torch.int64)
    dtype = torch.float32 if keys.is_cpu else torch.float16
    q, k = (keys.new_zeros((*rows, n, 64), dtype=dtype) for n in (queries.numel(), size))
    columns = []
    for block in keys:
        tensors, names, options = placed_call(mask, None, queries.flatten(), block.clone())
        _, lse = launch_forward(q, k, k, tensors, names, options, may_keep=False)
        columns.append(lse.exp().round().view(-1, *queries.shape).sum((0, 2), dtype=torch.int64))
    return torch.stack(columns, 1)


def deal(work: Sequence[int], ranks: int) -> list[list[int]]:
    """As many blocks for each rank, with sums of work that are nearly equal."""

    def load(blocks: list[int]) -> int:
        return sum(work[block] for block in blocks)

    dealt: list[list[int]] = [[] for _ in range(ranks)]
    heaviest = iter(sorted(range(len(work)), key=lambda block: -work[block]))
    each = len(work) // ranks
    for _ in range(each):
        for blocks in sorted(dealt, key=load):
            blocks.append(next(heaviest))
    runs = [list(range(rank * each, (rank + 1) * each)) for rank in range(ranks)]
    if max(map(load, runs)) <= _SLACK * max(map(load, dealt)):
        return runs
    return [sorted(blocks) for blocks in dealt]
