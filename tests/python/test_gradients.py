"""The gradients of the drop-in functions, against those of a plain formula."""

import itertools
import math

import pytest
import torch
from gradient_checks import (
    assert_near,
    check,
    copies,
    formula,
    leaves,
    qkv,
    results_and_gradients,
)
from op_checks import assert_accurate, ints
from torch.nn.attention.flex_attention import BlockMask

import lanewise
from lanewise._ops.training.autograd import attend
from lanewise._ops.training.options import Options

flex, sdpa = lanewise.flex_attention, lanewise.scaled_dot_product_attention


def causal(b, h, q, kv):
    return kv <= q


def grouped(q, k, v, *args, **options):
    return sdpa(q, k, v, *args, enable_gqa=True, **options)


def output(*args, **options):
    return formula(*args, **options)[0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_error_is_at_most_twice_that_of_plain_pytorch(device, dtype):
    inputs = qkv(device, 150, 200, dtype)

    def plain(dtype):
        return results_and_gradients(lambda *t: output(*t, None, causal), copies(inputs, dtype))

    assert_accurate(results_and_gradients(lambda *t: grouped(*t, is_causal=True), inputs), plain)


SHAPES = {
    "one batch row of keys": [(3, 4, 40, 64), (1, 2, 56, 64), (1, 2, 56, 64)],
    "padded head dims": [(2, 4, 40, 59), (2, 1, 56, 59), (2, 1, 56, 61)],
    "one query": [(2, 4, 1, 64), (2, 2, 56, 64), (2, 2, 56, 64)],
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("function", [flex, sdpa])
def test_shapes(device, function, name):
    def call(*tensors):
        return function(*tensors, scale=0.2, enable_gqa=True)

    check(call, lambda *t: output(*t, scale=0.2), leaves(device, *SHAPES[name]))


def test_sdpa_broadcasts_any_leading_axes(device):
    inputs = leaves(device, (2, 3, 2, 9, 64), (3, 1, 11, 64), (11, 64))
    check(sdpa, lambda q, k, v: (q @ k.mT / 8).softmax(-1) @ v, inputs)


@pytest.mark.parametrize(("q_len", "kv_len"), [(0, 5), (5, 0)])
def test_no_scores_give_zeros(device, q_len, kv_len):
    inputs = qkv(device, q_len, kv_len)
    _, *found = results_and_gradients(grouped, inputs)
    torch.testing.assert_close(found, [torch.zeros_like(t) for t in inputs], rtol=0, atol=0)


def test_any_strides_of_the_inputs_and_the_incoming_gradient(device):
    (stacked,) = leaves(device, (2, 40, 3, 4, 64))
    q, k, v = stacked.permute(2, 0, 3, 1, 4)
    out, wide = sdpa(q, k, v), copies([stacked], torch.float64)[0]
    exact = output(*wide.permute(2, 0, 3, 1, 4))
    (big,) = leaves(device, (2, 4, 64, 129))
    views = big[:, :, :40, 1:65], big[..., :40].mT, big[:1, :1, :40, :64], big[0, 0, 0, 0]
    for view in views:
        d_out = view.detach().expand_as(out)
        got = torch.autograd.grad(out, stacked, d_out, retain_graph=True)
        assert_near(got, torch.autograd.grad(exact, wide, d_out.double(), retain_graph=True))


MASKS = {
    "full": ((2, 4, 40, 53), lambda m: m),
    "shared": ((40, 53), lambda m: m),
    "by key": ((2, 1, 1, 53), lambda m: m),
    "expanded": ((4, 1, 53), lambda m: m.expand(2, 4, 40, 53)),
    "transposed": ((53, 40), lambda m: m.T),
}


@pytest.mark.parametrize("name", MASKS)
def test_sdpas_float_mask(device, name):
    shape, view = MASKS[name]

    def reference(q, k, v, mask):
        return output(q, k, v, lambda score, *_: score + view(mask))

    inputs = qkv(device, 40, 53) + leaves(device, shape)
    check(lambda q, k, v, mask: grouped(q, k, v, view(mask)), reference, inputs)


def test_each_element_of_an_expanded_mask_has_its_own_gradient(device):
    mask = leaves(device, (40, 56))[0].detach().expand(2, 4, 40, 56).requires_grad_()
    check(grouped, lambda *t: output(*t[:3], lambda s, *_: s + t[3]), [*qkv(device), mask])


def test_a_query_that_sees_no_key(device):
    seen = torch.rand(40, 56, generator=torch.Generator().manual_seed(0)).to(device) < 0.5
    seen[3] = False
    check(lambda *t: grouped(*t, seen), lambda *t: output(*t, None, lambda *_: seen), qkv(device))


def flash_formula(q, k, v, slopes=None, left=math.inf, right=math.inf, softcap=0):
    shift = k.shape[1] - q.shape[1]

    def score_mod(score, b, h, q, kv):
        score = softcap * (score / softcap).tanh() if softcap else score
        return score if slopes is None else score - slopes[h] * (q + shift - kv).abs()

    def window(b, h, q, kv):
        return (q + shift - kv <= left) & (kv - q - shift <= right)

    out, lse = formula(*(t.transpose(1, 2) for t in (q, k, v)), score_mod, window)
    return out.transpose(1, 2), lse.masked_fill(lse == -math.inf, math.inf)


def test_flash_with_every_option(device):
    def call(q, kv, slopes):
        options = {"window_size": (9, 3), "softcap": 2.0, "return_attn_probs": True}
        return lanewise.flash_attn_kvpacked_func(q, kv, alibi_slopes=slopes / 8, **options)[:2]

    def reference(q, kv, slopes):
        return flash_formula(q, *kv.unbind(2), slopes / 8, 9, 3, 2.0)

    inputs = leaves(device, (2, 50, 4, 64), (2, 40, 2, 2, 64))
    check(call, reference, inputs + leaves(device, (4,), dtype=torch.float32))


def test_flash_on_packed_sequences(device):
    q_starts, kv_starts = [0, 70, 70, 75, 100], [0, 70, 90, 90, 130]

    def call(q, k, v):
        lengths = ints(device, q_starts), ints(device, kv_starts), 70, 70
        return lanewise.flash_attn_varlen_func(q, k, v, *lengths, causal=True)

    def reference(q, k, v):
        rows = zip(itertools.pairwise(q_starts), itertools.pairwise(kv_starts), strict=True)
        parts = ((q[None, a:b], k[None, c:d], v[None, c:d]) for (a, b), (c, d) in rows)
        return torch.cat([flash_formula(*part, right=0)[0][0] for part in parts])

    check(call, reference, leaves(device, (100, 4, 64), (130, 2, 64), (130, 2, 64)))


def test_flashs_stacked_forms(device):
    def reference(stacked):
        return flash_formula(*stacked.unbind(2), right=0)[0]

    def packed(stacked):
        arguments = stacked.flatten(0, 1), ints(device, [0, 30, 60]), 30
        return lanewise.flash_attn_varlen_qkvpacked_func(*arguments, causal=True).view(2, 30, 2, 64)

    inputs = leaves(device, (2, 30, 3, 2, 64))
    check(lambda t: lanewise.flash_attn_qkvpacked_func(t, causal=True), reference, inputs)
    check(packed, reference, inputs)


def test_sinks(device):
    def reference(q, k, v, sinks):
        out, lse = formula(q, k, v)
        total = torch.logaddexp(lse, sinks[:, None])
        return out * (lse - total).exp()[..., None], total

    inputs = qkv(device) + leaves(device, (4,))
    check(lambda q, k, v, sinks: attend(q, k, v, {"sinks": sinks}, Options()), reference, inputs)


def test_the_lse_alone_has_a_gradient(device):
    q, k, v = qkv(device)
    check(
        lambda q, k: flex(q, k, v, enable_gqa=True, return_lse=True)[1].to(q.dtype),
        lambda q, k: formula(q, k, v.double())[1],
        [q, k],
    )


# The shapes of some learnt tensors, and a function from them to a score mod.
CAPTURES = {
    "by head": ([(4,), (4,)], lambda a, c: lambda s, b, h, q, kv: s * a[h] + c[h] * (kv - q) / 32),
    "table": ([(4, 32)], lambda t: lambda s, b, h, q, kv: s + t[h, (kv - q) // 4]),
    "no dimensions": ([()], lambda t: lambda s, b, h, q, kv: s * t),
    "twice": ([(56,)], lambda t: lambda s, b, h, q, kv: s + t[q] * t[kv]),
    "views": ([(56, 56)], lambda t: lambda s, b, h, q, kv: s + t.T[q, kv] * t[::2, 1][h]),
    "expanded": ([(56,)], lambda t: lambda s, b, h, q, kv: s + t.expand(4, 56)[h, kv]),
    "computed": ([(4,)], lambda t: lambda s, b, h, q, kv: s * t.softmax(0)[h]),
}


@pytest.mark.parametrize("name", CAPTURES)
def test_captured_tensors(device, name):
    shapes, make = CAPTURES[name]

    def call(q, k, v, *learnt):
        return flex(q, k, v, make(*learnt), mask_mod=causal, enable_gqa=True, return_lse=True)

    inputs = qkv(device) + [torch.nn.Parameter(t) for t in leaves(device, *shapes)]
    check(call, lambda q, k, v, *learnt: formula(q, k, v, make(*learnt), causal), inputs)


def test_a_number_on_the_cpu_learns_beside_a_gpu(cuda):
    make = CAPTURES["no dimensions"][1]

    def call(q, k, v, t):
        return flex(q, k, v, make(t), mask_mod=causal, enable_gqa=True, return_lse=True)

    inputs = qkv(cuda) + leaves("cpu", (), dtype=torch.float16)
    check(call, lambda q, k, v, t: formula(q, k, v, make(t), causal), inputs)


def test_a_block_mask(device):
    counts, indices = ints(device, [[[1, 2]]]), ints(device, [[[[0, 1], [0, 1]]]])
    blocks = BlockMask.from_kv_blocks(counts, indices, BLOCK_SIZE=32, mask_mod=causal)
    check(
        lambda *t: flex(*t, block_mask=blocks, enable_gqa=True),
        lambda *t: output(*t, None, causal),
        qkv(device, 64, 64),
    )


def kept_by(function, device, shape):
    """Which weights the next call keeps. The values are one for each key."""
    batch, heads, q_len, kv_len = shape
    q = leaves(device, (batch, heads, q_len, 64))[0].detach() * 0
    one_hot = torch.eye(kv_len, 64).to(q).expand(batch, 2, -1, -1)
    return function(q, one_hot * 0, one_hot)[..., :kv_len] != 0


def dense_flash(q, k, v, dropout_p):
    rows = (t.transpose(1, 2) for t in (q, k, v))
    return lanewise.flash_attn_func(*rows, dropout_p).transpose(1, 2)


def packed_flash(q, k, v, dropout_p):
    starts = (ints(q.device, [0, t.shape[2], 2 * t.shape[2]]) for t in (q, k))
    rows = (t.transpose(1, 2).flatten(0, 1) for t in (q, k, v))
    out = lanewise.flash_attn_varlen_func(*rows, *starts, 0, 0, dropout_p)
    return out.unflatten(0, (2, -1)).transpose(1, 2)


@pytest.mark.parametrize("function", [grouped, dense_flash, packed_flash])
def test_dropout(device, function):
    def seeded(*tensors):
        torch.manual_seed(3)
        return function(*tensors, dropout_p=0.25)

    kept = kept_by(seeded, device, (2, 4, 40, 56))
    assert abs(kept.float().mean() - 0.75) < 5 * math.sqrt(0.75 * 0.25 / kept.numel())
    check(seeded, lambda *t: output(*t, factors=kept.double() / 0.75), qkv(device))
    again = kept_by(lambda *t: function(*t, dropout_p=0.25), device, kept.shape)
    assert not torch.equal(again, kept)
    results = results_and_gradients(lambda *t: function(*t, dropout_p=1), qkv(device))
    assert not any(result.any() for result in results)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("low", [-1e30, torch.finfo(torch.float32).min])
def test_a_row_that_a_finite_number_masks_wholly_has_equal_weights(device, low, rows, is_causal):
    mask = torch.zeros(2, 1, rows, 56, device=device)
    mask[0], mask[1, ..., :7] = low, low

    def lowered(score, b, h, q, kv):
        return score + mask.double().expand(2, 4, 40, 56)

    check(
        lambda *t: grouped(*t, mask, is_causal=is_causal),
        lambda *t: output(*t, lowered, causal if is_causal else None),
        qkv(device),
    )
