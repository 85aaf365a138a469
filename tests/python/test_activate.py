"""PyTorch's own attention functions, moved onto Lanewise and back."""

import json
import math
from types import SimpleNamespace

import pytest
import torch
from op_checks import assert_accurate, flash_formula, ints, randn
from scripts import run_script
from torch.nn import attention
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention as sdpa

import lanewise
from _lanewise import native

aten = torch.ops.aten


@pytest.fixture
def launched(monkeypatch):
    """The op of every launch."""
    ops, launch = [], native.launch

    def record(spec, tensors, scalars):
        ops.append(json.loads(spec)["op"])
        launch(spec, tensors, scalars)

    monkeypatch.setattr(native, "launch", record)
    return ops


@pytest.fixture
def active(launched):
    with lanewise.activate():
        yield launched


def results(function, inputs, dtype):
    leaves = [each.to(dtype).detach().requires_grad_() for each in inputs]
    out = function(*leaves)
    d_out = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(inputs[0])
    return [out.detach(), *torch.autograd.grad(out, leaves, d_out.to(dtype))]


def check(function, formula, inputs, launched):
    launched.clear()
    found = results(function, inputs, inputs[0].dtype)
    assert launched == ["attention", "attention_backward"]
    assert_accurate(found, lambda dtype: results(formula, inputs, dtype))


def plain(q, k, v, is_causal=False, scale=None, factors=1):
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ k.mT * (scale or q.shape[3] ** -0.5)
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -math.inf)
    return (scores.softmax(-1) * factors).to(v.dtype) @ v


def heads_first(device, q_len=80, kv_len=80, kv_heads=4, dim=64):
    shapes = (q_len, 4), (kv_len, kv_heads), (kv_len, kv_heads)
    return [randn(device, 2, *shape, dim).transpose(1, 2) for shape in shapes]


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ({}, {"is_causal": True}),
        ({"kv_len": 45, "kv_heads": 2}, {"scale": 0.2}),
        ({"dim": 60}, {}),
    ],
)
def test_a_plain_call_launches_our_kernels(device, active, sizes, options):
    inputs = heads_first(device, **sizes)
    grouped = {"enable_gqa": "kv_heads" in sizes, **options}
    check(lambda *t: sdpa(*t, **grouped), lambda *t: plain(*t, **options), inputs, active)


def test_the_cpus_causal_mask_is_at_the_top_left(active):
    inputs, causal = heads_first("cpu", kv_len=45), {"is_causal": True}
    check(lambda *t: sdpa(*t, **causal), lambda *t: plain(*t, **causal), inputs, active)


def test_the_flash_ops_mask_is_at_the_bottom_right(device, active):
    def formula(*inputs):
        rows = zip(*(each.transpose(1, 2) for each in inputs), strict=True)
        outs = [flash_formula(*row, inputs[0].dtype, causal=True)[0] for row in rows]
        return torch.stack(outs).transpose(1, 2)

    def flash(*inputs):
        return aten._scaled_dot_product_flash_attention(*inputs, is_causal=True)[0]

    def tokens_first(*inputs):
        swapped = (each.transpose(1, 2) for each in inputs)
        out = aten._flash_attention_forward(*swapped, None, None, 45, 80, 0.0, True, False)[0]
        return out.transpose(1, 2)

    for function in (flash, tokens_first):
        check(function, formula, heads_first(device, q_len=45), active)


@pytest.mark.parametrize("window", [(-1, 0), (7, 3)])
def test_varlen_attn(device, active, window):
    sizes, starts = (70, 1, 33), ints(device, [0, 70, 71, 104])

    def formula(*inputs):
        rows = zip(*(each.split(sizes) for each in inputs), strict=True)
        dtype = inputs[0].dtype
        return torch.cat([flash_formula(*row, dtype, window_size=window)[0] for row in rows])

    def function(*inputs):
        return varlen_attn(*inputs, starts, starts, 70, 70, window_size=window)

    check(function, formula, randn(device, 104, 3, 4, 64).unbind(1), active)


def test_the_backward_pass_drops_what_the_forward_did(device, active):
    def dropping(*inputs):
        torch.manual_seed(3)
        if device == "cuda":
            return sdpa(*inputs, dropout_p=0.25)
        return aten._scaled_dot_product_flash_attention(*inputs, 0.25)[0]

    q, k, v = heads_first(device, kv_len=64)
    kept = dropping(q, k, torch.eye(64).to(v).expand_as(v).contiguous()) != 0
    assert abs(kept.float().mean() - 0.75) < 0.01
    check(dropping, lambda *t: plain(*t, factors=kept.double() / 0.75), (q, k, v), active)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (2, 0, 1, 3)])
