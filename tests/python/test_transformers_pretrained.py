"""Greedy generation by published models, against eager attention."""

import pytest
import torch
import transformers as hf

import lanewise

PROMPTS = ["The capital of France is", "Water", "One, two, three, four, five, six, seven,"]


@pytest.mark.download
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_greedy_generation_on_a_left_padded_batch(name):
    lanewise.register_transformers()
    try:
        tokenizer = hf.AutoTokenizer.from_pretrained(name, padding_side="left")
        model = hf.AutoModelForCausalLM.from_pretrained(
            name, attn_implementation="lanewise", dtype=torch.float32
        )
    except OSError as error:  # What Transformers raises for a file that it cannot get.
        pytest.skip(f"cannot download {name}: {error}")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert not batch.attention_mask[:2, 0].any()

    def generate(attention):
        assert model.config._attn_implementation == attention
        return model.generate(
            **batch,
            max_new_tokens=5,
            do_sample=False,
            pad_token_id=tokenizer.eos_token_id,
            output_logits=True,
            return_dict_in_generate=True,
        )

    ours = generate("lanewise")
    model.set_attn_implementation("eager")
    eager = generate("eager")
    assert ours.sequences.tolist() == eager.sequences.tolist()
    torch.testing.assert_close(ours.logits, eager.logits, atol=1e-3, rtol=0)
