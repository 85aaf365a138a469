"""attn_implementation="lanewise" against eager attention, on tiny random models."""

import inspect
import subprocess
import sys

import pytest
import torch
import transformers as hf
from transformers import masking_utils
from transformers_checks import (
    LENGTH,
    PROMPT,
    RELEASE,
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

from lanewise.integrations.transformers import mask as mask_module
from lanewise.integrations.transformers import op as op_module

__all__ = ["launches", "no_gradients"]  # Fixtures.


def stepwise(model, ids, keep, cache, step=None):
    """A prompt, two tokens at once, and then one at a time."""
    ends = [PROMPT, *range(PROMPT + 2, LENGTH + 1)]
    parts = []
    for start, end in zip([0, *ends], ends, strict=False):
        forward = step if step and end - start == 1 else model
        parts.append(states(forward, ids[:, start:end], keep[:, :end], past_key_values=cache))
    return torch.cat(parts, 1)


@pytest.mark.parametrize("side", ["left", "right", "holes"])
@pytest.mark.parametrize("name", ["llama", "mistral", "bert", "modernbert"])
def test_padding(device, name, side, launches):
    ids, keep = tokens(device), padding(device, side)
    check(name, device, lambda model: states(model, ids, keep))
    assert is_compact(launches)
    assert all(("keep" in names) == (side == "holes") for _, names in launches)


def without_window(model):
    model.config.sliding_window = 1000


def without_softcap(model):
    for layer in model.layers:
        layer.self_attn.attn_logit_softcapping = None


def without_sinks(model):
    for layer in model.layers:
        layer.self_attn.sinks.fill_(-1e4)


def without_causality(model):
    if RELEASE < (5, 17):
        pytest.skip("early releases have no config.is_causal")
    model.config.is_causal = False


@pytest.mark.parametrize(
    ("name", "remove"),
    [
        ("llama", without_causality),
        ("mistral", without_window),
        ("gemma2", without_window),
        ("gemma2", without_softcap),
        ("gpt_oss", without_sinks),
    ],
)
def test_feature_is_honoured(device, name, remove):
    ids, keep = tokens(device), padding(device)

    def unlike(model):
        remove(model)
        return states(model, ids, keep)

    check(name, device, lambda model: states(model, ids, keep), unlike=unlike)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("name", ["llama", "mistral", "gemma2", "gpt_oss"])
def test_caches(device, name, static, launches):
    ids, keep = tokens(device), padding(device)

    def run(model):
        config = model.config
        cache = hf.StaticCache(config, 300) if static else hf.DynamicCache(config=config)
        return stepwise(model, ids, keep, cache)

    check(name, device, run, unlike=lambda model: states(model, ids) * keep[..., None])
    assert is_compact(launches)
    assert len({spec for spec, _ in launches}) <= 2  # One for each kind of layer.


def emptied(device, side):
    keep = padding(device, side)
    keep[0] = 0
    return keep


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("llama", "left"),
        ("mistral", "right"),
        ("mistral", "holes"),
        ("gpt_oss", "left"),
        ("bert", "right"),
        ("modernbert", "right"),
    ],
)
@pytest.mark.parametrize("readable", [True, False])
def test_queries_that_see_no_key(device, name, side, readable, monkeypatch):
    """Nothing is readable in a compiled graph or a CUDA graph."""
    monkeypatch.setattr(mask_module, "_can_read", lambda tensor: readable)
    ids, keep = tokens(device), emptied(device, side)
    check(name, device, lambda model: model(ids, keep).last_hidden_state.float())


@pytest.mark.parametrize("compiled", [False, True])
def test_wholly_padded_encoder_row(device, compiled):
    ids, keep = tokens(device), emptied(device, "right")

    def run(model):
        if compiled and model.config._attn_implementation == "lanewise":
            torch.compiler.reset()
            model = torch.compile(model, fullgraph=True, backend="eager")
        out = model(ids, keep, decoder_input_ids=ids[:, :5], use_cache=False)
        return out.last_hidden_state.float()

    check("t5", device, run, num_hidden_layers=1)


@pytest.mark.parametrize("name", ["llama", "bert"])
def test_right_padding_needs_no_average(device, name, monkeypatch):
    averages = []
    monkeypatch.setattr(op_module, "_average_for", lambda *given: averages.append(given))
    model = build(name, device)
    model(tokens(device), padding(device, "right"))
    assert not averages
    model(tokens(device), emptied(device, "right"))
    assert averages


