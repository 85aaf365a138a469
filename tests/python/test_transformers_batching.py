"""Continuous batching, against eager attention on each request alone."""

import pytest
import torch
import transformers as hf
from transformers.generation.continuous_batching import cache, continuous_api
from transformers_checks import RELEASE, build, is_compact, launches, no_gradients, tokens

__all__ = ["launches", "no_gradients"]  # Fixtures.

NEW = 5


@pytest.fixture(autouse=True)
def _free_memory(monkeypatch):
    """Without psutil, Transformers finds no memory on the CPU."""
    memory = torch.device("cpu"), 2**28, 0, 0
    for module in (cache, continuous_api):
        if hasattr(module, "get_device_and_memory_breakdown") and not torch.cuda.is_available():
            monkeypatch.setattr(module, "get_device_and_memory_breakdown", lambda: memory)


def generate_batch(model, prompts, **settings):
    """Steps of 12 tokens cut the prompts up, and mix them with other requests' decoding."""
    sizes = {"num_blocks": 32, "block_size": 8, "max_batch_tokens": 12, **settings}
    generation = hf.GenerationConfig(max_new_tokens=NEW, do_sample=False, eos_token_id=-1)
    options = {}
    if hasattr(hf, "ContinuousBatchingConfig"):
        options["continuous_batching_config"] = hf.ContinuousBatchingConfig(**sizes)
    else:
        vars(generation).update(sizes)
    results = model.generate_batch(prompts, generation, progress_bar=False, **options)
    return {tuple(result.prompt_ids): result.generated_tokens for result in results.values()}


def check_generation(name, device, **settings):
    """Each token is eager attention's choice, or within rounding of it."""
    prompts = [row[:size].tolist() for row, size in zip(tokens("cpu"), (17, 1, 9), strict=True)]
    how = {"auto": hf.AutoModelForCausalLM, "tie_word_embeddings": False}
    if RELEASE < (5, 17) and name != "llama":  # Their own cache misplaces keys once a window fills.
        how["sliding_window"] = 32
    generated = generate_batch(build(name, device, **how), prompts, **settings)

    eager = build(name, device, "eager", torch.float32, **how)
    rounded = build(name, device, "eager", **how)
    for prompt in prompts:
        new = generated[tuple(prompt)]
        assert len(new) == NEW
        ids = torch.tensor([prompt + new[:-1]], device=device)
        logits = eager(ids).logits[0, -NEW:]
        rounding = (rounded(ids).logits[0, -NEW:] - logits).abs().max()
        assert (logits.amax(1) - logits[range(NEW), new]).max() <= 1e-4 + 6 * rounding


@pytest.mark.parametrize("name", ["llama", "mistral", "gemma2", "gpt_oss"])
def test_generate_batch(device, name, launches):
    check_generation(name, device)
    assert is_compact(launches)


def test_generate_batch_in_cuda_graphs(cuda, launches):
    check_generation("llama", cuda, use_cuda_graph=True)
    assert is_compact(launches)


def test_plain_call_afterwards_is_right_or_refused():
    """Early releases leave the model with the "paged|" name."""
    model = build("llama", "cpu", auto=hf.AutoModelForCausalLM)
    before = model(tokens("cpu")).logits
    assert len(generate_batch(model, [[1, 2, 3]])[1, 2, 3]) == NEW
    if model.config._attn_implementation != "lanewise":
        with pytest.raises(ValueError, match="serves only continuous batching"):
            model(tokens("cpu"))
        model.set_attn_implementation("lanewise")
    assert torch.equal(model(tokens("cpu")).logits, before)
