"""What FlashAttention's functions take for a server: mods, sinks, FP8, plans and key lists."""

import itertools
import math

import pytest
import torch
from op_checks import assert_accurate, ints, paginate, randn, weigh

import lanewise
from lanewise import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache

FP8 = torch.float8_e4m3fn


def striped(b, h, q, kv):
    return (kv < 3) | ((q - kv + h) % 4 != 1)


def tilted(gains):
    return lambda score, b, h, q, kv: score * gains[h] + (q % 5) * 0.01 * kv


def formula(q, k, v, dtype, mask_mod=None, score_mod=None, s_aux=None, counts=None, softcap=0.0):
    """One causal sequence. `counts` says how often each of (heads, queries) lists each key."""
    q, k, v = (t.to(dtype).transpose(0, 1) for t in (q, k, v))
    k, v = (t.repeat_interleave(len(q) // len(t), 0) for t in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5
    h, at, kv = torch.meshgrid(
        *(torch.arange(n, device=q.device) for n in scores.shape), indexing="ij"
    )
    at = at + k.shape[1] - q.shape[1]
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    if score_mod:
        scores = score_mod(scores, 0, h, at, kv).to(dtype)
    keep = (kv <= at) & mask_mod(0, h, at, kv) if mask_mod else kv <= at
    if counts is not None:
        scores = scores + counts.to(dtype).log().repeat_interleave(len(q) // len(counts), 0)
    scores = scores.masked_fill(~keep, -math.inf)
    if s_aux is not None:
        scores = torch.cat([scores, s_aux.to(dtype)[:, None, None].expand(-1, q.shape[1], 1)], -1)
        v = torch.nn.functional.pad(v, (0, 0, 0, 1))
    return weigh(scores, v)[0].transpose(0, 1)


def starts_of(device, lengths):
    return ints(device, [0, *itertools.accumulate(lengths)])


class Step:
    """Sequences in a paged cache, some in prefill and some in decode."""

    def __init__(self, device, q_lens=(5, 1, 0, 40), k_lens=(9, 600, 4, 70)):
        self.qs = [randn(device, n, 4, 32) for n in q_lens]
        self.ks, self.vs = ([randn(device, n, 2, 32) for n in k_lens] for _ in "kv")
        (k, table), (v, _) = paginate(self.ks, 16), paginate(self.vs, 16)
        self.tensors = torch.cat(self.qs), k, v, starts_of(device, q_lens)
        self.keywords = {"block_table": table, "seqused_k": ints(device, k_lens), "causal": True}

    def __call__(self, **options):
        return flash_attn_varlen_func(*self.tensors, **self.keywords | options)

    def check(self, got, **options):
        rows = list(zip(self.qs, self.ks, self.vs, strict=True))
        assert_accurate(got, lambda dtype: torch.cat([formula(*r, dtype, **options) for r in rows]))


def options_for(device):
    gains = torch.rand(4, device=device) + 0.5
    sinks = randn(device, 4)
    return {"mask_mod": striped, "score_mod": tilted(gains), "s_aux": sinks, "softcap": 2.0}


def test_one_mod_serves_prefill_chunks_and_decode(device):
    options, length = options_for(device), 50
    q, k, v = randn(device, length, 4, 32), *randn(device, 2, length, 2, 32)
    whole = flash_attn_func(q[None], k[None], v[None], causal=True, **options)[0]
    caches = k.new_zeros(2, 1, 64, 2, 32)
    parts = [
        flash_attn_with_kvcache(
            q[None, first:end],
            *caches,
            k[None, first:end],
            v[None, first:end],
            cache_seqlens=first,
            causal=True,
            **options,
        )[0]
        for first, end in itertools.pairwise([0, 20, 47, 48, 49, 50])
    ]
    for got in (whole, torch.cat(parts)):
        assert_accurate(got, lambda dtype: formula(q, k, v, dtype, **options))


def test_a_step_as_vllm_calls_it(device):
    step, options = Step(device), options_for(device)
    out = torch.full((48, 4, 32), 7.0, dtype=step.qs[0].dtype, device=device)
    step.tensors = torch.nn.functional.pad(step.tensors[0], (0, 0, 0, 0, 0, 2)), *step.tensors[1:]
    ones = torch.ones((), device=device).expand(4, 2)
    ignored = {"q_descale": ones, "k_descale": ones, "fa_version": 3, "window_size": None}
    got, lse = step(out=out, return_softmax_lse=True, num_splits=32, **ignored, **options)
    assert got is out and lse.shape == (4, 48)
    step.check(out[:46], **options)
    assert (out[46:] == 7).all()


def test_out_of_any_strides_and_a_wrong_one(device):
    step = Step(device)
    out = step.qs[0].new_empty(32, 46, 4).permute(1, 2, 0)
    assert torch.equal(step(out=out), step()) and torch.equal(out, step())
    with pytest.raises(ValueError, match=r"out must be a tensor of shape \(46, 4, 32\)"):
        step(out=out[1:])


def test_used_lengths_of_packed_keys(device):
    step = Step(device, (3, 2), (9, 30))
    k, v = (
        torch.cat([x for t in each for x in (t, t[:4] * math.nan)]) for each in (step.ks, step.vs)
    )
    arguments = step.tensors[0], k, v, step.tensors[3], ints(device, [0, 13, 47]), 3, 30
    step.check(flash_attn_varlen_func(*arguments, causal=True, seqused_k=ints(device, [9, 30])))


def test_a_plan_is_shared_and_never_stale(device):
    step = Step(device)
    lengths = step.keywords["seqused_k"]
    plan = lanewise.get_scheduler_metadata(4, 40, 600, 4, 2, 32, lengths, page_size=16)
    assert not plan.any()
    for shorter in (0, 0, 500):
        lengths[1] -= shorter
        assert torch.equal(step(scheduler_metadata=plan), step())
        assert plan.any()
    with pytest.raises(ValueError, match="scheduler_metadata must have 256 bytes"):
        step(scheduler_metadata=plan[:300])


@pytest.mark.parametrize("shape", [(), (2,), (4, 2)])
def test_an_fp8_cache(device, shape):
    step = Step(device)
    scales = [(torch.rand(shape, device=device) + 1) / 64 for _ in "kv"]
    caches = []
    for rows, scale in zip((step.ks, step.vs), scales, strict=True):
        by_row = scale.expand(4, 2)[:, :, None]
        stored = [(t.float() / s).to(FP8).float() for t, s in zip(rows, by_row, strict=True)]
        rows[:] = [t.double() * s for t, s in zip(stored, by_row, strict=True)]
        caches.append(paginate(stored, 16)[0].to(FP8))
    step.tensors = step.tensors[0], *caches, step.tensors[3]
    step.check(step(k_descale=scales[0], v_descale=scales[1]))


def test_appending_to_an_fp8_cache(device):
    q, k, v = randn(device, 3, 2, 5, 2, 32)
    caches, scale = torch.zeros(2, 2, 8, 2, 32, device=device).to(FP8), torch.tensor([0.01, 0.02])
    scale = scale.to(device)
    got = flash_attn_with_kvcache(
        q, *caches, k, v, cache_seqlens=0, causal=True, k_descale=scale, v_descale=scale
    )
    stored = (torch.stack([k, v]).float() / scale[:, None]).clamp(-448, 448).to(FP8).float()
    assert torch.equal(caches.float()[:, :, :5], stored)
    rows = list(zip(q, *stored.double() * scale[:, None], strict=True))
    assert_accurate(got, lambda dtype: torch.stack([formula(*row, dtype) for row in rows]))


def test_a_refused_mod_leaves_the_cache_as_it_was(device):
    q, k, v = randn(device, 3, 1, 2, 4, 32)
    caches, gains = q.new_zeros(2, 1, 8, 4, 32), torch.ones(3, device=device)
    with pytest.raises(ValueError, match="captured tensor 'gains'"):
        flash_attn_with_kvcache(q, *caches, k, v, cache_seqlens=0, score_mod=tilted(gains))
    assert not caches.any()


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled(device, backend):
    step, options = Step(device), options_for(device)
    q, k, v = randn(device, 3, 1, 2, 4, 32)

    def run(out, caches):
        step(out=out, **options)
        return flash_attn_with_kvcache(q, caches[0], caches[1], k, v, cache_seqlens=3, **options)

    eager, compiled = (
        [torch.zeros_like(step.tensors[0]), q.new_ones(2, 1, 8, 4, 32)] for _ in "ab"
    )
    torch.compiler.reset()
    assert torch.equal(torch.compile(run, fullgraph=True, backend=backend)(*compiled), run(*eager))
    assert all(torch.equal(*pair) for pair in zip(compiled, eager, strict=True))


def test_a_graph_replays_a_step_with_other_lengths(cuda):
    step, options = Step(cuda, (1, 1, 1), (900, 600, 70)), options_for(cuda)
    lengths, out = step.keywords["seqused_k"], torch.empty_like(step.tensors[0])
    plan = lanewise.get_scheduler_metadata(3, 1, 900, 4, 2, 32, lengths)
    step(out=out, scheduler_metadata=plan, **options)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(2):
            step(out=out, scheduler_metadata=plan, **options)
    lengths -= 33
    graph.replay()
    step.ks, step.vs = ([t[:-33] for t in each] for each in (step.ks, step.vs))
    step.check(out, **options)


def counts_of(lists, block, keys):
    """From (queries, heads, entries), for `formula`."""
    blocks = torch.arange(keys, device=lists.device) // block
    return (lists[..., None] == blocks).sum(2).transpose(0, 1)


@pytest.mark.parametrize(("heads", "queries", "keys"), [(1, 1, 1), (2, 1, 8), (2, 4, 16)])
def test_key_lists_forward_and_backward(device, heads, queries, keys):
    inputs = [randn(device, 1, n, h, 32) for n, h in ((10, 4), (70, 2), (70, 2))]
    lists = torch.randint(-1, 60 // keys, (1, -(-10 // queries), heads, 5), device=device)
    lists[..., :2] = torch.tensor([0, 2**40])
    listed = {"block_indices": lists, "block_size": (queries, keys)}
    options = {"mask_mod": striped, "causal": True, **(listed if keys > 1 else {"indices": lists})}
    counts = counts_of(lists[0].repeat_interleave(queries, 0)[:10], keys, 70)
    d_out = randn(device, 10, 4, 32)

    def expected(dtype):
        leaves = [t[0].to(dtype).requires_grad_() for t in inputs]
        out = formula(*leaves, dtype, striped, counts=counts)
        return [out.detach(), *torch.autograd.grad(out, leaves, d_out.to(dtype))]

    out = flash_attn_func(*inputs, **options)[0]
    leaves = [t.detach().requires_grad_() for t in inputs]
    gradients = torch.autograd.grad(flash_attn_func(*leaves, **options)[0], leaves, d_out)
    assert_accurate([out, *(t[0] for t in gradients)], expected)
    assert not gradients[1][0, -1].any() and not gradients[2][0, -1].any()


def test_key_lists_in_a_paged_step(device):
    step = Step(device, (3, 1), (40, 200))
    lists = torch.randint(-1, 30, (4, 2, 6), device=device, dtype=torch.int32)
    rows = list(zip(step.qs, step.ks, step.vs, lists.split([3, 1]), strict=True))

    def expected(dtype):
        return torch.cat(
            [formula(q, k, v, dtype, counts=counts_of(at, 4, len(k))) for q, k, v, at in rows]
        )

    lists[..., 0] = 0
    assert_accurate(step(block_indices=lists, block_size=4), expected)


def test_packed_mods_and_sinks_have_gradients(device):
    step, options = Step(device, (5, 20), (9, 20)), options_for(device)
    starts = step.tensors[3], starts_of(device, (9, 20))
    inputs = [*map(torch.cat, (step.qs, step.ks, step.vs)), options.pop("s_aux")]
    d_out = randn(device, 25, 4, 32)

    def expected(dtype):
        q, k, v, sinks = leaves = [t.to(dtype).requires_grad_() for t in inputs]
        rows = zip(q.split([5, 20]), k.split([9, 20]), v.split([9, 20]), strict=True)
        out = torch.cat([formula(*row, dtype, s_aux=sinks, **options) for row in rows])
        return torch.autograd.grad(out, leaves, d_out.to(dtype))

    leaves = [t.detach().requires_grad_() for t in inputs]
    out = flash_attn_varlen_func(*leaves[:3], *starts, causal=True, s_aux=leaves[3], **options)
    assert_accurate(torch.autograd.grad(out, leaves, d_out), expected)


def test_a_head_dim_of_512_trains(device):
    inputs, d_out = [randn(device, 1, 70, h, 512) for h in (2, 1, 1)], randn(device, 70, 2, 512)

    def run(function, dtype):
        leaves = [t.detach().to(dtype).requires_grad_() for t in inputs]
        out = function(*leaves)
        return [out.detach(), *torch.autograd.grad(out, leaves, d_out.to(dtype))]

    got = run(lambda *t: flash_attn_func(*t, causal=True)[0], d_out.dtype)
    assert_accurate(got, lambda dtype: run(lambda *t: formula(*(x[0] for x in t), dtype), dtype))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_indices": torch.zeros(46, 1, 2).int()}, "block_indices needs block_size"),
        ({"indices": torch.zeros(46, 1, 2)}, "indices must be a tensor of int32 or int64"),
        ({"indices": torch.zeros(46, 3, 2).int()}, "indices must have a size of 1 or k's head"),
        ({"indices": torch.zeros(45, 1, 2).int()}, "indices must have q's length"),
        ({"s_aux": torch.zeros(3)}, "s_aux must have q's head count"),
        ({"seqused_k": None}, "give cu_seqlens_k, or both seqused_k and block_table"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Step("cpu")(**options)


@pytest.mark.parametrize("kind", ["auto", "fp8"])
def test_cache_write(device, kind):
    k, v = randn(device, 2, 5, 2, 32)
    storage = torch.zeros(
        3, 2, 4, 64, dtype=torch.uint8 if kind == "fp8" else k.dtype, device=device
    )
    caches, scale = storage.transpose(1, 2).split(32, -1), torch.tensor(0.5, device=device)
    slots = torch.tensor([11, -1, 0, 6], device=device)
    lanewise.reshape_and_cache_flash(k, v, *caches, slots, kind, scale, scale)
    for cache, tokens in zip(caches, (k, v), strict=True):
        wanted = torch.zeros(12, 2, 32, device=device)
        wanted[[11, 0, 6]] = ((tokens / scale).to(FP8) if kind == "fp8" else tokens).float()[
            [0, 2, 3]
        ]
        assert torch.equal(
            (cache.view(FP8) if kind == "fp8" else cache).float().flatten(0, 1), wanted
        )


def test_a_slot_outside_the_cache_writes_nothing():
    k, caches = torch.ones(2, 1, 8), torch.zeros(2, 3, 4, 1, 8)
    with pytest.raises(
        ValueError, match="slot_mapping must give each token -1 or one of the cache's 12"
    ):
        lanewise.reshape_and_cache_flash(k, k, *caches, torch.tensor([0, 12]))
    assert not caches.any()


def test_merge_joins_a_prefix_and_an_empty_part(device):
    q, k, v = randn(device, 3, 20, 2, 32)
    starts = ints(device, [0, 19, 20])
    parts = [
        flash_attn_varlen_func(q, k, v, starts, ints(device, keys), return_softmax_lse=True)
        for keys in ([0, 7, 7], [7, 20, 20])
    ]
    out, lse = torch.empty_like(q), torch.empty_like(parts[0][1])
    lanewise.merge_attn_states(out, *parts[0], *parts[1], lse)

    def expected(dtype):
        a, b, c = (t.to(dtype).transpose(0, 1) for t in (q[:19], k, v))
        whole, sums = weigh(a @ b.mT * 32**-0.5, c)
        return whole.transpose(0, 1), sums

    assert_accurate((out[:19], lse[:, :19]), expected)
    assert not out[19].any() and (lse[:, 19] == -math.inf).all()
