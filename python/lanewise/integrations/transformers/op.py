"""The ops under Transformers' attention function, for inference."""

import functools

import torch
from torch import Tensor

from lanewise._core.launch import Names
from lanewise._core.specs import AttentionSpec, Aux, dtype_name
from lanewise._ops.padding import padded_inputs
from lanewise._ops.settings import declared, split_scale
from lanewise._torch.custom_op import define_op
from lanewise.integrations.transformers.mods import aux_tensors, misplaced, mod_texts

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


@functools.lru_cache(maxsize=1024)
def _spec(
    layout: str,
    dtype: torch.dtype,
    head_dim: int,
    v_head_dim: int,
    scale: float | str,
    aux: tuple[tuple[str, torch.dtype, int], ...],
    scalars: tuple[str, ...],
    key_block: int | None,
) -> str:
    """Holds no length, offset or window size, so that generation never compiles again."""
    score, mask = mod_texts({name: kind for name, kind, _ in aux}, {x: x for x in scalars})
    return AttentionSpec(
        layout=layout,
        dtype=dtype_name(dtype, "query"),
        head_dim=head_dim,
        v_head_dim=v_head_dim,
        scale=scale,
        key_block=key_block,
        mask_mod=mask or None,
        score_mod=score or None,
        aux={
            name: Aux(dtype_name(kind), ["?"] * rank, [*"?" * (rank - 1), 1])
            for name, kind, rank in aux
        },
        scalars=declared(*scalars),
    ).to_json()


def _launch(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    sinks: Tensor | None,
    lengths: dict[str, Tensor | None],
    aux: dict[str, Tensor],
    numbers: dict[str, float | None],
    hints: dict[str, int] | None = None,
    key_block: int | None = None,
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
    kinds = tuple((name, tensor.dtype, tensor.ndim) for name, tensor in aux.items())
    scalars = {name: number for name, number in numbers.items() if number is not None}
    layout = "bhsd" if hints is None else "packed"
    stated = split_scale(scale, head_dim, scalars)
    widths = q.shape[-1], v.shape[-1]
    spec = _spec(layout, q.dtype, *widths, stated, kinds, tuple(scalars), key_block)
    by_head = None if sinks is None or lse is not None else sinks.float().contiguous()
    given = {"q": q, "k": k, "v": v, "sinks": by_head, **written, **lengths, **aux}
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
    lists: Tensor | None = None,
    key_block: int = 1,
) -> Tensor:
    """The arguments from `shift` to `blind_lens` are a Band. An axis of size 1 broadcasts."""
    wrong = misplaced(q_starts, kv_starts, query, key)
    aux = aux_tensors(
        *(query, key, mask, q_starts, kv_starts),
        shift=None if left is None and right is None else shift,
        first=first,
        keep=keep,
        segments=segments,
        bias=bias,
        lowered=lowered,
    )
    numbers = {"left": left, "right": right, "cap": cap}
    lengths, block = {"kv_lens": stop, "indices": lists}, None if lists is None else key_block
    out = _launch(query, key, value, scale, sinks, lengths, aux, numbers, None, block)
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
    wrong = None if trusted else misplaced(q_starts, kv_starts, query, key)
    lengths: dict[str, Tensor | None] = {"cu_seqlens_q": q_starts, "cu_seqlens_kv": kv_starts}
    numbers = {"left": left, "right": right, "cap": cap}
    hints = {"max_seqlen_q": longest_q, "max_seqlen_kv": longest_kv}
    out = _launch(query, key, value, scale, sinks, lengths, {}, numbers, hints)
    return out if wrong is None or wrong.is_cpu else out.masked_fill_(wrong, torch.nan)
