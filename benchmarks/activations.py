"""Save a trained model's queries and keys on some prose, for the prefill suite's --activations."""

import argparse
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS = (1, 6, 12, 18)
TOKENS, Q_HEADS, KV_HEADS, HEAD_DIM = 4096, 9, 3, 64

# A layer's queries and keys, after the rotary embedding, as [heads, tokens, head dim].
Activations = dict[int, tuple[torch.Tensor, torch.Tensor]]


def record(text: str) -> Activations:
    from transformers import AttentionInterface, AutoModel, AutoTokenizer

    found: Activations = {}

    def attention(module: Any, q: torch.Tensor, k: torch.Tensor, *rest: Any, **keys: Any) -> Any:
        if module.layer_idx in LAYERS:
            found[module.layer_idx] = q[0].bfloat16(), k[0].bfloat16()
        return AttentionInterface()["sdpa"](module, q, k, *rest, **keys)

    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    if tokens.shape[1] < TOKENS:
        raise ValueError(f"the text has {tokens.shape[1]} tokens, and needs {TOKENS}")
    AttentionInterface.register("recorded", attention)
    model = AutoModel.from_pretrained(MODEL, attn_implementation="recorded", dtype=torch.float32)
    with torch.no_grad():
        model(tokens[:, :TOKENS])
    return found


def save(activations: Activations, path: Path) -> None:
    """As torch.save does, but compressed."""
    torch.save(activations, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as plain, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name in plain.namelist():
            file.writestr(name, plain.read(name))


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks activations", description=__doc__)
    parser.add_argument("text", type=Path, help=f"a file of at least {TOKENS} tokens")
    parser.add_argument("file", type=Path, help="the file to write")
    args = parser.parse_args(arguments)
    try:
        save(record(args.text.read_text(encoding="utf-8")), args.file)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return 0
