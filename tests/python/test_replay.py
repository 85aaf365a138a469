"""A repeated call skips its Python, and yet does just what a first call would."""

import gc
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from flex_reference import inputs
from torch.autograd import forward_ad
from torch.nn.attention.bias import causal_lower_right
from torch.utils._python_dispatch import TorchDispatchMode

from lanewise import flex_attention as flex
from lanewise import scaled_dot_product_attention as sdpa
from lanewise._core import replay
from lanewise._ops import sdpa as sdpa_module
from lanewise._ops.flex import call as flex_module

WARM = 5  # Calls after which the next is a replay, even with a mod.
both_ops = pytest.mark.parametrize("op", [sdpa, flex])


@pytest.fixture
def replays(monkeypatch):
    made, run = [], replay.run
    monkeypatch.setattr(replay, "run", lambda *args: made.append(None) or run(*args))
    return made


def warm(call):
    for _ in range(WARM):
        call()


def fresh(call):
    with pytest.MonkeyPatch.context() as patch:
        for module in (sdpa_module, flex_module):
            patch.setattr(module, "situation", lambda *_: None)
        return call()


def assert_repeats(*calls):
    """Each call, made often and after the others, gives the bits and strides of a first one."""
    for call in calls:
        expected = fresh(call)
        for _ in range(WARM + 1):
            torch.testing.assert_close(call(), expected, rtol=0, atol=0, check_stride=True)


def shifted(tensor):
    """The same values, shape and strides at an address that no vector load takes."""
    return tensor.new_empty(tensor.numel() + 1)[1:].view_as(tensor).copy_(tensor)


@both_ops
def test_new_tensors_are_replayed_into_new_outputs(device, op, replays):
    q, k, v = inputs(device)
    warm(lambda: op(q, k, v))
    replays.clear()
    calls = [lambda n=n: op(q * n, k + n, v - n) for n in range(3)]
    outs = [call() for call in calls]
    assert len(replays) == 3
    assert all(torch.equal(out, fresh(call)) for out, call in zip(outs, calls, strict=True))


@both_ops
def test_tensors_of_another_layout(device, op):
    q, k, v = inputs(device)
    operands = [
        (q, q, q),
        (q, k, k),
        (q, k, v),
        (q[:, :, :7], k, v),
        (q.transpose(1, 2).contiguous().transpose(1, 2), k, v),
        (q, k.mT.contiguous().mT, v),
        (q, shifted(k), v),
        (q, k, torch._neg_view(v)),
        (q, k[:1], v[:1]),
        (q, k, v[..., :32]),
        (q.bfloat16(), k.bfloat16(), v.bfloat16()),
        (q.half(), k.half(), v.half()),
    ]
    assert_repeats(*(lambda each=each: op(*each) for each in operands))


def test_sdpa_with_other_arguments(device):
    q, k, v = inputs(device, 16)
    keep = torch.rand(2, 1, 16, 48, device=device) < 0.5

    def cast(dtype):
        with torch.autocast(device, dtype):
            return sdpa(q.half(), k.half(), v.half())

    assert_repeats(
        lambda: sdpa(q, k, v),
        lambda: sdpa(q, k, v, is_causal=True),
        lambda: sdpa(q, k, v, causal_lower_right(16, 48)),
        lambda: sdpa(q, k, v, scale=0.5),
        lambda: sdpa(q, k, v, keep),
        lambda: sdpa(q, k, v, ~keep),
        lambda: sdpa(q, k, v, shifted(keep)),
        lambda: sdpa(q, k, v, keep.float()),
        lambda: sdpa(q[0], k[0], v[0]),
        lambda: sdpa(q, k, v[..., :29]),
        lambda: cast(torch.float16),
        lambda: cast(torch.bfloat16),
    )


def test_flex_with_other_arguments_and_captures(device, replays):
    q, k, v = inputs(device)
    a, b = torch.randn(2, 48, device=device)
    state = types.SimpleNamespace()

    def score_mod(s, batch, h, q_idx, kv_idx):
        return s * state.gain + state.rows[q_idx] * state.columns[kv_idx]

    def call(gain, rows, columns, **options):
        def run():
            state.gain, state.rows, state.columns = gain, rows, columns
            return flex(q, k, v, score_mod, **options)

        return run

    assert_repeats(
        call(2.0, a, a),
        call(2.0, a, b),
        call(2.0, b, a),
        call(3.0, a, b),
        call(3.0, a, b.repeat(2)[::2]),
        call(3.0, a, b.double()),
        call(3.0, a, torch._neg_view(b)),
        call(3.0, a, b, scale=0.5),
        call(3.0, a, b, return_lse=True),
        call(3.0, a, b, mask_mod=lambda batch, h, q_idx, kv_idx: kv_idx <= q_idx),
    )
    replays.clear()
    assert_repeats(call(3.0, a, b.mul_(2)))
    assert len(replays) == WARM + 1


