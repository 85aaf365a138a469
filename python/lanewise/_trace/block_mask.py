"""A BlockMask's lists as a dense table that a mask mod reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from lanewise._trace.text import Expr

if TYPE_CHECKING:
    from torch.nn.attention.flex_attention import BlockMask

TABLE = "blocks"
_PARTIAL, _FULL = 1, 2
# PyTorch's block size for a mask of one block that serves any length.
_WHOLE = 1 << 30


def block_lists(mask: BlockMask, query: Tensor, key: Tensor) -> list[Tensor]:
    """The counts and indices of the partial blocks, and then of the full ones if it has any."""
    lengths = query.shape[2], key.shape[2]
    if tuple(mask.BLOCK_SIZE) != (_WHOLE, _WHOLE) and tuple(mask.seq_lengths) != lengths:
        raise ValueError(f"block_mask was made for lengths {mask.seq_lengths}, not {lengths}")
    lists = [mask.kv_num_blocks, mask.kv_indices]
    if mask.full_kv_num_blocks is not None and mask.full_kv_indices is not None:
        lists += [mask.full_kv_num_blocks, mask.full_kv_indices]
    return lists


def masked_by_blocks(mask: Expr, block_size: Sequence[int], *, has_full: bool) -> Expr:
    """A mask that holds in full blocks, follows `mask` in partial ones and fails in the rest."""
    rows, columns = (int(size) for size in block_size)
    if min(rows, columns) < 1:
        raise ValueError(f"block_mask's BLOCK_SIZE must be positive, but is {(rows, columns)}")
    block = Expr(f"{TABLE}[b, h, {{0}} // {rows}, {{1}} // {columns}]", Expr("q"), Expr("kv"))
    if has_full:
        return Expr(f"({{0}} != 0 and ({{0}} == {_FULL} or {{1}}))", block, mask)
    return Expr("({0} != 0 and {1})", block, mask)


def block_table(
    lists: Sequence[Tensor], block_size: Sequence[int], query: Tensor, key: Tensor
) -> Tensor:
    """Built on the device at every call: no version count sees all the writes to the lists."""
    batch, heads, q_len, _ = query.shape
    rows, columns = -(-q_len // block_size[0]), -(-key.shape[2] // block_size[1])
    shape = (1, 1, *lists[0].shape)[-3:]
    if lists[0].dim() > 3 or 1 < shape[0] < batch or 1 < shape[1] < heads or shape[2] < rows:
        raise ValueError(
            f"block_mask's lists of shape {tuple(lists[0].shape)} do not cover {batch} batch rows, "
            f"{heads} heads and {rows} blocks of queries"
        )
    # Entries past a list's count go to a last column, which no key reads.
    table = torch.zeros((*shape, columns + 1), dtype=torch.uint8, device=query.device)
    for kind, counts, indices in zip((_PARTIAL, _FULL), lists[::2], lists[1::2], strict=False):
        if counts.device != query.device or indices.device != query.device:
            raise ValueError(f"block_mask is on {indices.device}, but query is on {query.device}")
        if counts.shape != lists[0].shape or indices.shape[:-1] != counts.shape:
            raise ValueError("block_mask's counts and indices differ in shape")
        listed = torch.arange(indices.shape[-1], device=query.device) < counts.unsqueeze(-1)
        targets = torch.where(listed, indices, columns).clamp_(0, columns).long()
        table.scatter_(3, targets.reshape(*shape, indices.shape[-1]), kind)
    return table
