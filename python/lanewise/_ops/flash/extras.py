"""What FlashAttention's functions take beyond FlashAttention 2's arguments."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lanewise._ops.arguments import integer
from lanewise._ops.flash.fp8 import FP8, descales, read_block, result_dtype
from lanewise._torch.calls import needs_gradients, unwatched
from lanewise._trace.captured import CapturedError
from lanewise._trace.mods import Mods, trace_mods
from lanewise._trace.tape import Mod

_OF_CAPTURED = re.compile(r"t(\d+) (.*)")


class Extras(NamedTuple):
    """The last arguments of each op. In the mods' text, a query's index is its position."""

    tensors: Sequence[Tensor] = ()
    names: str = ""  # A word for each of `tensors`: its name in a launch.
    list_blocks: Sequence[int] = ()  # With key lists: the queries of a list, the keys of an entry.
    scale_block: int = 0  # In FP8: the tokens that share a descale, if not a whole sequence.
    score_mod: str = ""
    mask_mod: str = ""
    captured: Sequence[Tensor] = ()
    ints: Sequence[int] = ()
    floats: Sequence[float] = ()
    derivable_mod: str = ""

    def named(self) -> dict[str, Tensor]:
        return dict(zip(self.names.split(), self.tensors, strict=True))

    def with_tensors(self, **more: Tensor | None) -> "Extras":
        given = {name: tensor for name, tensor in more.items() if tensor is not None}
        names = " ".join([*self.names.split(), *given])
        return Extras([*self.tensors, *given.values()], names, *self[2:])

    def with_mods(self, mods: Mods) -> "Extras":
        score, mask, derivable = (
            re.sub(r"\bq\b", "q_pos", text)
            for text in (mods.score_mod, mods.mask_mod, mods.derivable_mod)
        )
        return Extras(*self[:4], score, mask, mods.captured, mods.ints, mods.floats, derivable)

    def needs_gradients(self, *others: Tensor | None) -> bool:
        return needs_gradients(*others, *self.tensors, *self.captured)


SCHEMA = (
    "Tensor[] tensors, str names, int[] list_blocks, int scale_block, str score_mod, str mask_mod, "
    "Tensor[] captured, SymInt[] ints, float[] floats, str derivable_mod"
)

# Takes the extras, then q, k, v, whether to give the LSE, and arguments of its own.
Route = Callable[..., list[Tensor]]
ROUTES: dict[str, Route] = {}


def route(function: Route) -> Route:
    """Lets a compiled graph, which cannot hold a function, call this one by its name."""
    ROUTES[function.__name__] = function
    return function


def after(first: str, score_mod: str) -> str:
    """The score mod that applies the expression `first`, and then `score_mod`."""
    if not first or not score_mod:
        return first or score_mod
    return f"built = {first}; " + re.sub(r"\bscore\b", "built", score_mod)


def key_lists(
    q: Tensor, indices: Tensor | None, block_indices: Tensor | None, block_size: Any
) -> Extras:
    if indices is None and block_indices is None:
        if block_size is not None:
            raise ValueError("block_size needs block_indices")
        return Extras()
    if indices is not None and (block_indices is not None or block_size is not None):
        raise ValueError("indices excludes block_indices and block_size")
    if indices is None and block_size is None:
        raise ValueError("block_indices needs block_size: the keys, or (queries, keys), of a block")
    sizes = block_size if isinstance(block_size, tuple | list) else (1, block_size)
    blocks = [1, 1] if indices is not None else [integer("block_size", size) for size in sizes]
    if len(blocks) != 2 or min(blocks) < 1:
        raise ValueError(f"block_size must be keys or (queries, keys), from 1; it is {block_size}")
    name, lists = ("block_indices", block_indices) if indices is None else ("indices", indices)
    if not isinstance(lists, Tensor) or lists.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be a tensor of int32 or int64")
    if lists.dim() != q.dim():
        raise ValueError(f"{name} must have q's rank, {q.dim()}; its shape is {tuple(lists.shape)}")
    if lists.dtype == torch.int64:
        lists = lists.clamp(-1, 2**31 - 1).int()
    return Extras([lists], "indices", blocks)


def cache_scale(name: str, scale: Tensor | None, q: Tensor, cache: Tensor) -> Tensor | None:
    """A descale as a launch takes it. Only an FP8 cache has one, as in FlashAttention 3."""
    if cache.dtype != FP8:
        return None
    if scale is None:
        return q.new_ones(1, dtype=torch.float32)
    if not isinstance(scale, Tensor) or scale.dtype != torch.float32:
        raise TypeError(f"{name} must be a tensor of float32")
    heads = cache.shape[-2]
    if scale.dim() > 2 or (scale.dim() and scale.shape[-1] not in (1, heads)):
        raise ValueError(
            f"{name} must broadcast to (batch, {heads}); its shape is {tuple(scale.shape)}"
        )
    if scale.dim() < 2:
        return scale.reshape(-1)
    return scale[0] if scale.shape[0] and not scale.stride(0) else scale.expand(-1, heads).flatten()


def with_sinks_and_scales(
    extras: Extras,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sinks: Tensor | None,
    given: Sequence[Tensor | None],
    block: Any,
) -> Extras:
    """`given` has a descale for each of `q`, `k` and `v`. Only those of FP8 tensors count."""
    if q.dtype == FP8:
        block = read_block(block)
        scales = descales(q, k, v, given, block)
        return Extras(*extras[:3], block).with_tensors(sinks=sinks, **scales)
    if block is not None:
        raise ValueError(f"scale_block needs q to be float8_e4m3fn; it is {q.dtype}")
    return extras.with_tensors(
        sinks=sinks,
        k_scale=cache_scale("k_descale", given[1], q, k),
        v_scale=cache_scale("v_descale", given[2], q, k),
    )


def _check_out(out: Tensor, q: Tensor, v: Tensor) -> None:
    wanted = (*q.shape[:-1], v.shape[-1]), result_dtype(q), q.device
    if not isinstance(out, Tensor) or (out.shape, out.dtype, out.device) != wanted:
        raise ValueError("out must be a tensor of shape {} and {}, on {}".format(*wanted))


def call(
    chosen: Route,
    arguments: tuple[Any, ...],
    extras: Extras,
    score_mod: Mod | None,
    mask_mod: Mod | None,
    out: Tensor | None = None,
    plan: Tensor | None = None,
) -> list[Tensor]:
    """Traces the mods, and calls a route."""
    q, k, v = arguments[:3]
    if out is not None:
        _check_out(out, q, v)
    has_mods = score_mod is not None or mask_mod is not None
    try:
        if has_mods and torch.compiler.is_dynamo_compiling():
            from lanewise._ops.flex.compiled import serve

            results = serve(chosen.__name__, (score_mod, mask_mod, None), extras, arguments)
        else:
            if has_mods:
                extras = extras.with_mods(
                    trace_mods(q.device, score_mod, mask_mod, None, (), False)
                )
            # An op's schema declares no write to these, so they must not pass the dispatcher.
            if (out is not None or plan is not None) and (
                unwatched((*arguments, *extras, out)) and not extras.needs_gradients(q, k, v, out)
            ):
                extras = extras.with_tensors(out=out, work_plan=plan)
            results = chosen(extras, *arguments)
    except CapturedError as error:
        raise error.named((score_mod, mask_mod)) from None
    except ValueError as error:
        if found := _OF_CAPTURED.match(str(error)):
            cause = CapturedError(extras.captured[int(found[1])], found[2])
            raise cause.named((score_mod, mask_mod)) from None
        raise
    if out is None:
        return results
    if results[0] is out:
        torch.autograd.graph.increment_version(out)
    else:
        out.copy_(results[0])
    return [out, *results[1:]]
