"""Queries, keys and values of e4m3: their descales, and a way to make them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lanewise._ops.arguments import integer

FP8 = torch.float8_e4m3fn
_LARGEST = torch.finfo(FP8).max


def result_dtype(q: Tensor) -> torch.dtype:
    """As in FlashAttention 3."""
    return torch.bfloat16 if q.dtype == FP8 else q.dtype


def read_block(scale_block: Any) -> int:
    """0 for none."""
    if scale_block is None:
        return 0
    block = integer("scale_block", scale_block)
    if not 64 <= block <= 2**16 or block & (block - 1):
        raise ValueError(f"scale_block must be a power of two from 64 to 65536; it is {block}")
    return block


def descales(
    q: Tensor, k: Tensor, v: Tensor, given: Sequence[Tensor | None], block: int
) -> dict[str, Tensor]:
    """Each as a launch takes it, with the axes (batch, heads, blocks)."""
    if k.dtype != FP8 or v.dtype != FP8:
        raise ValueError(f"q is {FP8}, so k and v must be; they are {k.dtype} and {v.dtype}")
    scales = {}
    for letter, scale in zip("qkv", given, strict=True):
        name = f"{letter}_descale"
        if scale is None:
            scale = q.new_ones((), dtype=torch.float32)
        if not isinstance(scale, Tensor) or scale.dtype != torch.float32:
            raise TypeError(f"{name} must be a tensor of float32")
        if scale.dim() > (3 if block else 2):
            raise ValueError(
                f"{name} must broadcast to (batch, heads), or with scale_block be (batch, heads, "
                f"blocks); its shape is {tuple(scale.shape)}"
            )
        scales[f"{letter}_scale"] = (
            scale if scale.dim() == 3 else torch.atleast_2d(scale)[..., None]
        )
    return scales


def aligned(rows: Tensor) -> Tensor:
    """`rows`, or a copy whose rows start at multiples of 16 bytes. Only for use inside an op."""
    *strides, last = rows.stride()
    fits = last == 1 and not any(each % 16 for each in (rows.data_ptr(), *strides))
    return rows if fits else rows.clone(memory_format=torch.contiguous_format)


def _packed_groups(tokens: int, cu_seqlens: Tensor, block: int) -> tuple[Tensor, int]:
    """The sequence, or the block, of each token; and their count, which spare tokens get."""
    batch = cu_seqlens.numel() - 1
    starts = cu_seqlens.long()
    places = torch.arange(tokens, device=starts.device)
    rows = torch.bucketize(places, starts[1:], right=True)
    if not block:
        return rows, batch
    count = tokens // block + batch
    start = starts[rows]
    blocks = start // block + rows + (places - start) // block
    return torch.where((rows < batch) & (places >= start), blocks, count), count


def _scales_for(peaks: Tensor) -> Tensor:
    return torch.where(peaks > 0, (peaks / _LARGEST).clamp(min=torch.finfo(torch.float32).tiny), 1)


def _rounded(x: Tensor, scales: Tensor) -> Tensor:
    """e4m3 has no infinity, so that becomes NaN."""
    return torch.where(x.isfinite(), (x / scales).clamp(-_LARGEST, _LARGEST), torch.nan).to(FP8)


def quantize_fp8(
    x: Tensor,
    *,
    per_head: bool = True,
    scale_block: int | None = None,
    cu_seqlens: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`x` as float8_e4m3fn, and its descale, both as FlashAttention's functions take them.

    `x` is (batch, length, heads, dim), or with `cu_seqlens` (tokens, heads, dim). Each sequence's
    head has a scale, or each `scale_block` of its tokens. With `per_head=False`, all have one.
    """
    block = read_block(scale_block)
    if not isinstance(x, Tensor) or x.dtype not in (torch.float16, torch.bfloat16, torch.float32):
        raise TypeError("x must be a tensor of float16, bfloat16 or float32")
    if block and not per_head:
        raise ValueError("scale_block needs per_head=True")
    if per_head and x.dim() != (4 if cu_seqlens is None else 3):
        raise ValueError(
            "x must be (batch, length, heads, dim), or with cu_seqlens (tokens, heads, dim); "
            f"its shape is {tuple(x.shape)}"
        )
    wide = x.detach().float()
    sizes = wide.abs().nan_to_num(0, 0)  # What is not finite leaves the others their scale.
    if not per_head:
        scale = _scales_for(sizes.amax() if x.numel() else sizes.sum())
        return _rounded(wide, scale), scale
    if cu_seqlens is None:
        length = x.shape[1]
        count = -(-length // block) if block else 1
        groups = torch.arange(length, device=x.device) // (block or max(length, 1))
    else:
        sizes = sizes[None]
        groups, count = _packed_groups(x.shape[0], cu_seqlens, block)
    sizes = sizes.amax(-1)
    peaks = sizes.new_zeros(sizes.shape[0], count + 1, sizes.shape[2])
    scales = _scales_for(peaks.scatter_reduce(1, groups[:, None].expand_as(sizes), sizes, "amax"))
    descale = scales[:, :count].transpose(1, 2) if block else scales[:, :count].flatten(0, 1)
    return _rounded(wide, scales[:, groups].reshape(*x.shape[:-1], 1)), descale.contiguous()
