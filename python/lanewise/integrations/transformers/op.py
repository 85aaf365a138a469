"""The ops under Transformers' attention function."""

import functools

import torch
from torch import Tensor

from lanewise._core.launch import Names
from lanewise._core.specs import AttentionSpec, Aux, dtype_name
from lanewise._ops.padding import padded_inputs
from lanewise._ops.settings import declared, split_scale
from lanewise._torch.custom_op import define_op

_NAMES = Names(
    q="query",
    k="key",
    v="value",
    seen="attention_mask",
    added="attention_mask",
    bias="position_bias",
    cu_seqlens_q="cu_seq_lens_q",
    cu_seqlens_kv="cu_seq_lens_k",
    dtype="the dtype of query",
    head_dim="the head size of query",
    v_head_dim="the head size of value",
)

# Each aux tensor's rank, and its condition if it has one. Only `shift` and `first` stay the same
# over a tile, and so let the kernel skip it.
_AUX = {
    "shift": (1, None),
    "first": (1, "kv >= first[b]"),
    "keep": (2, "keep[b, kv]"),
    "segments": (2, "segments[b, q] == segments[b, kv]"),
    "q_ids": (2, "q_ids[b, q] == kv_ids[b, kv]"),
    "kv_ids": (2, None),
    "seen": (4, "seen[b, h, q, kv]"),
    "added": (4, None),
    "bias": (4, None),
    "lowered": (1, None),
}


@functools.lru_cache(maxsize=1024)
def _spec(
    layout: str,
    dtype: torch.dtype,
    head_dim: int,
    v_head_dim: int,
    scale: float | str,
    aux: tuple[tuple[str, torch.dtype], ...],
    scalars: tuple[str, ...],
) -> str:
    """Holds no length, offset or window size, so that generation never compiles again."""
    kinds = dict(aux)
    conditions = [condition for name in kinds if (condition := _AUX[name][1])]
    place = "q + shift[0]" if "shift" in kinds else "q_pos"
    if "left" in scalars:
        conditions.append(f"kv >= {place} - left")
    if "right" in scalars:
        conditions.append(f"kv <= {place} + right")
    score = "cap * tanh(score / cap)" if "cap" in scalars else "score"
    if "bias" in kinds:
        score += " + bias[b, h, q, kv]"
    if "lowered" in kinds:
        score += " + lowered[b]"
    if kinds.get("added") == torch.float16:  # Its lowest value swallows a score only in float16.
        score = (
            f"m = added[b, h, q, kv]; m if m <= {torch.finfo(torch.float16).min} else {score} + m"
        )
    elif "added" in kinds:
        score += " + added[b, h, q, kv]"
    axes = {name: ["?"] * _AUX[name][0] for name in kinds}
    return AttentionSpec(
        layout=layout,
        dtype=dtype_name(dtype, "query"),
        head_dim=head_dim,
        v_head_dim=v_head_dim,
        scale=scale,
        mask_mod=" and ".join(conditions) or None,
        score_mod=None if score == "score" else score,
        aux={name: Aux(dtype_name(kind), axes[name], [*axes[name][1:], 1]) for name, kind in aux},
        scalars=declared(*scalars),
    ).to_json()


def _launch(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    sinks: Tensor | None,
    lengths: dict[str, Tensor | None],
    aux: dict[str, Tensor | None],
    numbers: dict[str, float | None],
    hints: dict[str, int] | None = None,
) -> Tensor:
    """Takes heads before tokens, and gives tokens before heads. With `hints`, rows are packed."""
    batch, heads, q_len, head_dim = query.shape
    width = value.shape[3]
    q, k, v = padded_inputs(query, key, value)
    out = q.new_empty(batch, q_len, heads, v.shape[3])
    if out.numel() == 0 or k.shape[2] == 0:
        return out.new_zeros(batch, q_len, heads, width)

    lse = None
    if sinks is not None and sinks.ndim == 4:  # The kernel takes only one for each head.
        lse = q.new_empty(heads, batch, q_len, dtype=torch.float32)
    if hints is None:
        written = {"out": out.transpose(1, 2), "lse": None if lse is None else lse.transpose(0, 1)}
    else:  # Tokens past the last sequence are not written.
        q, k, v = (tensor.transpose(1, 2).flatten(0, 1) for tensor in (q, k, v))
        written = {
            "out": out.zero_().flatten(0, 1),
            "lse": None if lse is None else lse.zero_().flatten(1),
        }
    tensors = {
        name: tensor if tensor.stride(-1) == 1 else tensor.contiguous()
        for name, tensor in aux.items()
        if tensor is not None
    }
    kinds = tuple((name, tensor.dtype) for name, tensor in tensors.items())
    scalars = {name: number for name, number in numbers.items() if number is not None}
    layout = "bhsd" if hints is None else "packed"
    stated = split_scale(scale, head_dim, scalars)
    spec = _spec(layout, q.dtype, q.shape[-1], v.shape[-1], stated, kinds, tuple(scalars))
    by_head = None if sinks is None or lse is not None else sinks.float().contiguous()
    given = {"q": q, "k": k, "v": v, "sinks": by_head, **written, **lengths, **tensors}
    _NAMES.launch(spec, given, scalars | hints if hints else scalars)

    if sinks is not None and lse is not None:
        sums = lse.permute(1, 2, 0)[..., None]
        out *= torch.where(sums == -torch.inf, 0, torch.sigmoid(sums - sinks.transpose(1, 2)))
    return out if width == out.shape[3] else out[..., :width].contiguous()


