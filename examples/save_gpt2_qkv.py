"""Save the Q, K and V of one GPT-2 layer, with the aux tensors that the example specs read.

    pip install torch transformers safetensors
    python examples/save_gpt2_qkv.py gpt2.safetensors
    build/bin/lanewise run examples/document.json --inputs gpt2.safetensors --check

The file suits plain, causal, window, alibi, softcap, dense_bias and document.
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save
from transformers import AutoModel, AutoTokenizer

MODEL = "openai-community/gpt2"
TEXT = Path(__file__).with_name("documents.txt")


def tokenise(documents: list[str], limit: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the first `limit` tokens of the documents, and the document each comes from."""
    tokeniser = AutoTokenizer.from_pretrained(MODEL)
    pairs = [
        (token, number)
        for number, text in enumerate(documents)
        for token in [*tokeniser.encode(" ".join(text.split())), tokeniser.eos_token_id]
    ]
    tokens, doc = torch.tensor(pairs[:limit]).T
    return tokens, doc.to(torch.int32)


def project(tokens: torch.Tensor, layer: int) -> dict[str, torch.Tensor]:
    """Return the layer's q, k and v, each (1, heads, tokens, head_dim)."""
    model = AutoModel.from_pretrained(MODEL).eval()
    seen: list[torch.Tensor] = []
    model.h[layer].attn.c_attn.register_forward_hook(lambda _, inputs, fused: seen.append(fused))
    with torch.no_grad():
        model(tokens[None])
    parts = seen[0].view(1, len(tokens), 3, model.config.n_head, -1).permute(2, 0, 3, 1, 4)
    return {name: part.bfloat16() for name, part in zip("qkv", parts, strict=True)}


def biases(heads: int, length: int) -> dict[str, torch.Tensor]:
    """GPT-2 has no bias of its own: return ALiBi's slopes, and a seeded random dense bias."""
    generator = torch.Generator().manual_seed(0)
    return {
        "slopes": torch.exp2(-8 * torch.arange(1, heads + 1) / heads),
        "bias": torch.randn(length, length, generator=generator).bfloat16(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="the safetensors file to create")
    parser.add_argument("--layer", type=int, choices=range(12), default=5)
    parser.add_argument("--tokens", type=int, default=1000, help="at most this many, up to 1024")
    parser.add_argument("--text", type=Path, default=TEXT, help="documents, split by blank lines")
    args = parser.parse_args()
    if not 1 <= args.tokens <= 1024:
        parser.error("--tokens must be from 1 to 1024, the positions that GPT-2 has")
    if args.output.exists():
        parser.error(f"{args.output} exists already")
    if not args.text.is_file():
        parser.error(f"{args.text} is not a file")

    tokens, doc = tokenise(args.text.read_text(encoding="utf-8").split("\n\n"), args.tokens)
    tensors = project(tokens, args.layer)
    tensors |= biases(tensors["q"].shape[1], len(tokens)) | {"doc": doc}
    args.output.write_bytes(save({name: each.contiguous() for name, each in tensors.items()}))
    for name, tensor in tensors.items():
        print(f"{name}: {tensor.dtype} {tuple(tensor.shape)}")


if __name__ == "__main__":
    main()
