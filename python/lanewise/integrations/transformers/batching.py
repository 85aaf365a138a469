"""Continuous batching: `generate_batch` and its manager. Imports transformers."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from transformers import AttentionInterface
from transformers.generation import continuous_batching

# Whether this release switches a model to a "paged|" twin of its implementation.
NAMES_PAGED_APART = "paged|sdpa" in AttentionInterface()

# Whether the cache's update takes all of a layer's arguments, and picks that layer's lengths.
_UPDATE_PICKS = (
    "kwargs" in inspect.signature(continuous_batching.PagedAttentionCache.update).parameters
)


class Step(NamedTuple):
    """One layer's keys in a step, packed request by request."""

    key: Tensor
    value: Tensor
    starts: Tensor
    longest: int | Tensor | None
    window: int | None


def _layer_type(module: Any) -> str:
    """As the cache groups the layers."""
    types = getattr(module.config, "layer_types", None)
    if types is not None:
        return str(types[module.layer_idx])
    windowed = getattr(module.config, "sliding_window", None) is not None
    return "sliding_attention" if windowed else "full_attention"


def read_step(module: Any, key: Tensor, value: Tensor, given: dict[str, Any]) -> Step:
    """Adds the new keys to the cache and gathers the old, unless the layer has done that."""
    kind = _layer_type(module)
    if not _UPDATE_PICKS:
        places = given["read_index"], given["write_index"]
        key, value = given["cache"].update(key, value, module.layer_idx, *places)
        key, value = key.transpose(0, 1)[None], value.transpose(0, 1)[None]
    elif isinstance(given["cu_seq_lens_k"], dict):
        if given.get("cache") is None:
            raise ValueError(f"{type(module).__name__} does not use continuous batching's cache")
        key, value = given["cache"].update(key, value, module.layer_idx, kwargs=given)
    starts, longest = (
        entry[kind] if isinstance(entry, dict) else entry
        for entry in (given["cu_seq_lens_k"], given.get("max_length_k", given.get("max_seqlen_k")))
    )
    window = module.config.sliding_window if kind == "sliding_attention" else None
    return Step(key, value, starts, longest, window)


def _keeping_lanewise(switch: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(switch)
    def keep(manager: Any, model: Any, *args: Any, **kwargs: Any) -> None:
        if model.config._attn_implementation != "lanewise":
            switch(manager, model, *args, **kwargs)
        elif NAMES_PAGED_APART:
            model.set_attn_implementation("paged|lanewise")
            manager._original_attn_impl = "lanewise"

    return keep


def _only_on_a_gpu(decide: Callable[..., bool]) -> Callable[..., bool]:
    """Early releases choose CUDA graphs for an implementation without masks, on any device."""

    @functools.wraps(decide)
    def decided(manager: Any, *args: Any, **kwargs: Any) -> bool:
        ours = manager.model.config._attn_implementation == "paged|lanewise"
        return not (ours and manager.model.device.type == "cpu") and decide(
            manager, *args, **kwargs
        )

    return decided


@functools.cache
def allow_continuous_batching() -> None:
    """The manager replaces a name that it does not know with FlashAttention, or refuses it."""
    manager = continuous_batching.ContinuousBatchingManager
    wrappers: dict[str, Callable[[Any], object]] = {
        "switch_to_paged_attn": _keeping_lanewise,
        "switch_to_cb_friendly_attn": _keeping_lanewise,
        "_decide_use_cuda_graphs": _only_on_a_gpu,
    }
    for name, wrap in wrappers.items():
        if hasattr(manager, name):
            setattr(manager, name, wrap(getattr(manager, name)))