def test_captures_of_no_dimensions(device, replays):
    q, k, v = inputs(device)
    bounds = torch.tensor([3, 20], device=device)

    def call(behind, ahead):
        return lambda: flex(q, k, v, mask_mod=lambda b, h, i, j: (i - j < behind) & (j - i < ahead))

    # Two views of one element, and then of two that lie the same way.
    wide = bounds.repeat_interleave(2)
    assert_repeats(call(wide[0], wide[0]), call(wide[0], wide[2]), call(torch.tensor(5), wide[2]))
    warm(call(bounds[0], bounds[1]))
    replays.clear()
    bounds += 2
    assert_repeats(call(bounds[0], bounds[1]))
    assert len(replays) == WARM + 1


def test_a_mod_that_computes_is_never_replayed(device, replays):
    q, k, v = inputs(device)
    gain = torch.ones(1, device=device)
    for _ in range(2):
        gain.add_(1)
        assert_repeats(lambda: flex(q, k, v, lambda s, *_: s * gain.item()))
    assert not replays


def test_a_replay_has_its_workspace(device, replays):
    q, k, v = inputs(device, 512, 512)
    doc = torch.arange(512, device=device) // 200
    assert_repeats(lambda: flex(q, k, v, mask_mod=lambda b, h, i, j: doc[i] == doc[j]))
    assert replays


@both_ops
def test_what_was_refused_still_is(device, op):
    q, k, v = inputs(device, heads=4)
    warm(lambda: op(q, k, v, enable_gqa=True))
    for _ in range(WARM):
        with pytest.raises(ValueError, match="enable_gqa"):
            op(q, k, v)
        with pytest.raises(ValueError, match=r"^value must"):
            op(q, k, v[:, :, :7], enable_gqa=True)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        op(forward_ad.make_dual(q, q.clone()), k, v, enable_gqa=True)
    v.requires_grad_()
    with torch.no_grad():
        warm(lambda: op(q, k, v, enable_gqa=True))
    assert op(q, k, v, enable_gqa=True).requires_grad


def test_nested_tensors_are_still_refused():
    nested = torch.nested.nested_tensor([torch.zeros(2, n, 64) for n in (3, 4)])
    with pytest.raises(NotImplementedError, match="nested"):
        sdpa(nested, nested, nested)


@both_ops
def test_modes_and_subclasses_still_see_the_op(op):
    q, k, v = inputs("cpu")
    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func.namespace)
            return func(*args, **kwargs or {})

    class Subclass(torch.Tensor):
        pass

    warm(lambda: op(q, k, v))
    with Recorder():
        op(q, k, v)
    assert seen == ["lanewise"]
    assert type(op(q, k, v.as_subclass(Subclass))) is Subclass
    assert op(q.to("meta"), k.to("meta"), v.to("meta")).is_meta
    assert not op(q, k, v).is_inference()
    with torch.inference_mode():
        assert op(q, k, v).is_inference()


@both_ops
def test_no_tensor_and_no_endless_list_is_kept(op, monkeypatch):
    monkeypatch.setattr(replay, "_MAX_CALLS", 3)
    for length in range(1, 9):
        tensors = inputs("cpu", length)
        alive = [weakref.ref(op(*tensors)) for _ in range(WARM)] + [*map(weakref.ref, tensors)]
        del tensors
        assert 0 < len(replay._replays) <= 3
    gc.collect()
    assert not any(each() is not None for each in alive)


@both_ops
def test_threads_share_a_replay(device, op):
    q, k, v = inputs(device)
    values = [v + n for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        outs = list(pool.map(lambda each: op(q, k, each), values))
    assert torch.equal(torch.stack(outs), fresh(lambda: torch.stack([op(q, k, x) for x in values])))


def test_a_replay_is_captured_on_the_current_stream(cuda, replays):
    q, k, v = inputs(cuda, 512, 512)
    doc = torch.arange(512, device=cuda) // 200

    def call():
        return flex(q, k, v, mask_mod=lambda b, h, i, j: doc[i] == doc[j])

    warm(call)
    replays.clear()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = call()
    v.neg_()
    doc.copy_(doc.flip(0))
    graph.replay()
    assert replays
    assert torch.equal(out, fresh(call))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two GPUs")
def test_outputs_are_on_the_inputs_gpu():
    q, k, v = inputs("cuda:1")
    for current in (1, 0):
        with torch.cuda.device(current):
            assert_repeats(lambda: sdpa(q, k, v))
