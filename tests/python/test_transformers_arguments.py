"""What Transformers' attention function applies, passes over and refuses."""

import numpy as np
import pytest
import torch
from transformers_checks import (
    LENGTH,
    attend,
    build,
    check,
    half_on_gpu,
    is_compact,
    launches,
    no_gradients,
    padding,
    states,
    tokens,
)

__all__ = ["launches", "no_gradients"]  # Fixtures.

LAYER = torch.nn.Module()
SIZES = (9, 1, 10)


def inputs(device, batch=2, q_len=7, kv_len=7, width=16):
    torch.manual_seed(0)
    shapes = [(batch, 4, q_len, width), *[(batch, 2, kv_len, width)] * 2]
    return [torch.randn(shape).to(device, half_on_gpu(device)) for shape in shapes]


def assert_attends(out, q, k, v, seen=None, sinks=None, scale=None, cap=None):
    k, v = (tensor.float().repeat_interleave(2, 1) for tensor in (k, v))
    scores = q.float() @ k.mT * (scale or q.shape[3] ** -0.5)
    scores = scores if cap is None else cap * torch.tanh(scores / cap)
    scores = scores if seen is None else scores.masked_fill(~seen.to(q.device), -torch.inf)
    sinks = scores.new_tensor(-1e30) if sinks is None else sinks
    weights = torch.cat([scores, sinks.expand(*q.shape[:3], 1)], 3).softmax(3)[..., :-1]
    limit = 1e-5 if q.dtype == torch.float32 else 3e-3
    torch.testing.assert_close(out.transpose(1, 2).float(), weights @ v, atol=limit, rtol=0)


@pytest.mark.parametrize("name", ["s_aux", "sinks"])
@pytest.mark.parametrize("shape", [(4,), (1, 4, 1, 1), (2, 4, 7, 1)])
def test_sinks(device, name, shape):
    q, k, v = inputs(device)
    sinks = 2 * torch.randn(shape).to(device)
    sinks.view(-1)[1] = -torch.inf
    out, _ = attend(LAYER, q, k, v, None, **{name: sinks})
    assert_attends(out, q, k, v, sinks=sinks.view(4, 1, 1) if len(shape) == 1 else sinks)


@pytest.mark.parametrize(
    ("real", "whole", "flag"), [(np.float32, np.int64, np.bool_), (torch.tensor,) * 3]
)
def test_numbers_in_any_form(device, real, whole, flag):
    q, k, v = inputs(device)
    options = {"softcap": real(2.0), "sliding_window": whole(3), "is_causal": flag(True)}
    out, _ = attend(LAYER, q, k, v, None, real(0.0), real(0.5), **options)
    assert_attends(out, q, k, v, torch.ones(7, 7).tril().triu(-2).bool(), scale=0.5, cap=2)


def test_window_of_a_numpy_integer_is_a_bound(device, launches):
    def run(model):
        vars(model.config)["sliding_window"] = np.int64(4)
        return states(model, tokens(device), use_cache=False)

    check(
        "mistral",
        device,
        run,
        unlike=lambda model: states(build("mistral", device), tokens(device)),
    )
    assert is_compact(launches)


def test_window_with_two_sides(device):
    q, k, v = inputs(device)
    out, _ = attend(LAYER, q, k, v, None, sliding_window=(3, 1))
    assert_attends(out, q, k, v, torch.ones(7, 7).tril(1).triu(-3).bool())


def test_any_head_size(device):
    q, k, v = inputs(device, width=10)
    out, _ = attend(LAYER, q, k, v, None)
    assert out.is_contiguous()
    assert_attends(out, q, k, v)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("batch", [1, 2])
