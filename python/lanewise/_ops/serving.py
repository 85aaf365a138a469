"""What a server calls around its attention: the plan, the cache write and the merge."""

import functools
import math

import torch
from torch import Tensor

from lanewise._core.launch import Names
from lanewise._core.specs import CacheWriteSpec, MergeSpec, dtype_name
from lanewise._ops.arguments import integer
from lanewise._ops.flash.extras import cache_scale
from lanewise._ops.flash.launch import check_rank
from lanewise._ops.padding import rows
from lanewise._torch.calls import refuse_gradients
from lanewise._torch.custom_op import define_op

_FP8_NAMES = "fp8", "fp8_e4m3"
_WRITE = Names(
    k_new="key",
    v_new="value",
    k="key_cache",
    v="value_cache",
    dtype="key's dtype",
    head_dim="key's head dim",
    v_head_dim="value's head dim",
)
_MERGE = Names(
    out="output",
    lse="output_lse",
    out_a="prefix_output",
    lse_a="prefix_lse",
    out_b="suffix_output",
    lse_b="suffix_lse",
    dtype="output's dtype",
    head_dim="output's head dim",
)


def plan_bytes(sequences: int) -> int:
    return 256 + 64 * sequences


def new_plan(sequences: int, device: torch.device) -> Tensor:
    return torch.zeros(plan_bytes(sequences), dtype=torch.uint8, device=device)


def get_scheduler_metadata(
    batch_size: int,
    max_seqlen_q: int,
    max_seqlen_k: int,
    num_heads_q: int,
    num_heads_kv: int,
    headdim: int,
    cache_seqlens: Tensor,
    *others: object,
    **keywords: object,
) -> Tensor:
    """Room for the plan of up to `batch_size` sequences, on the device of `cache_seqlens`.

    A call that finds it empty, or made for other lengths, writes its own plan there. So
    FlashAttention's other arguments do not matter.
    """
    check_rank(1, cache_seqlens=cache_seqlens)
    return new_plan(max(integer("batch_size", batch_size), 0), cache_seqlens.device)


@functools.lru_cache(maxsize=1024)
def _write_spec(dtype: torch.dtype, head_dim: int, v_head_dim: int, fp8_cache: bool) -> str:
    return CacheWriteSpec(
        dtype=dtype_name(dtype, "key"),
        head_dim=head_dim,
        v_head_dim=v_head_dim,
        kv_dtype="e4m3" if fp8_cache else None,
    ).to_json()


@define_op("reshape_and_cache_flash", ("key_cache", "value_cache"), fake=lambda *_: None)
def _write(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slots: Tensor,
    as_fp8: bool,
    k_scale: Tensor | None,
    v_scale: Tensor | None,
) -> None:
    if as_fp8:
        key_cache, value_cache = (t.view(torch.float8_e4m3fn) for t in (key_cache, value_cache))
    tensors = {
        "k_new": rows(key),
        "v_new": rows(value),
        "k": key_cache,
        "v": value_cache,
        "slot_mapping": (slots.long() if slots.dtype == torch.int32 else slots).contiguous(),
        "k_scale": cache_scale("k_scale", k_scale, key, key_cache),
        "v_scale": cache_scale("v_scale", v_scale, key, key_cache),
    }
    spec = _write_spec(key.dtype, key.shape[2], value.shape[2], tensors["k_scale"] is not None)
    _WRITE.launch(spec, tensors, {})


def reshape_and_cache_flash(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    kv_cache_dtype: str = "auto",
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> None:
    """Writes (tokens, heads, dim) rows into the slots of (pages, page_size, heads, dim) caches.

    A slot of -1 writes nothing, and so does a token past the end of `slot_mapping`.
    """
    check_rank(3, key=key, value=value)
    check_rank(4, key_cache=key_cache, value_cache=value_cache)
    check_rank(1, slot_mapping=slot_mapping)
    refuse_gradients(key, value, key_cache, value_cache)
    as_fp8 = kv_cache_dtype in _FP8_NAMES
    if not as_fp8 and kv_cache_dtype not in ("auto", str(key_cache.dtype).removeprefix("torch.")):
        raise ValueError(
            f"kv_cache_dtype must be 'auto', 'fp8' or 'fp8_e4m3'; it is {kv_cache_dtype!r}"
        )
    if as_fp8 and not {key_cache.dtype, value_cache.dtype} <= {torch.uint8, torch.float8_e4m3fn}:
        raise ValueError(f"an FP8 cache must be uint8 or float8_e4m3fn; it is {key_cache.dtype}")
    _write(key, value, key_cache, value_cache, slot_mapping, as_fp8, k_scale, v_scale)


@functools.lru_cache(maxsize=1024)
def _merge_spec(dtype: torch.dtype, head_dim: int) -> str:
    return MergeSpec(dtype=dtype_name(dtype, "output"), head_dim=head_dim).to_json()


@define_op("merge_attn_states", ("out", "lse"), fake=lambda *_: None)
def _merge(
    out: Tensor, out_a: Tensor, lse_a: Tensor, out_b: Tensor, lse_b: Tensor, lse: Tensor | None
) -> None:
    values = {"out": out, "out_a": rows(out_a), "out_b": rows(out_b)}
    tensors = {name: tensor.transpose(-2, -3) for name, tensor in values.items()}
    for name, part in (("lse_a", lse_a), ("lse_b", lse_b)):  # FlashAttention's empty row has +inf.
        tensors[name] = part.nan_to_num(nan=math.nan, posinf=-math.inf, neginf=-math.inf)
    if lse is not None:
        tensors["lse"] = lse
    if out.dim() == 3:
        tensors = {name: tensor[None] for name, tensor in tensors.items()}
    _MERGE.launch(_merge_spec(out.dtype, out.shape[-1]), tensors, {})


def merge_attn_states(
    output: Tensor,
    prefix_output: Tensor,
    prefix_lse: Tensor,
    suffix_output: Tensor,
    suffix_lse: Tensor,
    output_lse: Tensor | None = None,
) -> None:
    """Joins two results of FlashAttention's functions, for the same queries over different keys.

    A part whose LSE is infinite saw no key, and is ignored. `output` may be either part's.
    """
    rank = 4 if isinstance(output, Tensor) and output.dim() == 4 else 3
    check_rank(rank, output=output, prefix_output=prefix_output, suffix_output=suffix_output)
    check_rank(rank - 1, prefix_lse=prefix_lse, suffix_lse=suffix_lse)
    refuse_gradients(output, prefix_output, prefix_lse, suffix_output, suffix_lse)
    _merge(output, prefix_output, prefix_lse, suffix_output, suffix_lse, output_lse)
