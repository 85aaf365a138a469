"""The scale and the window, as launch scalars, so that a new value compiles nothing."""

import math
from typing import Any

_LEAST_SCALE, _GREATEST_SCALE = 2**-20, 2**20
_LONGEST_SIDE = 2**29 - 1

Scalars = dict[str, int | float]


def split_scale(scale: float | None, width: int, scalars: Scalars) -> float | None:
    """The scale for a spec to state, or None if it has been put in `scalars` instead.

    The default is stated, since a score mod's constants can absorb it. So is one that no launch
    takes, such as 0.
    """
    width = width or 1
    if scale is None or (scale > 0 and abs(scale * scale * width - 1) < 1e-12):
        return 1 / math.sqrt(width)
    if not _LEAST_SCALE <= scale <= _GREATEST_SCALE:
        return scale
    scalars["scale"] = scale
    return None


def write_scale(spec: dict[str, Any], stated: float | None, key: str = "scale") -> None:
    """`stated` comes from `split_scale`."""
    spec[key] = "scale" if stated is None else stated
    if stated is None:
        spec.setdefault("scalars", {})["scale"] = 1.0


def split_window(left: int, right: int, scalars: Scalars) -> tuple[bool, bool, bool]:
    """Whether the window has a left side, has a right side, and is causal.

    A negative side is open. The others go in `scalars`.
    """
    has_left, has_right = 0 <= left <= _LONGEST_SIDE, 0 < right <= _LONGEST_SIDE
    if has_left:
        scalars["window_left"] = left
    if has_right:
        scalars["window_right"] = right
    return has_left, has_right, right == 0


def write_window(spec: dict[str, Any], form: tuple[bool, bool, bool]) -> None:
    """`form` comes from `split_window`."""
    has_left, has_right, spec["causal"] = form
    sides = ["window_left" if has_left else None, "window_right" if has_right else None]
    spec["window"] = sides
    for side in filter(None, sides):
        spec.setdefault("scalars", {})[side] = 0
