"""Transformers' masks as a few bounds, by which a kernel skips tiles. Imports transformers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import masking_utils

from lanewise._ops.arguments import integer
from lanewise._torch import private

MaskFunction = Callable[..., Any]


class Band(NamedTuple):
    """The keys that query q of row b sees. Every condition that is present must hold."""

    shift: Tensor  # i32 [1]: q stands at key q + shift. A static cache has it only on the device.
    left: int | None = None  # kv >= q + shift - left
    right: int | None = None  # kv <= q + shift + right
    first: Tensor | None = None  # i32 [batch]: kv >= first[b]
    stop: Tensor | None = None  # i32 [batch]: kv < stop[b]
    keep: Tensor | None = None  # bool [batch, kv_len]: keep[b, kv]
    segments: Tensor | None = None  # i32 [batch, kv_len]: segments[b, q] == segments[b, kv]
    # Eager attention weighs all keys alike for a query that sees none. Such queries are marked by:
    lowered: Tensor | None = None  # f32 [batch]: 0, or the lowest float to add to a row's scores
    blind: Tensor | None = None  # bool [batch, n]: which of the first n queries see none
    blind_lens: Tensor | None = None  # i32 [batch]: kv_len, or 0 in a row that has none of them
    is_padded: bool = False  # Whether the host has seen that some key is padding.

    def additive(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """The mask that eager attention would have been given."""
        device = self.shift.device
        kv = torch.arange(shape[3], device=device)
        place = torch.arange(shape[2], device=device)[:, None] + self.shift
        seen = torch.ones(tuple(shape), dtype=torch.bool, device=device)
        if self.left is not None:
            seen &= kv >= place - self.left
        if self.right is not None:
            seen &= kv <= place + self.right
        if self.first is not None:
            seen &= kv >= self.first[:, None, None, None]
        if self.stop is not None:
            seen &= kv < self.stop[:, None, None, None]
        if self.keep is not None:
            seen &= self.keep[:, None, None, :]
        if self.segments is not None:
            seen &= self.segments[:, None, :, None] == self.segments[:, None, None, :]
        if self.lowered is not None:
            seen &= self.lowered[:, None, None, None] == 0
        return torch.zeros_like(seen, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)


# What says nothing of a tensor's values. Dynamo asks all this of a graph's input, and must get the
# answers that its guards will find.
_PROPERTIES = """shape ndim dtype device layout grad grad_fn requires_grad is_cpu is_cuda
    is_leaf is_meta is_mkldnn is_nested is_quantized is_sparse"""
_METHODS = "size dim numel stride storage_offset untyped_storage is_conj is_neg"
_METADATA = (
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _METHODS.split()),
    *private.VIEW_QUERIES,
)


class LazyMask(Tensor):  # type: ignore[misc, unused-ignore]
    """A 4-D additive mask that is only written out if something computes with it.

    Some models slice, extend or add to their mask before attention, or attend by themselves, and
    some pass over one that is not a tensor. They all get the values that eager attention gets.
    """

    band: Band
    dense: Tensor | None  # Once set, this is the mask, since it may be changed in place.

    def written_out(self) -> Tensor:
        if self.dense is None:
            self.dense = self.band.additive(self.shape, self.dtype)
        return self.dense

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func in _METADATA:
            with private.without_subclasses():
                return func(*args, **(kwargs or {}))
        if _changes_nothing(func, args, kwargs or {}):
            return args[0]
        args, named = private.tree_map_only(LazyMask, LazyMask.written_out, (args, kwargs or {}))
        return func(*args, **named)


def _changes_nothing(
    func: Callable[..., Any], args: Sequence[Any], named: Mapping[str, Any]
) -> bool:
    """Whether eager's mask would come back itself, as when `generate` makes it contiguous."""
    if func not in (Tensor.contiguous, Tensor.to) or "memory_format" in named:
        return False
    if any(isinstance(given, Tensor) for given in args[1:]) or torch.compiler.is_compiling():
        return False
    empty = torch.empty(0, dtype=args[0].dtype, device=args[0].device)
    return func(empty, *args[1:], **named) is empty


