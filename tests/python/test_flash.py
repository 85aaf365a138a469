import itertools
import math

import pytest
import torch
from op_checks import assert_accurate, flash_rows, ints, paginate, randn

import lanewise
from lanewise import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache

LOCAL = {"window_size": (7, 2), "softcap": 1.5, "softmax_scale": 0.3}


def check(got, qs, ks, vs, **options):
    got = got if isinstance(got, tuple) else (got,)

    def formula(dtype):
        return [torch.stack(x) for x in flash_rows(qs, ks, vs, dtype, **options)][: len(got)]

    assert_accurate(got, formula)


@pytest.mark.parametrize(("queries", "keys"), [(19, 150), (40, 9)])
@pytest.mark.parametrize(
    ("options", "slopes"),
    [
        ({}, None),
        ({"causal": True}, None),
        ({"causal": True, "window_size": (5, 9)}, None),
        (LOCAL, (4,)),
        (LOCAL, (2, 4)),
    ],
)
def test_dense(device, queries, keys, options, slopes):
    q = randn(device, 2, queries, 4, 32)
    k, v = randn(device, 2, keys, 2, 2, 32).unbind(2)
    options = {**options, "alibi_slopes": slopes and torch.rand(slopes).to(device)}
    out, lse, probabilities = flash_attn_func(q, k, v, **options, return_attn_probs=True)
    check((out, lse), q, k, v, **options)
    assert (lse.dtype, probabilities.numel()) == (torch.float32, 0)
    assert torch.equal(flash_attn_func(q, k, v, **options, deterministic=True), out)


@pytest.mark.parametrize("page_size", [None, 16])
def test_varlen(device, page_size):
    q_lens, k_lens = [5, 0, 40, 1, 3], [9, 4, 30, 70, 0]
    qs = [randn(device, n, 4, 32) for n in q_lens]
    ks, vs = ([randn(device, n, 2, 32) for n in k_lens] for _ in "kv")
    k, v, table = torch.cat(ks), torch.cat(vs), None
    if page_size:
        (k, table), (v, _) = paginate(ks, page_size), paginate(vs, page_size)
    starts = [ints(device, [0, *itertools.accumulate(lens)]) for lens in (q_lens, k_lens)]
    options = {"causal": True, "alibi_slopes": torch.rand(5, 4).to(device)}
    longest = 40, torch.tensor(70)
    got = flash_attn_varlen_func(
        torch.cat(qs), k, v, *starts, *longest, **options, return_attn_probs=True, block_table=table
    )

    def formula(dtype):
        outs, lses = flash_rows(qs, ks, vs, dtype, **options)
        return torch.cat(outs), torch.cat(lses, 1)

    assert_accurate(got[:2], formula)


def test_packed_functions(device):
    qkv, q = randn(device, 2, 20, 3, 2, 32), randn(device, 2, 9, 4, 32)
    kv = qkv[:, :, 1:]
    options = {**LOCAL, "return_attn_probs": True}
    check(lanewise.flash_attn_qkvpacked_func(qkv, **options)[:2], *qkv.unbind(2), **LOCAL)
    check(lanewise.flash_attn_kvpacked_func(q, kv, **options)[:2], q, *kv.unbind(2), **LOCAL)

    q_starts, k_starts = ints(device, [0, 9, 18]), ints(device, [0, 20, 40])
    out = lanewise.flash_attn_varlen_qkvpacked_func(qkv.flatten(0, 1), k_starts, 20, causal=True)
    check(out.view(2, 20, 2, 32), *qkv.unbind(2), causal=True)
    tokens = q.flatten(0, 1), kv.flatten(0, 1)
    out = lanewise.flash_attn_varlen_kvpacked_func(*tokens, q_starts, k_starts, 9, 20, causal=True)
    check(out.view_as(q), q, *kv.unbind(2), causal=True)
    with pytest.raises(ValueError, match="qkv must have a size of 3 on axis 2"):
        lanewise.flash_attn_qkvpacked_func(kv)


