"""flex_attention, with PyTorch's signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lanewise._core import replay
from lanewise._ops.arguments import finite, flag
from lanewise._ops.flex.op import launch_flex
from lanewise._ops.flex.route import attend_with_mods
from lanewise._torch.calls import autocast, autocast_dtype, situation, watched
from lanewise._torch.private import has_autocast, maker
from lanewise._trace.block_mask import block_lists
from lanewise._trace.captured import CapturedError
from lanewise._trace.inputs import inputs_of
from lanewise._trace.mods import Functions, kept_mods, trace_mods
from lanewise._trace.tape import Mod

if TYPE_CHECKING:
    from torch.nn.attention.flex_attention import AuxRequest, BlockMask

# These tune or choose PyTorch's kernels, or promise or permit something. None changes a result.
_HINTS = frozenset(
    [
        *("BLOCK_M", "BLOCK_N", "BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2", "SPLIT_KV"),
        *("num_warps", "num_stages", "num_consumer_groups", "num_buffers_warp_spec"),
        *("kpack", "matrix_instr_nonkdim", "waves_per_eu"),
        *("BACKEND", "FORCE_USE_FLEX_ATTENTION", "USE_TMA", "WRITE_DQ", "FLOAT32_PRECISION"),
        *("ROWS_GUARANTEED_SAFE", "BLOCKS_ARE_CONTIGUOUS", "PRESCALE_QK", "IS_DIVISIBLE"),
    ]
)


def _check_shapes(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> None:
    q, k, v = query.shape, key.shape, value.shape
    if len(q) != 4 or len(k) != 4 or len(v) != 4:
        raise ValueError("query, key and value must be [batch, heads, length, head_dim]")
    if q[1] != k[1] and not enable_gqa:
        raise ValueError(f"query has {q[1]} heads and key has {k[1]}; set enable_gqa=True")
    if k[0] != v[0] or (k[0] != q[0] and k[0] != 1):
        raise ValueError(f"key and value must have a batch of {q[0]} or 1, not {k[0]} and {v[0]}")


def _check_options(kernel_options: Mapping[str, Any]) -> None:
    for name in kernel_options:
        if str(name).removeprefix("fwd_").removeprefix("bwd_") not in _HINTS:
            raise ValueError(f"kernel_options[{name!r}] is not a tuning hint; leave it out")


def _repeat(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    functions: Functions,
    scale: float | None,
    enable_gqa: bool,
    with_lse: bool,
) -> list[Tensor] | None:
    """The results of a call whose mods need no recording and whose tensors are plain, else None."""
    inputs = inputs_of(functions)
    if inputs is None:
        return None
    given = query, key, value, *inputs[1]
    layout = situation(query, given)
    if layout is None:
        return None
    call = "flex", layout, inputs[0], scale, enable_gqa, with_lse, torch.get_default_dtype()
    if prepared := replay.find(call):
        return replay.run(prepared, given)
    _check_shapes(query, key, value, enable_gqa)
    mods = kept_mods(query.device, functions, inputs)
    if mods is None:
        return None
    remember = replay.recorder(call, given, maker)
    return launch_flex(query, key, value, with_lse, scale, mods, None, remember)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Mod | None,
    mask_mod: Mod | None,
    block_mask: BlockMask | None,
    scale: float | None,
    with_lse: bool,
) -> Sequence[Tensor]:
    lists: list[Tensor] = []
    block_size: tuple[int, ...] = ()
    block_mod = None
    if block_mask is not None:
        lists = block_lists(block_mask, query, key)
        block_size, block_mod = tuple(block_mask.BLOCK_SIZE), block_mask.mask_mod

    if torch.compiler.is_dynamo_compiling():
        from lanewise._ops.flex.compiled import attend

        functions = score_mod, mask_mod, block_mod
        return attend(query, key, value, with_lse, scale, functions, lists, block_size)
    mods = trace_mods(query.device, score_mod, mask_mod, block_mod, block_size, len(lists) > 2)
    return attend_with_mods(query, key, value, with_lse, scale, mods, lists, block_size)


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Mod | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Mapping[str, Any] | None = None,
    *,
    return_aux: AuxRequest | None = None,
    mask_mod: Mod | None = None,
) -> Any:
    """PyTorch's `flex_attention`, which also takes a `mask_mod` without a `BlockMask`.

    Returns the output; with `return_lse` also the log-sum-exp, or with `return_aux` an `AuxOutput`.
    """
    if kernel_options:
        _check_options(kernel_options)
    with_lse = return_lse
    if type(return_lse) is not bool or type(enable_gqa) is not bool:
        with_lse, enable_gqa = flag("return_lse", return_lse), flag("enable_gqa", enable_gqa)
    if scale is not None:
        scale = finite("scale", scale)
    if has_autocast() and (dtype := autocast_dtype(query)) is not None:
        query, key, value = autocast(query, dtype), autocast(key, dtype), autocast(value, dtype)
    if return_aux is not None:
        if with_lse:
            raise ValueError("give return_lse or return_aux, not both")
        if return_aux.max_scores:
            raise ValueError("return_aux cannot ask for max_scores")
        with_lse = flag("return_aux.lse", return_aux.lse)

    results: Sequence[Tensor] | None = None
    try:
        if block_mask is None and not watched():
            results = _repeat(
                query, key, value, (score_mod, mask_mod, None), scale, enable_gqa, with_lse
            )
        if results is None:
            _check_shapes(query, key, value, enable_gqa)
            results = _attend(query, key, value, score_mod, mask_mod, block_mask, scale, with_lse)
    except CapturedError as error:
        raise error.named((score_mod, mask_mod, block_mask and block_mask.mask_mod)) from None

    if return_aux is not None:
        from torch.nn.attention.flex_attention import AuxOutput

        return results[0], AuxOutput(lse=results[1] if with_lse else None)
    return (results[0], results[1]) if with_lse else results[0]
