"""FlashInfer's selective_state_update."""

import functools
import json

import torch
from torch import Tensor

from lanewise._core import define_op, dtype_name, launch, refuse_gradients, rows


@functools.lru_cache(maxsize=1024)
def _spec(
    dtypes: tuple[torch.dtype, ...],
    dim: int,
    dstate: int,
    tokens: int,
    dt_softplus: bool,
    philox_rounds: int | None,
    algorithm: str,
) -> str:
    keys = "dtype", "state_dtype", "weight_dtype", "a_dtype"
    return json.dumps(
        {
            "op": "state_update",
            **{key: dtype_name(dtype) for key, dtype in zip(keys, dtypes, strict=True)},
            "dim": dim,
            "dstate": dstate,
            "tokens": tokens,
            "dt_softplus": bool(dt_softplus),
            "philox_rounds": philox_rounds,
            "algorithm": "simple" if algorithm == "async_horizontal" else algorithm,
        }
    )


def _fake(*_: object) -> None:
    return None


_WRITTEN = (
    "state",
    "out",
    "state_scale",
    "intermediate_states_buffer",
    "intermediate_state_scales",
)


@define_op("selective_state_update", _WRITTEN, fake=_fake)
def _update(
    state: Tensor,
    out: Tensor,
    state_scale: Tensor | None,
    intermediate_states_buffer: Tensor | None,
    intermediate_state_scales: Tensor | None,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None,
    z: Tensor | None,
    dt_bias: Tensor | None,
    state_batch_indices: Tensor | None,
    dst_state_batch_indices: Tensor | None,
    intermediate_state_indices: Tensor | None,
    cu_seqlens: Tensor | None,
    num_accepted_tokens: Tensor | None,
    rand_seed: Tensor | None,
    dt_softplus: bool,
    pad_slot_id: int,
    disable_state_update: bool,
    philox_rounds: int,
    cache_steps: int,
    algorithm: str,
) -> None:
    if state.dim() not in (3, 4):
        raise ValueError(f"state must have rank 3 or 4; its shape is {tuple(state.shape)}")
    tokens = x.shape[1] if x.dim() == 4 else 1
    if cu_seqlens is not None:
        if cache_steps < 1:
            raise ValueError("with cu_seqlens, cache_steps must give the most tokens in a row")
        tokens = cache_steps
    spec = _spec(
        (x.dtype, state.dtype, dt.dtype, A.dtype),
        state.shape[-2],
        state.shape[-1],
        tokens,
        dt_softplus,
        None if rand_seed is None else philox_rounds,
        algorithm,
    )
    if rand_seed is not None and rand_seed.dim() > 1:
        rand_seed = rand_seed.flatten()
    tensors = {
        "state": rows(state) if disable_state_update else state,
        "out": out,
        "state_scale": state_scale,
        "intermediate_states_buffer": intermediate_states_buffer,
        "intermediate_state_scales": intermediate_state_scales,
        "x": x.clone() if x.data_ptr() == out.data_ptr() else x,
        "dt": dt,
        "A": A,
        "B": B,
        "C": C,
        "D": D,
        "z": z,
        "dt_bias": dt_bias,
        "state_batch_indices": state_batch_indices,
        "dst_state_batch_indices": dst_state_batch_indices,
        "intermediate_state_indices": intermediate_state_indices,
        "cu_seqlens": cu_seqlens,
        "num_accepted_tokens": num_accepted_tokens,
        "rand_seed": rand_seed,
    }
    scalars = {
        "pad_slot_id": pad_slot_id,
        "disable_state_update": int(disable_state_update),
        "cache_steps": cache_steps,
    }
    launch(spec, tensors, scalars)


def selective_state_update(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    state_batch_indices: Tensor | None = None,
    pad_slot_id: int = -1,
    state_scale: Tensor | None = None,
    out: Tensor | None = None,
    disable_state_update: bool = False,
    intermediate_states_buffer: Tensor | None = None,
    intermediate_state_indices: Tensor | None = None,
    intermediate_state_scales: Tensor | None = None,
    rand_seed: Tensor | None = None,
    philox_rounds: int = 10,
    cache_steps: int = 0,
    algorithm: str = "auto",
    dst_state_batch_indices: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    backend: str = "auto",
) -> Tensor:
    """A Mamba layer's decode step. Updates `state` in place; the output has `x`'s shape."""
    if backend not in ("auto", "flashinfer"):
        raise ValueError(f"backend must be 'auto' or its synonym 'flashinfer'; it is {backend!r}")
    if out is None:
        out = x.new_empty(x.shape)
    written = state, out, state_scale, intermediate_states_buffer, intermediate_state_scales
    inputs = x, dt, A, B, C, D, z, dt_bias
    refuse_gradients(*written, *inputs)
    _update(
        *written,
        *inputs,
        state_batch_indices,
        dst_state_batch_indices,
        intermediate_state_indices,
        cu_seqlens,
        num_accepted_tokens,
        rand_seed,
        dt_softplus,
        pad_slot_id,
        disable_state_update,
        philox_rounds,
        cache_steps,
        algorithm,
    )
    return out
