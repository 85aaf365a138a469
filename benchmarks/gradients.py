"""The check of a backward pass against float64, on whole heads."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache, partial

import torch

from .reference import attend, sampled_error
from .workload import Functions, Tensors

ROWS_AT_ONCE = 2048


def ends(size: int) -> list[int]:
    return sorted({0, size - 1})


def reference_gradients(
    t: Tensors, learnt: Tensors, bind: Callable[[Tensors], Functions], dtype: torch.dtype
) -> list[torch.Tensor]:
    """Of q, k and v at the first and last batch row and head, and of `learnt` at those heads.

    A learnt tensor's first axis is the head. Its sum is whole for a batch of one or two.
    """
    batch, heads, length, _ = t["q"].shape
    wide = torch.promote_types(dtype, torch.float32)
    tables = {name: each.detach().to(wide).requires_grad_() for name, each in learnt.items()}
    mods, tokens = bind(tables), torch.arange(length, device=t["q"].device)
    found = []
    for b, h in itertools.product(ends(batch), ends(heads)):
        q, k, v = (t[name][b, h].detach().to(dtype).requires_grad_() for name in "qkv")
        leaves = [q, k, v, *tables.values()]
        sums = [torch.zeros_like(each, dtype=torch.float64) for each in leaves]
        for rows in tokens.split(ROWS_AT_ONCE):
            at = tokens.new_tensor([[b]]), tokens.new_tensor([[h]]), rows[:, None], tokens[None]
            out = attend((q[None, None, rows], k[None], v[None]), at, mods, dtype)[0, 0]
            shares = torch.autograd.grad(out, leaves, t["d_out"][b, h, rows].to(dtype))
            sums = [total + share for total, share in zip(sums, shares, strict=True)]
        found.append(sums)
    stacks = [torch.stack(each) for each in zip(*found, strict=True)]
    return [
        *(each.to(dtype) for each in stacks[:3]),
        *(each.sum(0)[ends(heads)] for each in stacks[3:]),
    ]


def gradients_error(
    t: Tensors, learnt: Tensors, bind: Callable[[Tensors], Functions]
) -> Callable[[Sequence[torch.Tensor]], float]:
    """The worst gradient's error over plain PyTorch's. Each half of the tokens is a part."""
    batch, heads, length, _ = t["q"].shape
    reference = cache(partial(reference_gradients, t, learnt, bind))
    b, h = map(list, zip(*itertools.product(ends(batch), ends(heads)), strict=True))

    def sample(which: int, index: object, dtype: torch.dtype) -> torch.Tensor:
        return reference(dtype)[which][:, index]

    def error_of(which: int, gradient: torch.Tensor) -> float:
        halves = slice(length // 2), slice(length // 2, None)
        parts = [((b, h, half), partial(sample, which, half)) for half in halves]
        whole = [(ends(heads), partial(sample, which, slice(None)))]
        return sampled_error(parts if which < 3 else whole, t["q"].dtype)(gradient)

    return lambda gradients: max(itertools.starmap(error_of, enumerate(gradients)))
