"""The first half of flash_attn_with_kvcache: rotates new tokens and writes them to the caches."""

import functools

import torch
from torch import Tensor

from lanewise._core.launch import Names
from lanewise._core.specs import AppendSpec, dtype_name
from lanewise._ops.flash.launch import KEYS
from lanewise._ops.padding import padded

Rotary = tuple[Tensor, Tensor, bool]  # cos, sin, and whether the pairs are interleaved

_NAMES = Names(**KEYS, k_new="k", v_new="v", k="k_cache", v="v_cache", kv_lens="cache_seqlens")


@functools.lru_cache(maxsize=1024)
def _spec(
    dtype: torch.dtype,
    fp8_cache: bool,
    head_dim: int,
    v_head_dim: int,
    page_size: int | None,
    rotary: str | None,
) -> str:
    return AppendSpec(
        dtype=dtype_name(dtype, "k_cache"),
        kv_dtype="e4m3" if fp8_cache else None,
        head_dim=head_dim,
        v_head_dim=v_head_dim,
        layout="bshd",
        page_size=page_size,
        rotary=rotary,
    ).to_json()


def _launch(tensors: dict[str, Tensor], rotary: Rotary | None, scalars: dict[str, int]) -> None:
    k, v = tensors["k"], tensors["v"]
    pairs = None
    if rotary is not None:
        tensors["rotary_cos"] = rotary[0].contiguous()
        tensors["rotary_sin"] = rotary[1].contiguous()
        pairs = "interleaved" if rotary[2] else "halves"
    page_size = k.shape[1] if "block_table" in tensors else None
    fp8_cache = "k_scale" in tensors
    dtype = tensors["k_new"].dtype if fp8_cache else k.dtype
    spec = _spec(dtype, fp8_cache, k.shape[3], v.shape[3], page_size, pairs)
    _NAMES.launch(spec, tensors, scalars)


def refusing(wrong: Tensor, seqlens: Tensor, rule: str, values: Tensor) -> Tensor:
    """`seqlens`, with a length that no launch takes in each `wrong` row. The CPU raises instead."""
    if wrong.is_cpu and wrong.any():
        row = int(wrong.nonzero()[0])
        raise ValueError(f"{rule}, but is {int(values[row])} in row {row}")
    return seqlens.masked_fill(wrong, -1)


def _rotate_apart(q: Tensor, starts: Tensor, rotary: Rotary, at_start: bool) -> Tensor:
    """Rotates queries that differ in number from the new keys, as the keys of a scratch cache."""
    batch, length = q.shape[:2]
    if not q.numel():
        return q
    cos, sin, interleaved = rotary
    steps = torch.arange(length, device=q.device) * (0 if at_start else 1)
    positions = (starts[:, None] + steps).flatten().clamp(0, cos.shape[0] - 1)
    keys = padded(q.flatten(0, 1)[None])
    rotated = keys.new_empty(keys.shape)
    tensors = {
        "k_new": keys,
        "v_new": keys[..., :8],
        "k": rotated,
        "v": keys.new_empty((*keys.shape[:3], 8)),
        "kv_lens": starts.new_full((1,), batch * length),
    }
    _launch(tensors, (cos[positions], sin[positions], interleaved), {})
    return rotated.view(*q.shape[:3], -1)[..., : q.shape[3]]


def _rows_as_pages(k: Tensor, v: Tensor, batch_idx: Tensor) -> dict[str, Tensor]:
    """Paged views of dense caches, and the table that picks the rows `batch_idx`."""
    length = k.shape[1]
    if any(t.stride(0) != length * t.stride(1) for t in (k, v)):
        return {"k": k, "v": v, "block_table": batch_idx.contiguous()[:, None]}
    # Pages of one token keep the length out of the spec, but need rows that follow one another.
    tokens = torch.arange(length, dtype=torch.int32, device=k.device)
    return {
        "k": k.flatten(0, 1)[:, None],
        "v": v.flatten(0, 1)[:, None],
        "block_table": tokens.add(batch_idx[:, None], alpha=length),
    }


def append(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    starts: Tensor,
    batch_idx: Tensor | None,
    table: Tensor | None,
    rotary: Rotary | None,
    q_at_start: bool,
    keys_before: int,
    scales: dict[str, Tensor],
) -> tuple[Tensor, Tensor]:
    """Writes `k` and `v` at `starts`. Returns `q`, rotated if need be, and the new lengths.

    A GPU leaves a row as it was, and gives it a length of -1, if its tokens do not fit, or if they
    or the `keys_before` them have a page outside the cache.
    """
    width, v_width = k_cache.shape[3], v_cache.shape[3]
    if k.shape[3] != width or v.shape[3] != v_width:
        raise ValueError(
            f"k and v must have the caches' head dims, {width} and {v_width}; "
            f"they have {k.shape[3]} and {v.shape[3]}"
        )
    keys = padded(k_cache) if width % 8 else k_cache
    values = padded(v_cache) if v_width % 8 else v_cache
    tensors = {"k_new": padded(k), "v_new": padded(v), "k": keys, "v": values, **scales}
    scalars = {}
    if table is not None:
        tensors["block_table"] = table.contiguous()
        scalars["keys_before"] = keys_before
    elif batch_idx is not None:
        tensors.update(_rows_as_pages(keys, values, batch_idx))
    if rotary is not None:
        if rotary[0].dim() != 2 or not rotary[0].numel() or 2 * rotary[0].shape[1] > width:
            raise ValueError(
                f"rotary_cos must have shape (positions, at most {width // 2}); "
                f"it has {tuple(rotary[0].shape)}"
            )
        if rotary[1].shape != rotary[0].shape:
            raise ValueError(
                f"rotary_sin must have rotary_cos's shape, {tuple(rotary[0].shape)}; "
                f"it has {tuple(rotary[1].shape)}"
            )
        if q.shape[1] == k.shape[1]:
            tensors["q"] = padded(q)
            tensors["q_out"] = q = q.new_empty(tensors["q"].shape)
            scalars["rotate_q_at_start"] = int(q_at_start)
        elif q.shape[1]:
            positions, needed = rotary[0].shape[0], 1 if q_at_start else q.shape[1]
            rule = f"cache_seqlens must leave q {needed} of rotary_cos's {positions} positions"
            starts = refusing(starts > positions - needed, starts, rule, starts)
            q = _rotate_apart(q, starts, rotary, q_at_start)
    tensors["kv_lens"] = starts = starts.contiguous()
    tensors["kv_lens_out"] = ends = torch.empty_like(starts)
    _launch(tensors, rotary, scalars)
    if width % 8:
        k_cache.copy_(keys[..., :width])
        q = q[..., :width]
    if v_width % 8:
        v_cache.copy_(values[..., :v_width])
    return q, ends
