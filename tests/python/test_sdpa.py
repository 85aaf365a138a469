import math

import pytest
import torch
from op_checks import assert_accurate, half, randn, weigh
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

from lanewise import scaled_dot_product_attention as sdpa


def inputs(device, queries=19, keys=37):
    return [randn(device, 2, 4, length, 32) for length in (queries, keys, keys)]


def check(got, q, k, v, mask=None, scale=None):
    def formula(dtype):
        scores = q.to(dtype) @ k.to(dtype).mT * (scale or q.shape[-1] ** -0.5)
        if mask is not None and mask.dtype == torch.bool:
            scores = scores.masked_fill(~mask, -math.inf)
        elif mask is not None:
            scores = scores + mask.to(dtype)
        return weigh(scores, v.to(dtype))[0]

    assert got.dtype == q.dtype
    assert_accurate(got, formula)


@pytest.mark.parametrize(("queries", "keys"), [(19, 37), (150, 150), (140, 9), (1, 600)])
def test_causal_alignments(device, queries, keys):
    q, k, v = inputs(device, queries, keys)
    ones = torch.ones(queries, keys, dtype=torch.bool, device=device)
    check(sdpa(q, k, v), q, k, v)
    check(sdpa(q, k, v, is_causal=True), q, k, v, ones.tril())
    check(sdpa(q, k, v, causal_upper_left(queries, keys)), q, k, v, ones.tril())
    if queries <= keys:
        check(sdpa(q, k, v, causal_lower_right(queries, keys)), q, k, v, ones.tril(keys - queries))


@pytest.mark.parametrize("kind", ["bool", "half", "float"])
@pytest.mark.parametrize(
    "shape", [(2, 4, 19, 37), (19, 37), (2, 1, 1, 37), (4, 1, 37), (2, 1, 19, 1), (37,)]
)
def test_masks_broadcast(device, kind, shape):
    q, k, v = inputs(device)
    mask = randn(device, *shape, dtype=torch.float32 if kind == "float" else None)
    mask = mask > -0.5 if kind == "bool" else mask.masked_fill(mask < -0.5, -math.inf)
    got = sdpa(q, k, v, mask)
    check(got, q, k, v, mask)
    assert torch.equal(sdpa(q, k, v, mask.expand(2, 4, 19, 37)), got)


def test_views_of_masks(device):
    q, k, v = inputs(device, 16, 24)
    flat = randn(device, 16 * 24 + 1)
    for mask in (flat[1:].view(16, 24), flat[:-1].view(24, 16).T, (flat > 0)[1:].view(16, 24)):
        check(sdpa(q, k, v, mask), q, k, v, mask)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_mask_of_the_lowest_float(device, dtype):
    """Transformers masks so. A row of nothing else averages the values, as in PyTorch."""
    q, k, v = (t.bfloat16() for t in inputs(device))
    mask = torch.full((19, 37), torch.finfo(torch.bfloat16).min, dtype=dtype, device=device)
    mask[3:, 20:] = 0
    check(sdpa(q, k, v, mask), q, k, v, mask)


@pytest.mark.parametrize(
    ("q_lead", "k_lead", "v_lead", "mask_lead"),
    [
        ((), (), (), ()),
        ((3,), (3,), (3,), (3,)),
        ((2, 3, 2), (2, 3, 2), (2, 3, 2), (3, 1)),
        ((2, 3, 2), (3, 1), (1,), (1, 1, 2)),
        ((1, 1), (2, 3), (2, 3), (2, 1)),
        ((2, 4), (2, 1), (2, 4), ()),
    ],
)
def test_batch_dims_broadcast(device, q_lead, k_lead, v_lead, mask_lead):
    q, k = randn(device, *q_lead, 19, 32), randn(device, *k_lead, 37, 32)
    v, mask = randn(device, *v_lead, 37, 32), randn(device, *mask_lead, 19, 37) > 0
    check(sdpa(q, k, v, mask), q, k, v, mask)


