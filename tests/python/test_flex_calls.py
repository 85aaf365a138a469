"""The calls that flex_attention takes, and the words in which it refuses the others."""

import contextlib
import functools
import gc
import itertools
import sys
import types

import pytest
import torch
import torch.nn.functional as F
from flex_reference import assert_close, check, inputs, reference
from torch.nn.attention import flex_attention as peer

import lanewise
from lanewise._trace import mods

flex = lanewise.flex_attention


def causal(b, h, q, kv):
    return q >= kv


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("wrap", [lambda f: f, compiled], ids=["eager", "compiled"])
def test_autocast(device, wrap):
    q, k, v = (x.float() for x in inputs(device))
    expected = flex(q.bfloat16(), k.bfloat16(), v.bfloat16(), mask_mod=causal)
    function = wrap(flex)
    for _ in range(3):
        with torch.autocast(device, torch.bfloat16):
            out = function(q, k, v.bfloat16(), mask_mod=causal)
        assert out.dtype == torch.bfloat16
        assert torch.equal(out, expected)


@pytest.mark.parametrize("length", [48, 1])
def test_output_has_the_querys_stride_order(device, length):
    q, k, v = inputs(device, length, batch=3)
    expected = reference(q, k, v)[0]
    for order in itertools.permutations(range(3)):
        strided = torch.empty_permuted(q.shape, (*order, 3), dtype=q.dtype, device=device).copy_(q)
        for _ in range(3):
            out = flex(strided, k, v)
            assert out.stride() == strided.stride()
            assert_close(out, expected)


def test_compiled_output_has_the_stride_order_too(device):
    q, k, v = (x.transpose(1, 2).contiguous().transpose(1, 2) for x in inputs(device))
    out = compiled(flex)(q, k, v[..., :20])
    assert out.transpose(1, 2).is_contiguous()
    assert_close(out, reference(q, k, v[..., :20])[0])


@pytest.mark.parametrize(("head_dim", "v_head_dim"), [(20, 20), (1, 64), (64, 3)])
def test_any_head_dim(device, head_dim, v_head_dim):
    q, k, v = inputs(device)
    for _ in range(3):
        q = q.roll(1, 2)
        check(flex, q[..., :head_dim], k[:1, ..., :head_dim], v[:1, ..., :v_head_dim], None, causal)


def test_tuning_hints_change_nothing(device):
    tensors = inputs(device)
    hints = dict.fromkeys(peer.FlexKernelOptions.__annotations__, 1)
    hints |= {"fwd_BLOCK_M": 32, "bwd_num_stages": 1, "BACKEND": "TRITON"}
    assert torch.equal(flex(*tensors, kernel_options=hints), flex(*tensors))
    with pytest.raises(ValueError, match=r"kernel_options\['SM_SCALE'\]"):
        flex(*tensors, kernel_options={"SM_SCALE": 2.0})