@pytest.mark.parametrize("num_splits", [0, 1, 3])
@pytest.mark.parametrize("lengths", [None, 41, [100, 0, 7]])
def test_reads_a_cache(device, lengths, num_splits):
    q, k, v = randn(device, 3, 2, 4, 32), *randn(device, 2, 4, 100, 2, 32)
    ends = lengths if isinstance(lengths, list) else [lengths] * 3
    seqlens = ints(device, lengths) if isinstance(lengths, list) else lengths
    got = flash_attn_with_kvcache(
        q, k, v, cache_seqlens=seqlens, causal=True, num_splits=num_splits, return_softmax_lse=True
    )
    ks, vs = ([cache[b, :end] for b, end in enumerate(ends)] for cache in (k, v))
    check(got, q, ks, vs, causal=True)


def rotate(x, positions, cos, sin, interleaved):
    pairs = cos.shape[1]
    first = torch.arange(pairs) * (2 if interleaved else 1)
    second = first + (1 if interleaved else pairs)
    cos, sin = cos[positions, None].double(), sin[positions, None].double()
    turned = x.double()
    a, b = turned[..., first], turned[..., second]
    turned[..., first], turned[..., second] = a * cos - b * sin, a * sin + b * cos
    return turned


def new_caches(device, layout, width):
    if layout == "heads_first":
        return randn(device, 2, 5, 2, 48, width).transpose(2, 3).unbind()
    if layout == "sliced":
        return randn(device, 2, 5, 60, 2, width)[:, :, :48].unbind()
    return randn(device, 5, 48, 2, 2, width).unbind(2)


@pytest.mark.parametrize(
    ("layout", "picked", "padded", "interleaved", "queries", "width", "options"),
    [
        ("joint", False, False, None, 3, 32, {"causal": True}),
        ("joint", False, False, True, 3, 32, {}),
        ("joint", False, True, False, 3, 32, {"causal": True}),
        ("joint", True, False, True, 3, 32, LOCAL),
        ("joint", True, True, True, 5, 32, {"causal": True}),
        ("joint", False, False, True, 2, 32, {}),
        ("heads_first", True, True, None, 3, 32, {"causal": True}),
        ("sliced", True, True, None, 3, 32, {"causal": True}),
        ("joint", False, False, False, 3, 28, {"causal": True}),
    ],
)
def test_appends(device, layout, picked, padded, interleaved, queries, width, options):
    q, k, v = randn(device, 3, queries, 4, width), *randn(device, 2, 3, 3, 2, width)
    caches = new_caches(device, layout, width)
    lengths, rows = [45, 4, 20], [4, 0, 2] if picked else [0, 1, 2]
    pads = [17, 4, 0] if padded else [0, 0, 0]
    for cache, (row, pad) in itertools.product(caches, zip(rows, pads, strict=True)):
        cache[row, :pad] = math.nan
    wanted = [cache.double() for cache in caches]
    tables = [None, None]
    if interleaved is not None:
        angles = randn(device, 64, 8)
        tables = [angles.cos(), angles.sin()]
    if options is LOCAL:
        options = {**LOCAL, "alibi_slopes": torch.rand(3, 4).to(device)}

    got = flash_attn_with_kvcache(
        *(q, *caches, k, v, *tables, ints(device, lengths)),
        cache_batch_idx=ints(device, rows) if picked else None,
        cache_leftpad=ints(device, pads) if padded else None,
        rotary_interleaved=bool(interleaved),
        return_softmax_lse=True,
        **options,
    )

    qs = list(q)
    for b, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        new = k[b]
        if interleaved is not None:
            new = rotate(new, length + torch.arange(3), *tables, interleaved)
            steps = torch.arange(queries) * bool(options)
            qs[b] = rotate(q[b], length + steps, *tables, interleaved)
        wanted[0][row, length : length + 3], wanted[1][row, length : length + 3] = new, v[b]
    for cache, exact in zip(caches, wanted, strict=True):
        error = 0 if interleaved is None else torch.finfo(q.dtype).eps
        torch.testing.assert_close(cache.double(), exact, rtol=error, atol=1e-6, equal_nan=True)
    spans = list(zip(rows, pads, lengths, strict=True))
    ks, vs = ([cache[row, pad : end + 3] for row, pad, end in spans] for cache in wanted)
    check(got, qs, ks, vs, **options)


