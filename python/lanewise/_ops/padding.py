"""Copies of tensors whose rows kernels cannot take: unaligned, or no multiple of 8 long."""

import torch
from torch import Tensor

from _lanewise import native


def rows(t: Tensor) -> Tensor:
    """`t`, or a copy if its last stride or alignment does not suit. Only for use inside an op."""
    return t if native.has_rows(t) else t.clone(memory_format=torch.contiguous_format)


def padded_size(size: int) -> int:
    return size + -size % 8


def padded(tensor: Tensor) -> Tensor:
    """`tensor`, or a copy with aligned rows whose size is the next multiple of 8."""
    missing = -tensor.shape[-1] % 8
    return rows(torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor)


def unexpanded(mask: Tensor) -> Tensor:
    """A mask of rank 4, with a size of 1 on each leading axis that only repeats."""
    if 0 not in mask.stride()[:3]:
        return mask
    return mask[tuple(slice(None if stride else 1) for stride in mask.stride()[:3])]


def dense_mask(mask: Tensor) -> Tensor:
    """The mask in aligned rows of whole vectors, so that one kernel serves every length."""
    mask = padded(mask).contiguous()
    return mask.clone() if mask.data_ptr() % 16 else mask


def check_widths(query: Tensor, key: Tensor) -> None:
    """Padding could make two different head dims equal, and hide the fault from the launch."""
    if query.shape[-1] != key.shape[-1]:
        raise ValueError(
            f"queries and keys must have one head dim; they have {query.shape[-1]} "
            f"and {key.shape[-1]}"
        )


def padded_inputs(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if (q.shape[-1] | k.shape[-1] | v.shape[-1]) % 8 == 0:
        return rows(q), rows(k), rows(v)
    check_widths(q, k)
    return padded(q), padded(k), padded(v)
