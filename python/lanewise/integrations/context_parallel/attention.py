"""ContextParallel: queries stay where they are, and the keys that they see come to them."""

import re
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from lanewise._ops.arguments import finite, flag, integer
from lanewise._ops.training.options import Options, differentiable
from lanewise._ops.training.passes import backward_op, launch_forward
from lanewise._torch.calls import autocast, autocast_dtype
from lanewise._trace.mods import trace_mods
from lanewise._trace.tape import Mod
from lanewise.integrations.context_parallel.exchange import Exchange, positions_of
from lanewise.integrations.context_parallel.plan import count_scores, deal
from lanewise.integrations.context_parallel.positions import joined, placed_call


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    """Saves only this rank's keys and values, and fetches the others again."""

    @staticmethod
    def forward(
        ctx: Any, exchange: Exchange, names: str, options: Options, *inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        q, k, v, *tensors = inputs
        k, v = exchange.fetch(k), exchange.fetch(v)
        results = launch_forward(q, k, v, tensors, names, options, may_keep=False)
        ctx.save_for_backward(*results, *inputs)
        ctx.call = exchange, names, options
        return results

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_lse: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise NotImplementedError("ContextParallel has no second derivative: no create_graph")
        out, lse, q, k, v, *tensors = ctx.saved_tensors
        exchange, names, options = ctx.call
        pairs = zip(ctx.needs_input_grad[6:], differentiable(names, options.score_mod), strict=True)
        wanted = [needed and possible for needed, possible in pairs]
        seen = exchange.fetch(k), exchange.fetch(v)
        found = backward_op(d_out, d_lse, out, lse, wanted, q, *seen, tensors, names, *options)
        del seen
        d_k, d_v = exchange.sum_at_home(found[1], k), exchange.sum_at_home(found[2], v)
        learnt = iter(found[3:])
        return *[None] * 3, found[0], d_k, d_v, *[next(learnt) if x else None for x in wanted]


class ContextParallel:
    """A sequence shared out among a process group, so that `mask_mod` gives each rank equal work.

    Every rank makes it with the same arguments, and calls `attention` and `unshard` in step. The
    mask and what it captures are copied here. If it reads b or h, give `batch` or `heads`.
    """

    positions: Tensor  # Of this rank's tokens in the whole sequence, rising.
    work: list[int]  # The scores that the mask keeps for each rank.
    keys_seen: list[int]  # How many keys each rank attends to, its own included.

    def __init__(
        self,
        length: int,
        mask_mod: Mod | None = None,
        *,
        device: torch.device | str,
        group: Any = None,
        batch: int = 1,
        heads: int = 1,
        blocks_per_rank: int = 16,
    ) -> None:
        rank, ranks = dist.get_rank(group), dist.get_world_size(group)
        sizes = {"length": length, "batch": batch, "heads": heads}
        for name, value in (sizes | {"blocks_per_rank": blocks_per_rank}).items():
            if integer(name, value) < 1:
                raise ValueError(f"{name} must be at least 1; it is {value}")
        count = ranks * blocks_per_rank
        if length % count:
            raise ValueError(
                f"length must be a multiple of {count}, the ranks times blocks_per_rank; "
                f"it is {length}"
            )
        size, whole = length // count, torch.arange(length, dtype=torch.int32, device=device)
        mask = trace_mods(whole.device, None, mask_mod, None, (), False)
        self._mask = mask._replace(captured=[each.detach().clone() for each in mask.captured])
        self._group, self._length = group, length
        self._rows = [
            planned if re.search(rf"\b{name}\b", mask.mask_mod) else None
            for name, planned in (("b", batch), ("h", heads))
        ]
        blocks, rows = whole.view(count, size), (self._rows[0] or 1, self._rows[1] or 1)
        share = count_scores(self._mask, rows, blocks.chunk(ranks)[rank], blocks)
        kept = self._gather(share, 0).cpu()
        held = torch.tensor(deal(kept.sum(1).tolist(), ranks), device="cpu")
        kept = kept[held].sum(1)[:, held]  # By the queries' rank, the keys' rank and their block.
        needs = kept > 0
        self._exchange = Exchange(needs, size, group, whole.device)
        self._order = positions_of(held.flatten(), size).to(whole.device)
        self.positions = self._order.chunk(ranks)[rank]
        self.work, self.keys_seen = kept.sum((1, 2)).tolist(), (needs.sum((1, 2)) * size).tolist()
        self._at = self.positions.int(), positions_of(held[needs[rank]], size).to(whole)

    def _gather(self, part: Tensor, dim: int) -> Tensor:
        part = part.detach().contiguous()
        parts = [torch.empty_like(part) for _ in range(dist.get_world_size(self._group))]
        dist.all_gather(parts, part, self._group)
        return torch.cat(parts, dim)

    def shard(self, whole: Tensor, dim: int) -> Tensor:
        """This rank's tokens."""
        _check_length("the tensor", whole, dim, self._length)
        return whole.index_select(dim, self.positions.to(whole.device))

    def unshard(self, part: Tensor, dim: int) -> Tensor:
        """Every rank's tokens in the sequence's order. No gradient flows through it."""
        _check_length("the shard", part, dim, len(self.positions))
        return self._gather(part, dim).index_select(dim, self._order.argsort())

    def _check(self, query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> None:
        for name, tensor in (("query", query), ("key", key), ("value", value)):
            if tensor.ndim != 4 or tensor.device != self.positions.device:
                raise ValueError(
                    f"{name} must be [batch, heads, length, head_dim] on {self.positions.device}; "
                    f"it is {list(tensor.shape)} on {tensor.device}"
                )
            _check_length(name, tensor, 2, len(self.positions))
        if query.shape[1] != key.shape[1] and not enable_gqa:
            raise ValueError(
                f"query has {query.shape[1]} heads and key has {key.shape[1]}; set enable_gqa=True"
            )
        for name, planned, size in zip(("batch", "heads"), self._rows, query.shape, strict=False):
            if planned is not None and size > planned:
                raise ValueError(
                    f"mask_mod reads {name[0]}, so ContextParallel needs {name}={size}, "
                    f"not {planned}"
                )

    def attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        score_mod: Mod | None = None,
        *,
        scale: float | None = None,
        enable_gqa: bool = False,
        return_lse: bool = False,
    ) -> Any:
        """`flex_attention` on shards, where the mods see positions in the whole sequence.

        A learnt tensor of `score_mod` gets the gradient of this rank's queries.
        """
        if torch.compiler.is_dynamo_compiling():
            keys = {"scale": scale, "enable_gqa": enable_gqa, "return_lse": return_lse}
            return torch.compiler.disable(self.attention)(query, key, value, score_mod, **keys)
        self._check(query, key, value, flag("enable_gqa", enable_gqa))
        inputs = [query, key, value]
        if (dtype := autocast_dtype(query)) is not None:
            inputs = [autocast(each, dtype) for each in inputs]
        mods = joined(self._mask, trace_mods(query.device, score_mod, None, None, (), False))
        scale = None if scale is None else finite("scale", scale)
        tensors, names, options = placed_call(mods, scale, *self._at)
        out, lse = _Attention.apply(self._exchange, names, options, *inputs, *tensors)
        return (out, lse) if flag("return_lse", return_lse) else out


def _check_length(name: str, tensor: Tensor, dim: int, length: int) -> None:
    if tensor.shape[dim] != length:
        raise ValueError(
            f"{name} must have {length} tokens on axis {dim}; its shape is {list(tensor.shape)}"
        )