def _as_mask(band: Band, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    # Whatever reads the storage behind __torch_function__'s back gets NaN, not a plausible mask.
    filler = torch.full((), torch.nan, dtype=dtype, device=band.shift.device)
    if torch.compiler.is_dynamo_compiling() or type(filler) is Tensor:
        mask = filler.expand(*shape).as_subclass(LazyMask)
        mask.band = band
        mask.dense = None
        return mask
    # An export's tensors cannot change class. Compiling it drops this mask if nothing reads it.
    dense = band.additive(shape, dtype)
    if not dense.is_inference():
        vars(dense)["_lanewise_band"] = band, private.version_of(dense)
    return dense


def band_of(mask: Tensor) -> Band | None:
    """The band that `make_mask` made this mask from, unless the mask may have changed."""
    if isinstance(mask, LazyMask):
        return mask.band if mask.dense is None else None
    if torch.compiler.is_dynamo_compiling():
        return None
    band, version = getattr(mask, "_lanewise_band", (None, None))
    return band if band is not None and version == private.version_of(mask) else None


# Transformers builds its mask functions as closures. The code of one proves what it computes.
def _code(builder: str, *arguments: object) -> object:
    build = getattr(masking_utils, builder, None)  # Not every release has each.
    return object() if build is None else build(*arguments).__code__


_AND = _code("and_masks")
_WINDOW = _code("sliding_window_overlay", 1)
_TWO_SIDED_WINDOW = _code("sliding_window_bidirectional_overlay", 1)
_PACKED = _code("packed_sequence_mask_function", None)
_BY_POSITION = _code("remap_positions_for_packed_sequence", None, None)


def _held(function: MaskFunction, *codes: object) -> list[Any]:
    """What the function closes over, in the order of the names, if it has one of these codes."""
    if getattr(function, "__code__", None) not in codes:
        return []
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _least(bound: int | None, other: int) -> int:
    return other if bound is None else min(bound, other)


def _narrow(band: Band, function: MaskFunction) -> Band | None:
    """What both `band` and `function` keep, or None if that is not known to be a band."""
    if function is masking_utils.bidirectional_mask_function:
        return band
    if function is masking_utils.causal_mask_function:
        return band._replace(right=_least(band.right, 0))
    if torch.compiler.is_dynamo_compiling():  # Dynamo cannot look into a closure.
        return None
    held = _held(function, _AND, _WINDOW, _TWO_SIDED_WINDOW, _PACKED)
    if len(held) != 1:
        return None
    if function.__code__ is _AND:
        parts = list(held[0])
        # Positions rise by one within a packed sequence, so they are as far apart as indices.
        if len(parts) == 2 and _held(parts[1], _PACKED):
            parts[0] = next(iter(_held(parts[0], _BY_POSITION)), parts[0])
        for part in parts:
            narrowed = _narrow(band, part)
            if narrowed is None:
                return None
            band = narrowed
        return band
    if function.__code__ is _PACKED:
        return band._replace(segments=held[0]) if band.segments is None else None
    try:
        size = integer("sliding_window", held[0])
    except TypeError:
        return None
    if function.__code__ is _WINDOW:
        return band._replace(left=_least(band.left, size - 1))
    return band._replace(left=_least(band.left, size), right=_least(band.right, size))


def _can_read(tensor: Tensor) -> bool:
    """Whether the host may wait for the tensor's values, and branch on them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(tensor) is not Tensor:
        return False
    return tensor.is_cpu or (tensor.is_cuda and not torch.cuda.is_current_stream_capturing())


def _is_open(band: Band) -> bool:
    """Whether all of a row's queries see the same keys."""
    return band.left is None and band.right is None and band.segments is None


def _find_blind(band: Band, counts: Tensor, q_length: int) -> Tensor:
    """Which queries see no key, where counts[b, n] is how many of the first n keys are real."""
    kv_length = counts.shape[1] - 1
    place = torch.arange(q_length, device=counts.device) + band.shift
    before, through = counts[:, :1], counts[:, -1:]
    if band.left is not None:
        before = counts[:, (place - band.left).clamp(0, kv_length)]
    if band.right is not None:
        through = counts[:, (place + (band.right + 1)).clamp(0, kv_length)]
    return (through <= before).expand(-1, q_length)


def _pad(band: Band, keep: Tensor, q_length: int) -> Band:
    """Padding at the ends of a row becomes bounds; only holes need a look at each key."""
    kv_length = keep.shape[1]
    counts = torch.nn.functional.pad(keep.cumsum(1, dtype=torch.int32), (1, 0))
    first = (counts[:, 1:] == 0).sum(1, dtype=torch.int32)
    if not _can_read(keep) and _is_open(band):
        empty = counts[:, -1] == 0
        lowered = empty.float() * torch.finfo(torch.float32).min
        keep = (keep | empty[:, None]).contiguous()
        return band._replace(first=first.masked_fill(empty, 0), keep=keep, lowered=lowered)
    blind = _find_blind(band, counts, q_length)
    if not _can_read(keep):
        lens = blind.any(1).to(torch.int32) * kv_length
        return band._replace(first=first, keep=keep.contiguous(), blind=blind, blind_lens=lens)

    stop = first + counts[:, -1]
    # A row has no holes if all its real keys are before `stop`.
    holes = counts.gather(1, stop[:, None].long()) != counts[:, -1:]
    facts = torch.cat([holes, counts[:, -1:] != kv_length, blind], 1).any(0).tolist()
    has_holes, is_padded, *queries = facts
    band = band._replace(first=first, is_padded=is_padded)
    if True in queries:
        band = band._replace(blind=blind[:, : q_length - queries[::-1].index(True)])
    return band._replace(keep=keep.contiguous()) if has_holes else band._replace(stop=stop)


def make_mask(
    *,
    batch_size: int,
    kv_length: int,
    kv_offset: int = 0,
    mask_function: MaskFunction = masking_utils.causal_mask_function,
    attention_mask: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
    **options: Any,
) -> Tensor | None:
    """An entry of AttentionMaskInterface. It gives None only where eager attention's may."""
    if "q_length" in options:
        q_length, q_offset = options["q_length"], options.get("q_offset", 0)
        device = options.get("device", "cpu")
    else:  # Early releases list the queries' positions.
        positions = options["cache_position"]
        q_length, q_offset, device = positions.shape[0], positions[:1], positions.device
    may_skip = options.get("allow_is_bidirectional_skip", False)
    may_skip = may_skip and mask_function is masking_utils.bidirectional_mask_function
    if may_skip and attention_mask is None:
        return None

    # A new tensor, since a static cache advances its offset in place before attention runs.
    shift = torch.zeros(1, dtype=torch.int32, device=device) + (q_offset - kv_offset)
    band = _narrow(Band(shift.int()), mask_function) if shift.shape == (1,) else None
    if band is not None and band.segments is not None:
        # With as many ids as queries, the queries can only start at 0.
        aligned = isinstance(kv_offset, int) and kv_offset == 0 and q_length == kv_length
        if aligned and band.segments.shape == (batch_size, kv_length):
            band = band._replace(segments=band.segments.to(device, torch.int32).contiguous())
        else:
            band = None
    if band is not None and attention_mask is not None:
        if attention_mask.ndim == 2 and attention_mask.shape[0] == batch_size:
            keep = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
            assert keep is not None
            keep = keep[:, kv_offset : kv_offset + kv_length].to(device, torch.bool)
            band = _pad(band, keep, q_length)
            if may_skip and band.stop is not None and not band.is_padded:
                return None
        else:
            band = None
    if band is not None:
        return _as_mask(band, (batch_size, 1, q_length, kv_length), dtype)
    dense: Tensor | None = masking_utils.eager_mask(
        batch_size=batch_size,
        kv_length=kv_length,
        kv_offset=kv_offset,
        mask_function=mask_function,
        attention_mask=attention_mask,
        dtype=dtype,
        **options,
    )
    return dense