def _average_for(blind: Tensor, blind_lens: Tensor | None, value: Tensor, out: Tensor) -> None:
    """Gives queries that see no key the mean of all values, as a finite additive mask does."""
    if blind_lens is None:
        mean = value.mean(2)[:, None]
    else:  # Equal weights, from a launch that reads nothing of the rows that need no mean.
        mean = _launch(value[:, :, :1], value, value, 0.0, None, {"kv_lens": blind_lens}, {}, {})
    groups = out[:, : blind.shape[1]].unflatten(2, (value.shape[1], -1))
    torch.where(blind[:, :, None, None, None], mean[:, :, :, None], groups, out=groups)


def _misplaced(name: str, starts: Tensor, tensor: Tensor) -> Tensor:
    """Whether `starts` fail to cut up the tensor's tokens. Only the CPU can raise for that."""
    tokens = tensor.shape[0] * tensor.shape[2]
    sizes = torch.nn.functional.pad(starts, (0, 1), value=tokens).diff()
    wrong: Tensor = (sizes.min() < 0) | (starts[0] != 0)
    if wrong.is_cpu and wrong:
        raise ValueError(
            f"{name} must rise from 0 to at most the {tokens} tokens; it is {starts.tolist()}"
        )
    return wrong


def _either_misplaced(q_starts: Tensor, kv_starts: Tensor, query: Tensor, key: Tensor) -> Tensor:
    wrong = _misplaced("cu_seq_lens_q", q_starts, query)
    if kv_starts is q_starts and key.shape[2] == query.shape[2]:
        return wrong
    return wrong | _misplaced("cu_seq_lens_k", kv_starts, key)


def _sequence_ids(starts: Tensor | None, tensor: Tensor) -> Tensor | None:
    if starts is None:
        return None
    batch, _, length, _ = tensor.shape
    tokens = torch.arange(batch * length, dtype=starts.dtype, device=starts.device)
    return torch.bucketize(tokens, starts, right=True, out_int32=True).view(batch, length)


def _new_output(query: Tensor, key: Tensor, value: Tensor, *_: object, **__: object) -> Tensor:
    return query.new_empty(query.shape[0], query.shape[2], query.shape[1], value.shape[3])


@define_op("transformers_attention", fake=_new_output)
def attend(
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
    """The arguments from `shift` to `blind_lens` are a Band. An axis of size 1 broadcasts."""
    wrong = None
    if q_starts is not None and kv_starts is not None:
        wrong = _either_misplaced(q_starts, kv_starts, query, key)
    aux = {
        "shift": None if left is None and right is None else shift,
        "first": first,
        "keep": keep,
        "segments": segments,
        "q_ids": _sequence_ids(q_starts, query),
        "kv_ids": _sequence_ids(kv_starts, key),
        "seen" if mask is not None and mask.dtype == torch.bool else "added": mask,
        "bias": bias,
        "lowered": lowered,
    }
    numbers = {"left": left, "right": right, "cap": cap}
    out = _launch(query, key, value, scale, sinks, {"kv_lens": stop}, aux, numbers)
    if blind is not None and sinks is None and out.numel() and key.shape[2]:
        _average_for(blind, blind_lens, value, out)
    return out if wrong is None or wrong.is_cpu else out.masked_fill_(wrong, torch.nan)


@define_op("transformers_packed_attention", fake=_new_output)
def attend_packed(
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
    """Sequences that lie end to end over all rows. Each one's last query is at its last key."""
    wrong = None if trusted else _either_misplaced(q_starts, kv_starts, query, key)
    lengths: dict[str, Tensor | None] = {"cu_seqlens_q": q_starts, "cu_seqlens_kv": kv_starts}
    numbers = {"left": left, "right": right, "cap": cap}
    hints = {"max_seqlen_q": longest_q, "max_seqlen_kv": longest_kv}
    out = _launch(query, key, value, scale, sinks, lengths, {}, numbers, hints)
    return out if wrong is None or wrong.is_cpu else out.masked_fill_(wrong, torch.nan)
