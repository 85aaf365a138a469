"""Training calls under PyTorch's machinery: compilers, checkpoints, graphs and autograd's rules."""

import json

import pytest
import torch
from gradient_checks import assert_near, gradients, leaves, qkv, results_and_gradients
from op_checks import half, ints
from scripts import run_script
from torch._inductor import config as inductor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import lanewise
from _lanewise import native
from lanewise._core import replay


def flex(q, k, v, table):
    def score_mod(score, b, h, q, kv):
        return score + table[h, (kv - q) // 4]

    options = {"mask_mod": lambda b, h, q, kv: kv <= q, "enable_gqa": True}
    return lanewise.flex_attention(q, k, v, score_mod, return_lse=True, **options)


def sdpa(q, k, v, dropout_p=0.25):
    return lanewise.scaled_dot_product_attention(q, k, v, None, dropout_p, enable_gqa=True)


def flash(q, k, v, **options):
    rows = (t.transpose(1, 2) for t in (q, k, v))
    return lanewise.flash_attn_func(*rows, causal=True, **options)


def varlen(q, k, v):
    starts = (torch.arange(3, dtype=torch.int32, device=q.device) * t.shape[2] for t in (q, k))
    rows = (t.transpose(1, 2).flatten(0, 1) for t in (q, k, v))
    return lanewise.flash_attn_varlen_func(*rows, *starts, q.shape[2], k.shape[2], causal=True)


def inputs_of(function, device, *lengths):
    return qkv(device, *lengths) + (leaves(device, (4, 32)) if function is flex else [])


def seeded(function, inputs):
    torch.manual_seed(0)
    return results_and_gradients(function, inputs)


@pytest.fixture
def backward_specs(monkeypatch):
    specs, launch = [], native.launch

    def spy(spec, tensors, *rest):
        if "d_q" in tensors:
            specs.append(json.loads(spec))
        launch(spec, tensors, *rest)

    monkeypatch.setattr(native, "launch", spy)
    return specs


@pytest.mark.parametrize("function", [flex, sdpa, flash, varlen])
def test_compiles_whole(function):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for lengths in ((40, 56), (24, 30)):  # The second makes the sizes symbolic.
        inputs = inputs_of(function, "cpu", *lengths)
        assert_near(seeded(compiled, inputs), seeded(function, inputs))


def test_inductor(cuda):
    def both(q, k, v, table):
        return *flex(q, k, v, table), sdpa(q, k, v)

    inputs = inputs_of(flex, cuda)
    with inductor.patch(fallback_random=True, compile_threads=1):
        assert_near(seeded(torch.compile(both, fullgraph=True), inputs), seeded(both, inputs))


def test_dynamo_knows_that_a_captured_tensor_makes_the_result_learn():
    def scaled(table):
        out, _ = flex(*fixed, table)
        return out * (2 if out.requires_grad else 1)

    *fixed, table = inputs_of(flex, "cpu")
    fixed = [t.detach() for t in fixed]
    compiled = torch.compile(scaled, fullgraph=True, backend="aot_eager")
    assert_near(seeded(compiled, [table]), seeded(scaled, [table]))


def test_the_passes_are_sound_ops():
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "lanewise":
                calls.append((op, torch.utils._pytree.tree_map_only(torch.Tensor, plain, args)))
            return op(*args, **kwargs or {})

    plain = torch.Tensor.detach
    q, k, v, table = leaves("cpu", (2, 9, 4, 59), (1, 2, 9, 59), (1, 2, 9, 61), (32, 4))
    with Recorder():
        gradients(flex(q.transpose(1, 2), k, v, table.T), [q])
    assert len(calls) == 2
    for op, args in calls:
        torch.library.opcheck(op, args, test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_drops_the_same_weights(device, reentrant):
    def found(function):
        inputs = qkv(device)
        torch.manual_seed(0)
        function(*inputs).square().sum().backward()
        return [t.grad for t in inputs]

    assert_near(found(lambda *t: checkpoint(sdpa, *t, use_reentrant=reentrant)), found(sdpa))


def test_a_compiled_checkpoint_drops_the_same_weights():
    q, k, _ = qkv("cpu")
    v = torch.eye(56, 64).repeat(2, 2, 1, 1).requires_grad_()

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(v):
        return checkpoint(sdpa, q, k, v, use_reentrant=False)

    weights = step(v)
    weights.sum().backward()
    by_key = weights.detach().unflatten(1, (2, 2)).sum((2, 3))[..., :56]
    assert_near([v.grad[..., 0]], [by_key])


@pytest.mark.parametrize("function", [flex, sdpa])
def test_autocast(device, function):
    inputs = [t.detach().float().requires_grad_() for t in inputs_of(function, device)]

    def automatic(*tensors):
        with torch.autocast(device, half(device)):
            return function(*tensors)

    got = seeded(automatic, inputs)
    wanted = seeded(lambda *t: function(*(x.to(half(device)) for x in t[:3]), *t[3:]), inputs)
    assert [t.dtype for t in got] == [t.dtype for t in wanted]
    assert_near(got, wanted)


@pytest.mark.parametrize("function", [flex, sdpa])
def test_a_cuda_graph_holds_both_passes_and_draws_anew(cuda, function):
    def step(inputs):
        results = function(*inputs)
        out = results[0] if function is flex else results
        return [out.detach(), *torch.autograd.grad(out, inputs, out.detach())]

    step(inputs_of(function, cuda))
    inputs, graph = inputs_of(function, cuda), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step(inputs)
    for seed in (1, 2):
        with torch.no_grad():
            inputs[0].normal_()
        torch.manual_seed(seed)
        graph.replay()
        torch.manual_seed(seed)
        assert_near(captured, step([t.detach().requires_grad_() for t in inputs]))


def test_deterministic_is_asked_for_in_two_ways(device, backward_specs):
    inputs = qkv(device, 300, 700)
    gradients(flash(*inputs), inputs)
    asked = [gradients(flash(*inputs, deterministic=True), inputs) for _ in range(2)]
    torch.use_deterministic_algorithms(True)
    try:
        asked.append(gradients(flash(*inputs), inputs))
    finally:
        torch.use_deterministic_algorithms(False)
    assert [spec["deterministic"] for spec in backward_specs] == [False] + [True] * 3
    torch.testing.assert_close(asked[1:], asked[:-1], rtol=0, atol=0)


@pytest.mark.parametrize("function", [flex, sdpa, varlen])
def test_a_repeated_step_is_replayed(device, function, backward_specs):
    for _ in range(3):
        seeded(function, inputs_of(function, device))
    inputs = [(t.detach() * 2).requires_grad_() for t in inputs_of(function, device)]
    replayed = seeded(function, inputs)
    assert len(backward_specs) == 2
    replay.forget()
    assert_near(replayed, seeded(function, inputs))


def test_only_what_needs_a_gradient_gets_one(backward_specs):
    q, k, v = qkv("cpu")
    learnt, fixed, gate = leaves("cpu", (4,), (4,), (56,))

    def score_mod(score, b, h, q, kv):
        return score * learnt[h] * fixed.detach()[h]

    options = {"mask_mod": lambda b, h, q, kv: gate[kv] > 0, "enable_gqa": True}
    lanewise.flex_attention(q, k, v, score_mod, **options).sum().backward()
    assert [t.grad is None for t in (learnt, fixed, gate)] == [False, True, True]
    assert backward_specs[0]["frozen"] == ["t1", "t2"]


def test_new_lengths_and_rates_compile_nothing(backward_specs):
    for length, rate in ((9, 0.1), (70, 0.6)):
        sdpa(*qkv("cpu", length, length + 1), rate).sum().backward()
    assert backward_specs[0] == backward_specs[1]


def test_a_tensor_that_changes_before_the_backward_pass_is_an_error():
    *inputs, table = inputs_of(flex, "cpu")
    table = table.detach()
    out, _ = flex(*inputs, table)
    table += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_number_keeps_its_forward_value():
    inputs, factor = qkv("cpu"), 0.5

    def attend():
        return lanewise.flex_attention(*inputs, lambda score, *_: score * factor, enable_gqa=True)

    wanted, out = gradients(attend(), inputs), attend()
    factor = 3.0
    attend()
    torch.testing.assert_close(gradients(out, inputs), wanted, rtol=0, atol=0)


def test_a_second_derivative_is_an_error():
    q, k, v = qkv("cpu")
    (first,) = torch.autograd.grad(flash(q, k, v).sum(), q, create_graph=True)
    assert torch.equal(first, torch.autograd.grad(flash(q, k, v).sum(), q)[0])
    with pytest.raises(NotImplementedError, match="second derivative"):
        (first.square().sum() + q.sum()).backward()


def test_what_has_no_derivative_says_so():
    q, k, v = qkv("cpu")
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        flash(forward_ad.make_dual(q, q), k, v)
    starts, table = ints("cpu", [0, 4]), ints("cpu", [[0]])
    paged = q[0].transpose(0, 1), k.transpose(1, 2), v.transpose(1, 2), starts, starts, 4, 4
    out = lanewise.flash_attn_varlen_func(*paged, block_table=table)
    with pytest.raises(NotImplementedError, match="block_table has no backward"):
        out.sum().backward()
    with pytest.raises(NotImplementedError, match="no dropout"):
        lanewise.flash_attn_varlen_func(*paged, 0.1, block_table=table)


def test_errors_are_in_the_callers_words():
    q, k, v = qkv("cpu")
    with pytest.raises(ValueError, match="captured tensor 'table' is too short"):
        flex(q, k, v, torch.zeros(3, 32))
    with pytest.raises(ValueError, match=r"^value must"):
        sdpa(q, k, v[:, :, 1:])


def test_training_does_not_import_dynamo(tmp_path):
    text = """if True:
        import sys, torch, lanewise
        q = torch.randn(1, 2, 8, 64, requires_grad=True)
        lanewise.flex_attention(q, q, q).sum().backward()
        print("torch._dynamo" in sys.modules)"""
    assert run_script(tmp_path, text) == "False\n"
