"""The gradients of Transformers' models, against those with eager attention."""

import importlib.util
from pathlib import Path

import pytest
import torch
import transformers as hf
from op_checks import assert_accurate, randn
from transformers_checks import (
    LENGTH,
    attend,
    build,
    half_on_gpu,
    is_compact,
    launches,
    padding,
    states,
    tokens,
)

from lanewise.integrations.transformers import mask as mask_module

__all__ = ["launches"]  # A fixture.

SIZES = (9, 1, 10)


def make(*args, **changes):
    with torch.no_grad():
        return build(*args, **changes)


def gradients(model, run):
    out = run(model)
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(2))
    (out * weights.to(out.device)).sum().backward()
    return {name: p.grad.float() for name, p in model.named_parameters() if p.grad is not None}


def check(name, device, run, *, reference=None, **changes):
    """Each parameter is held to the size of its own gradient, unless that is only rounding."""
    reference = reference or run
    expected = gradients(make(name, device, "eager", torch.float32, **changes), reference)
    found = gradients(make(name, device, **changes), run)
    rounded = expected
    if half_on_gpu(device) != torch.float32:  # The other layers round too.
        rounded = gradients(make(name, device, "eager", **changes), reference)
    assert found.keys() == expected.keys()
    largest = max(each.norm() for each in expected.values())
    for key, exact in expected.items():
        if exact.norm() > 1e-4 * largest:  # A bias on the keys has none, for one.
            limit = 1e-4 * exact.norm() + 4 * (rounded[key] - exact).norm()
            assert (found[key] - exact).norm() <= limit, key


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("llama", "left"),
        ("llama", "holes"),
        ("gemma2", "right"),  # Softcap and a window.
        ("gpt_oss", "left"),  # Sinks.
        ("bert", "right"),
    ],
)
def test_padded_rows(device, name, side, launches):
    check(name, device, lambda model: states(model, tokens(device), padding(device, side)))
    assert is_compact(launches)
    assert any("d_q" in names for _, names in launches)


def test_a_learnt_position_bias(device):
    ids, keep = tokens(device), padding(device, "right")

    def run(model):
        out = model(ids, attention_mask=keep, decoder_input_ids=ids[:, :7], use_cache=False)
        return out.last_hidden_state.float()

    check("t5", device, run, initializer_factor=0.5)


@pytest.mark.parametrize("marks", ["position_ids", "cu_seq_lens", "both"])
def test_packed_rows(device, marks, launches):
    ids = tokens(device)[:1]
    positions = torch.cat([torch.arange(size) for size in SIZES])[None].to(device)
    starts = torch.tensor([0, *SIZES], device=device).cumsum(0).int()
    given = {} if marks == "cu_seq_lens" else {"position_ids": positions}
    if marks != "position_ids":
        given |= {"cu_seq_lens_q": starts, "cu_seq_lens_k": starts}

    def apart(model):
        return torch.cat([states(model, each) for each in ids.split(SIZES, 1)], 1)

    check("llama", device, lambda m: states(m, ids, use_cache=False, **given), reference=apart)
    assert is_compact(launches)


@pytest.mark.parametrize("sinks", [None, (4,), (1, 4, LENGTH, 1)])
def test_packed_sequences_without_a_mask(device, sinks):
    given = [randn(device, 1, heads, LENGTH, 16) for heads in (4, 2, 2)]
    given += [randn(device, *sinks)] if sinks else []
    d_out = randn(device, 1, LENGTH, 4, 16)
    starts = torch.tensor([0, *SIZES], device=device).cumsum(0)
    at = torch.arange(LENGTH, device=device)
    ids, back = torch.bucketize(at, starts, right=True), at[:, None] - at
    seen = (ids[:, None] == ids) & (back >= 0) & (back < 5)

    def ours(q, k, v, s_aux=None):
        keys = {"cu_seq_lens_q": starts, "cu_seq_lens_k": starts, "softcap": 2.0, "s_aux": s_aux}
        return attend(torch.nn.Module(), q, k, v, None, is_causal=True, sliding_window=5, **keys)[0]

    def plain(q, k, v, s_aux=None):
        k, v = k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)
        scores = (2 * (q @ k.mT / 8).tanh()).masked_fill(~seen, -torch.inf)
        if s_aux is not None:
            scores = torch.cat([scores, s_aux.view(1, 4, -1, 1).expand(1, 4, LENGTH, 1)], -1)
        return (scores.softmax(-1)[..., :LENGTH] @ v).transpose(1, 2)

    def results(function, dtype):
        leaves = [each.to(dtype).detach().requires_grad_() for each in given]
        out = function(*leaves)
        q, k, v, *rest = torch.autograd.grad(out, leaves, d_out.to(dtype))
        # Four sinks alone are too few for their errors to be compared.
        return [out.detach(), k, v, torch.cat([each.flatten() for each in (q, *rest)])]

    assert_accurate(results(ours, d_out.dtype), lambda dtype: results(plain, dtype))


