"""What a differentiable call states besides its tensors, and the specs that follow from it."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lanewise._core.launch import Scalars
from lanewise._core.specs import AttentionBackwardSpec, AttentionSpec, Aux, dtype_name
from lanewise._ops.flex.op import MAX_SCALARS, Layout, check_limits, named_scalars, strided_aux
from lanewise._ops.settings import declared, split_scale, split_side

# An aux tensor's name ends in one of these. A name with none is a tensor of the op, as "sinks" is.
STRICT = ":strict"  # Any strides. It must be as long as its indices on every axis.
LOOSE = ":loose"  # Any strides. An axis of size 1 broadcasts.
ROWS = ":rows"  # A loose one of rank 4, which is copied if need be so that loads are vectors.


class Options(NamedTuple):
    layout: str = "bhsd"
    scale: float | None = None
    left: int = -1  # Of the window, at the bottom right. Negative is open; a right of 0 is causal.
    right: int = -1
    score_mod: str = ""
    derivable_mod: str = ""  # The score mod of the backward pass, if that is written otherwise.
    mask_mod: str = ""
    ints: Sequence[int] = ()  # The mods' scalars i0, i1... and f0, f1...
    floats: Sequence[float] = ()
    dropout: float = 0.0
    deterministic: bool = False
    longest_q: int = 0
    longest_kv: int = 0
    zero_rest: bool = False  # Whether packed tokens outside every sequence get results of 0.
    planned: bool = False  # Whether the forward pass may keep the mask's lists of tiles.


# The last arguments of each op: `names` has a word for each of `tensors`, and the rest are Options.
SCHEMA = (
    "Tensor q, Tensor k, Tensor v, Tensor[] tensors, str names, str layout, float? scale, "
    "SymInt left, SymInt right, str score_mod, str derivable_mod, str mask_mod, SymInt[] ints, "
    "float[] floats, float dropout, bool deterministic, SymInt longest_q, SymInt longest_kv, "
    "bool zero_rest, bool planned"
)


def is_deterministic(options: Options) -> bool:
    return bool(options.deterministic or torch.are_deterministic_algorithms_enabled())


@functools.lru_cache(maxsize=1024)
def split_names(names: str) -> tuple[tuple[str, str], ...]:
    """Each tensor's name in a launch, and its ending."""
    parts = (word.partition(":") for word in names.split())
    return tuple((name, colon + kind) for name, colon, kind in parts)


@functools.lru_cache(maxsize=1024)
def differentiable(names: str, score_mod: str) -> tuple[bool, ...]:
    """For each tensor, whether the results may have a derivative by it."""
    read = {"sinks", *re.findall(r"(\w+)\[", score_mod)}
    return tuple(name in read for name, _ in split_names(names))


@functools.lru_cache(maxsize=1024)
def _spec(
    dtype: torch.dtype,
    head_dims: tuple[int, int],
    layout: str,
    scale: float | str,
    window: tuple[str | None, str | None],
    causal: bool,
    dropout: str | None,
    mods: tuple[str, str],
    aux: tuple[tuple[Layout, str], ...],
    scalar_counts: tuple[int, int],
    backward: tuple[bool, tuple[str, ...]] | None,
) -> str:
    check_limits(mods, len(aux))
    keys: dict[str, Any] = {
        "dtype": dtype_name(dtype, "query" if layout == "bhsd" else "q"),
        "head_dim": head_dims[0],
        "v_head_dim": head_dims[1],
        "layout": layout,
        "scale": scale,
        "causal": causal,
        "window": window,
        "dropout": dropout,
        "score_mod": mods[0] or None,
        "mask_mod": mods[1] or None,
        "aux": {
            found[0]: Aux(found[1], ("?", "?", "?", "?*8"))
            if kind == ROWS
            else strided_aux(found, strict=kind == STRICT)
            for found, kind in aux
        },
        "scalars": named_scalars([0] * scalar_counts[0], [0.0] * scalar_counts[1])
        | declared(scale, dropout, *window),
    }
    if backward is None:
        return AttentionSpec(**keys).to_json()
    return AttentionBackwardSpec(**keys, deterministic=backward[0], frozen=backward[1]).to_json()


def spec_and_scalars(
    tensors: dict[str, Tensor],
    names: str,
    head_dim: int,
    options: Options,
    frozen: tuple[str, ...] | None = None,
) -> tuple[str, Scalars]:
    """For a launch's tensors and the unpadded head dim. With `frozen`, for the backward pass."""
    scalars, scale = named_scalars(options.ints, options.floats), options.scale
    is_full = len(scalars) >= MAX_SCALARS
    stated = scale if scale is not None and is_full else split_scale(scale, head_dim, scalars)
    ahead = split_side("window_right", options.right, scalars) if options.right else None
    window = split_side("window_left", options.left, scalars), ahead
    if options.dropout:
        scalars["dropout"] = options.dropout
    if options.layout == "packed":
        scalars["max_seqlen_q"], scalars["max_seqlen_kv"] = options.longest_q, options.longest_kv
    score_mod, backward = options.score_mod, None
    if frozen is not None:
        score_mod = options.derivable_mod or score_mod
        backward = is_deterministic(options), frozen
    aux = ((name, tensors[name], kind) for name, kind in split_names(names) if kind)
    spec = _spec(
        tensors["q"].dtype,
        (tensors["q"].shape[-1], tensors["v"].shape[-1]),
        options.layout,
        stated,
        window,
        options.right == 0,
        "dropout" if options.dropout else None,
        (score_mod, options.mask_mod),
        tuple(((name, t.dtype, t.dim(), t.stride(-1) == 1), kind) for name, t, kind in aux),
        (len(options.ints), len(options.floats)),
        backward,
    )
    return spec, scalars