def test_packed_sequences_without_a_mask(device, causal, batch):
    """An empty sequence, more keys than queries, and a query past the last sequence."""
    q, k, v = inputs(device, batch, 8 // batch, 12 // batch)
    q_starts, kv_starts = [0, 3, 3, 7], [0, 6, 7, 11]
    sinks = torch.randn(batch, 4, 8 // batch, 1).to(device)
    out, _ = attend(
        LAYER,
        q,
        k,
        v,
        None,
        is_causal=causal,
        sinks=sinks,
        cu_seq_lens_q=torch.tensor(q_starts, device=device),
        cu_seq_lens_k=torch.tensor(kv_starts, device=device),
        max_length_q=np.int32(4),
        max_length_k=torch.tensor(6),
    )
    seen = torch.zeros(8, 12, dtype=torch.bool)
    seen[0:3, 0:6] = torch.ones(3, 6).tril(3 if causal else 6)
    seen[3:7, 7:11] = torch.ones(4, 4).tril(0 if causal else 4)
    q, k, v, sinks = (torch.cat(list(tensor), 1)[None] for tensor in (q, k, v, sinks))
    assert_attends(out.flatten(0, 1)[None], q, k, v, seen, sinks)


@pytest.mark.parametrize(
    ("name", "use_cache"), [("llama", False), ("mistral", True), ("bert", False)]
)
def test_packed_sequences_in_a_model(device, name, use_cache, launches):
    """As DataCollatorWithFlattening gives them. With a cache, eager attention would mix them."""
    ids = tokens(device)[:1]
    starts = torch.tensor([0, *SIZES], device=device).cumsum(0).int()
    positions = torch.cat([torch.arange(size, device=device) for size in SIZES])[None]
    whole = {"position_ids": positions, "use_cache": use_cache}
    cuts = {
        "cu_seq_lens_q": starts,
        "cu_seq_lens_k": starts,
        "max_length_q": 10,
        "max_length_k": 10,
    }

    def run(model):
        if model.config._attn_implementation == "lanewise":
            return states(model, ids, **whole, **cuts)
        return torch.cat([states(model, part) for part in ids.split(SIZES, 1)], 1)

    check(name, device, run, unlike=lambda model: states(model, ids, torch.ones_like(ids), **whole))
    assert is_compact(launches)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("starts", [[0, 4, 8], [0, 5, 3, 7], [1, 7]])
def test_starts_outside_the_tokens(device, starts, masked):
    q, k, v = inputs(device, batch=1)
    mask = q.new_zeros(1, 1, 7, 7) if masked else None
    wrong = torch.tensor(starts, device=device)
    options = {"cu_seq_lens_q": wrong.clamp(max=7).sort()[0] * (wrong != 1), "cu_seq_lens_k": wrong}
    if device == "cpu":
        with pytest.raises(ValueError, match="cu_seq_lens_k must rise from 0 to at most the 7"):
            attend(LAYER, q, k, v, mask, **options)
    else:
        assert attend(LAYER, q, k, v, mask, **options)[0].isnan().all()


def test_inputs_for_other_parts_pass(device):
    ids = tokens(device)
    names = "token_type_ids labels seq_idx num_items_in_batch image_sizes special_tokens_mask"
    others = {**dict.fromkeys(names.split(), ids), "a_setting": 3, "an_absent_bias": None}
    check("llama", device, lambda model: states(model, ids, **others))


STARTS = torch.tensor([0, LENGTH, 2 * LENGTH, 3 * LENGTH])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_attentions": True}, "output_attentions"),
        ({"head_mask": torch.ones(2, 4)}, "head_mask"),
        ({"indices": torch.ones(2, LENGTH, 2).int()}, "indices"),
        ({"new_bias": torch.ones(4)}, "the argument new_bias, which LlamaAttention passes"),
        ({"new_biases": [(torch.ones(4),)]}, "the argument new_biases"),
        ({"cu_seq_lens_q": STARTS}, "need cu_seq_lens_k"),
        ({"cu_seq_lens_q": STARTS.float(), "cu_seq_lens_k": STARTS}, "need cu_seq_lens_q"),
        ({"cu_seq_lens_q": STARTS[:2], "cu_seq_lens_k": STARTS}, r"shapes are \[2\] and \[4\]"),
        (
            {"cu_seq_lens_q": STARTS, "cu_seq_lens_k": STARTS, "attention_mask": padding("cpu")},
            "attention_mask that has padding",
        ),
        ({"attention_mask": torch.zeros(3, 1, LENGTH, 5)}, "must have 4 axes and broadcast"),
        ({"attention_mask": torch.ones(3, 1, LENGTH, LENGTH).long()}, "cannot be torch.int64"),
        ({"sinks": torch.ones(3)}, "sinks has 3 values for 4 heads"),
        ({"sinks": torch.ones(3, 4, LENGTH, 2)}, "sinks must have 4 axes and broadcast"),
        ({"sinks": torch.ones(4), "s_aux": torch.ones(4)}, "give one of them"),
    ],
)
def test_refused_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        build("llama", "cpu")(tokens("cpu"), **options)


def test_number_that_only_the_eager_function_knows(monkeypatch):
    def eager(module, query, key, value, attention_mask, temperature=1.0, **others):
        raise AssertionError("only its signature is of use")

    class Layer(torch.nn.Module):
        pass

    monkeypatch.setitem(globals(), "eager_attention_forward", eager)
    with pytest.raises(ValueError, match="the argument temperature"):
        attend(Layer(), *inputs("cpu"), None, temperature=2.0)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda q, k, v: (q, k, v), {"scaling": float("inf")}, "^scaling must be finite"),
        (lambda q, k, v: (q, k, v), {"softcap": torch.ones(2)}, "^softcap must be a number"),
        (lambda q, k, v: (q, k, v), {"sliding_window": 2.5}, "^sliding_window must be an integer"),
        (lambda q, k, v: (q, k, v), {"sliding_window": 0}, "^sliding_window must be at least 1"),
        (lambda q, k, v: (q[0], k, v), {}, "^query, key and value must have 4 axes"),
        (lambda q, k, v: (q, k.half(), v), {}, "^key must"),
        (lambda q, k, v: (q, k, v[:, :, :5]), {}, "^value must have key's length"),
        (lambda q, k, v: (q, k, v.repeat(1, 1, 1, 33)), {}, "^the head size of value must"),
    ],
)
def test_errors_name_the_argument(change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attend(LAYER, *change(*inputs("cpu")), None, **options)
