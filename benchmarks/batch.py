"""The sizes of a batch of uneven sequences, and where its tokens lie."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch

from .workload import Tensors


def starts(lengths: Iterable[int]) -> list[int]:
    """Where each run begins when they are laid end to end, and then where the last one ends."""
    return list(accumulate(lengths, initial=0))


def int32(values: Sequence[int], device: str = "cpu") -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32, device=device)


@dataclass(frozen=True)
class Batch:
    q_lens: Sequence[int]
    kv_lens: Sequence[int]
    q_heads: int
    kv_heads: int
    head_dim: int
    page_size: int = 0  # 0 where the keys are packed, as the queries always are.

    @property
    def is_decode(self) -> bool:
        """With one query a sequence, a causal mask hides nothing."""
        return max(self.q_lens) == 1

    @property
    def is_dense_decode(self) -> bool:
        return self.is_decode and len(set(self.kv_lens)) == 1

    @property
    def page_counts(self) -> list[int]:
        return [math.ceil(length / self.page_size) for length in self.kv_lens]

    def positions(self, b: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The places of a sequence's queries and of its keys among all the packed keys."""
        keys = torch.arange(self.kv_lens[b], device=device) + sum(self.kv_lens[:b])
        return keys[-self.q_lens[b] :], keys

    def shuffled_table(self, device: str) -> torch.Tensor:
        """A block table that uses each page of the pool once, in a random order."""
        pages = torch.randperm(sum(self.page_counts), dtype=torch.int32).split(self.page_counts)
        return torch.nn.utils.rnn.pad_sequence(list(pages), batch_first=True).to(device)

    def slots(self, table: torch.Tensor) -> torch.Tensor:
        """Each key's index in the pool, with the pool's pages laid end to end."""
        within = torch.arange(self.page_size, device=table.device)
        rows = (table[:, :, None] * self.page_size + within).flatten(1)
        return torch.cat([row[:length] for row, length in zip(rows, self.kv_lens, strict=True)])

    def random_sets(self, count: int, device: str) -> tuple[list[Tensors], list[Tensors]]:
        """Sets of Lanewise's inputs, and the same sets with packed copies of the keys and values.

        The copies are `packed_k` and `packed_v`, and `cu_seqlens_kv` comes with them.
        """

        def random(*shape: int) -> torch.Tensor:
            return torch.randn(count, *shape, self.head_dim, dtype=torch.bfloat16, device=device)

        tokens = [sum(self.page_counts), self.page_size] if self.page_size else [sum(self.kv_lens)]
        data = {name: random(*tokens, self.kv_heads) for name in "kv"}
        copies = {f"packed_{name}": tensor for name, tensor in data.items()}
        data["q"] = random(sum(self.q_lens), self.q_heads)
        index = {"cu_seqlens_q": int32(starts(self.q_lens), device)}
        bounds = {"cu_seqlens_kv": int32(starts(self.kv_lens), device)}
        if self.page_size:
            table = self.shuffled_table(device)
            index |= {"block_table": table, "kv_lens": int32(self.kv_lens, device)}
            slots = self.slots(table)
            copies = {n: pool.flatten(1, 2).index_select(1, slots) for n, pool in copies.items()}
        else:
            index |= bounds

        def sets(stacked: Tensors, shared: Tensors) -> list[Tensors]:
            return [{**{n: t[i] for n, t in stacked.items()}, **shared} for i in range(count)]

        return sets(data, index), sets(data | copies, index | bounds)
