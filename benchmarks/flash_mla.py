"""FlashMLA's two functions as workloads: its own, and our drop-ins for them."""

from dataclasses import dataclass, field
from functools import partial
from types import ModuleType

import torch

import lanewise

from .optional import import_gpu_peer
from .reference import sampled_error
from .results import OURS
from .workload import Peer, Problem, Spec, Tensors, set_count

PAGE_SIZE, VALUE_DIM, SAMPLED_QUERIES = 64, 512, 16


@dataclass(frozen=True)
class FlashMla:
    """Causal decode over shuffled pages or, with `topk`, prefill of one sequence over its lists."""

    name: str
    batch: int
    q_len: int
    kv_len: int
    heads: int
    head_dim: int = 576
    topk: int = 0
    spec: Spec = field(default_factory=dict)

    def random_inputs(self) -> Tensors:
        def random(*shape: int) -> torch.Tensor:
            return torch.randn(*shape, self.head_dim, dtype=torch.bfloat16)

        q = random(self.batch, self.q_len, self.heads)
        if self.topk:
            lists = torch.rand(self.q_len, 1, self.kv_len).topk(self.topk).indices.int()
            return {"q": q, "kv": random(self.kv_len, 1), "indices": lists}
        table = torch.randperm(self.batch * self.kv_len // PAGE_SIZE).int().view(self.batch, -1)
        lengths = table.new_full((self.batch,), self.kv_len)
        return {
            "q": q,
            "kv": random(table.numel(), PAGE_SIZE, 1),
            "table": table,
            "lengths": lengths,
        }

    def caller(self, package: ModuleType) -> Peer:
        """The first call makes the plan, which is then not timed."""
        if self.topk:
            scale, prefill = self.head_dim**-0.5, package.flash_mla_sparse_fwd
            return lambda t: prefill(t["q"][0], t["kv"], t["indices"], scale)[0]
        plan = package.get_mla_metadata()[0]
        decode = partial(package.flash_mla_with_kvcache, causal=True)
        return lambda t: decode(t["q"], t["kv"], t["table"], t["lengths"], VALUE_DIM, plan)[
            0
        ].flatten(0, 1)

    def attend(self, t: Tensors, token: int, dtype: torch.dtype) -> torch.Tensor:
        b, at = divmod(token, self.q_len)
        if self.topk:
            latents = t["kv"][t["indices"][at, 0], 0]
        else:
            latents = t["kv"][t["table"][b]].flatten(0, 2)[: self.kv_len - self.q_len + at + 1]
        scores = t["q"][b, at].to(dtype) @ latents.to(dtype).T * self.head_dim**-0.5
        return scores.softmax(-1) @ latents[:, :VALUE_DIM].to(dtype)

    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        count = self.batch * self.q_len
        with torch.device(device):
            first = self.random_inputs()
            read = min(first["kv"].nbytes, count * (self.topk or self.kv_len) * self.head_dim * 2)
            traffic = read + count * self.heads * (self.head_dim + VALUE_DIM) * 2
            inputs = [
                first,
                *(self.random_inputs() for _ in range(set_count(traffic, cache_bytes) - 1)),
            ]
        tokens = torch.linspace(0, count - 1, min(count, SAMPLED_QUERIES)).round().long().tolist()

        def sample(dtype: torch.dtype) -> torch.Tensor:
            return torch.stack([self.attend(first, token, dtype) for token in tokens])

        theirs = "vllm.third_party.flashmla.flash_mla_interface"
        return Problem(
            inputs=inputs,
            outputs={},
            flop=2 * (self.head_dim + VALUE_DIM) * self.heads * count * (self.topk or self.kv_len),
            traffic=traffic,
            peers={"flashmla": lambda: self.caller(import_gpu_peer(theirs, first["q"]))},
            error=sampled_error([(tokens, sample)], torch.bfloat16),
            functions={OURS: partial(self.caller, lanewise)},
        )
