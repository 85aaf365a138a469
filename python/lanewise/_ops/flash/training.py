"""FlashAttention's functions, with gradients or dropout."""

import math

import torch
from torch import Tensor

from lanewise._ops.flash.extras import Extras, after
from lanewise._ops.flash.launch import Scores, check_slopes, score_text
from lanewise._ops.training import autograd
from lanewise._ops.training.options import LOOSE, STRICT, Options


def count_listed(lists: Tensor, blocks: int) -> Tensor:
    """How often each list has each of so many blocks."""
    places = torch.where((lists >= 0) & (lists < blocks), lists, blocks).long()
    counts = lists.new_zeros((*lists.shape[:-1], blocks + 1), dtype=torch.int16)
    return counts.scatter_add_(-1, places, counts.new_ones(()).expand(places.shape))


def _ending_with(text: str, plain: str, form: str) -> str:
    """The mod whose result is `form` of that of `text`, which is `plain` if there is none."""
    bindings, separator, result = (text or plain).rpartition("; ")
    return bindings + separator + form.format(result)


def _counts_for(lists: Tensor, q: Tensor, k: Tensor, blocks: tuple[int, ...]) -> Tensor:
    wanted = (*q.shape[:-3], -(-q.shape[-3] // blocks[0]))
    if lists.shape[:-2] != wanted or lists.shape[-2] not in (1, k.shape[-2]):
        raise ValueError(
            f"indices must have the shape {wanted}, then 1 or {k.shape[-2]} heads, and then the "
            f"lists; it has {tuple(lists.shape)}"
        )
    if q.dim() == 3 and blocks[0] > 1:
        raise ValueError("block_size[0] must be 1 in a packed batch")
    return count_listed(lists, -(-k.shape[-3] // blocks[1]))


def train(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    return_lse: bool,
    scores: Scores,
    extras: Extras,
    dropout: float,
    deterministic: bool,
    starts: tuple[Tensor, Tensor] | None = None,
    longest: tuple[int, int] = (0, 0),
) -> list[Tensor]:
    scale, left, right, softcap, slopes = scores
    given = extras.named()
    if "k_scale" in given:
        raise NotImplementedError("FP8 keys and values have no backward pass and no dropout")
    tensors = {f"t{n}{STRICT}": tensor for n, tensor in enumerate(extras.captured)}
    if starts is not None:
        tensors |= {"cu_seqlens_q": starts[0], "cu_seqlens_kv": starts[1]}
    if "sinks" in given:
        tensors["sinks"] = given["sinks"]
    alibi = False
    if slopes is not None:
        check_slopes(slopes, q.shape[0] if starts is None else starts[0].numel() - 1, q.shape[-2])
        if slopes.numel():
            alibi = True
            tensors["alibi_slopes" + LOOSE] = slopes.reshape(-1, slopes.shape[-1])

    first = score_text(f"f{len(extras.floats)}" if softcap > 0 else None, alibi, right == 0)
    score_mod = after(first, extras.score_mod)
    derivable_mod = extras.derivable_mod and after(first, extras.derivable_mod)
    mask_mod, ints = extras.mask_mod, [*extras.ints]
    if "indices" in given:  # The backward pass walks by keys, so the lists become a mask.
        queries, keys = extras.list_blocks
        tensors["listed" + LOOSE] = _counts_for(given["indices"], q, k, (queries, keys))
        place = f"b, q // {queries}" if starts is None else "q_start + q"
        count = f"listed[{place}, h // i{len(ints)}, kv // {keys}]"
        ints.append(q.shape[-2] // max(k.shape[-2], 1))
        mask_mod = _ending_with(mask_mod, "kv >= 0", f"({{}}) and {count} > 0")
        repeated = f"({{}}) + log(float({count}))"
        score_mod = _ending_with(score_mod, "score", repeated)
        derivable_mod = derivable_mod and _ending_with(derivable_mod, "score", repeated)

    options = Options(
        "bshd" if starts is None else "packed",
        scale,
        left,
        right,
        score_mod,
        derivable_mod,
        mask_mod,
        ints,
        floats=[*extras.floats, softcap] if softcap > 0 else extras.floats,
        dropout=dropout,
        deterministic=deterministic,
        longest_q=longest[0],
        longest_kv=longest[1],
    )
    out, lse = autograd.attend(q, k, v, tensors, options)
    return [out, lse.masked_fill(lse == -math.inf, math.inf)] if return_lse else [out]
