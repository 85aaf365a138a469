"""Models that bend Transformers' conventions for attention, against their eager selves."""

import warnings

import pytest
import torch
import transformers as hf
from transformers_checks import (
    DECODER,
    RELEASE,
    SIZES,
    check,
    launches,
    no_gradients,
    padding,
    states,
    tokens,
)

__all__ = ["launches", "no_gradients"]  # Fixtures.

VISION = {"hidden_size": 64, "num_hidden_layers": 1, "image_size": 16, "patch_size": 4}
GPT = {"vocab_size": 50, "n_embd": 64, "n_layer": 2, "n_head": 4, "initializer_range": 0.15}


def noise(model, *shape):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(4))
    return values.to(model.device, model.dtype)


def test_layer_marked_causal_that_gets_no_mask(device, launches):
    text = {**SIZES, "max_position_embeddings": 32}
    settings = {**SIZES, "text_config": text, "vision_config": {**VISION, "num_hidden_layers": 2}}

    def run(model):
        out = model(tokens(device), pixel_values=noise(model, 3, 3, 16, 16))
        return torch.cat([out.text_features, out.image_features], 1).float()

    check((hf.BridgeTowerConfig, settings), device, run)
    assert launches


def test_decoder_made_bidirectional(device):
    check("llama", device, lambda model: states(model, tokens(device)), is_causal=False)


@pytest.mark.parametrize("observed", [False, True])
def test_encoder_that_shortens_its_input(device, observed, launches):
    """Informer's layers halve the length, and so can take no mask."""
    if observed and RELEASE < (5, 17):
        pytest.skip("in early releases eager attention fails on this too")
    settings = {"prediction_length": 4, "context_length": 8, "lags_sequence": [1], "d_model": 32}

    def run(model):
        torch.manual_seed(0)  # Its attention samples keys.
        keep = torch.ones(2, 8, device=device) if observed else None
        embeds = noise(model, 2, 8, model.config.feature_size)
        memory = model.encoder(inputs_embeds=embeds, attention_mask=keep).last_hidden_state
        out = model.decoder(inputs_embeds=embeds[:, :4], encoder_hidden_states=memory)
        return out.last_hidden_state.float()

    check((hf.InformerConfig, settings), device, run)
    assert launches


@pytest.mark.parametrize(
    "scaling", [{"scale_attn_by_inverse_layer_idx": True}, {"scale_attn_weights": False}]
)
def test_gpt2_scales(device, scaling):
    ids, keep = tokens(device), padding(device)
    check((hf.GPT2Config, GPT), device, lambda model: states(model, ids, keep), **scaling)


def test_decision_transformer_is_causal(device):
    settings = {"state_dim": 4, "act_dim": 2, "hidden_size": 64, "n_layer": 1, "n_head": 4}

    def run(model):
        out = model(
            states=noise(model, 2, 5, 4),
            actions=noise(model, 2, 5, 2),
            returns_to_go=noise(model, 2, 5, 1),
            timesteps=torch.arange(5, device=device).expand(2, -1),
            attention_mask=torch.ones(2, 5, dtype=torch.long, device=device),
        )
        return out.last_hidden_state.float()

    check((hf.DecisionTransformerConfig, settings), device, run, initializer_range=0.15)


@pytest.mark.skipif(not hasattr(hf, "Inkling2TextConfig"), reason="this release has no Inkling 2")
def test_sink_for_each_token(launches):
    device = "cpu"  # Its residuals attend in float32.
    ids, keep = tokens(device), padding(device)
    check((hf.Inkling2TextConfig, DECODER), device, lambda model: states(model, ids, keep))
    assert any("lse" in names for _, names in launches)


OWN_TABLES = {
    "GPTJ": {**GPT, "rotary_dim": 8},
    "GPTNeo": {
        "vocab_size": 50,
        "hidden_size": 64,
        "num_layers": 2,
        "num_heads": 4,
        "window_size": 6,
        "attention_types": [[["global", "local"], 1]],
    },
    "Falcon": SIZES,
}


@pytest.mark.parametrize("name", OWN_TABLES)
def test_model_that_picks_its_own_attention(device, name, launches):
    """Later releases have moved these to AttentionInterface."""
    kind = getattr(hf, f"{name}Config"), OWN_TABLES[name]
    ids, keep = tokens(device), padding(device)
    if getattr(hf, f"{name}Model")._can_set_attn_implementation():
        check(kind, device, lambda model: states(model, ids, keep))
        assert launches
    else:
        with pytest.raises(ValueError, match=f"run {name}Model: .* not use AttentionInterface"):
            hf.AutoModel.from_config(kind[0](**kind[1]), attn_implementation="lanewise")


def test_git_runs_its_vision_tower_on_lanewise(device, launches):
    vision = {**VISION, "intermediate_size": 32, "num_attention_heads": 4}

    def run(model):
        pixels = noise(model, 3, 3, 16, 16)
        out = model(tokens(device), padding(device, "right"), pixel_values=pixels)
        return out.last_hidden_state.float()

    with pytest.warns(UserWarning, match="GitSelfAttention does not use AttentionInterface"):
        check((hf.GitConfig, {**SIZES, "vision_config": vision}), device, run)
    assert launches


def test_sam_runs_its_mask_decoder_on_lanewise(device, launches):
    vision = {**VISION, "num_attention_heads": 4, "output_channels": 32, "num_pos_feats": 16}
    settings = {
        "vision_config": {**vision, "mlp_dim": 32, "window_size": 2, "initializer_range": 0.15},
        "prompt_encoder_config": {"hidden_size": 32, "image_size": 16, "patch_size": 4},
        "mask_decoder_config": {"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2},
        "initializer_range": 0.15,
    }

    def run(model):
        points = noise(model, 1, 1, 2, 2).abs()
        return model(noise(model, 1, 3, 16, 16), input_points=points).pred_masks.float()

    with pytest.warns(UserWarning, match="SamVisionAttention does not use AttentionInterface"):
        check((hf.SamConfig, settings), device, run)
    assert launches


def test_a_model_with_its_own_attention_warns():
    load = hf.AutoModel.from_config
    rwkv = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(lanewise|Lanewise)")
        load(hf.LlamaConfig(**DECODER), attn_implementation="lanewise")
        load(hf.RwkvConfig(**rwkv), attn_implementation="eager")
    with pytest.warns(UserWarning, match="RwkvModel.*ignores"):
        load(hf.RwkvConfig(**rwkv), attn_implementation="lanewise")
