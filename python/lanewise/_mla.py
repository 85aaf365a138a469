"""Ascend's sparse_flash_mla and sparse_flash_mla_metadata."""

import functools
import json
import os
from collections.abc import Sequence

import torch
from torch import Tensor

from lanewise._core import define_op, dtype_name, launch, refuse_gradients, rows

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
_MASKS = "cmp_ratio", "ori_mask_mode", "cmp_mask_mode", "ori_win_left", "ori_win_right"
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


@functools.lru_cache(maxsize=1024)
def _spec(masks: tuple[int, ...], **keys: object) -> str:
    return json.dumps({**dict(zip(_MASKS, masks, strict=True)), **keys})


def _named(names: Sequence[str], tensors: Sequence[Tensor | None]) -> dict[str, Tensor]:
    return {name: t.contiguous() for name, t in zip(names, tensors, strict=True) if t is not None}


def _new_results(q: Tensor, return_lse: bool, *_: object) -> tuple[Tensor, Tensor]:
    out = q.new_empty((*q.shape[:-1], min(q.shape[-1] // 128 * 128, 512)))
    if return_lse:
        return out, q.new_empty((*q.shape[:-3], 1, *q.shape[-3:-1]), dtype=torch.float32)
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
    spec = _spec(
        tuple(masks),
        op="sparse_mla",
        dtype=dtype_name(q.dtype),
        head_dim=q.shape[-1],
        softmax_scale=softmax_scale,
        layout_q=layout_q,
        layout_kv=layout_kv,
    )
    out, lse = _new_results(q, return_lse)
    tensors = {
        "q": rows(q),
        "ori_kv": None if ori_kv is None else rows(ori_kv),
        "cmp_kv": None if cmp_kv is None else rows(cmp_kv),
        "out": out,
        "lse": lse if return_lse else None,
        **_named(_LOOKUPS, lookups),
        **_named(_LENGTHS, lengths),
    }
    launch(spec, tensors)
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
    spec = _spec(tuple(masks), op="sparse_mla_metadata", layout_q=layout_q, layout_kv=layout_kv)
    metadata = _new_plan(device)
    tensors = {"metadata": metadata, **_named(_LENGTHS, lengths)}
    launch(spec, tensors, dict(zip(_SIZES, sizes, strict=True)))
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
    batch_size: int = 0,
    max_seqlen_q: int = 0,
    max_seqlen_ori_kv: int = 0,
    max_seqlen_cmp_kv: int = 0,
    ori_topk: int = 0,
    cmp_topk: int = 0,
    cmp_ratio: int = 1,
    ori_mask_mode: int = 0,
    cmp_mask_mode: int = 0,
    ori_win_left: int = -1,
    ori_win_right: int = -1,
    layout_q: str = "BSND",
    layout_kv: str = "BSND",
    has_ori_kv: bool = True,
    has_cmp_kv: bool = True,
) -> Tensor:
    """Splits the work of a `sparse_flash_mla` call among the cores of the tensors' device.

    Without a tensor, that is the current GPU if there is one, and else the CPU.
    """
    if num_heads_kv != 1:
        raise ValueError(f"num_heads_kv must be 1; it is {num_heads_kv}")
    # A plan is the same for every head dim, so the spec has none to check.
    if head_dim % 64 or not 128 <= head_dim <= 576:
        raise ValueError(f"head_dim must be a multiple of 64 from 128 to 576; it is {head_dim}")
    lengths = [cu_seqlens_q, cu_seqlens_ori_kv, cu_seqlens_cmp_kv]
    lengths += [seqused_q, seqused_ori_kv, seqused_cmp_kv]
    lengths += [cmp_residual_kv, ori_topk_length, cmp_topk_length]
    devices = [t.device for t in lengths if t is not None]
    device = devices[0] if devices else torch.device("cuda" if torch.cuda.is_available() else "cpu")
    sizes = [num_heads_q, batch_size, max_seqlen_q, max_seqlen_ori_kv, max_seqlen_cmp_kv]
    sizes += [ori_topk, cmp_topk, int(has_ori_kv), int(has_cmp_kv)]
    masks = [cmp_ratio, ori_mask_mode, cmp_mask_mode, ori_win_left, ori_win_right]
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
    ori_mask_mode: int = 4,
    cmp_mask_mode: int = 3,
    ori_win_left: int = -1,
    ori_win_right: int = -1,
    layout_q: str = "BSND",
    layout_kv: str = "BSND",
    topk_value_mode: int = 1,
    return_softmax_lse: bool = False,
) -> tuple[Tensor, Tensor]:
    """Attention over original and compressed latents.

    Returns the output and the LSE, which is a single 0 without `return_softmax_lse`.
    """
    refuse_gradients(q, ori_kv, cmp_kv, sinks)
    if topk_value_mode != 1:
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
    masks = [cmp_ratio, ori_mask_mode, cmp_mask_mode, ori_win_left, ori_win_right]
    layouts = layout_q, layout_kv
    return _attend(
        q, return_softmax_lse, ori_kv, cmp_kv, lookups, lengths, masks, *layouts, softmax_scale
    )
