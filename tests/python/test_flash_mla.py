"""The drop-ins for FlashMLA's functions."""

import math

import pytest
import torch
from op_checks import assert_accurate, ints, paginate, randn

from lanewise import flash_mla_sparse_fwd, flash_mla_with_kvcache, get_mla_metadata

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn


def formula(q, latents, seen, dtype, scale, sinks=None):
    """For (queries, heads, dim) over (queries, keys, dim): the output, max logits and LSE."""
    latents = latents.to(dtype).nan_to_num()
    scores = (q.to(dtype) @ latents.mT * scale).masked_fill(~seen[:, None], -math.inf)
    lse = scores.logsumexp(-1)
    out = scores.softmax(-1).nan_to_num(0.0) @ latents[..., :512]
    if sinks is not None:
        out = out * torch.sigmoid(lse - sinks).nan_to_num(0.0)[..., None].to(dtype)
    return out, scores.amax(-1), lse.masked_fill(lse == -math.inf, math.inf)


def sinks_for(device):
    return torch.tensor([0.5, -math.inf, math.inf, 40.0], device=device)


def listed(latents, lists, lengths):
    """The latents of each list, and which of them count."""
    seen = (lists >= 0) & (lists < len(latents))
    seen &= torch.arange(lists.shape[-1], device=lists.device) < lengths[:, None]
    return latents[lists.clamp(0, len(latents) - 1).long()], seen


def quantised(device, pages, size, width):
    """A cache in FlashMLA's layout for that width, with gaps between its pages; and its latents."""
    narrow = (randn("cpu", pages, size, width - 64).float() * 60).clamp(-448, 448).to(FP8)
    plain = randn("cpu", pages, size, 64, dtype=BF16)
    if width == 576:
        scales = (torch.rand(pages, size, 4) + 0.5) / 60
        parts = [torch.cat([t.view(torch.uint8) for t in (narrow, scales, plain)], -1)]
    else:
        exponents = torch.randint(119, 123, (pages, size, 8), dtype=torch.uint8)
        scales = 2.0 ** (exponents[..., :7].float() - 127)
        parts = [torch.cat([t.view(torch.uint8) for t in (narrow, plain)], -1), exponents]
    values = narrow.float() * scales.repeat_interleave((width - 64) // scales.shape[-1], -1)
    stored = torch.cat([part.flatten(1) for part in parts], 1)
    padded = torch.nn.functional.pad(stored, (0, 576)).to(device)
    cache = padded[:, :-576].unflatten(1, (size, 1, -1)).view(FP8)
    return cache, torch.cat([values.to(BF16), plain], -1).flatten(0, 1).to(device)


@pytest.mark.parametrize("causal", [False, True])
def test_dense_decode(device, causal):
    q, rows = randn(device, 3, 2, 4, 576), [randn(device, n, 1, 576) for n in (300, 1, 0)]
    (cache, table), (meta, splits) = paginate(rows, 64), get_mla_metadata()
    lengths = ints(device, [300, 1, 0])
    at = torch.arange(300, device=device)
    latents = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)[:, :, 0].repeat_interleave(
        2, 0
    )
    ends = (lengths[:, None] - torch.tensor([causal, 0], device=device)).flatten()

    def expected(dtype):
        out, _, lse = formula(q.flatten(0, 1), latents, at < ends[:, None], dtype, 576**-0.5)
        return out.unflatten(0, (3, 2)), lse.unflatten(0, (3, 2)).mT

    plans = []
    for _ in range(2):
        got = flash_mla_with_kvcache(q, cache, table, lengths, 512, meta, splits, causal=causal)
        assert_accurate(got, expected)
        plans.append(meta.plan)
    assert plans[0] is plans[1] is not None


@pytest.mark.parametrize("width", [576, 512])
def test_sparse_decode_of_an_fp8_cache(device, width):
    q, sinks = randn(device, 3, 2, 4, width, dtype=BF16), sinks_for(device)
    (cache, latents), (extra, more) = (
        quantised(device, 5, 64, width),
        quantised(device, 40, 2, width),
    )
    lists = [torch.randint(-1, n, (3, 2, top)).int().to(device) for n, top in ((320, 200), (80, 9))]
    lengths = ints(device, [200, 7, 0]), ints(device, [3, 9, 0])
    got = flash_mla_with_kvcache(
        *(q, cache, None, None, 512, *get_mla_metadata(), 0.05, False, True),
        *(lists[0], sinks, extra, lists[1], *lengths),
    )
    sources = zip((latents, more), lists, lengths, strict=True)
    parts = [listed(t, at.flatten(0, 1), n.repeat_interleave(2)) for t, at, n in sources]
    chosen, seen = (torch.cat(each, 1) for each in zip(*parts, strict=True))

    def expected(dtype):
        out, _, lse = formula(q.flatten(0, 1), chosen, seen, dtype, 0.05, sinks)
        return out.unflatten(0, (3, 2)), lse.unflatten(0, (3, 2)).mT

    assert_accurate(got, expected)


@pytest.mark.parametrize("compiled", [False, True])
def test_sparse_prefill(device, compiled):
    q, kv, sinks = randn(device, 5, 4, 576), randn(device, 90, 1, 576), sinks_for(device)
    lists = torch.randint(-1, 100, (5, 1, 300)).int().to(device)
    lengths = ints(device, [300, 0, 17, 300, 150])
    function = flash_mla_sparse_fwd
    if compiled:
        function = torch.compile(function, fullgraph=True, backend="aot_eager")
    got = function(q, kv, lists, 0.05, 512, sinks, lengths)
    chosen, seen = listed(kv[:, 0], lists[:, 0], lengths)
    assert_accurate(got, lambda dtype: formula(q, chosen, seen, dtype, 0.05, sinks))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"causal": True}, "causal must be False with indices"),
        (
            {"k_cache": torch.zeros(2, 4, 1, 584).byte()},
            "k_cache must have the 656 bytes of a token",
        ),
        ({"k_cache": torch.zeros(2, 4, 1, 576)}, "is_fp8_kvcache needs a cache of bytes"),
        ({"head_dim_v": 100}, "head_dim_v must be a multiple of 128"),
        ({"topk_length": torch.zeros(2).int()}, "topk_length must have"),
        ({"topk_length": torch.tensor([9]).int()}, "topk_length must be from 0 to the 8 entries"),
        ({"indices": None}, "give indices, or both block_table and cache_seqlens"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    arguments = {
        "q": torch.zeros(1, 1, 4, 576, dtype=BF16),
        "k_cache": torch.zeros(2, 4, 1, 656).byte(),
        "block_table": None,
        "cache_seqlens": None,
        "head_dim_v": 512,
        "tile_scheduler_metadata": get_mla_metadata()[0],
        "is_fp8_kvcache": True,
        "indices": torch.zeros(1, 1, 8).int(),
    }
    with pytest.raises(ValueError, match=message):
        flash_mla_with_kvcache(**arguments | changes)
