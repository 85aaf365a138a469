"""The mask and score mods that the suites time."""

from dataclasses import replace

import torch

from .attention import Mods
from .workload import Tensors

DOCUMENT_LENGTHS = (700, 1500, 300, 2200, 90, 1000, 1402, 1000)


def causal(aux: Tensors, q: torch.Tensor, kv: torch.Tensor) -> torch.Tensor:
    return kv <= q


def documents(heads: int, length: int) -> Tensors:
    """Eight documents, scaled to fill the sequence."""
    ends = torch.tensor(DOCUMENT_LENGTHS).cumsum(0) * length // sum(DOCUMENT_LENGTHS)
    return {"doc": torch.bucketize(torch.arange(length), ends, right=True, out_int32=True)}


PLAIN = Mods(sdpa=lambda aux: {})
CAUSAL = Mods({"causal": True}, causal, sdpa=lambda aux: {"is_causal": True})

MODS = {
    "causal": Mods({"mask_mod": "kv <= q"}, causal, sdpa=CAUSAL.sdpa),
    "window": Mods(
        {"mask_mod": "kv <= q and q - kv <= 1024"},
        lambda aux, q, kv: (kv <= q) & (q - kv <= 1024),
        kept=lambda length: sum(min(q, 1024) + 1 for q in range(length)),
    ),
    "prefix": Mods(
        {"mask_mod": "kv <= q or kv < 1024"},
        lambda aux, q, kv: (kv <= q) | (kv < 1024),
    ),
    "document": Mods(
        {
            "mask_mod": "kv <= q and doc[q] == doc[kv]",
            "aux": {"doc": {"dtype": "i32", "shape": ["?"]}},
        },
        lambda aux, q, kv: (kv <= q) & (aux["doc"][q] == aux["doc"][kv]),
        aux=documents,
    ),
    "alibi": Mods(
        {
            "causal": True,
            "score_mod": "score + slopes[h] * (kv - q)",
            "aux": {"slopes": {"dtype": "f32", "shape": ["?"]}},
        },
        causal,
        lambda aux, score, h, q, kv: score + aux["slopes"][h] * (kv - q),
        lambda heads, length: {"slopes": torch.exp2(-8 * torch.arange(1, heads + 1) / heads)},
    ),
    "softcap": Mods(
        {"causal": True, "score_mod": "50 * tanh(score / 50)"},
        causal,
        lambda aux, score, h, q, kv: 50 * torch.tanh(score / 50),
    ),
    "dense_bias": Mods(
        {
            "score_mod": "score + bias[h, q, kv]",
            "aux": {"bias": {"dtype": "bf16", "shape": ["?", "?", "?*8"]}},
        },
        None,
        lambda aux, score, h, q, kv: score + aux["bias"][h, q, kv],
        lambda heads, length: {"bias": torch.randn(heads, length, length, dtype=torch.bfloat16)},
        sdpa=lambda aux: {"attn_mask": aux["bias"][None]},
    ),
    "relative_table": Mods(
        {
            "score_mod": "score + table[h, kv - q + q_len]",
            "aux": {"table": {"dtype": "bf16", "shape": ["?", "?*8"]}},
        },
        None,
        lambda aux, score, h, q, kv: score + aux["table"][h, kv - q + aux["table"].shape[1] // 2],
        lambda heads, length: {"table": torch.randn(heads, 2 * length, dtype=torch.bfloat16)},
    ),
}

LEARNT_TABLE = replace(
    MODS["relative_table"],
    mask=causal,
    aux=lambda heads, length: {"table": torch.randn(heads, 2 * length, requires_grad=True)},
)

PACKED_DOCUMENT = replace(
    MODS["document"],
    spec={
        **MODS["document"].spec,
        "causal": True,
        "mask_mod": "doc[q_start + q] == doc[kv_start + kv]",
    },
)
