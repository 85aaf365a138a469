"""Ascend's sparse_flash_mla and sparse_flash_mla_metadata."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lanewise._core.launch import Names, Scalars
from lanewise._core.specs import SparseMlaMetadataSpec, SparseMlaSpec
from lanewise._ops.arguments import finite, flag, integer
from lanewise._ops.padding import rows
from lanewise._ops.settings import declared, split_scale, split_side
from lanewise._torch.calls import refuse_gradients
from lanewise._torch.custom_op import define_op

# The ops take their many optional tensors and integers as lists, in these orders.
_LENGTHS = (
    "cu_seqlens_q",
    "cu_seqlens_ori_kv",
    "cu_seqlens_cmp_kv",
    "seqused_q",
    "seqused_ori_kv",
    "seqused_cmp_kv",
    "cmp_residual_kv",
    "ori_topk_length",
    "cmp_topk_length",
)
_LOOKUPS = (
    "ori_sparse_indices",
    "cmp_sparse_indices",
    "ori_block_table",
    "cmp_block_table",
    "sinks",
    "metadata",
)
_SIZES = (
    "num_heads_q",
    "batch_size",
    "max_seqlen_q",
    "max_seqlen_ori_kv",
    "max_seqlen_cmp_kv",
    "ori_topk",
    "cmp_topk",
    "has_ori_kv",
    "has_cmp_kv",
)
_PLAN_COLUMNS = 5
_FLOATS = torch.float16, torch.bfloat16, torch.float32
_NAMES = Names(head_dim="the last size of q", dtype="the dtype of q")


def _reach(
    masks: tuple[int, ...], layout_q: str, layout_kv: str, scalars: Scalars
) -> dict[str, Any]:
    """The keys that decide what a query sees. The window's closed sides go in `scalars`."""
    ratio, ori_mode, cmp_mode, left, right = masks
    keys: dict[str, Any] = {
        "cmp_ratio": ratio,
        "ori_mask_mode": ori_mode,
        "cmp_mask_mode": cmp_mode,
        "layout_q": layout_q,
        "layout_kv": layout_kv,
    }
    for name, side in (("ori_win_left", left), ("ori_win_right", right)):
        if side < -1:
            raise ValueError(f"{name} must be from 0, or -1 for an open side; it is {side}")
        keys[name] = split_side(name, side, scalars) if ori_mode == 4 else None
    return keys


@functools.lru_cache(maxsize=1024)
def _spec_and_scalars(
    dtype: torch.dtype,
    head_dim: int,
    scale: float,
    masks: tuple[int, ...],
    layout_q: str,
    layout_kv: str,
) -> tuple[str, Scalars]:
    if dtype not in _FLOATS:
        raise ValueError(f"q must be float16, bfloat16 or float32; it has dtype {dtype}")
    scalars: Scalars = {}
    reach = _reach(masks, layout_q, layout_kv, scalars)
    stated = split_scale(scale, head_dim, scalars)
    spec = SparseMlaSpec(
        dtype=dtype, head_dim=head_dim, softmax_scale=stated, scalars=declared(*scalars), **reach
    )
    return spec.to_json(), scalars


@functools.lru_cache(maxsize=1024)
def _plan_spec_and_scalars(
    masks: tuple[int, ...], layout_q: str, layout_kv: str
) -> tuple[str, Scalars]:
    scalars: Scalars = {}
    reach = _reach(masks, layout_q, layout_kv, scalars)
    return SparseMlaMetadataSpec(scalars=declared(*scalars), **reach).to_json(), scalars


def _named(names: Sequence[str], tensors: Sequence[Tensor | None]) -> dict[str, Tensor]:
    return {name: t.contiguous() for name, t in zip(names, tensors, strict=True) if t is not None}


def _integer_or(name: str, value: int | None, absent: int) -> int:
    return absent if value is None else integer(name, value)


def _ori_mode(mode: int | None, matters: bool) -> int:
    """Ascend's releases default to modes 4 and 3 or to 0 and 0, so a call may rely on neither."""
    if mode is None and matters:
        raise ValueError(
            "ori_mask_mode must be given with ori_win_left or ori_win_right, as the releases of "
            "cann_ops_transformer differ in its default: 4 applies the window, and 0 ignores it"
        )
    return _integer_or("ori_mask_mode", mode, 4)


def _cmp_mode(mode: int | None, matters: bool) -> int:
    if mode is None and matters:
        raise ValueError(
            "cmp_mask_mode must be given with cmp_kv, as the releases of cann_ops_transformer "
            "differ in its default: 3 is causal, and 0 lets every query see every entry"
        )
    return _integer_or("cmp_mask_mode", mode, 3)


