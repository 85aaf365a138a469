"""Joins the two passes for autograd."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from lanewise._ops.training.options import SCHEMA, Options, differentiable
from lanewise._ops.training.passes import backward_op, forward_op, launch_forward
from lanewise._torch.calls import unwatched
from lanewise._torch.custom_op import define_op

Tensors = Mapping[str, Tensor | None]


class Final(torch.autograd.Function):  # type: ignore[misc]
    """Results that depend on `sources`, and raise `message` if they are differentiated."""

    @staticmethod
    def forward(ctx: Any, message: str, compute: Callable[[], list[Tensor]], *sources: Any) -> Any:
        ctx.message = message
        return tuple(compute())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> NoReturn:
        raise NotImplementedError(ctx.message)


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, names: str, options: Options, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        q, k, v, *tensors = inputs
        if unwatched(inputs):
            results = launch_forward(q, k, v, tensors, names, options, may_keep=True)
        else:
            results = forward_op(q, k, v, tensors, names, *options)
        ctx.save_for_backward(*results, *inputs)
        ctx.set_materialize_grads(False)
        ctx.call = names, options
        return results

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> Any:
        out, lse, q, k, v, *tensors = ctx.saved_tensors
        names, options = ctx.call
        pairs = zip(ctx.needs_input_grad[5:], differentiable(names, options.score_mod), strict=True)
        wanted = [needed and possible for needed, possible in pairs]

        def compute() -> list[Tensor]:
            given = torch.zeros_like(out) if d_out is None else d_out
            return backward_op(given, d_lse, out, lse, wanted, q, k, v, tensors, names, *options)

        if torch.is_grad_enabled():
            message = "Lanewise's attention has no second derivative"
            found = Final.apply(message, compute, out, d_out, d_lse)
        else:
            found = compute()
        learnt = iter(found[3:])
        return None, None, *found[:3], *[next(learnt) if each else None for each in wanted]


@define_op("attention", fake=None, schema=f"({SCHEMA}) -> (Tensor, Tensor)")
def _attend(
    q: Tensor, k: Tensor, v: Tensor, tensors: Sequence[Tensor], names: str, *options: Any
) -> tuple[Tensor, Tensor]:
    results: tuple[Tensor, Tensor] = _Attention.apply(names, Options(*options), q, k, v, *tensors)
    return results


def new_seed(device: torch.device) -> Tensor:
    """A kernel draws it, so a CUDA graph draws anew and a checkpoint draws the same again."""
    return torch.randint(2**63 - 1, (2,), dtype=torch.int64, device=device)


def attend(
    q: Tensor, k: Tensor, v: Tensor, tensors: Tensors, options: Options
) -> tuple[Tensor, Tensor]:
    """The output and the LSE, both differentiable. Dropout draws a seed unless one is given."""
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    if options.dropout and "dropout_seed" not in given:
        given["dropout_seed"] = new_seed(q.device)
    return _attend(q, k, v, list(given.values()), " ".join(given), *options)
