"""attn_implementation="lanewise" against eager attention, on tiny random models."""

import copy
import subprocess
import sys

import pytest
import torch
import transformers as hf
from transformers import masking_utils

import lanewise
from lanewise import _core

lanewise.register_transformers()

LENGTH, PROMPT, WINDOW = 20, 14, 6
SIZES = {
    "vocab_size": 50,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.15,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
DECODER = {**SIZES, "num_key_value_heads": 2, "head_dim": 16}
CONFIGS = {
    "llama": (hf.LlamaConfig, DECODER),
    "mistral": (hf.MistralConfig, {**DECODER, "sliding_window": WINDOW}),
    "gemma2": (
        hf.Gemma2Config,
        {
            **DECODER,
            "sliding_window": WINDOW,
            "attn_logit_softcapping": 1.0,
            "query_pre_attn_scalar": 16,
        },
    ),
    # Every token takes both experts, so that rounding cannot change the routing.
    "gpt_oss": (
        hf.GptOssConfig,
        {
            **DECODER,
            "sliding_window": WINDOW,
            "num_local_experts": 2,
            "num_experts_per_tok": 2,
            "experts_implementation": "eager",
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
        },
    ),
    "bert": (hf.BertConfig, SIZES),
    "modernbert": (
        hf.ModernBertConfig,
        {**SIZES, "local_attention": WINDOW, "cls_token_id": 1, "sep_token_id": 2},
    ),
    "t5": (hf.T5Config, {**SIZES, "d_kv": 16, "d_ff": 32, "num_decoder_layers": 1}),
    "doge": (hf.DogeConfig, DECODER),  # It computes with its mask before attention.
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def half_on_gpu(device):
    return torch.float32 if str(device) == "cpu" else torch.float16


def build(name, device, attention="lanewise", dtype=None, auto=hf.AutoModel, **changes):
    kind, settings = CONFIGS[name]
    config = kind(**copy.deepcopy({**settings, **changes}))
    torch.manual_seed(0)
    model = auto.from_config(config, attn_implementation=attention)
    for key, weight in model.named_parameters():
        if key.endswith(("sinks", "relative_attention_bias.weight")):
            weight.normal_(std=2)
    return model.eval().to(device, dtype or half_on_gpu(device))


def check(name, device, run, *, unlike=None, **changes):
    """Compares `run(model)` with eager attention's, and shows that `unlike(model)` would fail."""
    exact = build(name, device, "eager", torch.float32, **changes)
    expected = run(exact)
    limit = 2e-5 * expected.abs().max()
    if half_on_gpu(device) != torch.float32:  # The other layers round too.
        limit += 3 * (run(build(name, device, "eager", **changes)) - expected).abs().max()
    assert (run(build(name, device, **changes)) - expected).abs().max() <= limit
    if unlike:
        assert (unlike(exact) - expected).abs().max() > 3 * limit


def tokens(device, length=LENGTH):
    return torch.randint(1, 50, (3, length), generator=torch.Generator().manual_seed(1)).to(device)


def padding(device, side="left", length=LENGTH):
    keep = torch.ones(3, length, dtype=torch.long, device=device)
    spans = {
        "left": (slice(0, 3), slice(0, 11)),
        "right": (slice(-3, None), slice(-11, None)),
        "holes": (slice(2, 5), slice(0, None, 3)),
    }
    keep[1, spans[side][0]] = keep[2, spans[side][1]] = 0
    return keep


def states(model, ids, keep=None, **options):
    """The outputs at real tokens. Those at padding mean nothing, but a NaN there would spread."""
    out = model(ids, **{"attention_mask": keep, **options}).last_hidden_state.float()
    return out if keep is None else out * keep[:, -ids.shape[1] :, None]


def stepwise(model, ids, keep, cache, step=None):
    """A prompt, two tokens at once, and then one at a time."""
    ends = [PROMPT, *range(PROMPT + 2, LENGTH + 1)]
    parts = []
    for start, end in zip([0, *ends], ends, strict=False):
        forward = step if step and end - start == 1 else model
        parts.append(states(forward, ids[:, start:end], keep[:, :end], past_key_values=cache))
    return torch.cat(parts, 1)


@pytest.fixture
def launches(monkeypatch):
    """The spec and the tensors of every launch."""
    seen, launch = [], _core.launch

    def record(spec, tensors, scalars):
        seen.append((spec, {name for name, tensor in tensors.items() if tensor is not None}))
        launch(spec, tensors, scalars)

    monkeypatch.setattr(_core, "launch", record)
    return seen


def is_compact(launches):
    return launches and not any(names & {"seen", "added"} for _, names in launches)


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


@pytest.mark.parametrize("how", ["and_mask_function", "or_mask_function"])
def test_unknown_mask_function_is_kept(device, how, launches):
    ids, keep = tokens(device), padding(device)

    def run(model):
        extra = {how: lambda b, h, q, kv: (q - kv) % 3 == 0}
        embeds = model.embed_tokens(ids)
        mask = masking_utils.create_causal_mask(model.config, embeds, keep, None, **extra)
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
        embeds = model.embed_tokens(ids)
        return masking_utils.create_sliding_window_causal_mask(model.config, embeds, keep, None)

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
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 2, n, 16).to(device, half_on_gpu(device)) for n in (q_len, 9, 9))
    module = torch.nn.Module()
    module.is_causal = causal
    out, _ = hf.AttentionInterface()["lanewise"](module, q, k, v, None, sliding_window=window)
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


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_row_of_lowest_values_stays_finite(device, dtype):
    """Eager's mask has such rows at left padding, and a NaN there would reach real tokens."""
    q, k, v = (torch.randn(1, 2, 5, 16).to(device, dtype) for _ in range(3))
    mask = torch.full((1, 1, 5, 5), torch.finfo(dtype).min, dtype=dtype, device=device)
    mask[0, 0, 1:, 3] = 0
    out, _ = hf.AttentionInterface()["lanewise"](torch.nn.Module(), q, k, v, mask)
    assert out.isfinite().all()
    torch.testing.assert_close(out[0, 1:], v[0, :, 3].expand(4, -1, -1))