def _new_results(q: Tensor, return_lse: bool, *_: object) -> tuple[Tensor, Tensor]:
    *tokens, heads, width = q.shape
    out = q.new_empty(*tokens, heads, min(width // 128 * 128, 512))
    if return_lse:
        return out, q.new_empty(*tokens[:-1], 1, tokens[-1], heads, dtype=torch.float32)
    return out, q.new_zeros(1, dtype=torch.float32)


@define_op("sparse_flash_mla", fake=_new_results)
def _attend(
    q: Tensor,
    return_lse: bool,
    ori_kv: Tensor | None,
    cmp_kv: Tensor | None,
    lookups: Sequence[Tensor | None],
    lengths: Sequence[Tensor | None],
    masks: Sequence[int],
    layout_q: str,
    layout_kv: str,
    softmax_scale: float,
) -> tuple[Tensor, Tensor]:
    dtype = q.dtype
    spec, scalars = _spec_and_scalars(
        dtype, q.shape[-1], softmax_scale, tuple(masks), layout_q, layout_kv
    )
    for name, cache in (("ori_kv", ori_kv), ("cmp_kv", cmp_kv)):
        if cache is not None and cache.dtype != dtype:
            raise ValueError(f"{name} must have q's dtype, {dtype}; it has {cache.dtype}")
    out, lse = _new_results(q, return_lse)
    tensors = {
        "q": rows(q),
        "ori_kv": None if ori_kv is None else rows(ori_kv),
        "cmp_kv": None if cmp_kv is None else rows(cmp_kv),
        "out": out,
        "lse": lse if return_lse else None,
        **_named(_LOOKUPS + _LENGTHS, (*lookups, *lengths)),
    }
    _NAMES.launch(spec, tensors, scalars)
    return out, lse


def _new_plan(device: torch.device, *_: object) -> Tensor:
    if device.type == "cuda":
        cores = torch.cuda.get_device_properties(device).multi_processor_count
    else:
        cores = len(os.sched_getaffinity(0))
    return torch.empty((cores + 1, _PLAN_COLUMNS), dtype=torch.int32, device=device)


@define_op("sparse_flash_mla_metadata", fake=_new_plan)
def _plan(
    device: torch.device,
    lengths: Sequence[Tensor | None],
    sizes: Sequence[int],
    masks: Sequence[int],
    layout_q: str,
    layout_kv: str,
) -> Tensor:
    spec, window = _plan_spec_and_scalars(tuple(masks), layout_q, layout_kv)
    metadata = _new_plan(device)
    tensors = {"metadata": metadata, **_named(_LENGTHS, lengths)}
    _NAMES.launch(spec, tensors, dict(zip(_SIZES, sizes, strict=True), **window))
    return metadata


def sparse_flash_mla_metadata(
    num_heads_q: int,
    num_heads_kv: int,
    head_dim: int,
    *,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_ori_kv: Tensor | None = None,
    cu_seqlens_cmp_kv: Tensor | None = None,
    seqused_q: Tensor | None = None,
    seqused_ori_kv: Tensor | None = None,
    seqused_cmp_kv: Tensor | None = None,
    cmp_residual_kv: Tensor | None = None,
    ori_topk_length: Tensor | None = None,
    cmp_topk_length: Tensor | None = None,
    batch_size: int | None = None,
    max_seqlen_q: int | None = None,
    max_seqlen_ori_kv: int | None = None,
    max_seqlen_cmp_kv: int | None = None,
    ori_topk: int | None = None,
    cmp_topk: int | None = None,
    cmp_ratio: int | None = None,
    ori_mask_mode: int | None = None,
    cmp_mask_mode: int | None = None,
    ori_win_left: int | None = None,
    ori_win_right: int | None = None,
    layout_q: str | None = None,
    layout_kv: str | None = None,
    has_ori_kv: bool | None = None,
    has_cmp_kv: bool | None = None,
) -> Tensor:
    """Splits the work of a `sparse_flash_mla` call among the cores of the tensors' device.

    Without a tensor, that is the current GPU if there is one, and else the CPU. A size or a mask
    mode of None is 0. No argument changes a result: a plan only spreads the work.
    """
    head_dim = integer("head_dim", head_dim)
    if integer("num_heads_kv", num_heads_kv) != 1:
        raise ValueError(f"num_heads_kv must be 1; it is {num_heads_kv}")
    # A plan is the same for every head dim, so the spec has none to check.
    if head_dim % 64 or not 128 <= head_dim <= 576:
        raise ValueError(f"head_dim must be a multiple of 64 from 128 to 576; it is {head_dim}")
    lengths = [cu_seqlens_q, cu_seqlens_ori_kv, cu_seqlens_cmp_kv]
    lengths += [seqused_q, seqused_ori_kv, seqused_cmp_kv]
    lengths += [cmp_residual_kv, ori_topk_length, cmp_topk_length]
    devices = [t.device for t in lengths if t is not None]
    device = devices[0] if devices else torch.device("cuda" if torch.cuda.is_available() else "cpu")
    sizes = [
        integer("num_heads_q", num_heads_q),
        _integer_or("batch_size", batch_size, 0),
        _integer_or("max_seqlen_q", max_seqlen_q, 0),
        _integer_or("max_seqlen_ori_kv", max_seqlen_ori_kv, 0),
        _integer_or("max_seqlen_cmp_kv", max_seqlen_cmp_kv, 0),
        _integer_or("ori_topk", ori_topk, 0),
        _integer_or("cmp_topk", cmp_topk, 0),
        int(has_ori_kv is None or flag("has_ori_kv", has_ori_kv)),
        int(has_cmp_kv is None or flag("has_cmp_kv", has_cmp_kv)),
    ]
    masks = [
        _integer_or("cmp_ratio", cmp_ratio, 1),
        _integer_or("ori_mask_mode", ori_mask_mode, 0),
        _integer_or("cmp_mask_mode", cmp_mask_mode, 0),
        _integer_or("ori_win_left", ori_win_left, -1),
        _integer_or("ori_win_right", ori_win_right, -1),
    ]
    layout_q = "BSND" if layout_q is None else layout_q
    layout_kv = "BSND" if layout_kv is None else layout_kv
    return _plan(device, lengths, sizes, masks, layout_q, layout_kv)


def sparse_flash_mla(
    q: Tensor,
    *,
    ori_kv: Tensor | None = None,
    cmp_kv: Tensor | None = None,
    ori_sparse_indices: Tensor | None = None,
    cmp_sparse_indices: Tensor | None = None,
    ori_block_table: Tensor | None = None,
    cmp_block_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_ori_kv: Tensor | None = None,
    cu_seqlens_cmp_kv: Tensor | None = None,
    seqused_q: Tensor | None = None,
    seqused_ori_kv: Tensor | None = None,
    seqused_cmp_kv: Tensor | None = None,
    cmp_residual_kv: Tensor | None = None,
    ori_topk_length: Tensor | None = None,
    cmp_topk_length: Tensor | None = None,
    sinks: Tensor | None = None,
    metadata: Tensor | None = None,
    softmax_scale: float = 1.0,
    cmp_ratio: int = 1,
    ori_mask_mode: int | None = None,
    cmp_mask_mode: int | None = None,
    ori_win_left: int = -1,
    ori_win_right: int = -1,
    layout_q: str = "BSND",
    layout_kv: str = "BSND",
    topk_value_mode: int = 1,
    return_softmax_lse: bool = False,
) -> tuple[Tensor, Tensor]:
    """Attention over original and compressed latents.

    Returns the output and the LSE, which is a single 0 without `return_softmax_lse`. A mask mode
    may be left out only where it cannot change the result.
    """
    refuse_gradients(q, ori_kv, cmp_kv, sinks)
    if integer("topk_value_mode", topk_value_mode) != 1:
        raise ValueError(f"topk_value_mode must be 1; it is {topk_value_mode}")
    if q.dim() not in (3, 4):
        raise ValueError(f"q must have rank 3 or 4; its shape is {tuple(q.shape)}")
    if metadata is not None:
        # One made from no tensors may be on another device. Any core count gives right results.
        metadata = metadata.to(q.device)
    lookups = [ori_sparse_indices, cmp_sparse_indices, ori_block_table, cmp_block_table]
    lookups += [sinks, metadata]
    lengths = [cu_seqlens_q, cu_seqlens_ori_kv, cu_seqlens_cmp_kv]
    lengths += [seqused_q, seqused_ori_kv, seqused_cmp_kv]
    lengths += [cmp_residual_kv, ori_topk_length, cmp_topk_length]
    left, right = integer("ori_win_left", ori_win_left), integer("ori_win_right", ori_win_right)
    # A lone query is its sequence's last. Nothing lies ahead of it, unless the compressed length
    # is stated apart from the original one.
    many = q.shape[-3] > 1
    apart = cmp_residual_kv is None and (seqused_cmp_kv is not None or layout_kv == "TND")
    masks = [
        integer("cmp_ratio", cmp_ratio),
        _ori_mode(ori_mask_mode, ori_kv is not None and (left >= 0 or (right >= 0 and many))),
        _cmp_mode(cmp_mask_mode, cmp_kv is not None and (apart or many)),
        left,
        right,
    ]
    return_lse = flag("return_softmax_lse", return_softmax_lse)
    scale = finite("softmax_scale", softmax_scale)
    return _attend(
        q, return_lse, ori_kv, cmp_kv, lookups, lengths, masks, layout_q, layout_kv, scale
    )
