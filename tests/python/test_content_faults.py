"""A mistake in row 1's lengths or indices raises on the CPU, and gives NaN there on a GPU."""

import pytest
import torch
from op_checks import ints, randn

from lanewise import flash_attn_varlen_func, flash_attn_with_kvcache

TABLE = [[0, 1], [2, 3]]
# What a sound call adds, what then spoils it, and the argument that is blamed.
READS = {
    "length past the end": ({}, {"cache_seqlens": [5, 33]}, "cache_seqlens"),
    "negative length": ({}, {"cache_seqlens": [5, -4]}, "cache_seqlens"),
    "row past the cache": ({}, {"cache_batch_idx": [0, 2]}, "cache_batch_idx"),
    "negative row": ({}, {"cache_batch_idx": [0, -1]}, "cache_batch_idx"),
    "row whose start wraps": ({}, {"cache_batch_idx": [0, 2**27]}, "cache_batch_idx"),
    "negative padding": ({}, {"cache_leftpad": [0, -1]}, "cache_leftpad"),
    "padded length": ({"cache_leftpad": [0, 9]}, {"cache_seqlens": [5, 33]}, "cache_seqlens"),
    "last page": ({"block_table": TABLE}, {"block_table": [[0, 1], [2, 4]]}, "block_table"),
    "first page": ({"block_table": TABLE}, {"block_table": [[0, 1], [-1, 3]]}, "block_table"),
}
APPENDS = {
    **READS,
    "tokens past the end": ({}, {"cache_seqlens": [5, 30]}, "cache_seqlens"),
    "rotary table": ({"positions": 25}, {"cache_seqlens": [5, 22]}, "rotary_cos"),
    "rotary table of more queries": (
        {"positions": 27, "queries": 6},
        {"cache_seqlens": [5, 22]},
        "rotary_cos",
    ),
}


def call(device, new, queries=4, positions=0, **lists):
    """The call, and its caches with a batch row on axis 1."""
    torch.manual_seed(0)
    q, caches = randn(device, 2, queries, 2, 32), randn(device, 2, 2, 32, 2, 32)
    tokens = randn(device, 2, 2, 4, 2, 32) if new else []
    tables = randn(device, 2, positions, 8) if positions else []
    keys = {
        name: ints(device, value) for name, value in {"cache_seqlens": [5, 20], **lists}.items()
    }
    given = caches.view(2, 4, 16, 2, 32) if "block_table" in keys else caches
    return lambda: flash_attn_with_kvcache(q, *given, *tokens, *tables, causal=True, **keys), caches


def check(device, new, sound, spoilt, blamed):
    right, right_caches = call(device, new, **sound)
    wrong, caches = call(device, new, **{**sound, **spoilt})
    before = caches.clone()
    if device == "cpu":
        with pytest.raises(ValueError, match=blamed):
            wrong()
        assert torch.equal(caches, before)
        assert right().isfinite().all()
        return
    out = wrong()
    assert out[1].isnan().all()
    torch.testing.assert_close(out[0], right()[0])
    assert torch.equal(caches[:, 1], before[:, 1])
    assert torch.equal(caches[:, 0], right_caches[:, 0])


@pytest.mark.parametrize("fault", READS)
def test_reads(device, fault):
    check(device, False, *READS[fault])


@pytest.mark.parametrize("fault", APPENDS)
def test_appends(device, fault):
    check(device, True, *APPENDS[fault])


def test_padding_stays_legal(device):
    q, caches = randn(device, 2, 1, 2, 32), randn(device, 2, 2, 16, 2, 32)
    new = randn(device, 2, 2, 1, 2, 32)
    freed = {"block_table": ints(device, [[-1, 0, 99], [1, -1, -1]]), "window_size": (4, 0)}
    out = flash_attn_with_kvcache(q, *caches, *new, cache_seqlens=ints(device, [20, 0]), **freed)
    assert out.isfinite().all()
    idle = {"cache_seqlens": ints(device, [3, 0]), "cache_batch_idx": ints(device, [1, -1])}
    out = flash_attn_with_kvcache(q, *caches, **idle)
    assert out[0].any()
    assert not out[1].any()


@pytest.mark.parametrize("blamed", ["cu_seqlens_q", "cu_seqlens_k"])
def test_offsets_past_the_tokens(device, blamed):
    starts = {
        name: ints(device, [0, 4, 9 + (name == blamed)])
        for name in ("cu_seqlens_q", "cu_seqlens_k")
    }
    tokens = randn(device, 3, 9, 2, 32)
    if device == "cpu":
        with pytest.raises(ValueError, match=f"^{blamed} must rise"):
            flash_attn_varlen_func(*tokens, *starts.values(), 6, 6)
    else:
        out = flash_attn_varlen_func(*tokens, *starts.values(), 6, 6)
        assert out[:4].isfinite().all()
        assert out[4:].isnan().all()