@pytest.mark.parametrize("causal", [False, True])
def test_cuda_graph_finds_queries_that_see_no_key(cuda, causal):
    """The graph makes its own mask, and is replayed with other padding."""
    q, k, v = torch.randn(3, 3, 2, LENGTH, 16, device=cuda).half()
    keep = padding(cuda, "right")
    sizes = {"batch_size": 3, "q_length": LENGTH, "kv_length": LENGTH, "device": cuda}
    function = getattr(masking_utils, f"{'causal' if causal else 'bidirectional'}_mask_function")

    def run():
        make = hf.AttentionMaskInterface()["lanewise"]
        mask = make(**sizes, mask_function=function, attention_mask=keep.bool(), dtype=q.dtype)
        return attend(torch.nn.Module(), q, k, v, mask)[0]

    with pytest.MonkeyPatch.context() as patch:  # Compiles the graph's kernels.
        patch.setattr(mask_module, "_can_read", lambda tensor: False)
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = run()
    keep.copy_(emptied(cuda, "left"))
    graph.replay()
    seen = keep.bool()[:, None, None].expand(-1, 1, LENGTH, -1)
    scores = (q.float() @ k.float().mT / 4).masked_fill(~(seen.tril() if causal else seen), -1e30)
    expected = (scores.softmax(-1) @ v.float()).transpose(1, 2)
    torch.testing.assert_close(out.float(), expected, atol=3e-3, rtol=0)


@pytest.mark.parametrize("name", ["llama", "mistral"])
def test_packed_positions(device, name, launches):
    ids = tokens(device)
    positions = torch.cat([torch.arange(n, device=device) for n in (9, 1, 10)])[None]

    def run(model):
        return states(model, ids, position_ids=positions, use_cache=False)

    def as_one_sequence(model):
        return states(model, ids, torch.ones_like(ids), position_ids=positions, use_cache=False)

    check(name, device, run, unlike=as_one_sequence)
    assert is_compact(launches)


def test_cross_attention(device):
    ids, keep = tokens(device, 7), padding(device, "right")
    memory = torch.randn(3, LENGTH, 64, generator=torch.Generator().manual_seed(2)).to(device)

    def run(model, keep=keep):
        encoded = memory.to(model.dtype)
        return states(model, ids, encoder_hidden_states=encoded, encoder_attention_mask=keep)

    decoder = {"is_decoder": True, "add_cross_attention": True}
    check("bert", device, run, unlike=lambda model: run(model, None), **decoder)
    check("bert", device, lambda model: run(model, None), **decoder)


def test_position_bias(device):
    ids, keep = tokens(device), padding(device, "right")

    def run(model):
        return model(ids, keep, decoder_input_ids=ids[:, :5]).last_hidden_state.float()

    def unbiased(model):
        model.encoder.block[0].layer[0].SelfAttention.relative_attention_bias.weight.zero_()
        return run(model)

    check("t5", device, run, unlike=unbiased)


@pytest.mark.parametrize(("boolean", "shape"), [(True, (3, 1)), (False, (1, 4))])
def test_own_mask(device, boolean, shape):
    ids = tokens(device)
    noise = torch.randn(*shape, LENGTH, LENGTH, generator=torch.Generator().manual_seed(3))
    noise = noise.to(device).transpose(2, 3)
    seen = (noise > 0) | torch.eye(LENGTH, dtype=torch.bool, device=device)

    def run(model):
        mask = (noise * (not boolean)).to(model.dtype)
        mask = mask.masked_fill(~seen, torch.finfo(model.dtype).min)
        if boolean and model.config._attn_implementation == "lanewise":  # Eager would add it.
            mask = seen
        return states(model, ids, attention_mask=mask)

    check("llama", device, run, unlike=lambda model: states(model, ids))


def create(function, model, ids, keep, **options):
    listed = "cache_position" in inspect.signature(function).parameters
    positions = [torch.arange(ids.shape[1], device=ids.device)] if listed else []
    return function(model.config, model.embed_tokens(ids), keep, *positions, None, **options)


def test_mask_stays_compact_through_calls_that_change_nothing(device, launches):
    ids, keep = tokens(device), padding(device)

    def run(model):
        mask = create(masking_utils.create_causal_mask, model, ids, keep)
        assert mask.to(torch.float64).dtype == torch.float64
        mask = create(masking_utils.create_causal_mask, model, ids, keep)
        return states(model, ids, keep, attention_mask=mask.contiguous().to(device, model.dtype))

    check("llama", device, run)
    assert is_compact(launches)


