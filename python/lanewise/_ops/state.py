"""FlashInfer's selective_state_update, which takes mamba-ssm's calls too."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from _lanewise.native import has_rows
from lanewise._core.launch import Names
from lanewise._core.specs import StateUpdateSpec
from lanewise._ops.arguments import flag, integer
from lanewise._torch.calls import refuse_gradients
from lanewise._torch.custom_op import define_op

_FLOATS = torch.float16, torch.bfloat16, torch.float32
# The spec's key for each tensor's dtype.
_DTYPE_KEYS = {
    "state": "state_dtype",
    "x": "dtype",
    "dt": "weight_dtype",
    "A": "a_dtype",
    "B": "b_dtype",
    "C": "c_dtype",
    "D": "d_dtype",
    "z": "z_dtype",
    "dt_bias": "dt_bias_dtype",
}
_DSTATES = frozenset(range(16, 257, 8))  # Those that kernels have.
_SIZES = {"dim": "state's dim", "dstate": "state's dstate"}
_DENSE, _PACKED = Names(**_SIZES, tokens="x's T"), Names(**_SIZES, tokens="cache_steps")


@functools.lru_cache(maxsize=1024)
def _spec(
    dtypes: tuple[torch.dtype | None, ...],
    dim: int,
    dstate: int,
    tokens: int,
    dt_softplus: bool,
    philox_rounds: int | None,
    algorithm: str,
) -> str:
    keys: dict[str, Any] = {}
    for (name, key), dtype in zip(_DTYPE_KEYS.items(), dtypes, strict=True):
        if dtype is None:
            continue
        allowed = (*_FLOATS, torch.int16) if name == "state" else _FLOATS
        if dtype not in allowed:
            listed = ", ".join(map(str, allowed[:-1]))
            raise ValueError(f"{name} must have dtype {listed} or {allowed[-1]}; it has {dtype}")
        keys[key] = dtype
    return StateUpdateSpec(
        dim=dim,
        dstate=dstate,
        tokens=tokens,
        dt_softplus=dt_softplus,
        philox_rounds=philox_rounds,
        algorithm="simple" if algorithm == "async_horizontal" else algorithm,
        **keys,
    ).to_json()


def _padded_dstate(dstate: int) -> int:
    if not 1 <= dstate <= max(_DSTATES):
        raise ValueError(f"state's dstate must be from 1 to {max(_DSTATES)}; it is {dstate}")
    return min(size for size in _DSTATES if size >= dstate)


def _launch_on_copies(
    names: Names, spec: str, tensors: dict[str, Tensor | None], scalars: dict[str, int], dstate: int
) -> None:
    """For a state whose rows no kernel can address. Columns of zeros change no result."""
    written = "state", "intermediate_states_buffer"
    extra = _padded_dstate(dstate) - dstate
    copies = {}
    for name in (*written, "A", "B", "C"):
        t = tensors[name]
        if t is None:
            continue
        if t.shape[-1:] != (dstate,):
            raise ValueError(
                f"{name} must have state's dstate, {dstate}, as its last size; "
                f"its shape is {tuple(t.shape)}"
            )
        if name in written:
            if any(size > 1 and not step for size, step in zip(t.shape, t.stride(), strict=True)):
                raise ValueError(f"{name} is written, so its elements must not overlap")
            copies[name] = pad(t, (0, extra)).contiguous()
        elif name == "A" and t.stride(-1) == 0:
            copies[name] = t[..., :1].expand(*t.shape[:-1], dstate + extra)
        elif extra:
            copies[name] = pad(t, (0, extra))
    names.launch(spec, tensors | copies, scalars)
    for name in written[1:] if scalars["disable_state_update"] else written:
        if (t := tensors[name]) is not None:
            t.copy_(copies[name][..., :dstate])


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
    shape = state.shape
    if len(shape) not in (3, 4):
        raise ValueError(f"state must have rank 3 or 4; its shape is {tuple(shape)}")
    dstate = shape[-1]
    if cu_seqlens is None:
        tokens = x.shape[1] if x.ndim == 4 else 1
    elif cache_steps < 1:
        raise ValueError("with cu_seqlens, cache_steps must give the most tokens in a row")
    else:
        tokens = cache_steps
    dtypes = (
        state.dtype,
        x.dtype,
        dt.dtype,
        A.dtype,
        B.dtype,
        C.dtype,
        None if D is None else D.dtype,
        None if z is None else z.dtype,
        None if dt_bias is None else dt_bias.dtype,
    )
    fits = dstate in _DSTATES
    spec = _spec(
        dtypes,
        shape[-2],
        dstate if fits else _padded_dstate(dstate),
        tokens,
        dt_softplus,
        None if rand_seed is None else philox_rounds,
        algorithm,
    )
    if rand_seed is not None and rand_seed.dim() > 1:
        rand_seed = rand_seed.flatten()
    tensors = {
        "state": state,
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
    names = _DENSE if cu_seqlens is None else _PACKED
    if fits and has_rows(state):
        names.launch(spec, tensors, scalars)
    else:
        _launch_on_copies(names, spec, tensors, scalars, dstate)


def selective_state_update(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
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
    if rand_seed is not None and not isinstance(rand_seed, Tensor):
        raise TypeError(f"rand_seed must be a tensor of one int64; it is {rand_seed!r}")
    if out is None:
        out = torch.empty_like(x, memory_format=torch.contiguous_format)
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
        flag("dt_softplus", dt_softplus),
        integer("pad_slot_id", pad_slot_id),
        flag("disable_state_update", disable_state_update),
        integer("philox_rounds", philox_rounds),
        integer("cache_steps", cache_steps),
        algorithm,
    )
    return out
