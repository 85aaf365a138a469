"""Brings a process the blocks of keys that it needs, and takes their gradients home."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def positions_of(blocks: Tensor, size: int) -> Tensor:
    return (blocks[..., None] * size + torch.arange(size, device=blocks.device)).flatten(-2)


class Exchange:
    def __init__(self, needs: Tensor, size: int, group: Any, device: torch.device) -> None:
        """`needs[r, s, i]` says whether rank r's queries see a key in block i of rank s."""
        rank = dist.get_rank(group)
        self._group = group
        self._sizes_out = (needs[:, rank].sum(1) * size).tolist()
        self._sizes_in = (needs[rank].sum(1) * size).tolist()
        self._sent = positions_of(needs[:, rank].nonzero()[:, 1], size).to(device)

    def _swap(self, tokens: Tensor, sizes_in: list[int], sizes_out: list[int]) -> Tensor:
        received = tokens.new_empty(sum(sizes_in), *tokens.shape[1:])
        dist.all_to_all_single(received, tokens.contiguous(), sizes_in, sizes_out, self._group)
        return received

    def fetch(self, own: Tensor) -> Tensor:
        """Both are (batch, heads, tokens, dim). The result is in the order of its ranks."""
        sent = own.permute(2, 0, 1, 3).index_select(0, self._sent)
        return self._swap(sent, self._sizes_in, self._sizes_out).permute(1, 2, 0, 3)

    def sum_at_home(self, gradient: Tensor, own: Tensor) -> Tensor:
        """The transpose of `fetch`. It adds in float32, and always in the same order."""
        parts = self._swap(gradient.permute(2, 0, 1, 3), self._sizes_out, self._sizes_in)
        total = parts.new_zeros((own.shape[2], *parts.shape[1:]), dtype=torch.float32)
        pairs = zip(self._sent.split(self._sizes_out), parts.split(self._sizes_out), strict=True)
        for tokens, part in pairs:
            total.index_add_(0, tokens, part.float())
        return torch.empty_like(own).copy_(total.permute(1, 2, 0, 3))
