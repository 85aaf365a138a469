"""The mods that stand for a layer's mask and arguments, in inference and in training."""

from collections.abc import Mapping

import torch
from torch import Tensor

from lanewise._torch.custom_op import define_op

# Only `shift` and `first` stay the same over a tile, and so let the kernel skip it unread.
_CONDITIONS = {
    "first": "kv >= first[b]",
    "keep": "keep[b, kv]",
    "segments": "segments[b, q] == segments[b, kv]",
    "q_ids": "q_ids[b, q] == kv_ids[b, kv]",
    "seen": "seen[b, h, q, kv]",
}


def mod_texts(kinds: Mapping[str, torch.dtype], scalars: Mapping[str, str]) -> tuple[str, str]:
    """The score mod and the mask mod, given the aux tensors' dtypes and the scalars' names."""
    conditions = [_CONDITIONS[name] for name in kinds if name in _CONDITIONS]
    place = "q + shift[0]" if "shift" in kinds else "q_pos"
    if "left" in scalars:
        conditions.append(f"kv >= {place} - {scalars['left']}")
    if "right" in scalars:
        conditions.append(f"kv <= {place} + {scalars['right']}")
    score = "{0} * tanh(score / {0})".format(scalars["cap"]) if "cap" in scalars else "score"
    if "bias" in kinds:
        score += " + bias[b, h, q, kv]"
    if "lowered" in kinds:
        score += " + lowered[b]"
    if kinds.get("added") == torch.float16:  # Its lowest value swallows a score only in float16.
        lowest = torch.finfo(torch.float16).min
        score = f"m = added[b, h, q, kv]; (m if m <= {lowest} else {score} + m)"
    elif "added" in kinds:
        score += " + added[b, h, q, kv]"
    if "level" in kinds:
        score += " - level[b, h, q]"
    return "" if score == "score" else score, " and ".join(conditions)


def _sequence_ids(starts: Tensor | None, tensor: Tensor) -> Tensor | None:
    if starts is None:
        return None
    batch, _, length, _ = tensor.shape
    tokens = torch.arange(batch * length, dtype=starts.dtype, device=starts.device)
    return torch.bucketize(tokens, starts, right=True, out_int32=True).view(batch, length)


def aux_tensors(
    query: Tensor,
    key: Tensor,
    mask: Tensor | None,
    q_starts: Tensor | None,
    kv_starts: Tensor | None,
    **others: Tensor | None,
) -> dict[str, Tensor]:
    aux = {
        **others,
        "q_ids": _sequence_ids(q_starts, query),
        "kv_ids": _sequence_ids(kv_starts, key),
        "seen" if mask is not None and mask.dtype == torch.bool else "added": mask,
    }
    return {
        name: tensor if tensor.stride(-1) == 1 else tensor.contiguous()
        for name, tensor in aux.items()
        if tensor is not None
    }


def _misplaced(name: str, starts: Tensor, tokens: int) -> Tensor:
    sizes = torch.nn.functional.pad(starts, (0, 1), value=tokens).diff()
    wrong: Tensor = (sizes.min() < 0) | (starts[0] != 0)
    if wrong.is_cpu and wrong:
        raise ValueError(
            f"{name} must rise from 0 to at most the {tokens} tokens; it is {starts.tolist()}"
        )
    return wrong


@define_op("transformers_misplaced", fake=lambda starts, *_: starts.new_empty((), dtype=torch.bool))
def _either_misplaced(q_starts: Tensor, kv_starts: Tensor, queries: int, keys: int) -> Tensor:
    wrong = _misplaced("cu_seq_lens_q", q_starts, queries)
    if kv_starts is q_starts and keys == queries:
        return wrong
    return wrong | _misplaced("cu_seq_lens_k", kv_starts, keys)


def misplaced(
    q_starts: Tensor | None, kv_starts: Tensor | None, query: Tensor, key: Tensor
) -> Tensor | None:
    """Whether the starts fail to cut up the tokens. Only the CPU can raise for that."""
    if q_starts is None or kv_starts is None:
        return None
    return _either_misplaced(q_starts, kv_starts, *(t.shape[0] * t.shape[2] for t in (query, key)))
