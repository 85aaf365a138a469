"""Transformers' `generate` as a workload, on a random model of SmolLM2-135M's shape."""

import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

import lanewise

from .reference import sampled_error
from .results import OURS
from .workload import Peer, Problem, Spec, Tensors

SHAPE = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}


def generator(model: Any, attention: str, count: int) -> Peer:
    """Its result is the logits of each new token."""
    model.set_attn_implementation(attention)
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}

    def run(t: Tensors) -> torch.Tensor:
        return torch.cat(model.generate(t["prompt"], max_new_tokens=count, **options).logits)

    return run


def error(model: Any, prompt: torch.Tensor, logits: torch.Tensor) -> float:
    """Against one pass over the prompt and the tokens that these logits chose."""
    tokens = torch.cat([prompt, logits.argmax(-1)[None, :-1]], 1)

    def forward(dtype: torch.dtype) -> torch.Tensor:
        cast = copy.deepcopy(model).to(dtype)
        # Eager attention would take its softmax in float32.
        cast.set_attn_implementation("sdpa" if dtype == torch.float64 else "eager")
        return cast(tokens, logits_to_keep=len(logits)).logits

    return sampled_error([(..., forward)], logits.dtype)(logits)


@dataclass(frozen=True)
class Generate:
    name: str
    prompt_tokens: int
    new_tokens: int
    spec: Spec = field(default_factory=dict)

    def problem(self, device: str, cache_bytes: int) -> Problem:
        from transformers import LlamaConfig, LlamaForCausalLM

        lanewise.register_transformers()
        torch.manual_seed(0)
        config = LlamaConfig(**SHAPE, tie_word_embeddings=True, eos_token_id=None)
        model = LlamaForCausalLM(config).to(device).eval().requires_grad_(False)
        prompt = torch.randint(config.vocab_size, (1, self.prompt_tokens), device=device)
        return Problem(
            inputs=[{"prompt": prompt}],
            outputs={},
            flop=0,
            traffic=0,
            peers={"sdpa": partial(generator, model, "sdpa", self.new_tokens)},
            error=partial(error, model, prompt),
            functions={OURS: partial(generator, model, "lanewise", self.new_tokens)},
        )
