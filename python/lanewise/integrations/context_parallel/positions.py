"""Mods that see the positions of a whole sequence in a launch on some of its tokens."""

import re

from torch import Tensor

from lanewise._ops.flex.route import training_call
from lanewise._ops.training.options import LOOSE, Options
from lanewise._trace.mods import Mods


def joined(mask: Mods, score: Mods) -> Mods:
    """Two mods that were traced apart. The score mod's tensors and scalars are numbered last."""
    counts = {"t": len(mask.captured), "i": len(mask.ints), "f": len(mask.floats)}

    def renumbered(text: str) -> str:
        return re.sub(r"\b([tif])(\d+)\b", lambda x: f"{x[1]}{int(x[2]) + counts[x[1]]}", text)

    return Mods(
        renumbered(score.score_mod),
        mask.mask_mod,
        [*mask.captured, *score.captured],
        [*mask.ints, *score.ints],
        [*mask.floats, *score.floats],
        renumbered(score.derivable_mod),
    )


def _looked_up(text: str) -> str:
    return re.sub(r"\b(q|kv)\b", r"\1_at[\1]", text)


def placed_call(
    mods: Mods, scale: float | None, q_at: Tensor, kv_at: Tensor
) -> tuple[list[Tensor], str, Options]:
    """The last arguments of a pass whose queries and keys stand at these positions."""
    given, options = training_call(mods, scale, None)
    options = options._replace(
        score_mod=_looked_up(mods.score_mod),
        derivable_mod=_looked_up(mods.derivable_mod),
        mask_mod=_looked_up(mods.mask_mod),
        planned=False,
    )
    tensors = {name: each for name, each in given.items() if each is not None}
    for name, positions in (("q_at", q_at), ("kv_at", kv_at)):
        if name in options.score_mod + options.mask_mod:
            # A rank may see no key, but an aux tensor cannot be empty.
            tensors[name + LOOSE] = positions if len(positions) else positions.new_zeros(1)
    return [*tensors.values()], " ".join(tensors), options
