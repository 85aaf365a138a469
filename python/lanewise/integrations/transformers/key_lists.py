"""The keys, or blocks of keys, that a sparse model's indexer has chosen for each query."""

from typing import Any

import torch
from torch import Tensor

from lanewise._ops.flash.training import count_listed


def read_lists(
    module: Any, indices: Tensor | None, block_indices: Tensor | None, query: Tensor, key: Tensor
) -> tuple[Tensor | None, int]:
    """The lists as (batch, 1 or kv heads, queries, entries), and the keys in an entry."""
    if indices is not None and block_indices is not None:
        raise ValueError("give indices or block_indices, not both")
    name, lists = ("block_indices", block_indices) if indices is None else ("indices", indices)
    if lists is None:
        return None, 1
    block = 1 if indices is not None else getattr(getattr(module, "indexer", None), "block_size", 0)
    if not block:
        raise ValueError(f"block_indices needs {type(module).__name__}.indexer.block_size")
    if not isinstance(lists, Tensor) or lists.dtype not in (torch.int32, torch.int64):
        raise ValueError(f"{name} must be a tensor of int32 or int64")
    batch, queries, heads = query.shape[0], query.shape[2], key.shape[1]
    shaped = lists[:, None] if lists.ndim == 3 else lists
    if shaped.ndim != 4 or shaped.shape[:3] not in ((batch, 1, queries), (batch, heads, queries)):
        raise ValueError(
            f"{name} must have a list for each of {[batch, queries]} queries, or for each of "
            f"{[batch, heads, queries]}; its shape is {list(lists.shape)}"
        )
    return shaped.int().contiguous(), block


def as_mask(lists: Tensor, block: int, mask: Tensor | None, query: Tensor, key: Tensor) -> Tensor:
    """`mask`, without the keys that are not listed. The backward pass takes no lists."""
    keys = key.shape[2]
    seen = (count_listed(lists, -(-keys // block)) > 0).repeat_interleave(block, -1)[..., :keys]
    if seen.shape[1] > 1:
        seen = seen.repeat_interleave(query.shape[1] // seen.shape[1], 1)
    if mask is None or mask.dtype == torch.bool:
        return seen if mask is None else seen & mask
    return torch.where(seen, mask, -torch.inf)