def test_opcheck(device):
    q, k, v = (torch.randn(2, 2, n, 16).to(device, half_on_gpu(device)) for n in (3, 9, 9))
    shift, first, stop = (
        torch.tensor(values, dtype=torch.int32, device=device) for values in ([6], [0, 2], [9, 8])
    )
    arguments = (q, k, v, 0.25, None, None, None, None, shift, None, 0, first, stop)
    torch.library.opcheck(torch.ops.lanewise.transformers_attention, arguments)


def test_autocast(device):
    ids, keep = tokens(device), padding(device)
    expected = states(build("llama", device, "eager", torch.float32), ids, keep)
    errors = []
    for attention in ("eager", "lanewise"):
        with torch.autocast(torch.device(device).type, torch.float16):
            out = states(build("llama", device, attention, torch.float32), ids, keep)
        errors.append((out - expected).abs().max())
    assert errors[1] <= 3 * errors[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_attentions": True}, "output_attentions"),
        ({"head_mask": torch.ones(2, 4)}, "head_mask"),
        ({"cu_seq_lens_q": torch.tensor([0, LENGTH])}, "cu_seq_lens_q"),
        ({"attention_mask": torch.zeros(3, 1, LENGTH, 5)}, "must have 4 axes and broadcast"),
        ({"attention_mask": torch.ones(3, 1, LENGTH, LENGTH).long()}, "cannot be torch.int64"),
    ],
)
def test_refused_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        build("llama", "cpu")(tokens("cpu"), **options)


def test_dropout_and_gradients_are_refused():
    model = build("llama", "cpu", attention_dropout=0.1)
    with pytest.raises(ValueError, match="dropout"):
        model.train()(tokens("cpu"))
    with torch.enable_grad(), pytest.raises(RuntimeError, match="gradient"):
        model.eval()(tokens("cpu"))


def test_transformers_is_optional():
    script = "import sys; sys.modules['transformers'] = None; import lanewise; "
    script += "lanewise.register_transformers()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "register_transformers needs the transformers package" in result.stderr


def test_a_model_with_its_own_attention_warns(recwarn):
    load = hf.AutoModel.from_config
    load(hf.LlamaConfig(**DECODER), attn_implementation="lanewise")
    bloom = {"vocab_size": 50, "hidden_size": 16, "n_layer": 1, "n_head": 2}
    load(hf.BloomConfig(**bloom), attn_implementation="eager")
    assert not [warning for warning in recwarn if "lanewise" in str(warning.message)]
    with pytest.warns(UserWarning, match="BloomModel.*ignores"):
        load(hf.BloomConfig(**bloom), attn_implementation="lanewise")