def test_appends_to_pages(device):
    ks, vs = ([randn(device, n, 2, 32) for n in (34, 2, 17)] for _ in "kv")
    q = randn(device, 3, 2, 4, 32)
    (k_cache, table), (v_cache, _) = paginate(ks, 16), paginate(vs, 16)
    wanted = k_cache.clone(), v_cache.clone()
    for b, length in enumerate(map(len, ks)):
        for at in (length - 2, length - 1):
            k_cache[table[b, at // 16], at % 16] = v_cache[table[b, at // 16], at % 16] = 0
    k, v = (torch.stack([sequence[-2:] for sequence in source]) for source in (ks, vs))
    place = {"cache_seqlens": ints(device, [32, 0, 15]), "block_table": table}
    got = flash_attn_with_kvcache(q, k_cache, v_cache, k, v, **place, return_softmax_lse=True)
    check(got, q, ks, vs)
    torch.testing.assert_close((k_cache, v_cache), wanted, rtol=0, atol=0, equal_nan=True)


def test_refusals(device):
    q, k, v = randn(device, 3, 2, 8, 4, 32)
    starts = ints(device, [0, 8])
    with pytest.raises(ValueError, match="dropout_p must be from 0 to 1"):
        flash_attn_func(q, k, v, 1.1)
    with pytest.raises(ValueError, match="dropout_p must be from 0 to 1"):
        flash_attn_varlen_func(q[0], k[0], v[0], starts, starts, 8, 8, -0.1)
    with pytest.raises(ValueError, match="alibi_slopes"):
        flash_attn_func(q, k, v, alibi_slopes=torch.ones(3, device=device))
    with pytest.raises(ValueError, match="q must have rank 4"):
        flash_attn_func(q[0], k, v)


def test_a_refused_append_writes_nothing(device):
    q, k, v = randn(device, 3, 2, 1, 2, 32)
    caches = randn(device, 2, 2, 16, 2, 32)
    before = caches.clone()
    rows, cos = ints(device, [0, 1]), randn(device, 16, 8)
    for message, change in [
        ("both k and v", {"v": None}),
        ("need cache_seqlens", {"cache_seqlens": None}),
        ("allow 0 to 15", {"cache_seqlens": 16}),
        ("cache_seqlens must be int32", {"cache_seqlens": rows.long()}),
        ("cache_leftpad must be int32", {"cache_leftpad": rows[:1]}),
        ("excludes", {"block_table": rows[:, None], "cache_batch_idx": rows}),
        ("both rotary_cos", {"rotary_cos": cos}),
        ("need the new tokens", {"rotary_cos": cos, "rotary_sin": cos, "k": None, "v": None}),
        ("alibi_slopes", {"alibi_slopes": torch.ones(3, device=device)}),
        ("must divide", {"q": q[:, :, :1]}),
        ("head dims", {"k": k[..., :30]}),
        ("num_splits", {"num_splits": -1}),
        ("softmax_scale must be finite", {"softmax_scale": math.nan}),
        ("softcap must be finite", {"softcap": 1e39}),
        ("window_size must be", {"window_size": 4}),
        ("rotary_cos has 3 positions", {"rotary_cos": cos[:3], "rotary_sin": cos[:3]}),
        ("rotary_sin must have", {"rotary_cos": cos, "rotary_sin": cos[:9]}),
    ]:
        arguments = {"q": q, "k": k, "v": v, "cache_seqlens": 3, **change}
        with pytest.raises(ValueError, match=message):
            flash_attn_with_kvcache(k_cache=caches[0], v_cache=caches[1], **arguments)
    assert torch.equal(caches, before)


def test_an_append_waits_for_its_attention_to_compile(cuda):
    q, k, v = randn(cuda, 3, 2, 1, 2, 32, dtype=torch.float32)
    caches = randn(cuda, 2, 2, 16, 2, 32, dtype=torch.float32)
    before = caches.clone()
    with pytest.raises(ValueError, match="f32 runs only on the cpu"):
        flash_attn_with_kvcache(q, *caches, k, v, cache_seqlens=3)
    assert torch.equal(caches, before)
