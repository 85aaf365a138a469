"""Sparse MLA as a workload: its data, its PyTorch peer and its float64 check."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import torch

import lanewise

from .reference import Part, sampled_error
from .workload import Problem, Spec, Tensors

PAGE_SIZE = 128
VALUE_DIM = 512
PLAN_WORDS = 5  # Of each record of `metadata`.
SAMPLED_QUERIES = 32


@dataclass(frozen=True)
class Reach:
    """The latents of one source that PyTorch's peer gathers, and which of them each query keeps."""

    slots: torch.Tensor  # In the pool: (batch, 1, keys) if queries share them, or one row a query.
    keep: torch.Tensor  # (batch, q_len, keys)


def gather_and_multiply(scale: float, t: Tensors) -> torch.Tensor:
    """The peer. Its slots and masks are worked out beforehand, and are not timed."""
    sources = [name for name in ("ori", "cmp") if f"{name}_kv" in t]
    latents = [t[f"{name}_kv"].flatten(0, 2)[t[f"{name}_slots"]] for name in sources]
    q = t["q"].unflatten(0, (len(latents[0]), -1))

    def multiply(rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        grouped = rows.reshape(*columns.shape[:2], -1, rows.shape[-1])
        return (grouped @ columns).view(*q.shape[:3], -1)

    scores = torch.cat([multiply(q, each.mT) for each in latents], -1)
    weights = torch.add(t["hidden"], scores, alpha=scale).softmax(-1)
    parts = zip(weights.split([each.shape[2] for each in latents], -1), latents, strict=True)
    out, *others = (multiply(part, each[..., :VALUE_DIM]) for part, each in parts)
    return sum(others, out).flatten(0, 1)


@dataclass(frozen=True)
class SparseMla:
    """Sequences of one length, with packed queries and causal masks on both sources."""

    name: str
    batch: int
    q_len: int
    kv_len: int
    heads: int
    head_dim: int = VALUE_DIM
    window: int = -1  # Original tokens before a query's own; -1 for all.
    ratio: int = 0  # 0 for no compressed source.
    topk: int = 0  # 0 for no list.
    planned: bool = False  # Whether launches get a `metadata` that was made beforehand.

    @property
    def scale(self) -> float:
        return 1 / math.sqrt(self.head_dim)

    @property
    def lengths(self) -> Mapping[str, int]:
        return {"ori": self.kv_len} | ({"cmp": self.kv_len // self.ratio} if self.ratio else {})

    @property
    def plan_spec(self) -> Spec:
        return {
            "op": "sparse_mla_metadata",
            "layout_q": "TND",
            "layout_kv": "PA_BBND",
            "cmp_ratio": self.ratio or 1,
            "ori_win_left": self.window,
            "ori_win_right": 0,
        }

    @property
    def spec(self) -> Spec:
        return {**self.plan_spec, "op": "sparse_mla", "dtype": "bf16", "head_dim": self.head_dim}

    def positions(self) -> torch.Tensor:
        """Of a sequence's queries among its original tokens, as a column."""
        return torch.arange(self.kv_len - self.q_len, self.kv_len)[:, None]

    def random_lists(self) -> torch.Tensor:
        """Distinct visible entries in a random order, padded with -1."""
        length = self.lengths["cmp"]
        visible = torch.arange(length) < (self.positions() + 1) // self.ratio
        lots = torch.rand(self.batch, self.q_len, length).where(visible, -1)
        drawn, entries = lots.topk(min(self.topk, length))
        return entries.where(drawn >= 0, -1).int().flatten(0, 1)[:, None]

    def random_inputs(self) -> Tensors:
        def random(*shape: int) -> torch.Tensor:
            return torch.empty(*shape, self.head_dim, dtype=torch.bfloat16).uniform_(-2, 2)

        t = {
            "q": random(self.batch * self.q_len, self.heads),
            "cu_seqlens_q": torch.arange(self.batch + 1).int() * self.q_len,
        }
        for name, length in self.lengths.items():
            pages = self.batch * math.ceil(length / PAGE_SIZE)
            t[f"{name}_kv"] = random(pages, PAGE_SIZE, 1)
            t[f"{name}_block_table"] = torch.randperm(pages).int().view(self.batch, -1)
            t[f"seqused_{name}_kv"] = torch.full((self.batch,), length).int()
        return t | ({"cmp_sparse_indices": self.random_lists()} if self.topk else {})

    def reaches(self, t: Tensors) -> Mapping[str, Reach]:
        def reach(name: str, keys: torch.Tensor, keep: torch.Tensor) -> Reach:
            keys = keys.clamp(min=0).expand(self.batch, -1, -1)
            pages = t[f"{name}_block_table"].long().gather(1, keys.flatten(1) // PAGE_SIZE)
            slots = pages.view_as(keys) * PAGE_SIZE + keys % PAGE_SIZE
            return Reach(slots, keep.expand(self.batch, self.q_len, -1))

        at = self.positions()
        first = (at - (self.kv_len if self.window < 0 else self.window)).clamp(min=0)
        # Queries whose windows mostly overlap share one gather.
        if 0 <= self.window < self.q_len:
            keys = first + torch.arange(self.window + 1)
        else:
            keys = torch.arange(int(first[0]), self.kv_len)[None]
        found = {"ori": reach("ori", keys, (keys >= first) & (keys <= at))}
        if self.topk:
            keys = t["cmp_sparse_indices"].long().view(self.batch, self.q_len, -1)
            found["cmp"] = reach("cmp", keys, keys >= 0)
        elif self.ratio:
            keys = torch.arange(self.lengths["cmp"])[None]
            found["cmp"] = reach("cmp", keys, keys < (at + 1) // self.ratio)
        return found

    def for_peer(self, t: Tensors) -> Tensors:
        reaches = self.reaches(t)
        keep = torch.cat([each.keep for each in reaches.values()], -1)[:, :, None]
        slots = {f"{name}_slots": each.slots for name, each in reaches.items()}
        return {**t, **slots, "hidden": torch.where(keep, 0, -math.inf).to(t["q"].dtype)}

    def work(self, t: Tensors) -> tuple[int, int]:
        """The FLOP, and the bytes with each latent counted once however many queries see it."""
        kept = [each.slots.expand_as(each.keep)[each.keep] for each in self.reaches(t).values()]
        flop = 2 * (self.head_dim + VALUE_DIM) * self.heads * sum(len(each) for each in kept)
        latents = sum(len(each.unique()) for each in kept)
        elements = latents * self.head_dim + len(t["q"]) * self.heads * (self.head_dim + VALUE_DIM)
        lists = t["cmp_sparse_indices"].nbytes if self.topk else 0
        return flop, elements * t["q"].itemsize + lists

    def attend(self, t: Tensors, token: int, dtype: torch.dtype) -> torch.Tensor:
        """One query by the textbook formula, with every step in `dtype`."""
        b, at = token // self.q_len, self.kv_len - self.q_len + token % self.q_len
        seen = {"ori": torch.arange(0 if self.window < 0 else max(at - self.window, 0), at + 1)}
        if self.topk:
            listed = t["cmp_sparse_indices"][token, 0]
            seen["cmp"] = listed[listed >= 0]
        elif self.ratio:
            seen["cmp"] = torch.arange((at + 1) // self.ratio)
        rows = [
            t[f"{name}_kv"][t[f"{name}_block_table"][b, keys // PAGE_SIZE], keys % PAGE_SIZE, 0]
            for name, keys in seen.items()
        ]
        latents = torch.cat(rows).to(dtype)
        scores = t["q"][token].to(dtype) @ latents.T * self.scale
        return scores.softmax(-1) @ latents[:, :VALUE_DIM]

    def sample(self, t: Tensors) -> Part:
        """Queries from the first to the last."""
        count = len(t["q"])
        tokens = torch.linspace(0, count - 1, min(count, SAMPLED_QUERIES)).round().long().tolist()
        return tokens, lambda dtype: torch.stack([self.attend(t, each, dtype) for each in tokens])

    def plan(self, t: Tensors) -> Tensors:
        """One plan serves every set of inputs, since their lengths are the same."""
        if t["q"].is_cuda:
            cores = torch.cuda.get_device_properties(0).multi_processor_count
        else:
            cores = torch.get_num_threads()
        tensors = {name: each for name, each in t.items() if name.startswith(("cu_", "seqused_"))}
        tensors["metadata"] = torch.zeros(cores + 1, PLAN_WORDS, dtype=torch.int32)
        topk = t["cmp_sparse_indices"].shape[-1] if self.topk else 0
        scalars = {"num_heads_q": self.heads, "cmp_topk": topk, "has_cmp_kv": int(self.ratio > 0)}
        lanewise.compile(self.plan_spec, t["q"].device)(**tensors, **scalars)
        return {"metadata": tensors["metadata"]}

    def problem(self, device: str, cache_bytes: int) -> Problem:
        torch.manual_seed(0)
        with torch.device(device):
            inputs = [self.random_inputs()]
            flop, traffic = self.work(inputs[0])
            inputs += [self.random_inputs() for _ in range(3 * cache_bytes // traffic)]
            q = inputs[0]["q"]
            plan = self.plan(inputs[0]) if self.planned else {}
            return Problem(
                inputs=[{**each, **plan} for each in inputs],
                outputs={"out": q.new_empty(*q.shape[:2], VALUE_DIM)},
                flop=flop,
                traffic=traffic,
                peers={"gather": lambda: partial(gather_and_multiply, self.scale)},
                error=sampled_error([self.sample(inputs[0])], q.dtype),
                peer_inputs=[self.for_peer(each) for each in inputs],
            )
