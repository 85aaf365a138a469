"""Steps that vLLM's engine scheduled, as workloads: one layer's call by each of three back ends."""

import json
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

import lanewise

from .attention import Mods
from .batch import Batch, starts
from .optional import import_gpu_peer
from .results import OURS
from .serving import Serving
from .workload import Peer, Problem, RefusedError, Spec, Tensors

MAX_MODEL_LEN, GRAPH_TOKENS, GRAPH_SPLITS, FLEX_QUERIES = 8192, 512, 32, 16


def recorded_steps() -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = json.loads(Path(__file__).with_suffix(".json").read_text())
    return steps


def sinks_and_window(b: Any, h: Any, q: Any, kv: Any) -> Any:
    return (kv < 4) | (q - kv < 512)


@dataclass(frozen=True)
class EngineStep:
    """The step's plan or block mask is made beforehand, as its layers share it."""

    name: str
    batch: Batch
    masked: bool = False
    spec: Spec = field(default_factory=dict)

    @property
    def in_graph(self) -> bool:
        """A full CUDA graph is captured for the longest sequence that the engine takes."""
        return sum(self.batch.q_lens) <= GRAPH_TOKENS

    def caller(self, package: Any, first: Tensors, **options: Any) -> Peer:
        batch = self.batch
        longest = max(batch.q_lens), MAX_MODEL_LEN if self.in_graph else max(batch.kv_lens)
        plan = package.get_scheduler_metadata(
            *(len(batch.q_lens), *longest, batch.q_heads, batch.kv_heads, batch.head_dim),
            first["kv_lens"],
            cu_seqlens_q=first["cu_seqlens_q"],
            page_size=batch.page_size,
            causal=True,
            num_splits=options.get("num_splits", 0),
        )
        out = torch.empty_like(first["q"])

        def run(t: Tensors) -> torch.Tensor:
            package.flash_attn_varlen_func(
                *(t["q"], t["k"], t["v"]),
                cu_seqlens_q=t["cu_seqlens_q"],
                max_seqlen_q=longest[0],
                max_seqlen_k=longest[1],
                seqused_k=t["kv_lens"],
                block_table=t["block_table"],
                causal=True,
                out=out,
                scheduler_metadata=plan,
                **options,
            )
            return out

        return run

    def fa3(self, first: Tensors) -> Peer:
        module = import_gpu_peer("vllm.vllm_flash_attn.flash_attn_interface", first["q"])
        return self.caller(module, first, fa_version=3, num_splits=GRAPH_SPLITS * self.in_graph)

    def flex(self, first: Tensors) -> Peer:
        """All the queries attend to the whole pool, and the mask finds each key's owner."""
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        if not first["q"].is_cuda:
            raise RefusedError("vLLM's FlexAttention back end is timed only on a GPU")
        batch, page = self.batch, self.batch.page_size
        with torch.device("cuda"):
            owner = torch.repeat_interleave(torch.tensor(batch.q_lens))
            place = torch.arange(len(owner)) + (first["kv_lens"] - first["cu_seqlens_q"][1:])[owner]
            logical = torch.full((len(batch.q_lens), len(first["k"])), -1)
            for b, count in enumerate(batch.page_counts):
                logical[b, first["block_table"][b, :count]] = torch.arange(count)

        def mask(b: Any, h: Any, q: Any, slot: Any) -> Any:
            kv = logical[owner[q], slot // page] * page + slot % page
            return (kv >= 0) & (kv <= place[q]) & sinks_and_window(b, h, place[q], kv)

        sizes = len(owner), len(first["k"]) * page
        blocks = create_block_mask(mask, 1, None, *sizes, BLOCK_SIZE=(FLEX_QUERIES, page))
        options = {"FORCE_USE_FLEX_ATTENTION": True, "BLOCK_M": FLEX_QUERIES, "BLOCK_N": page}
        compiled = torch.compile(flex_attention, fullgraph=True, dynamic=False)

        def run(t: Tensors) -> torch.Tensor:
            q, k, v = (t[name].flatten(0, -3)[None].transpose(1, 2) for name in "qkv")
            out = compiled(q, k, v, None, blocks, enable_gqa=True, kernel_options=options)
            return out[0].transpose(0, 1)

        return run

    def problem(self, device: str, cache_bytes: int) -> Problem:
        serving = Serving(self.name, self.batch)
        if self.masked:
            lengths, firsts = (
                torch.tensor(each, device=device)
                for each in (self.batch.kv_lens, starts(self.batch.kv_lens)[:-1])
            )
            start = firsts.repeat_interleave(lengths)

            def keeps(aux: Tensors, q: Any, kv: Any) -> Any:
                return (kv <= q) & sinks_and_window(0, 0, q - start[q], kv - start[q])

            serving = replace(serving, mods=Mods(mask=keeps))
        problem = serving.problem(device, cache_bytes)
        inputs: list[Tensors] = []
        for each in problem.inputs:  # A token's key and value lie side by side in vLLM's cache.
            k, v = torch.cat([each["k"], each["v"]], -1).chunk(2, -1)
            inputs.append({**each, "k": k, "v": v})
        mods = {"mask_mod": sinks_and_window} if self.masked else {}
        name, peer = ("flex", self.flex) if self.masked else ("fa3", self.fa3)
        return replace(
            problem,
            inputs=inputs,
            peer_inputs=None,
            peers={name: partial(peer, inputs[0])},
            functions={OURS: partial(self.caller, lanewise, inputs[0], **mods)},
        )
