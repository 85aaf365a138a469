"""Zero columns for tensors whose last size is not the multiple of 8 that kernels need."""

import torch
from torch import Tensor

from lanewise._core import rows


def padded(tensor: Tensor) -> Tensor:
    """`tensor`, or a copy with aligned rows whose size is the next multiple of 8."""
    missing = -tensor.shape[-1] % 8
    return rows(torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor)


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
