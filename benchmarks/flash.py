"""A call of flash_attn_func as a workload, with FlashAttention and cuDNN as its peers."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend

import lanewise

from .attention import sampled_halves, sdpa_peer
from .batch import int32, starts
from .optional import import_gpu_peer, vllm_flash_attention
from .reference import sampled_error
from .results import OURS
from .workload import Functions, Peer, Problem, Spec, Tensors, set_count


def swapped(t: Tensors) -> Tensors:
    """With the heads before the tokens."""
    return {name: each.transpose(1, 2) for name, each in t.items()}


def fa3_peer(options: dict[str, Any], q: torch.Tensor) -> Peer:
    """It has only a call for packed sequences."""
    call, (batch, length) = vllm_flash_attention(q), q.shape[:2]
    bounds = int32(starts([length] * batch), q.device.type)

    def run(t: Tensors) -> torch.Tensor:
        packed = (t[name].flatten(0, 1) for name in "qkv")
        return call(*packed, length, bounds, length, bounds, **options).unflatten(0, (batch, -1))

    return run


def fa4_peer(options: dict[str, Any], q: torch.Tensor) -> Peer:
    call = import_gpu_peer("flash_attn.cute", q).flash_attn_func
    return lambda t: call(t["q"], t["k"], t["v"], **options)[0]


def pytorch_peer(backend: SDPBackend, causal: bool) -> Peer:
    sdpa = sdpa_peer(backend, {"is_causal": causal, "enable_gqa": True})
    return lambda t: sdpa(swapped(t)).transpose(1, 2)


@dataclass(frozen=True)
class Flash:
    name: str
    batch: int
    length: int
    heads: tuple[int, int]  # Of the queries and of the keys.
    head_dim: int
    causal: bool = True
    v_head_dim: int = 0  # 0 for the same.
    spread: float = 1  # The scores' standard deviation.
    window: int | None = None  # Keys before a query's own.
    softcap: float = 0
    trained: tuple[Path, int] | None = None  # A file of activations, and a layer.
    spec: Spec = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        window = {} if self.window is None else {"window_size": (self.window, 0)}
        return {
            "causal": self.causal,
            **window,
            **({"softcap": self.softcap} if self.softcap else {}),
        }

    @property
    def kernel_key(self) -> Hashable:
        """Rows that share it share their kernels."""
        group = self.heads[0] // self.heads[1]
        return self.head_dim, self.v_head_dim, group, self.causal, self.window, self.softcap

    @property
    def reach(self) -> int:
        return self.length if self.window is None else self.window

    @property
    def mods(self) -> Functions:
        return Functions(
            (lambda s, *_: self.softcap * torch.tanh(s / self.softcap)) if self.softcap else None,
            (lambda b, h, q, kv: (kv <= q) & (q - kv <= self.reach)) if self.causal else None,
        )

    def new_inputs(self, device: str) -> Tensors:
        def random(heads: int, dim: int) -> torch.Tensor:
            shape = self.batch, self.length, heads, dim
            return torch.randn(shape, dtype=torch.bfloat16, device=device)

        def widened(saved: torch.Tensor) -> torch.Tensor:
            """A head that is repeated side by side, and scaled so, keeps its scores."""
            copies = self.head_dim // saved.shape[2]
            tokens = saved.to(device).transpose(0, 1)[: self.length]
            return tokens.repeat(self.batch, 1, 1, copies) * copies**-0.25

        if self.trained:
            q, k = map(widened, torch.load(self.trained[0])[self.trained[1]])
        else:
            q, k = (random(heads, self.head_dim) for heads in self.heads)
        v = random(self.heads[1], self.v_head_dim or self.head_dim)
        return {"q": q * self.spread, "k": k, "v": v}

    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        first, options = self.new_inputs(device), self.options
        q, v, read = first["q"], first["v"], sum(each.nbytes for each in first.values())
        copies = range(set_count(read, cache_bytes) - 1)
        kept = self.length**2
        if self.causal:
            kept = sum(min(row, self.reach) + 1 for row in range(self.length))
        error = sampled_error(sampled_halves(self.mods, swapped(first)), q.dtype)
        peers: dict[str, Callable[[], Peer]] = {
            "fa3": partial(fa3_peer, options, q),
            "fa4": partial(fa4_peer, options, q),
        }
        if self.window is None and not self.softcap:
            peers["cudnn"] = partial(pytorch_peer, SDPBackend.CUDNN_ATTENTION, self.causal)
            if not self.v_head_dim:  # FlashAttention-2 has one head dim.
                peers["flash"] = partial(pytorch_peer, SDPBackend.FLASH_ATTENTION, self.causal)
        return Problem(
            inputs=[first, *({name: each.clone() for name, each in first.items()} for _ in copies)],
            outputs={},
            flop=2 * (self.head_dim + v.shape[3]) * self.batch * self.heads[0] * kept,
            traffic=read + math.prod(q.shape[:3]) * v.shape[3] * v.itemsize,
            peers=peers,
            error=lambda out: error(out.transpose(1, 2)),
            functions={OURS: lambda: lambda t: lanewise.flash_attn_func(**t, **options)},
        )