@pytest.mark.parametrize("how", ["and_mask_function", "or_mask_function"])
def test_unknown_mask_function_is_kept(device, how, launches):
    ids, keep = tokens(device), padding(device)

    def run(model):
        extra = {how: lambda b, h, q, kv: (q - kv) % 3 == 0}
        mask = create(masking_utils.create_causal_mask, model, ids, keep, **extra)
        return states(model, ids, keep, attention_mask=mask)

    check("llama", device, run, unlike=lambda model: states(model, ids, keep))
    assert not is_compact(launches)


def test_model_that_computes_with_its_mask(device):
    ids, keep = tokens(device), padding(device)
    check("doge", device, lambda model: states(model, ids, keep))


@pytest.mark.parametrize("side", ["left", "right", "holes"])
def test_mask_reads_as_eagers_and_keeps_changes(device, side):
    ids, keep = tokens(device), padding(device, side)

    def make(model):
        return create(masking_utils.create_sliding_window_causal_mask, model, ids, keep)

    assert torch.equal(make(build("mistral", device)), make(build("mistral", device, "eager")))

    def run(model):
        mask = make(model)
        mask[:, :, :, -1] = 0
        return states(model, ids, keep, attention_mask=mask)

    check("mistral", device, run, unlike=lambda model: states(model, ids, keep))


@pytest.mark.parametrize(
    ("causal", "window", "q_len"), [(True, None, 9), (True, 4, 1), (False, 4, 9), (False, None, 2)]
)
def test_without_a_mask(device, causal, window, q_len):
    q, k, v = (torch.randn(2, 2, n, 16).to(device, half_on_gpu(device)) for n in (q_len, 9, 9))
    module = torch.nn.Module()
    module.is_causal = causal
    out, _ = attend(module, q, k, v, None, sliding_window=window)
    behind = (torch.arange(9 - q_len, 9)[:, None] - torch.arange(9)).to(device)
    seen = (behind.abs() < (window or 9)) & ((behind >= 0) | (not causal))
    expected = (q.float() @ k.float().mT / 4).masked_fill(~seen, -torch.inf).softmax(-1) @ v.float()
    torch.testing.assert_close(out.transpose(1, 2).float(), expected, atol=3e-3, rtol=0)


@pytest.mark.parametrize("name", ["llama", "gemma2"])
def test_fullgraph_with_a_static_cache(device, name):
    ids, keep = tokens(device), padding(device)
    keep = torch.nn.functional.pad(keep, (0, 4))

    def run(model):
        cache = hf.StaticCache(model.config, LENGTH + 4)
        step = model
        if model.config._attn_implementation == "lanewise":
            torch.compiler.reset()
            step = torch.compile(model, fullgraph=True, backend="aot_eager")
        options = {"attention_mask": keep, "past_key_values": cache}
        model(ids[:, :-2], **options)
        return torch.cat([states(step, ids[:, [at]], **options) for at in (-2, -1)])

    check(name, device, run)


