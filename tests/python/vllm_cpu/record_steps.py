"""Writes steps that vLLM's engine schedules for a queue of requests, for the `vllm` benchmark."""

import json
import random
import sys
import tempfile
from pathlib import Path

import transformers as hf
from engine_cases import GROUPED, engine, saved
from vllm import SamplingParams

from lanewise.integrations.vllm.attention import LanewiseMetadataBuilder

REQUESTS, KEPT = 192, 8


def record():
    steps, build = [], LanewiseMetadataBuilder.build

    def recording(*args, **kwargs):
        step = build(*args, **kwargs)
        lengths = step.query_start_loc.diff().tolist(), step.seq_lens.tolist()
        steps.append({"step": len(steps), "q_lens": lengths[0], "kv_lens": lengths[1]})
        return step

    LanewiseMetadataBuilder.build = recording
    draw = random.Random(0).randint
    prompts = [{"prompt_token_ids": [3] * draw(100, 4000)} for _ in range(REQUESTS)]
    sampling = [SamplingParams(max_tokens=draw(50, 400), ignore_eos=True) for _ in prompts]
    limits = {"max_model_len": 8192, "max_num_batched_tokens": 8192, "max_num_seqs": 128}
    options = {"skip_tokenizer_init": True, "enable_prefix_caching": False}
    with tempfile.TemporaryDirectory() as folder:
        saved(hf.LlamaConfig(**GROUPED, max_position_embeddings=8192), folder)
        with engine(folder, kv_cache_memory_bytes=1 << 30, **limits, **options) as llm:
            llm.generate(prompts, sampling, use_tqdm=False)
    return steps


def evenly(steps):
    """Half are evenly spaced among the steps with a prompt, and half among the others."""
    kinds = [[s for s in steps if (max(s["q_lens"]) > 1) == kind] for kind in (True, False)]
    return [kind[len(kind) * i // KEPT] for kind in kinds for i in range(1, KEPT, 2)]


if __name__ == "__main__":
    lines = (json.dumps(step, separators=(",", ":")) for step in evenly(record()))
    Path(sys.argv[1]).write_text("[\n" + ",\n".join(lines) + "\n]\n")
