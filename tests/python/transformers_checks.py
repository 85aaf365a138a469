"""Tiny random Transformers models, and their comparison with eager attention."""

import copy

import pytest
import torch
import transformers as hf

import lanewise
from _lanewise import native

lanewise.register_transformers()

RELEASE = tuple(int(part) for part in hf.__version__.split(".")[:2])
attend = hf.AttentionInterface()["lanewise"]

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
    """`name` is a key of CONFIGS, or a pair like its values."""
    kind, settings = CONFIGS[name] if isinstance(name, str) else name
    if name == "modernbert" and not hf.ModernBertModel._can_set_attn_implementation():
        pytest.skip("in this release ModernBERT does not use AttentionInterface")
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


@pytest.fixture
def launches(monkeypatch):
    """The spec and the tensors of every launch."""
    seen, launch = [], native.launch

    def record(spec, tensors, scalars):
        seen.append((spec, {name for name, tensor in tensors.items() if tensor is not None}))
        launch(spec, tensors, scalars)

    monkeypatch.setattr(native, "launch", record)
    return seen


def is_compact(launches):
    return launches and not any(names & {"seen", "added"} for _, names in launches)