@pytest.mark.parametrize(("k_heads", "v_heads"), [(2, 2), (2, 3), (1, 3)])
def test_grouped_queries(device, k_heads, v_heads):
    q = randn(device, 2, 6, 19, 32)
    k, v = randn(device, 2, k_heads, 37, 32), randn(device, 2, v_heads, 37, 32)
    mask = randn(device, 6, 19, 37)
    repeated = k.repeat_interleave(6 // k_heads, 1), v.repeat_interleave(6 // v_heads, 1)
    check(sdpa(q, k, v, mask, enable_gqa=True), q, *repeated, mask)
    with pytest.raises(ValueError, match="enable_gqa"):
        sdpa(q, k, v)


@pytest.mark.parametrize(("width", "v_width", "scale"), [(20, 13, None), (32, 64, 0.3)])
def test_head_dims(device, width, v_width, scale):
    q, k = randn(device, 2, 4, 19, width), randn(device, 2, 4, 37, width)
    v = randn(device, 2, 4, 37, v_width)
    check(sdpa(q, k, v, scale=scale), q, k, v, scale=scale)


def test_views(device):
    q = randn(device, 2, 19, 4, 32).transpose(1, 2)
    k, v = randn(device, 2, 4, 32, 37).mT, randn(device, 2, 4, 37, 33)[..., 1:]
    out = sdpa(q, k, v)
    check(out, q, k, v)
    assert out.transpose(1, 2).is_contiguous()


@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_empty(device, queries, keys):
    q, k, v = inputs(device, queries, keys)
    assert torch.equal(sdpa(q, k, v, randn(device, queries, keys)), torch.zeros_like(q))


def test_autocast(device):
    q, k, v = inputs(device)
    with torch.autocast(device, half(device)):
        got = sdpa(q.float(), k.float(), v)
    assert torch.equal(got, sdpa(q, k, v))


def test_float32_on_the_cpu():
    q, k, v = (t.float() for t in inputs("cpu"))
    check(sdpa(q, k, v), q, k, v)


def test_compiles_with_a_causal_bias(device):
    q, k, v = inputs(device)
    bias = causal_lower_right(19, 37)
    compiled = torch.compile(lambda *a: sdpa(*a), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(q, k, v, bias), sdpa(q, k, v, bias))


@pytest.mark.parametrize(("queries", "keys"), [(19, 37), (140, 9)])
def test_a_mask_and_is_causal_both_apply(device, queries, keys):
    q, k, v = inputs(device, queries, keys)
    below = torch.ones(queries, keys, dtype=torch.bool, device=device).tril()
    keep, bias = torch.rand(queries, keys, device=device) < 0.7, randn(device, queries, keys)
    check(sdpa(q, k, v, keep, is_causal=True), q, k, v, keep & below)
    check(sdpa(q, k, v, bias, is_causal=True), q, k, v, bias.masked_fill(~below, -torch.inf))


def test_refusals(device):
    q, k, v = inputs(device)
    mask = randn(device, 19, 37)
    for message, call in [
        ("scale must be finite", lambda: sdpa(q, k, v, scale=1e39)),
        ("must broadcast to", lambda: sdpa(q, k, v, mask[:, :36])),
        ("must broadcast to", lambda: sdpa(q, k, v, mask[None, None, None])),
        ("must be bool", lambda: sdpa(q, k, v, mask.int())),
        ("one head dim", lambda: sdpa(q, k[..., :30], v)),
        ("^value must have key's length", lambda: sdpa(q, k, v[:, :, 1:])),
        ("^key must ", lambda: sdpa(q, k.float(), v)),
        ("^query.*64", lambda: sdpa(q.double(), k.double(), v.double())),
        ("for 19 queries and 20 keys", lambda: sdpa(q, k, v, causal_lower_right(19, 20))),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(ValueError, match="dropout_p must be from 0 to 1"):
        sdpa(q, k, v, dropout_p=1.5)
