"""Stand-ins for the functions that Transformers' linear-attention and Mamba layers call.

Each takes the `seq_idx` of a packed batch, or None, and then its namesake's arguments.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lanewise._ops.scan import conv, mamba
from lanewise._ops.scan.call import scan
from lanewise._ops.state import selective_state_update

_BUILT_IN = None, "silu", "swish"


def _activated(convolve: Callable[[str | None], Any], activation: str | None) -> Any:
    if activation in _BUILT_IN:
        return convolve(activation)
    from transformers.activations import ACT2FN

    return ACT2FN[activation](convolve(None))


def _convolve(
    ids: Tensor | None,
    hidden_states: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    **_: object,
) -> Any:
    if ids is not None:  # A cache puts earlier tokens before the first sequence's.
        ids = torch.cat([ids[:, :1].expand(-1, hidden_states.shape[2] - ids.shape[1]), ids], 1)
    return _activated(
        lambda act: conv.causal_conv1d_fn(hidden_states, weight, bias, ids, activation=act),
        activation,
    )


def _convolve_step(
    ids: Tensor | None,
    hidden_states: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
) -> Any:
    x = hidden_states.to(conv_state.dtype)
    return _activated(
        lambda act: conv.causal_conv1d_update(x, conv_state, weight, bias, act), activation
    ).to(hidden_states.dtype)


def _delta_steps(
    ids: Tensor | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    **_: object,
) -> Any:
    gate, aux = (None, None) if ids is None else mamba.forgetting(ids, "g")
    return scan(
        *(query, key, value, g, beta),
        update="delta",
        qk_l2norm=use_qk_l2norm_in_kernel,
        gate_mod=gate,
        aux=aux,
        initial_state=initial_state,
        output_final_state=output_final_state,
    )


def _delta_chunks(ids: Tensor | None, *args: Any, **kwargs: Any) -> Any:
    """Its sixth argument is a chunk size."""
    return _delta_steps(ids, *args[:5], *args[6:], **kwargs)


def _mamba_chunks(
    ids: Tensor | None,
    hidden_states: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    chunk_size: int,
    D: Tensor | None = None,
    dt_bias: Tensor | None = None,
    initial_states: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    return_final_states: bool = False,
    **_: object,
) -> Any:
    return mamba.mamba_chunk_scan_combined(
        *(hidden_states, dt, A, B, C, chunk_size, D),
        dt_bias=dt_bias,
        initial_states=initial_states,
        seq_idx=ids,
        dt_softplus=dt_softplus,
        dt_limit=dt_limit,
        return_final_states=return_final_states,
    )


def _mamba_step(
    ids: Tensor | None,
    state: Tensor,
    hidden_states: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    z: Tensor | None = None,
    **_: object,
) -> Tensor:
    return selective_state_update(state, hidden_states, dt, A, B, C, D, z, dt_bias, dt_softplus)


def _not_fused(*args: object, **kwargs: object) -> None:
    """The layer then calls the convolution, the scan and its own norm, which differs by model."""


# Those that change a cache in place, and so have no backward pass.
IN_PLACE: dict[str, Callable[..., Any]] = {
    "causal_conv1d_update": _convolve_step,
    "mamba_selective_state_update": _mamba_step,
    "mamba2_selective_state_update": _mamba_step,
}
STAND_INS: dict[str, Callable[..., Any]] = IN_PLACE | {
    "causal_conv1d_fn": _convolve,
    "torch_chunk_gated_delta_rule": _delta_chunks,
    "torch_recurrent_gated_delta_rule": _delta_steps,
    "chunk_kimi_delta_attention": _delta_chunks,
    "recurrent_kimi_delta_attention": _delta_steps,
    "mamba2_chunk_scan": _mamba_chunks,
    "mamba2_split_conv1d_scan_combined": _not_fused,
}
