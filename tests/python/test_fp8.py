"""FlashAttention's functions on FP8 queries, keys and values."""

import itertools
import math

import pytest
import torch
from op_checks import ints, randn

from lanewise import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache, quantize_fp8

FP8 = torch.float8_e4m3fn
DESCALES = "q_descale", "k_descale", "v_descale"


def uneven(device, *shape):
    """Sizes vary along every axis but the last, so that a scale in the wrong place shows."""
    gains = (torch.rand(*shape[:-3], 1, shape[-2], 1, device=device) + 0.25) * torch.linspace(
        0.3, 2, shape[-3], device=device
    )[:, None, None]
    return (randn(device, *shape) * gains).bfloat16()


def restored(x, descale, block=None):
    """Of one sequence, whose descale is (heads) or (heads, blocks)."""
    if block is None:
        return x.double() * descale[..., None]
    return x.double() * descale.T.repeat_interleave(block, 0)[: len(x), :, None]


def assert_within_twice_the_baseline(out, q, k, v, score_mod=None):
    """Of one causal sequence, dequantised."""
    q, k, v = (t.transpose(0, 1) for t in (q, k, v))
    k, v = (t.repeat_interleave(len(q) // len(t), 0) for t in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5
    h, at, kv = torch.meshgrid(
        *(torch.arange(n, device=q.device) for n in scores.shape), indexing="ij"
    )
    at = at + k.shape[1] - q.shape[1]
    if score_mod:
        scores = score_mod(scores, 0, h, at, kv)
    scores = scores.masked_fill(kv > at, -math.inf)
    weights = 256 * (scores - scores.amax(-1, keepdim=True)).exp()
    exact = scores.softmax(-1) @ v
    baseline = (weights.to(FP8).double() @ v / weights.sum(-1, keepdim=True)).bfloat16()
    assert out.dtype == torch.bfloat16
    assert (out.transpose(0, 1) - exact).abs().max() <= 2 * (baseline - exact).abs().max()


def tilted(score, b, h, q, kv):
    return score + (kv - q) * 0.01 * h


@pytest.mark.parametrize("options", [{}, {"scale_block": 64}, {"per_head": False}])
def test_dense(device, options):
    given = [uneven(device, 2, n, heads, 32) for n, heads in ((70, 4), (200, 2), (200, 2))]
    rows, scales = zip(*(quantize_fp8(x, **options) for x in given), strict=True)
    block = options.get("scale_block")
    descales = dict(zip(DESCALES, scales, strict=True))
    out = flash_attn_func(*rows, causal=True, score_mod=tilted, scale_block=block, **descales)
    for b in range(2):
        wide = [
            restored(x[b], s[b] if s.dim() else s, block) for x, s in zip(rows, scales, strict=True)
        ]
        for before, after in zip(given, wide, strict=True):
            torch.testing.assert_close(after, before[b].double(), rtol=2**-4, atol=1e-4)
        assert_within_twice_the_baseline(out[b], *wide, tilted)


@pytest.mark.parametrize("block", [None, 64])
def test_a_packed_batch_gives_what_each_sequence_gives_alone(device, block):
    lengths = 70, 0, 1, 130
    given = [[uneven(device, n, heads, 32) for n in lengths] for heads in (4, 2, 2)]
    starts = ints(device, [0, *itertools.accumulate(lengths)])
    spare = torch.full((3, 4, 32), 1e4, device=device, dtype=torch.bfloat16)
    packed = (torch.cat([*each, spare[:, : each[0].shape[1]]]) for each in given)
    rows, scales = zip(
        *(quantize_fp8(x, scale_block=block, cu_seqlens=starts) for x in packed), strict=True
    )
    descales = dict(zip(DESCALES, scales, strict=True))
    out = flash_attn_varlen_func(*rows, starts, starts, causal=True, scale_block=block, **descales)
    for b, start in enumerate(starts.tolist()[:-1]):
        if lengths[b]:
            alone = (quantize_fp8(each[b][None], scale_block=block) for each in given)
            wide = (restored(x[0], scale[0], block) for x, scale in alone)
            assert_within_twice_the_baseline(out[start : start + lengths[b]], *wide)


def test_a_paged_cache_takes_flash_attention_3s_descales(device):
    q = randn(device, 2, 3, 4, 32).to(FP8)
    (k, k_descale), (v, v_descale) = (quantize_fp8(uneven(device, 2, 96, 2, 32)) for _ in "kv")
    q_descale = torch.rand(2, 2, device=device) + 0.5  # By kv head.
    out = q.new_empty(q.shape, dtype=torch.bfloat16)
    result = flash_attn_with_kvcache(
        q,
        *(cache.view(12, 16, 2, 32) for cache in (k, v)),
        cache_seqlens=ints(device, [96, 50]),
        block_table=ints(device, list(range(12))).view(2, 6),
        causal=True,
        out=out,
        **dict(zip(DESCALES, (q_descale, k_descale, v_descale), strict=True)),
    )
    assert result is out
    for b, keys in enumerate((96, 50)):
        wide = restored(k[b, :keys], k_descale[b]), restored(v[b, :keys], v_descale[b])
        assert_within_twice_the_baseline(
            out[b], restored(q[b], q_descale[b].repeat_interleave(2)), *wide
        )


def test_compiled_and_unaligned_calls_give_the_same_bits(device):
    def attend(x):
        x, scale = quantize_fp8(x, scale_block=64)
        descales = dict.fromkeys(DESCALES, scale)
        return flash_attn_func(x, x, x, causal=True, score_mod=tilted, scale_block=64, **descales)

    x = uneven(device, 1, 70, 2, 32)
    assert torch.equal(torch.compile(attend, backend="aot_eager", fullgraph=True)(x), attend(x))
    view = randn(device, 1, 70, 2, 40).to(FP8)[..., 8:]
    assert torch.equal(flash_attn_func(view, view, view), flash_attn_func(*[view.contiguous()] * 3))


def test_quantizing_uses_the_whole_range_and_keeps_faults_to_themselves():
    x = torch.tensor([[3.0, -1.5], [0, 0], [math.inf, 2], [math.nan, 1e-44]]).view(1, 1, 4, 2)
    rows, descale = quantize_fp8(x)
    wanted = torch.tensor([[448, -224], [0, 0], [math.nan, 448], [math.nan, 0]])
    torch.testing.assert_close(rows.float()[0, 0], wanted, equal_nan=True)
    assert descale[0, :3].tolist() == pytest.approx([3 / 448, 1, 2 / 448])
    for options in ({}, {"scale_block": 64}, {"per_head": False}):
        assert quantize_fp8(x[:, :0], **options)[0].shape == (1, 0, 4, 2)


def test_faults_are_named():
    wide = randn("cpu", 1, 70, 2, 32).bfloat16()
    x, ones = wide.to(FP8), torch.ones(1, 2, 3)
    for cause, call in {
        "so k and v must be": lambda: flash_attn_func(x, wide, x),
        "scale_block needs q to be": lambda: flash_attn_func(wide, x, x, scale_block=64),
        "power of two": lambda: flash_attn_func(x, x, x, scale_block=96),
        "multiples of 16": lambda: flash_attn_func(*[x[..., :24]] * 3),
        "k_descale must broadcast": lambda: flash_attn_func(x, x, x, k_descale=ones),
        "q_descale.*length over 64": lambda: flash_attn_func(
            x, x, x, q_descale=ones, scale_block=64
        ),
        "v_descale must be a tensor of float32": lambda: flash_attn_func(x, x, x, v_descale=1.0),
        "no dropout": lambda: flash_attn_func(x, x, x, 0.1),
        "give no k and v": lambda: flash_attn_with_kvcache(x, x, x, x, x, cache_seqlens=0),
        "key lists": lambda: flash_attn_func(x, x, x, indices=torch.zeros(1, 70, 1, 1).int()),
        "or with cu_seqlens": lambda: quantize_fp8(wide[0]),
    }.items():
        with pytest.raises((ValueError, TypeError, NotImplementedError), match=cause):
            call()
