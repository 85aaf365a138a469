"""FlashMLA's get_mla_metadata, flash_mla_with_kvcache and flash_mla_sparse_fwd."""

import contextlib
import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lanewise._core.launch import Names, Scalars
from lanewise._core.specs import SparseMlaSpec, dtype_name
from lanewise._ops.arguments import finite, flag, integer
from lanewise._ops.flash.launch import check_rank
from lanewise._ops.mla import sparse_flash_mla_metadata
from lanewise._ops.padding import rows
from lanewise._ops.settings import declared, split_scale
from lanewise._torch.calls import refuse_gradients, watched
from lanewise._torch.custom_op import define_op

_FP8_FORMATS = {576: "deepseek_v32", 512: "deepseek_v4"}
_COMMON = {"sinks": "attn_sink", "head_dim": "the last size of q", "dtype": "the dtype of q"}
_DECODE = Names(
    **_COMMON,
    v_head_dim="head_dim_v",
    kv_format="an FP8 cache",
    ori_kv="k_cache",
    cmp_kv="extra_k_cache",
    ori_block_table="block_table",
    seqused_ori_kv="cache_seqlens",
    ori_sparse_indices="indices",
    cmp_sparse_indices="extra_indices_in_kvcache",
    ori_topk_length="topk_length",
    cmp_topk_length="extra_topk_length",
)
_PREFILL = Names(
    **_COMMON,
    v_head_dim="d_v",
    ori_kv="kv",
    ori_sparse_indices="indices",
    ori_topk_length="topk_length",
)


@dataclass
class FlashMLASchedMeta:
    """The plan of the first call that is given it. One made for other lengths only costs time."""

    plan: Tensor | None = None
    made_for: Hashable = None


def get_mla_metadata(*args: object, **kwargs: object) -> tuple[FlashMLASchedMeta, None]:
    """An empty plan. As in FlashMLA, the arguments do not matter."""
    return FlashMLASchedMeta(), None


@functools.lru_cache(maxsize=1024)
def _spec_and_scalars(
    dtype: torch.dtype,
    head_dims: tuple[int, int],
    scale: float,
    causal: bool,
    paged: bool,
    fp8: bool,
    statistics: bool,
) -> tuple[str, Scalars]:
    scalars: Scalars = {}
    spec = SparseMlaSpec(
        dtype=dtype_name(dtype, "q"),
        head_dim=head_dims[0],
        v_head_dim=head_dims[1],
        softmax_scale=split_scale(scale, head_dims[0], scalars),
        layout_kv="PA_BBND" if paged else "BSND",
        ori_mask_mode=3 if causal else 0,
        cmp_mask_mode=0,
        kv_format=_FP8_FORMATS[head_dims[0]] if fp8 else None,
        statistics=statistics,
        scalars=declared(*scalars),
    )
    return spec.to_json(), scalars


def _new_results(q: Tensor, width: int, *_: object) -> tuple[Tensor, Tensor]:
    """The output; and the LSE without the sinks, stacked with each row's greatest score."""
    return q.new_empty(*q.shape[:3], width), q.new_empty(2, *q.shape[:3], dtype=torch.float32)


@define_op("flash_mla", fake=_new_results)
def _attend(
    q: Tensor,
    width: int,
    scale: float,
    causal: bool,
    fp8: bool,
    tensors: Sequence[Tensor],
    names: str,
) -> tuple[Tensor, Tensor]:
    out, totals = _new_results(q, width)
    given = {"q": rows(q), "out": out}
    for name, tensor in zip(names.split(), tensors, strict=True):
        if name in ("ori_kv", "cmp_kv"):
            given[name] = tensor.view(torch.uint8) if fp8 else rows(tensor)
        else:
            given[name] = tensor if tensor.stride(-1) == 1 else tensor.contiguous()
    paged = "ori_block_table" in given
    statistics = "sinks" in given or not paged
    given["key_lse" if statistics else "lse"] = totals[0, :, None]
    if statistics:
        given["max_logits"] = totals[1, :, None]
    form = (q.shape[3], width), scale, causal, paged, fp8, statistics
    spec, scalars = _spec_and_scalars(q.dtype, *form)
    (_DECODE if paged else _PREFILL).launch(spec, given, scalars)
    totals[0].nan_to_num_(nan=math.nan, posinf=math.inf, neginf=math.inf)
    return out, totals


def _listed(
    source: str, names: str, cache: Tensor, lists: Tensor, lengths: Tensor | None, q: Tensor
) -> dict[str, Tensor]:
    """A source whose lists name slots of the whole cache. Every row then owns every page."""
    cache_name, lists_name, lengths_name = names.split()
    check_rank(4, **{cache_name: cache})
    check_rank(3, **{lists_name: lists})
    batch, queries = q.shape[:2]
    pages = torch.arange(cache.shape[0], dtype=torch.int32, device=q.device)
    tensors = {
        f"{source}_kv": cache,
        f"{source}_block_table": pages.expand(batch, -1),
        f"seqused_{source}_kv": pages.new_full((batch,), cache.shape[0] * cache.shape[1]),
        f"{source}_sparse_indices": lists[:, :, None],
    }
    if lengths is not None:
        check_rank(1, **{lengths_name: lengths})
        tensors[f"{source}_topk_length"] = lengths[:, None, None].expand(-1, queries, 1)
    return tensors


