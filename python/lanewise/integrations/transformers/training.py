"""The differentiable twins of the ops in op.py. They take the dropout rate first."""

import torch
from torch import Tensor

from lanewise._ops.training.autograd import attend
from lanewise._ops.training.options import LOOSE, Options
from lanewise._torch.custom_op import define_op
from lanewise.integrations.transformers.mods import aux_tensors, misplaced, mod_texts


def _attend(
    inputs: tuple[Tensor, Tensor, Tensor],
    sinks: Tensor | None,
    lengths: dict[str, Tensor | None],
    aux: dict[str, Tensor],
    sides: dict[str, int | None],
    cap: float | None,
    options: Options,
) -> Tensor:
    """Takes heads before tokens, and gives tokens before heads."""
    batch, heads, q_len, _ = inputs[0].shape
    ints = {name: side for name, side in sides.items() if side is not None}
    scalars = {name: f"i{n}" for n, name in enumerate(ints)} | ({"cap": "f0"} if cap else {})
    score_mod, mask_mod = mod_texts({name: each.dtype for name, each in aux.items()}, scalars)
    options = options._replace(
        score_mod=score_mod, mask_mod=mask_mod, ints=[*ints.values()], floats=[cap] if cap else []
    )
    tensors = lengths | {name + LOOSE: each for name, each in aux.items()}
    if sinks is not None and sinks.ndim == 1:
        tensors["sinks"] = sinks
    q, k, v = (each.transpose(1, 2) for each in inputs)
    if options.layout == "packed":
        out, lse = attend(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), tensors, options)
        out = out.unflatten(0, (batch, q_len))
    else:
        out, lse = attend(q, k, v, tensors, options)
    if sinks is None or sinks.ndim == 1:
        return out
    sums = lse.view(heads, batch, q_len).transpose(0, 1) if options.layout == "packed" else lse
    shares = torch.sigmoid(sums.masked_fill(sums == -torch.inf, 0)[..., None] - sinks)
    return (out * shares.transpose(1, 2)).to(out.dtype)


def _level(mask: Tensor | None, lowered: Tensor | None) -> Tensor | None:
    """The most that a mask adds to each query's scores, to be taken off again.

    A row that is masked wholly, by a finite number, has an LSE too large to hold the count of its
    keys. The backward pass would find each weight to be 1.
    """
    if lowered is not None:
        return lowered[:, None, None]
    if mask is None or mask.dtype == torch.bool or mask.shape[3] == 0:
        return None
    return mask.detach().amax(3).float().nan_to_num(neginf=0)


@define_op("transformers_training", fake=None)
def train(
    dropout: float,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    cap: float | None,
    sinks: Tensor | None,
    mask: Tensor | None,
    bias: Tensor | None,
    shift: Tensor | None = None,
    left: int | None = None,
    right: int | None = None,
    first: Tensor | None = None,
    stop: Tensor | None = None,
    keep: Tensor | None = None,
    segments: Tensor | None = None,
    lowered: Tensor | None = None,
    blind: Tensor | None = None,
    blind_lens: Tensor | None = None,
    q_starts: Tensor | None = None,
    kv_starts: Tensor | None = None,
) -> Tensor:
    wrong = misplaced(q_starts, kv_starts, query, key)
    aux = aux_tensors(
        *(query, key, mask, q_starts, kv_starts),
        shift=None if left is None and right is None else shift,
        first=first,
        keep=keep,
        segments=segments,
        bias=bias,
        lowered=lowered,
        level=_level(mask, lowered) if sinks is None else None,
    )
    options, sides = Options("bshd", scale, dropout=dropout), {"left": left, "right": right}
    out = _attend((query, key, value), sinks, {"kv_lens": stop}, aux, sides, cap, options)
    if blind is not None and sinks is None and key.shape[2]:
        rows = torch.nn.functional.pad(blind, (0, out.shape[1] - blind.shape[1]))
        groups, mean = out.unflatten(2, (value.shape[1], -1)), value.mean(2)[:, None, :, None]
        out = torch.where(rows[:, :, None, None, None], mean, groups).flatten(2, 3).contiguous()
    return out if wrong is None else out.masked_fill(wrong, torch.nan)


@define_op("transformers_packed_training", fake=None)
def train_packed(
    dropout: float,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    cap: float | None,
    sinks: Tensor | None,
    left: int | None,
    right: int | None,
    q_starts: Tensor,
    kv_starts: Tensor,
    longest_q: int,
    longest_kv: int,
    trusted: bool,
) -> Tensor:
    wrong = None if trusted else misplaced(q_starts, kv_starts, query, key)
    options = Options(
        "packed",
        scale,
        -1 if left is None else left,
        -1 if right is None else right,
        dropout=dropout,
        longest_q=longest_q,
        longest_kv=longest_kv,
        zero_rest=True,
    )
    lengths: dict[str, Tensor | None] = {"cu_seqlens_q": q_starts, "cu_seqlens_kv": kv_starts}
    out = _attend((query, key, value), sinks, lengths, {}, {}, cap, options)
    return out if wrong is None else out.masked_fill(wrong, torch.nan)
