"""causal-conv1d's two functions."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from lanewise._core.launch import Names
from lanewise._core.specs import CausalConvBackwardSpec, CausalConvSpec, dtype_name
from lanewise._ops.flash.launch import check_rank
from lanewise._ops.training.autograd import Final
from lanewise._torch.calls import needs_gradients, refuse_gradients
from lanewise._torch.custom_op import define_op

_NAMES = Names(
    width="the last size of weight",
    initial_state="the state",
    final_state="the state",
    state_batch_indices="conv_state_indices",
)


@functools.lru_cache(maxsize=256)
def _spec(dtype: torch.dtype, weight: torch.dtype, width: int, silu: bool, backward: bool) -> str:
    form = CausalConvBackwardSpec if backward else CausalConvSpec
    types = dtype_name(dtype, "x"), dtype_name(weight, "weight")
    return form(dtype=types[0], weight_dtype=types[1], width=width, silu=silu).to_json()


def _by_token(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


def _launch(x: Tensor, weight: Tensor, bias: Tensor | None, silu: bool, **others: Any) -> None:
    """`x` is (batch, tokens, channels), here and in the ops."""
    tensors = {
        "x": _by_token(x),
        "weight": weight.contiguous(),
        "bias": None if bias is None else bias.to(weight.dtype).contiguous(),
    }
    spec = _spec(x.dtype, weight.dtype, weight.shape[1], silu, "d_out" in others)
    _NAMES.launch(spec, tensors | others, {})


def _new_output(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape)


@define_op("causal_conv_forward", fake=_new_output)
def _forward(
    x: Tensor, weight: Tensor, bias: Tensor | None, seq_idx: Tensor | None, silu: bool
) -> Tensor:
    out = _new_output(x)
    _launch(x, weight, bias, silu, seq_idx=seq_idx, out=out)
    return out


@define_op("causal_conv_update", ["state"], fake=_new_output)
def _update(
    x: Tensor, weight: Tensor, bias: Tensor | None, state: Tensor, slots: Tensor | None, silu: bool
) -> Tensor:
    out = _new_output(x)
    states = {"initial_state": state, "final_state": state, "state_batch_indices": slots}
    _launch(x, weight, bias, silu, out=out, **states)
    return out


def _new_gradients(d_out: Tensor, x: Tensor, weight: Tensor, *_: object) -> list[Tensor]:
    shapes = weight.shape, weight.shape[:1]
    return [_new_output(x), *(x.new_empty(shape, dtype=torch.float32) for shape in shapes)]


@define_op("causal_conv_backward", fake=_new_gradients)
def _backward(
    d_out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    seq_idx: Tensor | None,
    silu: bool,
) -> list[Tensor]:
    gradients = _new_gradients(d_out, x, weight)
    named = dict(zip(("d_x", "d_weight", "d_bias"), gradients, strict=True))
    _launch(x, weight, bias, silu, seq_idx=seq_idx, d_out=_by_token(d_out), **named)
    return gradients


class _Convolution(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, silu: bool, *tensors: Any) -> Tensor:
        ctx.save_for_backward(*tensors)
        ctx.silu = silu
        x, weight, bias, seq_idx = tensors
        return _forward(x, weight, bias, seq_idx, silu)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        x, weight, bias, seq_idx = ctx.saved_tensors
        compute = functools.partial(_backward, d_out, x, weight, bias, seq_idx, ctx.silu)
        message = "Lanewise's convolution has no second derivative"
        twice = torch.is_grad_enabled()
        found = Final.apply(message, compute, d_out, x, weight, bias) if twice else compute()
        return None, found[0], found[1], None if bias is None else found[2], None


@define_op("causal_conv", fake=None)
def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, seq_idx: Tensor | None, silu: bool
) -> Tensor:
    if not needs_gradients(x, weight, bias):
        return _forward(x, weight, bias, seq_idx, silu)
    return _Convolution.apply(silu, x, weight, bias, seq_idx)


def _is_silu(activation: str | None) -> bool:
    if activation not in (None, "silu", "swish"):
        raise NotImplementedError(
            f"activation must be None, 'silu' or 'swish'; it is {activation!r}"
        )
    return activation is not None


def _check_filter(x: Tensor, weight: Tensor) -> None:
    check_rank(3, x=x)
    check_rank(2, weight=weight)
    if weight.shape[0] != x.shape[1]:
        raise ValueError(
            f"weight must have a row for each of x's {x.shape[1]} channels; "
            f"its shape is {tuple(weight.shape)}"
        )


def _laid_out_as(x: Tensor, out: Tensor) -> Tensor:
    return out.mT.contiguous() if x.is_contiguous() else out.mT


def causal_conv1d_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    seq_idx: Tensor | None = None,
    initial_states: Tensor | None = None,
    return_final_states: bool = False,
    final_states_out: Tensor | None = None,
    activation: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Convolves (batch, channels, tokens). An `x` whose channels are adjacent needs no copy."""
    _check_filter(x, weight)
    silu, reach, tokens = _is_silu(activation), weight.shape[1] - 1, x.mT
    if seq_idx is not None:
        if initial_states is not None or return_final_states:
            raise ValueError("seq_idx excludes initial_states and return_final_states")
        seq_idx = seq_idx.int().contiguous()
    for name, state in (("initial_states", initial_states), ("final_states_out", final_states_out)):
        if state is not None and state.shape != (*x.shape[:2], reach):
            raise ValueError(
                f"{name} must have the shape {(*x.shape[:2], reach)}; it has {tuple(state.shape)}"
            )
    if initial_states is None:
        out = _convolve(tokens, weight, bias, seq_idx, silu)
    elif needs_gradients(x, weight, bias, initial_states):
        out = _convolve(torch.cat([initial_states.mT, tokens], 1), weight, bias, None, silu)
        out = out[:, reach:]
    else:
        out = _update(tokens, weight, bias, initial_states.clone(), None, silu)
    if not return_final_states:
        return _laid_out_as(x, out)
    last = x[..., -reach:]
    final = (
        pad(last, (reach, 0)) if initial_states is None else torch.cat([initial_states, last], 2)
    )
    final = final[..., -reach:]
    return _laid_out_as(x, out), final if final_states_out is None else final_states_out.copy_(
        final
    )


def causal_conv1d_update(
    x: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    cache_seqlens: Tensor | None = None,
    conv_state_indices: Tensor | None = None,
) -> Tensor:
    """Convolves (batch, channels[, tokens]) after `conv_state`, and shifts the tokens into it."""
    if cache_seqlens is not None:
        raise NotImplementedError("Lanewise does not implement cache_seqlens, the circular state")
    refuse_gradients(x, conv_state, weight, bias)
    tokens = x[..., None] if x.dim() == 2 else x
    _check_filter(tokens, weight)
    slots = None if conv_state_indices is None else conv_state_indices.int().contiguous()
    out = _update(tokens.mT, weight, bias, conv_state, slots, _is_silu(activation))
    return out[:, 0] if x.dim() == 2 else _laid_out_as(x, out)
