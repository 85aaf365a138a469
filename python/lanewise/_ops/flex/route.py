"""Sends a call whose mods are traced to the op that serves it."""

from collections.abc import Sequence

from torch import Tensor

from lanewise._ops.flex.op import flex_op, launch_flex
from lanewise._ops.training.autograd import attend
from lanewise._ops.training.options import LOOSE, STRICT, Options
from lanewise._torch.calls import needs_gradients, unwatched
from lanewise._trace.block_mask import TABLE, block_table
from lanewise._trace.mods import Mods


def training_call(
    mods: Mods, scale: float | None, table: Tensor | None
) -> tuple[dict[str, Tensor | None], Options]:
    """The last arguments of `attend`."""
    tensors = {f"t{n}{STRICT}": tensor for n, tensor in enumerate(mods.captured)}
    texts = mods.score_mod, mods.derivable_mod, mods.mask_mod
    options = Options("bhsd", scale, -1, -1, *texts, mods.ints, mods.floats, planned=True)
    return {**tensors, TABLE + LOOSE: table}, options


def attend_with_mods(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    with_lse: bool,
    scale: float | None,
    mods: Mods,
    lists: Sequence[Tensor],
    block_size: Sequence[int],
) -> Sequence[Tensor]:
    trains = needs_gradients(query, key, value, *mods.captured)
    if not trains and not unwatched((query, key, value, *mods.captured, *lists)):
        return flex_op(query, key, value, with_lse, scale, *mods[:5], lists, block_size)
    table = block_table(lists, block_size, query, key) if lists else None
    if trains:
        return attend(query, key, value, *training_call(mods, scale, table))[: 1 + with_lse]
    return launch_flex(query, key, value, with_lse, scale, mods, table)
