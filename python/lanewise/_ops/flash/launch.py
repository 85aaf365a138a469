"""The attention launch that FlashAttention's functions share."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from _lanewise import native
from lanewise._core.launch import Names, Scalars
from lanewise._core.specs import AttentionSpec, Aux, dtype_name
from lanewise._ops.arguments import finite, flag, integer
from lanewise._ops.flash.extras import Extras, after
from lanewise._ops.flash.fp8 import FP8, aligned, result_dtype
from lanewise._ops.flex.op import Layout, check_limits, layouts, named_scalars, strided_aux
from lanewise._ops.padding import padded_inputs
from lanewise._ops.settings import declared, split_scale, split_side
from lanewise._trace.captured import readable

Launch = Callable[[str, Mapping[str, Tensor | None], Scalars], None]

LONGEST = 2**29

# What errors call the keys and tensors of the spec.
KEYS = {
    "dtype": "q's dtype",
    "head_dim": "the padded head dim of q and k",
    "v_head_dim": "the padded head dim of v",
    "page_size": "the page size",
    "key_block": "block_size",
    "query_block": "block_size[0]",
    "q_dtype": "q's dtype",
    "q_scale": "q_descale",
    "k_scale": "k_descale",
    "v_scale": "v_descale",
    "sinks": "s_aux",
    "work_plan": "scheduler_metadata",
}
NAMES = Names(
    **KEYS, cu_seqlens_kv="cu_seqlens_k", kv_lens="cu_seqlens_k", max_seqlen_kv="max_seqlen_k"
)


class Scores(NamedTuple):
    """What decides the scores and the mask. A negative side of the window is open."""

    scale: float | None
    left: int
    right: int
    softcap: float
    slopes: Tensor | None


SCORES = "float? scale, SymInt left, SymInt right, float softcap, Tensor? slopes"


def read_scores(
    scale: float | None,
    causal: bool,
    window_size: Sequence[int] | None,
    softcap: float,
    slopes: Tensor | None,
) -> tuple[float | None, int, int, float, Tensor | None]:
    """A caller's arguments as the fields of `Scores`."""
    try:
        left, right = (-1, -1) if window_size is None else window_size
    except (TypeError, ValueError):
        raise ValueError(f"window_size must be (left, right); it is {window_size!r}") from None
    return (
        None if scale is None else finite("softmax_scale", scale),
        integer("window_size[0]", left),
        0 if flag("causal", causal) else integer("window_size[1]", right),
        finite("softcap", softcap),
        slopes,
    )