# Each makes a mod of a table, and gives the least length of the table for 2 x 3 x 40 x 56 scores.
READS = [
    (lambda t: lambda s, b, h, q, kv: s + t[b], 2),
    (lambda t: lambda s, b, h, q, kv: s + t[h], 3),
    (lambda t: lambda s, b, h, q, kv: s + t[q], 40),
    (lambda t: lambda s, b, h, q, kv: s + t[kv + 1], 57),
    (lambda t: lambda s, b, h, q, kv: s + t[q - kv + 55], 95),
    (lambda t: lambda s, b, h, q, kv: s + t[q - kv], 55),
    (lambda t: lambda s, b, h, q, kv: s + t[kv // 8], 7),
    (lambda t: lambda s, b, h, q, kv: s + t[(kv - q).abs().clamp(max=20)], 21),
    (lambda t: lambda s, b, h, q, kv: s + t[b * 40 + q.int()], 80),
    (lambda t: lambda s, b, h, q, kv: torch.where(kv <= q, s + t[(q - kv).relu()], s), 40),
]


@pytest.mark.parametrize(("make", "least"), READS)
def test_a_captured_tensor_must_cover_its_indices(device, make, least):
    tensors = inputs(device, 40, 56, heads=3, kv_heads=3)
    table = torch.randn(128, device=device)
    check(flex, *tensors, make(table[:least]))
    with pytest.raises(
        ValueError, match="captured tensor 't' is too short on axis 0, which score_"
    ):
        flex(*tensors, make(table[: least - 1]))


def test_a_slice_or_an_axis_of_one_is_too_short_too(device):
    table = torch.randn(2, 64, device=device)
    row = table[:1]
    check(flex, *inputs(device), lambda s, b, h, q, kv: s + table[h, 2:50][kv])
    with pytest.raises(ValueError, match="'table' is too short on axis 1"):
        flex(*inputs(device), lambda s, b, h, q, kv: s + table[h, 2:49][kv])
    with pytest.raises(ValueError, match=r"'row' is too short on axis 0, .* by b"):
        flex(*inputs(device), lambda s, b, h, q, kv: s + row[b, kv])


def test_a_short_tensor_is_refused_beside_other_masks(device):
    tensors, doc = inputs(device), torch.zeros(40, dtype=torch.int32, device=device)
    keep = torch.ones(48, dtype=torch.bool, device=device)

    def same(b, h, q, kv):
        return doc[q] == doc[kv]

    blocks = peer.create_block_mask(causal, None, None, 48, 48, device, BLOCK_SIZE=16)
    for options in (
        {"mask_mod": peer.and_masks(causal, same)},
        {"mask_mod": lambda b, h, q, kv: keep[kv] & (doc[kv] == 0)},
        {"mask_mod": same, "block_mask": blocks},
        {"score_mod": lambda s, b, h, q, kv: s + doc[kv], "block_mask": blocks},
    ):
        with pytest.raises(
            ValueError, match=r"'doc' is too short .* shape \[40\].*\(2, 2, 48, 48\)"
        ):
            flex(*tensors, **options)


def test_a_tensor_need_not_cover_what_is_set_aside(device):
    tensors, table = inputs(device), torch.randn(20, device=device)
    whole, lengths = F.pad(table, (0, 28)), torch.tensor([20, 7], device=device)

    def window(b, h, q, kv):
        return (kv <= q) & (q - kv < 20)

    blocks = peer.create_block_mask(window, None, None, 48, 48, device, BLOCK_SIZE=16)
    for make in (
        lambda t: {"score_mod": lambda s, b, h, q, kv: torch.where(kv < 20, s + t[kv], s)},
        lambda t: {"score_mod": lambda s, b, h, q, kv: torch.where(whole[kv] != 0, t[kv], s)},
        lambda t: {"mask_mod": lambda b, h, q, kv: (t[kv] > 0) & (kv < lengths[b])},
        lambda t: {"score_mod": lambda s, b, h, q, kv: s + t[q - kv], "block_mask": blocks},
    ):
        assert torch.equal(flex(*tensors, **make(table)), flex(*tensors, **make(whole)))


SHORT = torch.zeros(3)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("slopes", SHORT.clone())

    def forward(self, s, b, h, q, kv):
        return s + self.slopes[kv]


def test_errors_name_the_captured_variable():
    state = types.SimpleNamespace(tables={"near": SHORT.clone()})
    deep, far = torch.zeros([1] * 6), torch.zeros(48, device="meta")
    for score_mod, message in [
        (lambda s, b, h, q, kv: s + SHORT[kv], "'SHORT' is too short"),
        (lambda s, b, h, q, kv: s + state.tables["near"][kv], r"'state.tables\['near'\]' is too"),
        (functools.partial(lambda s, b, h, q, kv, by: s + by[kv], by=SHORT), "'by' is too short"),
        (Layer(), "'self.slopes' is too short"),
        (Layer().forward, "'self.slopes' is too short"),
        (lambda s, b, h, q, kv: s + (SHORT * 2)[kv], "^a captured tensor is too short"),
        (lambda s, b, h, q, kv: s + deep[0, 0, 0, 0, 0, b], "'deep' has 6 dimensions"),
        (lambda s, b, h, q, kv: s + far[kv], "'far' is on meta, but query is on cpu"),
    ]:
        for context in (contextlib.nullcontext(), torch.device("cpu")):  # The mode goes by the op.
            with context, pytest.raises(ValueError, match=message):
                flex(*inputs("cpu"), score_mod)


def test_errors_name_the_argument():
    q, k, v = inputs("cpu")
    wide, many = torch.zeros(2, 2, 48, 600), [torch.zeros(2) for _ in range(17)]

    def long(count):
        return lambda s, b, h, q, kv: functools.reduce(lambda x, _: F.gelu(x), range(count), s)

    for arguments, message in [
        ((q.double(), k.double(), v.double()), "^query is torch.float64"),
        ((q.int(), k.int(), v.int()), "^query's dtype "),
        ((q, k.half(), v), "^key must have dtype f32"),
        ((q, k, v[:, :, :40]), "^value must have key's length"),
        ((q, k[..., :32], v), "^key must have"),
        ((wide, wide, v), "head dim of query and key must be"),
        ((q, k, v, None, None, float("nan")), "^scale must be finite"),
        ((q, k, v, lambda s, b, h, q, kv: s + sum(t[h] for t in many)), "read 17 tensors"),
        ((q, k, v, long(500)), "^score_mod has more than 16384 operations"),
        ((q, k, v, long(2000)), "^score_mod and mask_mod are too long"),
    ]:
        with pytest.raises(ValueError, match=message):
            flex(*arguments)


def test_an_interrupt_anywhere_leaves_no_mode():
    slopes = torch.rand(2)

    def score_mod(s, b, h, q, kv):
        return F.relu(s) + slopes[h]

    def trace():
        return mods.trace_mods(torch.device("cpu"), score_mod, None, None, (), False)

    def interrupt_at(steps):
        def tracer(frame, event, argument):
            if next(steps) == 0:
                raise KeyboardInterrupt
            return tracer

        return tracer

    for step in itertools.count():
        mods._kept.clear()
        expected = trace().score_mod  # The next call is the one with the trial.
        previous = sys.gettrace()
        sys.settrace(interrupt_at(itertools.count(step, -1)))
        try:
            trace()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous)
        gc.collect(0)
        assert torch._C._len_torch_function_stack() == 0, step
        assert trace().score_mod == expected
    assert step > 20
