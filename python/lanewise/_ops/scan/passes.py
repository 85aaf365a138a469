"""A scan's two launches, as custom ops. Their tensors come in a list, with a name for each."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lanewise._core.launch import Names, Scalars
from lanewise._core.specs import ScanBackwardSpec, ScanSpec, dtype_name
from lanewise._ops.flex.op import Layout, strided_aux
from lanewise._ops.padding import rows
from lanewise._ops.settings import declared, split_scale
from lanewise._torch.custom_op import define_op

OWN_TENSORS = "q", "k", "v", "g", "beta", "z", "initial_state", "cu_seqlens"
_NAMES = Names(dtype="v's dtype", head_dim="the last size of q", v_head_dim="the last size of v")


class Options(NamedTuple):
    update: str
    scale: float
    qk_l2norm: bool
    state_v_first: bool
    output_final_state: bool
    gate_mod: str
    step_mod: str
    output_mod: str
    scalar_names: str  # Those of `ints`, and then those of `floats`.
    ints: Sequence[int]
    floats: Sequence[float]


SCHEMA = (
    "Tensor[] tensors, str names, str update, float scale, bool qk_l2norm, bool state_v_first, "
    "bool output_final_state, str gate_mod, str step_mod, str output_mod, str scalar_names, "
    "SymInt[] ints, float[] floats"
)


@functools.lru_cache(maxsize=1024)
def _spec(
    dtypes: tuple[torch.dtype, ...],
    head_dims: tuple[int, int],
    decay: str,
    scale: float | str,
    options: Options,
    aux: tuple[Layout, ...],
    frozen: tuple[str, ...] | None,
) -> str:
    zeros = [*options.ints, *options.floats]
    keys: dict[str, Any] = {
        "dtype": dtype_name(dtypes[0], "v"),
        "g_dtype": dtype_name(dtypes[1], "g"),
        "beta_dtype": dtype_name(dtypes[2], "beta"),
        "head_dim": head_dims[0],
        "v_head_dim": head_dims[1],
        "decay": decay,
        "update": options.update,
        "scale": scale,
        "qk_l2norm": options.qk_l2norm,
        "state_v_first": options.state_v_first,
        "gate_mod": options.gate_mod or None,
        "step_mod": options.step_mod or None,
        "output_mod": options.output_mod or None,
        "aux": {layout[0]: strided_aux(layout, strict=True) for layout in aux},
        "scalars": dict(zip(options.scalar_names.split(), zeros, strict=True)) | declared(scale),
    }
    return (
        ScanSpec(**keys) if frozen is None else ScanBackwardSpec(**keys, frozen=frozen)
    ).to_json()


def _launch(
    inputs: dict[str, Tensor],
    others: dict[str, Tensor | None],
    options: Options,
    frozen: tuple[str, ...] | None = None,
) -> None:
    q, v, g = inputs["q"], inputs["v"], inputs.get("g")
    numbers = [*options.ints, *options.floats]
    scalars: Scalars = dict(zip(options.scalar_names.split(), numbers, strict=True))
    zeros = (0,) * len(options.ints), (0.0,) * len(options.floats)
    spec = _spec(
        (v.dtype, inputs.get("g", v).dtype, inputs.get("beta", v).dtype),
        (q.shape[-1], v.shape[-1]),
        "none" if g is None else "channel" if g.dim() == 4 else "head",
        split_scale(options.scale, q.shape[-1], scalars),
        options._replace(scale=0.0, output_final_state=False, ints=zeros[0], floats=zeros[1]),
        tuple(
            (name, t.dtype, t.dim(), t.stride(-1) == 1)
            for name, t in inputs.items()
            if name not in OWN_TENSORS
        ),
        frozen,
    )
    aligned = {
        name: rows(t.contiguous() if name == "initial_state" else t)
        for name, t in inputs.items()
        if name in OWN_TENSORS and t.dim() == 4
    }
    _NAMES.launch(spec, {**inputs, **aligned, **others}, scalars)


def _new_results(tensors: Sequence[Tensor], names: str, *given: Any) -> tuple[Tensor, Tensor]:
    """A final state that is not asked for has no sequence."""
    inputs, options = dict(zip(names.split(), tensors, strict=True)), Options(*given)
    v, starts = inputs["v"], inputs.get("cu_seqlens")
    count = v.shape[0] if starts is None else starts.shape[0] - 1
    sizes = [inputs["q"].shape[3], v.shape[3]][:: -1 if options.state_v_first else 1]
    shape = count if options.output_final_state else 0, v.shape[2], *sizes
    return v.new_empty(v.shape), v.new_empty(shape, dtype=torch.float32)


@define_op("scan_forward", fake=_new_results, schema=f"({SCHEMA}) -> (Tensor, Tensor)")
def forward_op(tensors: Sequence[Tensor], names: str, *given: Any) -> tuple[Tensor, Tensor]:
    (out, final), options = _new_results(tensors, names, *given), Options(*given)
    results = {"out": out, "final_state": final if options.output_final_state else None}
    _launch(dict(zip(names.split(), tensors, strict=True)), results, options)
    return out, final


def _new_gradients(
    d_out: Tensor,
    d_final: Tensor | None,
    wanted: str,
    tensors: Sequence[Tensor],
    names: str,
    *_: Any,
) -> list[Tensor]:
    inputs = dict(zip(names.split(), tensors, strict=True))
    return [
        inputs[name].new_empty(
            inputs[name].shape, dtype=None if name in OWN_TENSORS else torch.float32
        )
        for name in wanted.split()
    ]


def _alert_nondeterministic(learnt: Sequence[str]) -> None:
    message = (
        f"the gradients of {', '.join(learnt)} are summed in no fixed order, but "
        "torch.use_deterministic_algorithms is on; apply the mods that read them before the call"
    )
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, stacklevel=2)


@define_op(
    "scan_backward",
    fake=_new_gradients,
    schema=f"(Tensor d_out, Tensor? d_final, str wanted, {SCHEMA}) -> Tensor[]",
)
def backward_op(
    d_out: Tensor,
    d_final: Tensor | None,
    wanted: str,
    tensors: Sequence[Tensor],
    names: str,
    *given: Any,
) -> list[Tensor]:
    """The gradients of the tensors that `wanted` names."""
    inputs, found = dict(zip(names.split(), tensors, strict=True)), wanted.split()
    gradients = _new_gradients(d_out, d_final, wanted, tensors, names)
    aux = [name for name in inputs if name not in OWN_TENSORS]
    learnt = [name for name in aux if name in found]
    if learnt and torch.are_deterministic_algorithms_enabled():
        _alert_nondeterministic(learnt)
    others: dict[str, Tensor | None] = {
        "d_out": rows(d_out),
        "d_final_state": None if d_final is None else rows(d_final.contiguous()),
        **{f"d_{name}": each for name, each in zip(found, gradients, strict=True)},
    }
    _launch(inputs, others, Options(*given), tuple(name for name in aux if name not in found))
    return gradients
