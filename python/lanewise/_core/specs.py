"""Specs as types. A field is a key of docs/spec.md, and None leaves it to its default."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, TypeGuard

import torch

DType: TypeAlias = torch.dtype | str

_DTYPE_NAMES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "e4m3",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
}


def dtype_name(dtype: torch.dtype, owner: str = "a tensor") -> str:
    """The type's name in a spec."""
    if dtype not in _DTYPE_NAMES:
        raise ValueError(f"{owner} is {dtype}, for which Lanewise has no kernels")
    return _DTYPE_NAMES[dtype]


@dataclass(frozen=True)
class Aux:
    """A tensor that mods read. A size, stride or offset may be "?", or a multiple such as "?*8"."""

    dtype: DType
    shape: Sequence[int | str]
    strides: Sequence[int | str] | None = None
    offset: int | str | None = None
    strict: bool | None = None


class Spec:
    op: ClassVar[str]

    def to_json(self) -> str:
        return json_of(self)


@dataclass(frozen=True, kw_only=True)
class _Shaped(Spec):
    dtype: DType
    example: Mapping[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class _Headed(_Shaped):
    head_dim: int
    v_head_dim: int | None = None
    layout: str | None = None


@dataclass(frozen=True, kw_only=True)
class _Cached(_Headed):
    page_size: int | None = None
    kv_dtype: DType | None = None


@dataclass(frozen=True, kw_only=True)
class _Reach(Spec):
    layout_q: str | None = None
    layout_kv: str | None = None
    cmp_ratio: int | None = None
    ori_mask_mode: int | None = None
    cmp_mask_mode: int | None = None
    ori_win_left: int | str | None = None
    ori_win_right: int | str | None = None
    scalars: Mapping[str, int | float] | None = None


@dataclass(frozen=True, kw_only=True)
class _Scored(_Headed):
    scale: float | str | None = None
    causal: bool | None = None
    window: tuple[int | str | None, int | str | None] | None = None
    mask_mod: str | None = None
    score_mod: str | None = None
    aux: Mapping[str, Aux] | None = None
    scalars: Mapping[str, int | float] | None = None
    dropout: float | str | None = None


@dataclass(frozen=True, kw_only=True)
class AttentionSpec(_Scored, _Cached):
    op = "attention"
    key_block: int | None = None
    query_block: int | None = None
    q_dtype: DType | None = None
    scale_block: int | None = None


@dataclass(frozen=True, kw_only=True)
class AttentionBackwardSpec(_Scored):
    op = "attention_backward"
    deterministic: bool | None = None
    frozen: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class AppendSpec(_Cached):
    op = "append"
    rotary: str | None = None


@dataclass(frozen=True, kw_only=True)
class CacheWriteSpec(_Shaped):
    op = "cache_write"
    head_dim: int
    v_head_dim: int | None = None
    kv_dtype: DType | None = None


@dataclass(frozen=True, kw_only=True)
class MergeSpec(_Shaped):
    op = "merge"
    head_dim: int


@dataclass(frozen=True, kw_only=True)
class StateUpdateSpec(_Shaped):
    op = "state_update"
    dim: int
    dstate: int
    state_dtype: DType | None = None
    weight_dtype: DType | None = None
    a_dtype: DType | None = None
    b_dtype: DType | None = None
    c_dtype: DType | None = None
    d_dtype: DType | None = None
    z_dtype: DType | None = None
    dt_bias_dtype: DType | None = None
    tokens: int | None = None
    dt_softplus: bool | None = None
    dt_mod: str | None = None
    gate_mod: str | None = None
    philox_rounds: int | None = None
    algorithm: str | None = None
    aux: Mapping[str, Aux] | None = None
    scalars: Mapping[str, int | float] | None = None


@dataclass(frozen=True, kw_only=True)
class _Scanned(_Shaped):
    head_dim: int
    decay: str
    update: str
    v_head_dim: int | None = None
    qk_l2norm: bool | None = None
    scale: float | str | None = None
    g_dtype: DType | None = None
    beta_dtype: DType | None = None
    state_dtype: DType | None = None
    state_v_first: bool | None = None
    gate_mod: str | None = None
    step_mod: str | None = None
    output_mod: str | None = None
    aux: Mapping[str, Aux] | None = None
    scalars: Mapping[str, int | float] | None = None


@dataclass(frozen=True, kw_only=True)
class ScanSpec(_Scanned):
    op = "scan"


@dataclass(frozen=True, kw_only=True)
class ScanBackwardSpec(_Scanned):
    op = "scan_backward"
    frozen: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class _Convolved(_Shaped):
    width: int
    weight_dtype: DType | None = None
    silu: bool | None = None


@dataclass(frozen=True, kw_only=True)
class CausalConvSpec(_Convolved):
    op = "causal_conv"


@dataclass(frozen=True, kw_only=True)
class CausalConvBackwardSpec(_Convolved):
    op = "causal_conv_backward"


@dataclass(frozen=True, kw_only=True)
class SparseMlaSpec(_Shaped, _Reach):
    op = "sparse_mla"
    head_dim: int
    v_head_dim: int | None = None
    softmax_scale: float | str | None = None
    kv_format: str | None = None
    statistics: bool | None = None
    score_mod: str | None = None
    aux: Mapping[str, Aux] | None = None


@dataclass(frozen=True, kw_only=True)
class SparseMlaMetadataSpec(_Reach):
    op = "sparse_mla_metadata"


AnySpec = Spec | Mapping[str, Any] | str | os.PathLike[str]


def _plain(value: Any) -> object:
    if isinstance(value, Spec | Aux):
        stated = {key: item for key, item in vars(value).items() if item is not None}
        return {"op": value.op, **stated} if isinstance(value, Spec) else stated
    if isinstance(value, torch.dtype):
        return "f64" if value == torch.float64 else dtype_name(value, "a dtype of the spec")
    if isinstance(value, Mapping):
        return dict(value)
    if getattr(value, "shape", None) == ():
        return value.item()
    raise TypeError(f"a spec cannot hold a {type(value).__name__}")


def json_of(spec: object) -> str:
    """The text of a spec that is not a path."""
    if not isinstance(spec, Spec | Mapping | str):
        raise TypeError(f"a spec is a typed spec, a dict, JSON text or a path, not {spec!r}")
    return spec if isinstance(spec, str) else json.dumps(spec, default=_plain, allow_nan=False)


def is_path(spec: object) -> TypeGuard[str | os.PathLike[str]]:
    if isinstance(spec, str):
        return not spec.lstrip("\ufeff \t\r\n").startswith("{")
    return isinstance(spec, os.PathLike)