def test_results_are_laid_out_as_the_meta_functions_say(device, active, order):
    def every(q):
        def sdpa_ops():
            out, lse, *_, seed, offset, mask = aten._scaled_dot_product_flash_attention(q, q, q)
            saved = q, q, q, out, lse, None, None, 9, 9, 0.0, False, seed, offset
            gradients = aten._scaled_dot_product_flash_attention_backward(out, *saved)
            return out, lse, seed, offset, mask, *gradients

        def flash_ops(q, starts):
            sizes = starts, starts, 9, 9, 0.0, False
            out, lse, *state, _ = found = aten._flash_attention_forward(q, q, q, *sizes, False)
            return *found, *aten._flash_attention_backward(out, q, q, q, out, lse, *sizes, *state)

        def cpu_ops():
            found = aten._scaled_dot_product_flash_attention_for_cpu(q, q, q)
            backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
            return *found, *backward(found[0], q, q, q, *found, 0.0, False)

        packed = flash_ops(q[0].transpose(0, 1), ints(q.device, [0, 9]))
        found = [*sdpa_ops(), *flash_ops(q.transpose(1, 2), None), *packed]
        found += cpu_ops() if device == "cpu" else []
        return [(each.shape, each.stride(), each.dtype) for each in found]

    q = torch.empty_permuted((2, 4, 9, 64), order, dtype=torch.float16, device=device).normal_()
    assert every(q) == every(q.to("meta"))
    assert len(active) >= 6


def test_compiled(device, active):
    def layer(q, k, v):
        return sdpa(q, k, v, is_causal=True)

    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    with torch.compiler.config.patch(force_disable_caches=True):
        check(compiled, lambda *t: plain(*t, is_causal=True), heads_first(device), active)


def test_a_graph_draws_new_dropout_at_each_replay(cuda, active):
    inputs, graph = heads_first(cuda), torch.cuda.CUDAGraph()
    sdpa(*inputs, dropout_p=0.25)
    with torch.cuda.graph(graph):
        out = sdpa(*inputs, dropout_p=0.25)
    graph.replay()
    first = out.clone()
    graph.replay()
    assert active == ["attention"] * 2
    assert first.isfinite().all()
    assert not torch.equal(first, out)


def test_what_flash_does_not_take_stays_with_pytorch(device, launched):
    inputs, seen = heads_first(device), torch.rand(80, 80, device=device) < 0.9

    def calls():
        with torch.no_grad():
            masked = sdpa(*inputs, attn_mask=seen)
        return [masked, *results(sdpa, inputs, torch.float64)]

    expected = calls()
    with lanewise.activate():
        torch.testing.assert_close(calls(), expected)
    assert not launched


def test_slopes_stay_with_pytorch(cuda, launched):
    q, slopes = randn(cuda, 2, 80, 4, 64), torch.rand(4, device=cuda)

    def call():
        sizes = None, None, 80, 80, 0.0, False, False
        return aten._flash_attention_forward(q, q, q, *sizes, seqused_k=None, alibi_slopes=slopes)

    try:
        expected = call()[0]
    except RuntimeError as refusal:  # Not every build of PyTorch has ALiBi.
        with lanewise.activate(), pytest.raises(RuntimeError) as ours:
            call()
        assert str(ours.value).splitlines()[0] == str(refusal).splitlines()[0]
    else:
        with lanewise.activate():
            assert torch.equal(call()[0], expected)
    assert not launched


def test_a_debug_mask_of_dropout_is_refused(device, active):
    with pytest.raises(ValueError, match="dropout cannot go with return_debug_mask"):
        aten._scaled_dot_product_flash_attention(*heads_first(device), 0.5, False, True)


@pytest.mark.parametrize("undo", ["remove", "registry"])
def test_undoing_restores_everything(device, launched, undo):
    inputs = heads_first(device)

    def state():
        out = sdpa(*inputs)
        order = torch._C._get_sdp_priority_order()
        return attention.current_flash_attention_impl(), order, out.tolist()

    before = state()
    activation = lanewise.activate()
    with lanewise.activate():
        assert attention.current_flash_attention_impl() == "Lanewise"
    assert state()[1][0] == int(attention.SDPBackend.FLASH_ATTENTION)
    assert launched == ["attention"]
    if undo == "registry":
        attention.restore_flash_attention_impl()
    activation.remove()
    activation.remove()
    assert state() == before
    assert launched == ["attention"]


def test_the_implementation_before_comes_back(monkeypatch):
    monkeypatch.setattr(attention._registry, "_FLASH_ATTENTION_IMPLS", {})
    handle = SimpleNamespace(remove=lambda: None)
    attention.register_flash_attention_impl("other", register_fn=lambda: handle)
    attention.activate_flash_attention_impl("other")
    lanewise.activate().remove()
    assert attention.current_flash_attention_impl() == "other"
    attention.restore_flash_attention_impl()


def test_activating_before_a_process_first_chooses(cuda, tmp_path):
    """That choice is when PyTorch puts cuDNN first."""
    script = """
import lanewise, torch
q = torch.randn(2, 4, 80, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
with lanewise.activate():
    print(torch.nn.functional.scaled_dot_product_attention(q, q, q).grad_fn.name())
print(torch.nn.functional.scaled_dot_product_attention(q, q, q).grad_fn.name())
"""
    q = randn(cuda, 2, 4, 80, 64).requires_grad_()
    during, after = run_script(tmp_path, script).split()
    assert "FlashAttention" in during
    assert after == sdpa(q, q, q).grad_fn.name()


def test_diffusers(device, active):
    module = pytest.importorskip("diffusers.models.attention_processor")
    x = randn(device, 2, 80, 128)
    layer = module.Attention(128, heads=2, dim_head=64).to(x)

    def call(processor, x):
        layer.set_processor(processor)
        weights = {name: p.to(x.dtype) for name, p in layer.state_dict().items()}
        return torch.func.functional_call(layer, weights, (x,))

    inputs, default = [x], layer.processor
    check(lambda x: call(default, x), lambda x: call(module.AttnProcessor(), x), inputs, active)
