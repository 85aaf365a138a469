"""mamba-ssm's functions for a Mamba-2 layer's prompt."""

import math
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import linear, pad, silu

from lanewise._ops.flash.launch import check_rank
from lanewise._ops.scan.call import pad_channels, scan
from lanewise._ops.scan.conv import causal_conv1d_fn


def forgetting(seq_idx: Tensor, gate: str) -> tuple[str, dict[str, Tensor | float]]:
    """A gate mod that clears the state wherever `seq_idx` changes, and the tensor that it reads."""
    starts = pad(seq_idx[:, 1:] != seq_idx[:, :-1], (1, 0))
    return f"-inf if starts[b, t] else {gate}", {"starts": starts}


def _check_shape(name: str, tensor: Tensor | None, *shapes: tuple[int, ...]) -> None:
    if tensor is not None and tensor.shape not in shapes:
        wanted = " or ".join(str(tuple(shape)) for shape in shapes)
        raise ValueError(f"{name} must have the shape {wanted}; it has {tuple(tensor.shape)}")


def mamba_chunk_scan_combined(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    chunk_size: int,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    initial_states: Tensor | None = None,
    seq_idx: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    return_final_states: bool = False,
    return_varlen_states: bool = False,
    state_dtype: torch.dtype | None = None,
) -> Any:
    """Mamba-2's scan. `chunk_size` and `state_dtype` change nothing; states come in float32."""
    check_rank(4, x=x, B=B, C=C)
    batch, length, heads, dim = x.shape
    _check_shape("dt", dt, (batch, length, heads))
    _check_shape("A", A, (heads,))
    _check_shape("B", B, (batch, length, *B.shape[2:]))
    _check_shape("C", C, B.shape)
    _check_shape("D", D, (heads,), (heads, dim))
    _check_shape("dt_bias", dt_bias, (heads,))
    _check_shape("initial_states", initial_states, (batch, heads, dim, B.shape[3]))
    _check_shape("seq_idx", seq_idx, (batch, length))

    aux: dict[str, Tensor | float] = {"A": A}
    step, output = "{}", "y"
    if dt_bias is not None:
        aux["dt_bias"], step = dt_bias, "{} + dt_bias[h]"
    if dt_softplus:
        step = f"softplus({step})"
    if dt_limit[0] > (0 if dt_softplus else -math.inf):
        aux["least"], step = float(dt_limit[0]), f"max({step}, least)"
    if dt_limit[1] < math.inf:
        aux["most"], step = float(dt_limit[1]), f"min({step}, most)"
    if D is not None:
        aux["D"] = pad_channels(D, D.dim() - 1)
        output = "y + D[h] * v" if D.dim() == 1 else "y + D[h, d] * v"
    gate = f"A[h] * ({step.format('g')})"

    starts = cu_seqlens if return_varlen_states else None
    if return_varlen_states and starts is None:
        raise ValueError("return_varlen_states needs cu_seqlens")
    if starts is not None and initial_states is not None:  # They are the first sequence's.
        initial_states = pad(initial_states, (0, 0, 0, 0, 0, 0, 0, len(starts) - 2))
    if starts is None and seq_idx is not None:
        gate, more = forgetting(seq_idx, gate)
        aux |= more
    out, states = scan(
        *(C, B, x, dt, dt, z),
        scale=1.0,
        gate_mod=gate,
        step_mod=step.format("beta"),
        output_mod=output if z is None else f"({output}) * silu(z)",
        aux=aux,
        initial_state=initial_states,
        output_final_state=return_final_states or return_varlen_states,
        state_v_first=True,
        cu_seqlens=starts,
    )
    if states is None:
        return out
    return (
        (out, states[-1:], states) if return_final_states and starts is not None else (out, states)
    )


def _gated_norm(
    y: Tensor, z: Tensor, weight: Tensor, eps: float, groups: int, first: bool
) -> Tensor:
    gate = silu(z.float())
    grouped = (y.float() if first else y * gate).unflatten(-1, (groups, -1))
    normed = torch.rms_norm(grouped, grouped.shape[-1:], None, eps).flatten(-2) * weight
    return (normed * gate if first else normed).to(y.dtype)


def mamba_split_conv1d_scan_combined(
    zxbcdt: Tensor,
    conv1d_weight: Tensor,
    conv1d_bias: Tensor | None,
    dt_bias: Tensor,
    A: Tensor,
    D: Tensor,
    chunk_size: int,
    initial_states: Tensor | None = None,
    seq_idx: Tensor | None = None,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    return_final_states: bool = False,
    activation: str | None = "silu",
    rmsnorm_weight: Tensor | None = None,
    rmsnorm_eps: float = 1e-6,
    outproj_weight: Tensor | None = None,
    outproj_bias: Tensor | None = None,
    headdim: int | None = None,
    ngroups: int = 1,
    norm_before_gate: bool = True,
    state_dtype: torch.dtype | None = None,
) -> Any:
    """A Mamba-2 layer after its input projection. The norm and the output's are PyTorch's."""
    check_rank(3, zxbcdt=zxbcdt)
    width = headdim if D.dim() == 1 else D.shape[-1]
    if width is None:
        raise ValueError("headdim is needed where D has one axis")
    if outproj_weight is None and outproj_bias is not None:
        raise ValueError("outproj_bias needs outproj_weight")
    heads, convolved = D.shape[0], conv1d_weight.shape[0]
    dim = heads * width
    beside = zxbcdt.shape[2] - dim - convolved - heads
    if beside < 0 or beside % 2 or convolved <= dim or (convolved - dim) % (2 * ngroups):
        raise ValueError(
            f"zxbcdt's {zxbcdt.shape[2]} channels cannot hold z ({dim}), conv1d_weight's "
            f"{convolved} for x, B and C in {ngroups} groups, and dt ({heads})"
        )
    mlp, z, mixed, dt = zxbcdt.split([beside, dim, convolved, heads], -1)
    mixed = causal_conv1d_fn(mixed.mT, conv1d_weight, conv1d_bias, seq_idx, activation=activation)
    x, B, C = cast("Tensor", mixed).mT.split([dim, *[(convolved - dim) // 2] * 2], -1)
    results = mamba_chunk_scan_combined(
        *(x.unflatten(2, (heads, -1)), dt, A),
        *(B.unflatten(2, (ngroups, -1)), C.unflatten(2, (ngroups, -1)), chunk_size, D),
        z=z.unflatten(2, (heads, -1)) if rmsnorm_weight is None else None,
        dt_bias=dt_bias,
        initial_states=initial_states,
        seq_idx=seq_idx,
        dt_softplus=True,
        dt_limit=dt_limit,
        return_final_states=return_final_states,
    )
    out = (results[0] if return_final_states else results).flatten(2)
    if rmsnorm_weight is not None:
        out = _gated_norm(out, z, rmsnorm_weight, rmsnorm_eps, ngroups, norm_before_gate)
    if beside:
        gate, value = mlp.chunk(2, -1)
        out = torch.cat([silu(gate) * value, out], -1)
    if outproj_weight is not None:
        out = linear(out, outproj_weight, outproj_bias)
    return (out, results[1]) if return_final_states else out
