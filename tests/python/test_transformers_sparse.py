"""Models whose indexer lists each query's keys, and one whose head dim is 512."""

import pytest
import torch
import transformers as hf
from transformers_checks import (
    DECODER,
    LENGTH,
    PROMPT,
    SIZES,
    build,
    check,
    launches,
    no_gradients,
    padding,
    states,
    tokens,
)

__all__ = ["launches", "no_gradients"]  # Fixtures.

LATENT = {
    **SIZES,
    "num_key_value_heads": 4,
    "q_lora_rank": 32,
    "kv_lora_rank": 16,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 8,
    "v_head_dim": 16,
    "index_topk": 5,
    "index_head_dim": 16,
    "index_n_heads": 8,
    "mlp_layer_types": ["dense"] * 2,
}
BLOCKS = {
    **DECODER,
    "rotary_dim": 8,
    "dense_intermediate_size": 32,
    "index_block_size": 4,
    "index_topk_blocks": 2,
    "index_head_dim": 16,
    "index_n_heads": 2,
    "mlp_layer_types": ["dense"] * 2,
    "layer_types": ["minimax_m3_sparse"] * 2,
}
MODELS = {
    "deepseek_v32": (hf.DeepseekV32Config, LATENT),
    "glm_moe_dsa": (hf.GlmMoeDsaConfig, LATENT),
    "minimax_m3": (hf.MiniMaxM3VLTextConfig, BLOCKS),
}


# Rounding to 16 bits changes which keys an indexer picks, so these run in float32.
@pytest.mark.parametrize("name", MODELS)
def test_prefill_and_decode(name, launches):
    ids, keep = tokens("cpu"), padding("cpu", "right" if name == "minimax_m3" else "left")

    def run(model):
        cache = model(ids[:, :PROMPT], attention_mask=keep[:, :PROMPT]).past_key_values
        steps = [
            states(model, ids[:, at : at + 1], keep[:, : at + 1], past_key_values=cache)
            for at in range(PROMPT, LENGTH)
        ]
        return torch.cat([states(model, ids, keep), *steps], 1)

    check(MODELS[name], "cpu", run)
    assert any("indices" in names for _, names in launches)


@pytest.mark.parametrize("name", MODELS)
def test_gradients(name):
    found = []
    for attention in ("lanewise", "eager"):
        model = build(MODELS[name], "cpu", attention)
        with torch.enable_grad():
            states(model, tokens("cpu")).sin().sum().backward()
        found.append(model.get_input_embeddings().weight.grad)
    torch.testing.assert_close(*found, atol=1e-4 * found[1].abs().max(), rtol=0)


def test_gemma4(device, launches):
    settings = {
        **DECODER,
        "global_head_dim": 512,
        "sliding_window": 6,
        "layer_types": ["sliding_attention", "full_attention"],
        "vocab_size_per_layer_input": 50,
        "hidden_size_per_layer_input": 8,
    }
    ids, keep = tokens(device), padding(device)
    check((hf.Gemma4TextConfig, settings), device, lambda model: states(model, ids, keep))
    assert any('"head_dim": 512' in spec for spec, _ in launches)
