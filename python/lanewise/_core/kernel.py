"""`compile` and what it returns: the C API, on PyTorch's tensors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import torch
from torch import Tensor

from _lanewise import native
from lanewise._core.launch import Scalars
from lanewise._core.specs import AnySpec, is_path, json_of

Device: TypeAlias = torch.device | str | int | None
Path = str | os.PathLike[str]

_MAX_SPEC_BYTES = 256 << 10


def _empty_on(device: Device) -> Tensor:
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if chosen.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be the CPU or a GPU; it is {chosen}")
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {chosen}, but PyTorch sees {torch.cuda.device_count()} GPUs")
    return torch.empty(0, device=chosen)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A compiled spec. It serves every batch size, head count and length."""

    device: torch.device
    _handle: object = field(repr=False)
    _workspace: Tensor | None = field(default=None, repr=False)

    def __call__(self, /, **arguments: Tensor | float | None) -> None:
        """Launches on the current stream. Takes the op's tensors, outputs too, and its scalars."""
        native.launch(self._handle, *self._sorted(arguments), self._workspace)

    def workspace_size(self, /, **arguments: Tensor | float | None) -> int:
        """The bytes that `with_workspace` needs for a launch with these arguments."""
        return native.workspace_size(self._handle, *self._sorted(arguments))

    def with_workspace(self, workspace: Tensor) -> Kernel:
        """The same kernel, whose launches use this memory and allocate none."""
        if not isinstance(workspace, Tensor):
            raise TypeError(f"workspace must be a tensor; it is a {type(workspace).__name__}")
        if not workspace.is_contiguous():
            raise ValueError(f"workspace must be contiguous; its strides are {workspace.stride()}")
        return replace(self, _workspace=workspace.detach().view(-1).view(torch.uint8))

    def _sorted(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Tensor], Scalars]:
        tensors, scalars, workspace = {}, {}, self._workspace
        for name, value in arguments.items():
            if isinstance(value, Tensor):
                if value.requires_grad and torch.is_grad_enabled():
                    raise NotImplementedError(
                        f"tensor '{name}' requires gradients, but autograd does not see a kernel; "
                        "call it under torch.no_grad()"
                    )
                if workspace is not None and value.device != workspace.device:
                    raise ValueError(
                        f"tensor '{name}' is on {value.device}, "
                        f"but the workspace is on {workspace.device}"
                    )
                tensors[name] = value
            elif getattr(value, "shape", ()):
                raise TypeError(f"'{name}' must be a tensor; it is a {type(value).__name__}")
            elif value is not None:
                scalars[name] = value
        if native.layout(tuple(tensors.values()), False) is None:
            name = next(name for name in tensors if not native.layout((tensors[name],), False))
            raise ValueError(
                f"tensor '{name}' is not just the values in its memory: "
                "it is a subclass, or a meta, sparse, nested or negated tensor"
            )
        return tensors, scalars


class Bundle:
    """A file of kernels from `lanewise bundle`. It holds code, so open only one that you trust."""

    def __init__(self, path: Path) -> None:
        self.handle = native.open_bundle(os.fsencode(path))

    def load(self, name: str, device: Device = None) -> Kernel:
        """The kernel that the manifest called `name`. It outlives the bundle."""
        if not isinstance(name, str):
            raise TypeError(f"name must be a string; it is {name!r}")
        beside = _empty_on(device)
        return Kernel(beside.device, native.load(self.handle, name, beside))


def _read(path: Path) -> tuple[str, str]:
    """A spec file's text, and its name for errors."""
    name = os.fsencode(path).decode(errors="replace")
    with open(path, "rb") as file:
        data = file.read(_MAX_SPEC_BYTES + 1)
    if len(data) > _MAX_SPEC_BYTES:
        raise ValueError(f"{name}: a spec has at most 256 KiB")
    try:
        return data.decode(), name
    except UnicodeDecodeError as error:
        raise ValueError(f"{name}: a spec must be UTF-8, but byte {error.start} is not") from None


def compile(
    spec: AnySpec,
    device: Device = None,
    *,
    schedule: Mapping[str, int] | None = None,
    bundles: Bundle | Path | Iterable[Bundle | Path] = (),
    bundles_only: bool = False,
) -> Kernel:
    """Finds a typed spec, a dict, JSON text or a file in a bundle or the cache, or compiles it.

    The device is by default the current GPU if there is one, and else the CPU.
    """
    text, origin = _read(spec) if is_path(spec) else (json_of(spec), "spec")
    if not isinstance(schedule, Mapping | None):
        raise TypeError(f"schedule must map fields to integers; it is {schedule!r}")
    listed = [bundles] if isinstance(bundles, Bundle | str | os.PathLike) else bundles
    opened = [(each if isinstance(each, Bundle) else Bundle(each)).handle for each in listed]
    beside = _empty_on(device)
    handle = native.compile(text, beside, origin, schedule or {}, opened, bool(bundles_only))
    return Kernel(beside.device, handle)
