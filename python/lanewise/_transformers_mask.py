"""Transformers' masks as a few bounds, by which a kernel skips tiles. Imports transformers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from transformers import masking_utils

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
        return torch.zeros_like(seen, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)


# What says nothing of a tensor's values. Dynamo asks all this of a graph's input, and must get the
# answers that its guards will find.
_PROPERTIES = """shape ndim dtype device layout grad grad_fn requires_grad _base is_cpu is_cuda
    is_leaf is_meta is_mkldnn is_nested is_quantized is_sparse"""
_METHODS = "size dim numel stride storage_offset untyped_storage is_conj is_neg _is_view"
_METADATA = (
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _METHODS.split()),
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
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        args, named = tree_map_only(LazyMask, LazyMask.written_out, (args, kwargs or {}))
        return func(*args, **named)


# Transformers builds its mask functions as closures. The code of one proves what it computes.
_AND = masking_utils.and_masks().__code__
_WINDOW = masking_utils.sliding_window_overlay(1).__code__
_TWO_SIDED_WINDOW = masking_utils.sliding_window_bidirectional_overlay(1).__code__
_PACKED = masking_utils.packed_sequence_mask_function(torch.empty(0)).__code__


def _least(bound: int | None, other: int) -> int:
    return other if bound is None else min(bound, other)


def _narrow(band: Band, function: MaskFunction) -> Band | None:
    """What both `band` and `function` keep, or None if that is not known to be a band."""
    if function is masking_utils.bidirectional_mask_function:
        return band
    if function is masking_utils.causal_mask_function:
        return band._replace(right=_least(band.right, 0))
    if torch.compiler.is_compiling():  # Dynamo cannot look into a closure.
        return None
    code = getattr(function, "__code__", None)
    cells: Sequence[Any] = getattr(function, "__closure__", None) or []
    if code not in (_AND, _WINDOW, _TWO_SIDED_WINDOW, _PACKED) or len(cells) != 1:
        return None
    held = cells[0].cell_contents
    if code is _AND:
        for part in held:
            narrowed = _narrow(band, part)
            if narrowed is None:
                return None
            band = narrowed
        return band
    if code is _PACKED and band.segments is None:
        return band._replace(segments=held)
    if code is _WINDOW and isinstance(held, int):
        return band._replace(left=_least(band.left, held - 1))
    if code is _TWO_SIDED_WINDOW and isinstance(held, int):
        return band._replace(left=_least(band.left, held), right=_least(band.right, held))
    return None


def _can_read(tensor: Tensor) -> bool:
    """Whether the host may wait for the tensor's values, and branch on them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(tensor) is not Tensor:
        return False
    return tensor.is_cpu or (tensor.is_cuda and not torch.cuda.is_current_stream_capturing())


def _pad(band: Band, keep: Tensor) -> Band:
    """Padding at the ends of a row becomes bounds; only holes need a look at each key."""
    first = (keep.cumsum(1) == 0).sum(1, dtype=torch.int32)
    stop = first + keep.sum(1, dtype=torch.int32)
    kv = torch.arange(keep.shape[1], device=keep.device)
    if _can_read(keep) and torch.equal(keep, (kv >= first[:, None]) & (kv < stop[:, None])):
        return band._replace(first=first, stop=stop)
    return band._replace(first=first, keep=keep.contiguous())


def make_mask(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: MaskFunction = masking_utils.causal_mask_function,
    attention_mask: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    **options: Any,
) -> Tensor:
    """An entry of AttentionMaskInterface. It never gives None, which leaves much to a guess."""
    # A new tensor, since a static cache advances its offset in place before attention runs.
    shift = torch.zeros(1, dtype=torch.int32, device=device) + (q_offset - kv_offset)
    band = _narrow(Band(shift), mask_function) if shift.shape == (1,) else None
    if band is not None and band.segments is not None:
        aligned = all(isinstance(offset, int) and offset == 0 for offset in (q_offset, kv_offset))
        if aligned and q_length == kv_length and band.segments.shape == (batch_size, kv_length):
            band = band._replace(segments=band.segments.to(device, torch.int32).contiguous())
        else:
            band = None
    if band is not None and attention_mask is not None:
        if attention_mask.ndim == 2 and attention_mask.shape[0] == batch_size:
            keep = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
            assert keep is not None
            band = _pad(band, keep[:, kv_offset : kv_offset + kv_length].to(device, torch.bool))
        else:
            band = None
    if band is None:
        dense: Tensor = masking_utils.eager_mask(
            batch_size=batch_size,
            q_length=q_length,
            kv_length=kv_length,
            q_offset=q_offset,
            kv_offset=kv_offset,
            mask_function=mask_function,
            attention_mask=attention_mask,
            dtype=dtype,
            device=device,
            use_vmap=options.get("use_vmap", False),
        )
        return dense
    # Whatever reads the storage behind __torch_function__'s back gets NaN, not a plausible mask.
    filler = torch.full((), torch.nan, dtype=dtype, device=device)
    mask = filler.expand(batch_size, 1, q_length, kv_length).as_subclass(LazyMask)
    mask.band = band
    mask.dense = None
    return mask
