"""The scale and the window, as launch scalars, so that a new value compiles nothing.

Each function gives a spec's field: a number, or the name under which it has put one in `scalars`.
"""

import math

from lanewise._core.launch import Scalars

_LEAST_SCALE, _GREATEST_SCALE = 2**-20, 2**20
_LONGEST_SIDE = 2**29 - 1


def split_scale(scale: float | None, width: int, scalars: Scalars) -> float | str:
    """States the default, which a score mod's constants absorb, and one that no launch takes."""
    width = width or 1
    if scale is None or (scale > 0 and abs(scale * scale * width - 1) < 1e-12):
        return 1 / math.sqrt(width)
    if not _LEAST_SCALE <= scale <= _GREATEST_SCALE:
        return scale
    scalars["scale"] = scale
    return "scale"


def split_side(name: str, side: int, scalars: Scalars) -> str | None:
    """A negative side of a window is open."""
    if not 0 <= side <= _LONGEST_SIDE:
        return None
    scalars[name] = side
    return name


def declared(*fields: object) -> Scalars:
    """The declarations of the scalars that these fields name."""
    names = (field for field in fields if isinstance(field, str))
    return {name: 1.0 if name in ("scale", "softcap", "cap", "dropout") else 0 for name in names}
