"""What `lanewise explain` shows, for a spec or for the arguments of flex_attention."""

from __future__ import annotations

import html
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from _lanewise import PROGRAM
from lanewise._core.specs import AnySpec, AttentionSpec, Spec, is_path, json_of
from lanewise._ops.arguments import finite
from lanewise._ops.flex.op import attention_spec, layouts, named_scalars
from lanewise._ops.padding import padded_size
from lanewise._trace.block_mask import TABLE, block_lists
from lanewise._trace.captured import readable
from lanewise._trace.mods import trace_mods
from lanewise._trace.tape import Mod

if TYPE_CHECKING:
    from torch.nn.attention.flex_attention import BlockMask

_TILES = {"#": ("full", "#1f5fa8"), "+": ("partial", "#f0b44c"), ".": ("empty", "#e6e6e6")}
_PICTURE_WIDTH = 480
_BAD_INPUT = 2


class Explanation:
    """Its repr is the command's text; a notebook also draws the mask's tiles."""

    def __init__(self, text: str, report: dict[str, Any]) -> None:
        self._text = text
        self._tiles: dict[str, Any] | None = report.get("tiles")

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        picture = _draw(self._tiles) if self._tiles else ""
        return f"<div>{picture}<pre>{html.escape(self._text)}</pre></div>"


def _draw(tiles: dict[str, Any]) -> str:
    rows: list[str] = tiles["picture"]
    across = max(map(len, rows), default=1)
    side = min(24, _PICTURE_WIDTH // max(across, len(rows)))
    cells = "".join(
        f'<rect x="{x * side}" y="{y * side}" width="{side - 1}" height="{side - 1}" '
        f'fill="{_TILES[tile][1]}"/>'
        for y, row in enumerate(rows)
        for x, tile in enumerate(row)
    )
    legend = " ".join(
        f'<span style="color:{colour}">&#9632;</span> {tiles[name]} {name}'
        for name, colour in _TILES.values()
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{across * side}" '
        f'height="{len(rows) * side}" role="img" aria-label="mask tiles">{cells}</svg>'
        f"<p>{legend}; queries run down and keys across</p>"
    )


def _run(path: str, target: str | None, folder: str | None = None) -> Explanation:
    def output(*flags: str) -> str:
        if target is not None:
            flags += (f"--target={target}",)
        command = [os.path.abspath(PROGRAM), "explain", *flags, "--", path]
        done = subprocess.run(
            command,
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode:
            kind = ValueError if done.returncode == _BAD_INPUT else RuntimeError
            raise kind(done.stderr.strip() or f"lanewise explain ended with {done.returncode}")
        return done.stdout

    return Explanation(output().rstrip("\n"), json.loads(output("--json")))


def _stand_in(given: Tensor | Sequence[int], dtype: torch.dtype | None) -> Tensor:
    if not isinstance(given, Tensor):
        given = torch.empty(tuple(given), dtype=dtype or torch.bfloat16, device="meta")
    if given.dim() != 4:
        raise ValueError("query, key and value must be [batch, heads, length, head_dim]")
    if dtype not in (None, given.dtype):
        raise ValueError(f"dtype is {dtype}, but a tensor is {given.dtype}")
    return given


def _flex_spec(
    tensors: Sequence[Tensor],
    score_mod: Mod | None,
    mask_mod: Mod | None,
    block_mask: BlockMask | None,
    scale: float | None,
) -> AttentionSpec:
    query, key, value = tensors
    lists = [] if block_mask is None else block_lists(block_mask, query, key)
    block_mod = None if block_mask is None else block_mask.mask_mod
    block_size = () if block_mask is None else tuple(block_mask.BLOCK_SIZE)
    device = torch.device("cpu") if query.is_meta else query.device
    mods = trace_mods(device, score_mod, mask_mod, block_mod, block_size, len(lists) > 2)
    aux = layouts({f"t{n}": readable(t, t.device) for n, t in enumerate(mods.captured)})
    if lists:
        aux += ((TABLE, torch.uint8, 4, True),)
    head_dims = padded_size(query.shape[3]), padded_size(value.shape[3])
    texts = mods.score_mod, mods.mask_mod
    scale = 1 / math.sqrt(query.shape[3] or 1) if scale is None else finite("scale", scale)
    spec = attention_spec(query.dtype, head_dims, scale, texts, aux, (0, 0))
    # The picture is drawn for the scalars' defaults, which must be finite.
    largest = torch.finfo(torch.float32).max
    floats = [0.0 if math.isnan(x) else max(-largest, min(x, largest)) for x in mods.floats]
    sizes = *query.shape[:3], *key.shape[1:3]
    names = "batch", "q_heads", "q_len", "kv_heads", "kv_len"
    example = dict(zip(names, sizes, strict=True))
    return replace(spec, scalars=named_scalars(mods.ints, floats), example=example)


def explain(
    spec_or_query: AnySpec | Tensor | Sequence[int],
    /,
    key: Tensor | Sequence[int] | None = None,
    value: Tensor | Sequence[int] | None = None,
    score_mod: Mod | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    *,
    mask_mod: Mod | None = None,
    dtype: torch.dtype | None = None,
    target: str | None = None,
) -> Explanation:
    """Shows the loads, mask tiles and schedule of a spec or of a call of `flex_attention`.

    A spec is what `compile` takes. For a call, each of query, key and value is a tensor or
    a shape, and one that is left out is like the one before it. Shapes have `dtype`, or bfloat16.
    """
    spec = spec_or_query
    if isinstance(spec, Spec | Mapping | str | os.PathLike):
        if any(x is not None for x in (key, value, score_mod, block_mask, scale, mask_mod, dtype)):
            raise TypeError("with a spec, explain takes only `target`")
    else:
        tensors = [_stand_in(spec, dtype)]
        for given in (key, value):
            tensors.append(tensors[-1] if given is None else _stand_in(given, tensors[0].dtype))
        if target is None and tensors[0].is_cpu:
            target = "cpu"
        spec = _flex_spec(tensors, score_mod, mask_mod, block_mask, scale)

    if is_path(spec):
        return _run(os.fspath(spec), target)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.json").write_text(json_of(spec), encoding="utf-8")
        return _run("spec.json", target, folder)