@pytest.mark.parametrize("mask", ["unread padding", "additive"])
def test_a_wholly_masked_row_that_the_loss_reads(mask, monkeypatch):
    """Its scores are all the lowest float, so its LSE cannot tell how many keys share it."""
    monkeypatch.setattr(mask_module, "_can_read", lambda tensor: False)
    keep = padding("cpu", "right")
    keep[0] = 0
    if mask == "additive":
        keep = ((1 - keep) * torch.finfo(torch.float32).min)[:, None, None]
    check("bert", "cpu", lambda model: model(tokens("cpu"), attention_mask=keep).last_hidden_state)


def test_a_learnt_mask(device):
    check("doge", device, lambda model: states(model, tokens(device), padding(device, "right")))


def test_dropout_has_the_gradients_of_the_weights_that_it_kept(device):
    q, k, v = (randn(device, 2, 2, 32, 32) for _ in range(3))
    d_out = randn(device, 2, 32, 2, 32)

    def ours(q, k, v):
        torch.manual_seed(1)
        return attend(torch.nn.Module(), q, k, v, None, dropout=0.25)[0]

    kept = ours(q, k, torch.eye(32).to(v).expand_as(v).contiguous()).transpose(1, 2) != 0
    assert abs(kept.float().mean() - 0.75) < 0.03

    def plain(q, k, v):
        return (((q @ k.mT * 32**-0.5).softmax(-1) * kept / 0.75) @ v).transpose(1, 2)

    def results(function, dtype):
        leaves = [each.to(dtype).detach().requires_grad_() for each in (q, k, v)]
        return torch.autograd.grad(function(*leaves), leaves, d_out.to(dtype))

    assert_accurate(results(ours, q.dtype), lambda dtype: results(plain, dtype))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_drops_the_same_weights_again(device, reentrant):
    def found(seed, checkpoints):
        model = make("llama", device, attention_dropout=0.3).train()
        if checkpoints:
            model.gradient_checkpointing_enable({"use_reentrant": reentrant})
        torch.manual_seed(seed)
        ids, keep = tokens(device), padding(device)
        every = gradients(model, lambda model: states(model, ids, keep, use_cache=False))
        return every["layers.0.self_attn.q_proj.weight"]

    expected = found(1, False)
    assert (found(1, True) - expected).norm() < 0.01 * (found(2, True) - expected).norm()


def test_a_compiled_model(device):
    ids, keep = tokens(device), padding(device)

    def run(model):
        if model.config._attn_implementation == "lanewise":
            model = torch.compile(model, fullgraph=True, backend="aot_eager")
        return states(model, ids, keep, use_cache=False)

    check("llama", device, run, num_hidden_layers=1)


def test_autocast_trains_float32_weights(device):
    def found(attention, cast):
        model = make("llama", device, attention, torch.float32, auto=hf.AutoModelForCausalLM)
        with torch.autocast(device, torch.bfloat16, enabled=cast):
            loss = model(tokens(device), labels=tokens(device)).loss
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*model.parameters()])])

    exact = found("eager", False)
    assert (found("lanewise", True) - exact).norm() <= 2 * (found("eager", True) - exact).norm()


def test_a_rate_over_one_is_refused():
    q = torch.zeros(1, 1, 2, 8)
    with pytest.raises(ValueError, match="dropout must be from 0 to 1"):
        attend(torch.nn.Module(), q, q, q, None, dropout=1.5)


def test_the_example_follows_eager_attention(capsys):
    path = Path(__file__).parents[2] / "examples/finetune_packed.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    example.SHAPE |= {"vocab_size": 256, "intermediate_size": 64, "num_hidden_layers": 1}
    example.main(["--random", "--length", "1024", "--steps", "3"])
    _, *rows, times = capsys.readouterr().out.splitlines()
    losses = torch.tensor([[float(word) for word in row.split()[1:]] for row in rows])
    assert (losses[:, 0] - losses[:, 1]).abs().max() < 0.01 * (losses[0, 1] - losses[-1, 1])
    assert "with SDPA" in times
