"""Repeats a call's launch without the Python that checked its arguments and worked the launch out.

An op keys a call by all that this Python depends on, so an equal key would pass the same checks
and come to the same launch. The launch itself still checks its tensors.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence

from torch import Tensor

from _lanewise import native

Given = tuple[Tensor | None, ...]
# Takes the arguments of a launch that has just run.
Remember = Callable[[str, Mapping[str, Tensor], Mapping[str, int | float]], None]
# Gives a function that allocates a tensor like this one.
Maker = Callable[[Tensor], Callable[[], Tensor]]

_MAX_CALLS = 1024
_replays: dict[Hashable, object] = {}
_sightings: dict[Hashable, int] = {}

find = _replays.get
run = native.replay


def forget() -> None:
    _replays.clear()
    _sightings.clear()


def _place(tensor: Tensor, given: Given) -> int:
    """Which of `given` a launch's tensor is, or -1 if it would have to be made again."""
    found = [place for place, each in enumerate(given) if each is tensor]
    if found:
        return found[0]
    # A tensor of no dimensions is launched as a view with one. Its address must leave no doubt.
    found = [
        place
        for place, each in enumerate(given)
        if each is not None and not each.dim() and each.data_ptr() == tensor.data_ptr()
    ]
    return found[0] if tensor.shape == (1,) and len(found) == 1 else -1


def _remember(
    key: Hashable,
    given: Given,
    maker: Maker,
    outputs: Sequence[str],
    spec: str,
    tensors: Mapping[str, Tensor],
    scalars: Mapping[str, int | float],
) -> None:
    places = {name: _place(t, given) for name, t in tensors.items() if name not in outputs}
    if -1 not in places.values():
        makers = {name: maker(tensors[name]) for name in outputs if name in tensors}
        _replays[key] = native.prepare(spec, places, scalars, makers, given)


def recorder(
    key: Hashable, given: Given, maker: Maker, outputs: Sequence[str] = ("out", "lse")
) -> Remember | None:
    """For a call that found no replay. Making one is slow, so it waits until a key comes again."""
    seen = _sightings.get(key, 0)
    if not seen and len(_sightings) >= _MAX_CALLS:
        forget()
    _sightings[key] = seen + 1
    return functools.partial(_remember, key, given, maker, outputs) if seen == 1 else None