def generate(model, ids, keep, **options):
    """The logits of a generation with a static cache, whose tokens rounding cannot steer."""
    result = model.generate(
        ids,
        attention_mask=keep,
        max_new_tokens=6,
        cache_implementation="static",
        prefix_allowed_tokens_fn=lambda row, so_far: [len(so_far)],
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    return torch.stack(result.logits)


def check_compiled_generation(name, device, **how):
    """generate() makes each step's mask outside the graph, and passes it in."""
    config = hf.CompileConfig(fullgraph=True, **how)
    config._compile_all_devices = True
    torch.compiler.reset()

    def run(model):
        ours = model.config._attn_implementation == "lanewise"
        options = {"compile_config": config} if ours else {"disable_compile": True}
        return generate(model, tokens(device), padding(device), **options)

    check(name, device, run, auto=hf.AutoModelForCausalLM, num_hidden_layers=1)


def test_compiled_generation(device, launches):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    check_compiled_generation("llama", device, backend=backend, mode=None)
    assert len(graphs) == 1
    assert is_compact(launches)


def test_generation_with_inductor_and_cuda_graphs(cuda):
    check_compiled_generation("llama", cuda, backend="inductor", mode="reduce-overhead")


@pytest.mark.parametrize(("name", "strict"), [("mistral", False), ("bert", False), ("llama", True)])
def test_export(device, name, strict, launches, tmp_path):
    """The program takes other lengths and other padding than it was exported with."""
    ids, keep = tokens(device), emptied(device, "left")

    def run(model):
        if model.config._attn_implementation == "lanewise":
            example = {
                "input_ids": tokens(device, 12),
                "attention_mask": torch.ones_like(tokens(device, 12)),
                "use_cache": False,
            }
            free = {1: torch.export.Dim.DYNAMIC}
            shapes = {"input_ids": free, "attention_mask": free, "use_cache": None}
            with torch.set_grad_enabled(not strict):
                program = torch.export.export(
                    model, (), example, dynamic_shapes=shapes, strict=strict
                )
            torch.export.save(program, tmp_path / "model.pt2")
            model = torch.export.load(tmp_path / "model.pt2").module()
        return model(input_ids=ids, attention_mask=keep, use_cache=False).last_hidden_state.float()

    check(name, device, run, num_hidden_layers=1)
    assert is_compact(launches)


def test_export_keeps_a_change_to_the_mask(device):
    class Changing(torch.nn.Module):
        def forward(self, q, k, v):
            make = hf.AttentionMaskInterface()["lanewise"]
            mask = make(batch_size=1, q_length=5, kv_length=5, dtype=q.dtype, device=q.device)
            mask[..., -1] = 0
            return attend(self, q, k, v, mask)[0]

    q, k, v = (torch.randn(1, 2, 5, 16).to(device, half_on_gpu(device)) for _ in range(3))
    out = torch.export.export(Changing(), (q, k, v)).module()(q, k, v)
    seen = torch.ones(5, 5, dtype=torch.bool, device=device).tril()
    seen[:, -1] = True
    expected = (q.float() @ k.float().mT / 4).masked_fill(~seen, -torch.inf).softmax(-1) @ v.float()
    torch.testing.assert_close(out.transpose(1, 2).float(), expected, atol=3e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_row_of_lowest_values_is_an_average(device, dtype):
    """Eager's mask has such rows at left padding, and a NaN there would reach real tokens."""
    q, k, v = (torch.randn(1, 2, 5, 16).to(device, dtype) for _ in range(3))
    mask = torch.full((1, 1, 5, 5), torch.finfo(dtype).min, dtype=dtype, device=device)
    mask[0, 0, 1:, 3] = 0
    out, _ = attend(torch.nn.Module(), q, k, v, mask)
    torch.testing.assert_close(out[0, 0], v[0].mean(1), atol=1e-3, rtol=1e-2)
    torch.testing.assert_close(out[0, 1:], v[0, :, 3].expand(4, -1, -1))


def test_opcheck(device):
    q, k, v = (torch.randn(2, 2, n, 16).to(device, half_on_gpu(device)) for n in (3, 9, 9))
    shift, first, stop = (
        torch.tensor(values, dtype=torch.int32, device=device) for values in ([6], [0, 2], [9, 8])
    )
    arguments = (q, k, v, 0.25, None, None, None, None, shift, None, 0, first, stop)
    torch.library.opcheck(torch.ops.lanewise.transformers_attention, arguments)


def test_opcheck_of_packed_sequences(device):
    q, k, v = (torch.randn(1, 2, 9, 16).to(device, half_on_gpu(device)) for _ in range(3))
    starts = torch.tensor([0, 4, 9], dtype=torch.int32, device=device)
    arguments = (q, k, v, 0.25, None, None, None, 0, starts, starts, 5, 5, False)
    torch.library.opcheck(torch.ops.lanewise.transformers_packed_attention, arguments)


def test_autocast(device):
    ids, keep = tokens(device), padding(device)
    expected = states(build("llama", device, "eager", torch.float32), ids, keep)
    errors = []
    for attention in ("eager", "lanewise"):
        with torch.autocast(torch.device(device).type, torch.float16):
            out = states(build("llama", device, attention, torch.float32), ids, keep)
        errors.append((out - expected).abs().max())
    assert errors[1] <= 3 * errors[0]


def test_transformers_is_optional():
    script = "import sys; sys.modules['transformers'] = None; import lanewise; "
    script += "lanewise.register_transformers()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "register_transformers needs the transformers package" in result.stderr
