"""Fine-tune SmolLM2-135M on packed documents with Lanewise, eager attention and SDPA in turn.

    pip install torch transformers
    python examples/finetune_packed.py
    python examples/finetune_packed.py --random    # random weights: nothing is downloaded

All three start from the same weights and see the same batches.
"""

import argparse
import copy
import random
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import lanewise

SHAPE = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}
Batch = dict[str, torch.Tensor]


def load(args: argparse.Namespace) -> tuple[Any, list[list[int]]]:
    """The model, and the tokens of each document. A random model takes bytes for tokens."""
    texts = [" ".join(each.split()) for each in args.text.read_text().split("\n\n") if each.strip()]
    if args.random:
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(LlamaConfig(**SHAPE))
        return model, [[*text.encode(), 0] for text in texts]
    tokeniser = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    return model, [[*tokeniser.encode(text), tokeniser.eos_token_id] for text in texts]


def pack(documents: list[list[int]], length: int, chance: random.Random) -> Batch:
    """One row of documents, end to end. Positions that start again keep them apart."""
    pairs: list[tuple[int, int]] = []
    while len(pairs) < length:
        pairs += enumerate(chance.choice(documents))
    positions, tokens = torch.tensor(pairs[:length]).T[:, None].contiguous()
    labels = tokens.masked_fill(positions == 0, -100)  # Nothing predicts a document's first token.
    return {"input_ids": tokens, "position_ids": positions, "labels": labels}


def train(
    start: Any, attention: str, batches: list[Batch], device: str
) -> tuple[list[float], float]:
    """Each step's loss, and the median seconds of the steps after the first."""
    model = copy.deepcopy(start).to(device).train()
    model.set_attn_implementation(attention)
    if attention == "eager" and device == "cuda":  # Every layer's scores would not fit.
        model.gradient_checkpointing_enable()
    optimiser = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    losses, times = [], []
    for batch in batches:
        begun = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = model(**{name: t.to(device) for name, t in batch.items()}, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())  # This waits for the whole step.
        times.append(time.perf_counter() - begun)
    return losses, statistics.median(times[1:] or times)


def main(arguments: Sequence[str] | None = None) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name on the Hub, or a folder")
    add("--random", action="store_true", help="random weights of SmolLM2-135M's shape")
    text = Path(__file__).with_name("documents.txt")
    add("--text", type=Path, default=text, help="documents, with blank lines between them")
    add("--length", type=int, default=8192 if device == "cuda" else 512, help="tokens in a step")
    add("--steps", type=int, default=10)
    args = parser.parse_args(arguments)
    if args.steps < 1 or args.length < 2:
        parser.error("there must be a step of at least 2 tokens")

    lanewise.register_transformers()
    model, documents = load(args)
    if not documents:
        parser.error(f"{args.text} holds no document")
    chance = random.Random(0)
    batches = [pack(documents, args.length, chance) for _ in range(args.steps)]
    runs = {name: train(model, name, batches, device) for name in ("lanewise", "eager", "sdpa")}

    print("step", *(f"{name:>9}" for name in runs))
    for step in range(args.steps):
        print(f"{step + 1:4}", *(f"{losses[step]:9.4f}" for losses, _ in runs.values()))
    ours, sdpa = runs["lanewise"][1], runs["sdpa"][1]
    print(f"A step takes {ours * 1e3:.1f} ms, and {sdpa * 1e3:.1f} with SDPA: {sdpa / ours:.2f}x.")


if __name__ == "__main__":
    main()
