"""The first half of flash_attn_with_kvcache: rotates new tokens and writes them to the caches."""

import functools
import json

import torch
from torch import Tensor

from lanewise._core import dtype_name, launch
from lanewise._padding import padded

Rotary = tuple[Tensor, Tensor, bool]  # cos, sin, and whether the pairs are interleaved


@functools.lru_cache(maxsize=1024)
def _spec(
    dtype: torch.dtype, head_dim: int, v_head_dim: int, page_size: int | None, rotary: str | None
) -> str:
    return json.dumps(
        {
            "op": "append",
            "dtype": dtype_name(dtype),
            "head_dim": head_dim,
            "v_head_dim": v_head_dim,
            "layout": "bshd",
            "page_size": page_size,
            "rotary": rotary,
        }
    )


def _launch(tensors: dict[str, Tensor], rotary: Rotary | None, q_at_start: bool = False) -> None:
    k, v = tensors["k"], tensors["v"]
    pairs = None
    if rotary is not None:
        tensors["rotary_cos"] = rotary[0].contiguous()
        tensors["rotary_sin"] = rotary[1].contiguous()
        pairs = "interleaved" if rotary[2] else "halves"
    page_size = k.shape[1] if "block_table" in tensors else None
    spec = _spec(k.dtype, k.shape[3], v.shape[3], page_size, pairs)
    launch(spec, tensors, {"rotate_q_at_start": 1} if q_at_start and "q" in tensors else {})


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
    _launch(tensors, (cos[positions], sin[positions], interleaved))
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
    ends: Tensor,
    batch_idx: Tensor | None,
    table: Tensor | None,
    rotary: Rotary | None,
    q_at_start: bool,
) -> Tensor:
    """Writes `k` and `v` just before the positions `ends`, and returns `q`, rotated if need be."""
    width, v_width = k_cache.shape[3], v_cache.shape[3]
    if k.shape[3] != width or v.shape[3] != v_width:
        raise ValueError(
            f"k and v must have the caches' head dims, {width} and {v_width}; "
            f"they have {k.shape[3]} and {v.shape[3]}"
        )
    keys = padded(k_cache) if width % 8 else k_cache
    values = padded(v_cache) if v_width % 8 else v_cache
    tensors = {"k_new": padded(k), "v_new": padded(v), "k": keys, "v": values, "kv_lens": ends}
    if table is not None:
        tensors["block_table"] = table.contiguous()
    elif batch_idx is not None:
        tensors.update(_rows_as_pages(keys, values, batch_idx))
    if rotary is not None:
        if rotary[0].dim() != 2 or not rotary[0].numel() or 2 * rotary[0].shape[1] > width:
            raise ValueError(
                f"rotary_cos must have shape (positions, at most {width // 2}); "
                f"it has {tuple(rotary[0].shape)}"
            )
        if q.shape[1] == k.shape[1]:
            tensors["q"] = padded(q)
            tensors["q_out"] = q = q.new_empty(tensors["q"].shape)
        else:
            q = _rotate_apart(q, ends - k.shape[1], rotary, q_at_start)
    _launch(tensors, rotary, q_at_start)
    if width % 8:
        k_cache.copy_(keys[..., :width])
        q = q[..., :width]
    if v_width % 8:
        v_cache.copy_(values[..., :v_width])
    return q