def check_rank(rank: int, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor; it is a {type(tensor).__name__}")
        if tensor.dim() != rank:
            raise ValueError(f"{name} must have rank {rank}; its shape is {tuple(tensor.shape)}")


def check_slopes(slopes: Tensor | None, batch: int, heads: int) -> None:
    if slopes is not None and (
        slopes.dtype != torch.float32 or slopes.shape not in ((heads,), (batch, heads))
    ):
        raise ValueError(
            f"alibi_slopes must be float32 with shape ({heads},) or ({batch}, {heads}); "
            f"it is {slopes.dtype} with shape {tuple(slopes.shape)}"
        )


def score_text(softcap: str | None, alibi: bool, causal: bool) -> str:
    """The score mod, given the name of the softcap's scalar."""
    score = f"{softcap} * tanh(score / {softcap})" if softcap else "score"
    if alibi:  # With no key after its query the bias is linear, which is faster.
        score += " - alibi_slopes[b, h] * " + ("(q_pos - kv)" if causal else "abs(q_pos - kv)")
    return score if softcap or alibi else ""


@functools.lru_cache(maxsize=1024)
def _spec(
    dtype: torch.dtype,
    head_dim: int,
    v_head_dim: int,
    packed: bool,
    page_size: int | None,
    scale: float | str,
    window: tuple[str | None, str | None],
    causal: bool,
    softcap: bool,
    alibi: bool,
    fp8_cache: bool,
    scale_block: int,
    list_blocks: tuple[int, ...],
    mods: tuple[str, str],
    captured: tuple[Layout, ...],
    scalar_counts: tuple[int, int],
) -> str:
    check_limits(mods, len(captured) + alibi)
    aux = {layout[0]: strided_aux(layout, strict=True) for layout in captured}
    if alibi:  # An axis of size 1 broadcasts, so one row of slopes serves every sequence.
        aux["alibi_slopes"] = Aux("f32", ("?", "?"))
    return AttentionSpec(
        dtype="bf16" if dtype == FP8 else dtype_name(dtype, "q"),
        q_dtype="e4m3" if dtype == FP8 else None,
        scale_block=scale_block or None,
        head_dim=head_dim,
        v_head_dim=v_head_dim,
        layout="packed" if packed else "bshd",
        page_size=page_size,
        scale=scale,
        causal=causal,
        window=window,
        kv_dtype="e4m3" if fp8_cache else None,
        query_block=list_blocks[0] if list_blocks else None,
        key_block=list_blocks[1] if list_blocks else None,
        score_mod=after(score_text("softcap" if softcap else None, alibi, causal), mods[0]) or None,
        mask_mod=mods[1] or None,
        aux=aux or None,
        scalars=declared(softcap and "softcap", scale, *window)
        | named_scalars([0] * scalar_counts[0], [0.0] * scalar_counts[1]),
    ).to_json()


def new_results(q: Tensor, v: Tensor, return_lse: bool, out: Tensor | None = None) -> list[Tensor]:
    """`out` is the first of them, if a launch can write it."""
    if out is None or out.shape[-1] % 8 or not native.has_rows(out):
        out = q.new_empty(*q.shape[:-1], v.shape[-1], dtype=result_dtype(q))
    if not return_lse:
        return [out]
    return [out, q.new_empty((*q.shape[:-3], q.shape[-2], q.shape[-3]), dtype=torch.float32)]


def fake_results(q: Tensor, k: Tensor, v: Tensor, return_lse: bool, *_: object) -> list[Tensor]:
    return new_results(q, v, return_lse)


def attend(
    launch: Launch,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Mapping[str, Tensor | None],
    scalars: Scalars,
    scores: Scores,
    return_lse: bool,
    extras: Extras,
) -> list[Tensor]:
    """The output and, if asked for, the LSE. Rank 3 queries are packed. Adds to `scalars`."""
    scale, left, right, softcap, slopes = scores
    v_width = v.shape[-1]
    stated = split_scale(scale, q.shape[-1], scalars)
    ahead = split_side("window_right", right, scalars) if right else None
    window = split_side("window_left", left, scalars), ahead
    q, k, v = (aligned(q), aligned(k), aligned(v)) if q.dtype == FP8 else padded_inputs(q, k, v)
    given = extras.named()
    results = new_results(q, v, return_lse, given.get("out"))
    captured = {f"t{n}": readable(tensor, q.device) for n, tensor in enumerate(extras.captured)}
    tensors = {**given, **captured, **lengths, "q": q, "k": k, "v": v, "out": results[0]}
    if "sinks" in given:
        tensors["sinks"] = given["sinks"].float().contiguous()
    if "indices" in given and given["indices"].stride(-1) != 1:
        tensors["indices"] = given["indices"].contiguous()
    if return_lse:
        tensors["lse"] = results[1]
    alibi = False
    if slopes is not None and slopes.numel():
        alibi = True
        tensors["alibi_slopes"] = slopes.reshape(-1, slopes.shape[-1]).contiguous()
    page_size = None if lengths.get("block_table") is None else k.shape[1]
    if softcap > 0:
        scalars["softcap"] = softcap
    widths = q.shape[-1], v.shape[-1]
    if page_size is None and q.dim() == 4:  # A dense batch is planned from its shapes.
        tensors.pop("work_plan", None)
    form = stated, window, right == 0, softcap > 0, alibi, "k_scale" in given, extras.scale_block
    mods = (extras.score_mod, extras.mask_mod), layouts(captured)
    counts = len(extras.ints), len(extras.floats)
    blocks = tuple(extras.list_blocks)
    spec = _spec(q.dtype, *widths, q.dim() == 3, page_size, *form, blocks, *mods, counts)
    launch(spec, tensors, scalars | named_scalars(extras.ints, extras.floats))
    if v_width % 8:
        results[0] = results[0][..., :v_width].clone(memory_format=torch.contiguous_format)
    if return_lse:
        # FlashAttention gives +inf for a query that sees no key.
        results[1].nan_to_num_(nan=math.nan, posinf=math.inf, neginf=math.inf)
    return results
