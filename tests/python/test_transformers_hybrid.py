"""Small random hybrid models after `kernelize`, against their eager paths."""

import copy
import itertools

import pytest
import torch
import transformers as hf

import lanewise
from _lanewise import native

TEXT = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LINEAR = {
    **TEXT,
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
CONFIGS = {
    "qwen3_5": lambda: hf.Qwen3_5TextConfig(**LINEAR),
    "qwen3_next": lambda: hf.Qwen3NextConfig(**LINEAR, mlp_only_layers=[0, 1]),
    "mamba2": lambda: hf.Mamba2Config(
        **{"vocab_size": 96, "hidden_size": 64, "num_hidden_layers": 2, "chunk_size": 32},
        **{"num_heads": 8, "head_dim": 16, "state_size": 16, "n_groups": 2},
    ),
    "bamba": lambda: hf.BambaConfig(
        **TEXT, attn_layer_indices=[1], mamba_n_heads=8, mamba_d_state=16, mamba_chunk_size=32
    ),
    "kimi_linear": lambda: hf.KimiLinearConfig(
        **TEXT,
        **{"layer_types": LINEAR["layer_types"], "mlp_layer_types": ["dense"] * 2},
        **{"linear_head_dim": 16, "linear_num_heads": 4, "kv_lora_rank": 32},
    ),
}
IDS = torch.randint(3, 96, (2, 90), generator=torch.Generator().manual_seed(0))


@pytest.fixture(params=CONFIGS)
def models(request, device):
    """The eager model in float32, and a copy on Lanewise, which a GPU runs in bfloat16."""
    eager = hf.AutoModelForCausalLM.from_config(
        CONFIGS[request.param](), attn_implementation="eager"
    )
    eager = eager.to(device).bfloat16().float().eval()
    return eager, lanewise.kernelize(copy.deepcopy(eager).to(precision(eager)))


@pytest.fixture
def launched(monkeypatch):
    seen, launch = [], native.launch
    monkeypatch.setattr(
        native, "launch", lambda spec, *rest: (seen.append(spec), launch(spec, *rest))
    )
    return lambda *ops: any(f'"op": "{op}"' in spec for spec in seen for op in ops)


def precision(model):
    return torch.bfloat16 if model.device.type == "cuda" else torch.float32


def assert_follows(eager, ours, measure, measure_ours=None):
    """To float32's rounding, or on a GPU with at most twice the error of eager bfloat16."""
    wanted, got = measure(eager), (measure_ours or measure)(ours)
    bound = 1e-4 * wanted.norm()
    if precision(ours) != torch.float32:
        bound = 2 * (measure(copy.deepcopy(eager).bfloat16()) - wanted).norm()
    assert (got - wanted).norm() <= bound


def test_logits_and_gradients(models, launched):
    ids = IDS.to(models[0].device)
    mask = (torch.arange(90) >= torch.tensor([[0], [7]])).to(ids)

    def gradients(model):
        model.train().zero_grad()
        model(ids, labels=ids, use_cache=False).loss.backward()
        return torch.cat([p.grad.flatten().float() for p in model.parameters()])

    models[0](ids)
    assert not launched("scan", "causal_conv")
    assert_follows(*models, lambda m: m(ids, attention_mask=mask).logits[mask.bool()].float())
    assert_follows(*models, gradients)
    models[1].gradient_checkpointing_enable()
    assert_follows(*models, gradients)
    assert launched("scan_backward") and launched("causal_conv_backward")


def test_generate(models, launched):
    ids = IDS.to(models[0].device)

    def logits(model):
        """Each step is made to take the same token."""
        options = {"max_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True}
        steps = model.generate(
            ids[:, :70],
            prefix_allowed_tokens_fn=lambda row, sofar: [int(ids[row, len(sofar)])],
            **options,
        )
        return torch.stack(steps.logits).float()

    assert_follows(*models, logits)
    assert launched("scan") and launched("causal_conv")
    assert launched("state_update") == ("amba" in type(models[0]).__name__)


@pytest.mark.parametrize("marks", ["position_ids", "seq_idx cu_seq_lens_q"])
def test_a_packed_batch_gives_what_each_sequence_does_alone(models, marks):
    ids = IDS[:1].to(models[0].device)
    parts = ids.split([2, 67, 1, 20], 1)
    ends = ids.new_tensor([0, *itertools.accumulate(part.shape[1] for part in parts)]).int()
    positions = torch.cat([torch.arange(part.shape[1]) for part in parts])[None].to(ids)
    given = {
        "position_ids": {},
        "seq_idx": {"seq_idx": (positions == 0).cumsum(1).int()},
        "cu_seq_lens_q": {"cu_seq_lens_q": ends, "cu_seq_lens_k": ends},
    }
    for name in marks.split():
        options = {"position_ids": positions, "use_cache": False, **given[name]}
        with torch.no_grad():
            assert_follows(
                *models,
                lambda model: torch.cat([model(part).logits for part in parts], 1).float(),
                lambda model, options=options: model(ids, **options).logits.float(),
            )


def test_under_torch_compile():
    model = lanewise.kernelize(hf.AutoModelForCausalLM.from_config(CONFIGS["qwen3_5"]()).eval())
    graphs = []
    compiled = torch.compile(model, fullgraph=True, backend=lambda g, _: graphs.append(g.code) or g)
    with torch.no_grad():
        got = compiled(IDS, use_cache=False).logits
        torch.testing.assert_close(got, model(IDS, use_cache=False).logits)
    assert "lanewise.scan" in graphs[0] and "lanewise.causal_conv" in graphs[0]


def test_a_model_without_such_layers_is_refused():
    with pytest.raises(ValueError, match="no Gated DeltaNet, KDA, Mamba or convolution layer"):
        lanewise.kernelize(hf.AutoModelForCausalLM.from_config(hf.LlamaConfig(**TEXT)))
