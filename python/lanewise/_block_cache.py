"""Keeps a BlockMask's table from one eager call to the next.

Not for use under a compiler, whose kernels write to tensors without raising their versions.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence

import torch
from torch import Tensor

from lanewise._block_mask import block_table

# For each mask: what its table was made from, the table, and the lists, which keep their ids.
_tables: weakref.WeakKeyDictionary[object, tuple[object, Tensor, Sequence[Tensor]]]
_tables = weakref.WeakKeyDictionary()


def kept_table(
    mask: object, lists: Sequence[Tensor], block_size: Sequence[int], query: Tensor, key: Tensor
) -> Tensor:
    gpu, stream = query.get_device(), None
    if query.is_cuda:
        # A graph must hold the kernels that read the lists, and they have not run yet.
        if gpu != torch._C._cuda_getDevice() or torch.cuda.is_current_stream_capturing():
            return block_table(lists, block_size, query, key)
        stream = torch._C._cuda_getCurrentRawStream(gpu)  # Another could run ahead of the table.
    try:
        versions = [(id(t), t._version, t.data_ptr()) for t in lists]
    except RuntimeError:  # A tensor that was made in inference mode counts no versions.
        return block_table(lists, block_size, query, key)
    state = versions, block_size, query.shape, key.shape[2], gpu, stream
    kept = _tables.get(mask)
    if kept is None or kept[0] != state:
        kept = _tables[mask] = state, block_table(lists, block_size, query, key), lists
    return kept[1]
