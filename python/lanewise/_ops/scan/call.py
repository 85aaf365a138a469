"""A scan with the caller's own mods, under autograd."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from lanewise._ops.arguments import finite, flag
from lanewise._ops.flash.launch import check_rank
from lanewise._ops.padding import check_widths
from lanewise._ops.scan.passes import OWN_TENSORS, SCHEMA, Options, backward_op, forward_op
from lanewise._ops.training.autograd import Final
from lanewise._torch.calls import autocast, autocast_dtype, needs_gradients
from lanewise._torch.custom_op import define_op

_ALWAYS_DERIVED = "q", "k", "v", "g", "z"


class _Scan(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, names: str, options: Options, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.call = names, options
        return forward_op(tensors, names, *options)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_final: Tensor | None) -> Any:
        tensors, (names, options) = ctx.saved_tensors, ctx.call
        mods = "\n".join([options.gate_mod, options.step_mod, options.output_mod])
        read = {*OWN_TENSORS, *re.findall(r"\w+", re.sub("#.*", "", mods))}
        wanted = [
            name
            for name, needed in zip(names.split(), ctx.needs_input_grad[2:], strict=True)
            if name in _ALWAYS_DERIVED or (needed and name in read)
        ]

        def compute() -> list[Tensor]:
            given = torch.zeros_like(tensors[2]) if d_out is None else d_out
            final = d_final if options.output_final_state else None
            return backward_op(given, final, " ".join(wanted), tensors, names, *options)

        if torch.is_grad_enabled():
            message = "Lanewise's scan has no second derivative"
            found = Final.apply(message, compute, d_out, d_final, *tensors)
        else:
            found = compute()
        by_name = dict(zip(wanted, found, strict=True))
        return None, None, *map(by_name.get, names.split())


@define_op("scan", fake=None, schema=f"({SCHEMA}) -> (Tensor, Tensor)")
def _run(tensors: Sequence[Tensor], names: str, *options: Any) -> tuple[Tensor, Tensor]:
    if not needs_gradients(*tensors):
        return forward_op(tensors, names, *options)
    results: tuple[Tensor, Tensor] = _Scan.apply(names, Options(*options), *tensors)
    return results


def pad_channels(tensor: Tensor, axes: int = 1) -> Tensor:
    """With zeros that make each of the last `axes` sizes a multiple of 8."""
    missing = [n for axis in range(axes) for n in (0, -tensor.shape[-1 - axis] % 8)]
    return pad(tensor, missing) if any(missing) else tensor


def _check_state(state: Tensor, sizes: tuple[int, ...]) -> None:
    if state.shape != sizes:
        raise ValueError(f"initial_state must have the shape {sizes}; it has {tuple(state.shape)}")


def scan(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    beta: Tensor | None = None,
    z: Tensor | None = None,
    *,
    update: str = "plain",
    scale: float | None = None,
    qk_l2norm: bool = False,
    gate_mod: str | None = None,
    step_mod: str | None = None,
    output_mod: str | None = None,
    aux: Mapping[str, Tensor | float] | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """A linear recurrence over (batch, tokens, heads, channels) tensors: docs/scan.md.

    The mods are text, and `aux` has the tensors and numbers that they name. Returns the output,
    and the float32 final state or None.
    """
    check_rank(4, q=q, k=k, v=v)
    check_widths(q, k)
    key_dim, value_dim = q.shape[3], v.shape[3]
    if g is not None and g.shape not in (v.shape[:3], (*v.shape[:3], key_dim)):
        raise ValueError(
            f"g must have the shape {tuple(v.shape[:3])}, or that and q's last size; "
            f"it has {tuple(g.shape)}"
        )
    if z is not None and z.shape != v.shape:
        raise ValueError(f"z must have v's shape, {tuple(v.shape)}; it has {tuple(z.shape)}")
    mods = [gate_mod or "", step_mod or "", output_mod or ""]
    if not all(isinstance(mod, str) for mod in mods):
        raise TypeError("gate_mod, step_mod and output_mod must be text, such as 'sigmoid(beta)'")

    given = {"q": q, "k": k, "v": v} if z is None else {"q": q, "k": k, "v": v, "z": z}
    dtype = autocast_dtype(v)
    tensors = {name: pad_channels(autocast(t, dtype) if dtype else t) for name, t in given.items()}
    if g is not None:
        tensors["g"] = pad_channels(g, g.dim() - 3)
    if beta is not None:
        check_rank(3, beta=beta)
        tensors["beta"] = beta
    if cu_seqlens is not None:
        check_rank(1, cu_seqlens=cu_seqlens)
        is_long = cu_seqlens.dtype == torch.int64
        starts = cu_seqlens.clamp(-1, 2**31 - 1).int() if is_long else cu_seqlens
        tensors["cu_seqlens"] = starts.contiguous()
    sizes = (value_dim, key_dim) if state_v_first else (key_dim, value_dim)
    if initial_state is not None:
        count = v.shape[0] if cu_seqlens is None else cu_seqlens.shape[0] - 1
        _check_state(initial_state, (count, v.shape[2], *sizes))
        tensors["initial_state"] = pad_channels(initial_state.float(), 2)

    ints: dict[str, int] = {}
    floats: dict[str, float] = {}
    for name, value in (aux or {}).items():
        if name in OWN_TENSORS or name == "scale" or not name.isidentifier():
            raise ValueError(f"aux cannot have the name {name!r}")
        if isinstance(value, Tensor):
            if value.dim() == 0:
                raise ValueError(f"aux[{name!r}] has no axis; give it one, or give a number")
            tensors[name] = value
        elif isinstance(value, int):
            ints[name] = int(value)
        else:
            floats[name] = finite(f"aux[{name!r}]", value)
    out, final = _run(
        list(tensors.values()),
        " ".join(tensors),
        update,
        max(key_dim, 1) ** -0.5 if scale is None else finite("scale", scale),
        flag("qk_l2norm", qk_l2norm),
        flag("state_v_first", state_v_first),
        flag("output_final_state", output_final_state),
        *mods,
        " ".join([*ints, *floats]),
        list(ints.values()),
        list(floats.values()),
    )
    if (key_dim | value_dim) % 8:
        out, final = out[..., :value_dim].contiguous(), final[..., : sizes[0], : sizes[1]]
    return out, final if output_final_state else None