def _shared_plan(
    meta: FlashMLASchedMeta, q: Tensor, given: dict[str, Tensor], causal: bool
) -> Tensor:
    lists = [given.get(f"{source}_sparse_indices") for source in ("ori", "cmp")]
    topk = [0 if each is None else each.shape[-1] for each in lists]
    # A graph has to make the plan itself, and has not yet when its capture ends.
    made_for = q.shape, q.device, *topk, q.is_cuda and torch.cuda.is_current_stream_capturing()
    if meta.plan is None or meta.made_for != made_for:
        meta.plan = sparse_flash_mla_metadata(
            *(q.shape[2], 1, q.shape[3]),
            seqused_ori_kv=given["seqused_ori_kv"],
            seqused_cmp_kv=given.get("seqused_cmp_kv"),
            ori_topk_length=given.get("ori_topk_length"),
            cmp_topk_length=given.get("cmp_topk_length"),
            batch_size=q.shape[0],
            max_seqlen_q=q.shape[1],
            ori_topk=topk[0],
            cmp_topk=topk[1],
            ori_mask_mode=3 if causal else 0,
            layout_kv="PA_BBND",
            has_cmp_kv="cmp_kv" in given,
        )
        meta.made_for = made_for
    return meta.plan


def flash_mla_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    block_table: Tensor | None,
    cache_seqlens: Tensor | None,
    head_dim_v: int,
    tile_scheduler_metadata: FlashMLASchedMeta,
    num_splits: None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    is_fp8_kvcache: bool = False,
    indices: Tensor | None = None,
    attn_sink: Tensor | None = None,
    extra_k_cache: Tensor | None = None,
    extra_indices_in_kvcache: Tensor | None = None,
    topk_length: Tensor | None = None,
    extra_topk_length: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Decode over a paged cache of latents, or over the slots of it that `indices` lists.

    Returns the output and the (batch, heads, queries) LSE, which leaves out `attn_sink`.
    """
    check_rank(4, q=q, k_cache=k_cache)
    refuse_gradients(q, k_cache, extra_k_cache, attn_sink)
    causal, fp8 = flag("causal", causal), flag("is_fp8_kvcache", is_fp8_kvcache)
    if not isinstance(tile_scheduler_metadata, FlashMLASchedMeta) or num_splits is not None:
        raise TypeError("tile_scheduler_metadata and num_splits must come from get_mla_metadata")
    if fp8 and (q.shape[3] not in _FP8_FORMATS or k_cache.element_size() != 1):
        raise ValueError(
            "is_fp8_kvcache needs a cache of bytes, and a q whose last size is 576 or 512; "
            f"they have {k_cache.dtype} and {q.shape[3]}"
        )
    if (extra_k_cache is None) != (extra_indices_in_kvcache is None):
        raise ValueError("give both extra_k_cache and extra_indices_in_kvcache, or neither")
    if extra_topk_length is not None and extra_k_cache is None:
        raise ValueError("extra_topk_length needs extra_k_cache")
    if indices is not None:
        if causal:
            raise ValueError(
                "causal must be False with indices, which name slots and not positions"
            )
        given = _listed("ori", "k_cache indices topk_length", k_cache, indices, topk_length, q)
    elif extra_k_cache is not None or topk_length is not None:
        raise ValueError("extra_k_cache and topk_length need indices")
    elif block_table is None or cache_seqlens is None:
        raise ValueError("give indices, or both block_table and cache_seqlens")
    else:
        check_rank(1, cache_seqlens=cache_seqlens)
        given = {"ori_kv": k_cache, "ori_block_table": block_table, "seqused_ori_kv": cache_seqlens}
    if extra_k_cache is not None and extra_indices_in_kvcache is not None:
        names = "extra_k_cache extra_indices_in_kvcache extra_topk_length"
        given |= _listed(
            "cmp", names, extra_k_cache, extra_indices_in_kvcache, extra_topk_length, q
        )
    if attn_sink is not None:
        given["sinks"] = attn_sink
    if not watched():
        # The launch has the plan's rules too, and its errors name the caller's arguments.
        with contextlib.suppress(ValueError):
            given["metadata"] = _shared_plan(tile_scheduler_metadata, q, given, causal)
    scale = q.shape[3] ** -0.5 if softmax_scale is None else finite("softmax_scale", softmax_scale)
    width = integer("head_dim_v", head_dim_v)
    out, totals = _attend(q, width, scale, causal, fp8, list(given.values()), " ".join(given))
    return out, totals[0].transpose(1, 2)


def flash_mla_sparse_fwd(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    sm_scale: float,
    d_v: int = 512,
    attn_sink: Tensor | None = None,
    topk_length: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Prefill of (queries, heads, dim) over the (keys, 1, dim) latents that `indices` lists.

    Returns the output, each row's greatest score and its LSE. Those two leave out `attn_sink`.
    """
    check_rank(3, q=q, kv=kv, indices=indices)
    refuse_gradients(q, kv, attn_sink)
    given = {"ori_kv": kv[None], "ori_sparse_indices": indices[None]}
    if topk_length is not None:
        check_rank(1, topk_length=topk_length)
        given["ori_topk_length"] = topk_length[None, :, None]
    if attn_sink is not None:
        given["sinks"] = attn_sink
    form = integer("d_v", d_v), finite("sm_scale", sm_scale), False, False
    out, totals = _attend(q[None], *form, list(given.values()), " ".join(given))
    return out[0], totals[1, 0], totals[0, 0]
