"""The C interface of lanewise.h, through ctypes. Importing it does not import PyTorch."""

from __future__ import annotations

import ctypes as c
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

Spec = Mapping[str, object]
Schedule = Mapping[str, int]

BAD_INPUT = 1
SCALAR_INT = 0
WORKSPACE_ALIGNMENT = 256
DEVICE_TYPES = {"cpu": 1, "cuda": 2}
TYPE_CODES = {"int16": 0, "int32": 0, "int64": 0, "float16": 2, "float32": 2, "bfloat16": 4}


class DLDevice(c.Structure):
    _fields_ = (("type", c.c_int32), ("id", c.c_int32))


class DLDataType(c.Structure):
    _fields_ = (("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16))


class DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", DLDevice),
        ("ndim", c.c_int32),
        ("dtype", DLDataType),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Setting(c.Structure):
    _fields_ = (("name", c.c_char_p), ("value", c.c_int64))


class CompileOptions(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("origin", c.c_char_p),
        ("schedule", c.POINTER(Setting)),
        ("schedule_count", c.c_size_t),
    )


class NamedTensor(c.Structure):
    _fields_ = (("name", c.c_char_p), ("tensor", c.POINTER(DLTensor)))


class IntScalar(c.Structure):
    _fields_ = (("name", c.c_char_p), ("type", c.c_int32), ("value", c.c_int64))


class Arguments(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("tensors", c.POINTER(NamedTensor)),
        ("tensor_count", c.c_size_t),
        ("scalars", c.POINTER(IntScalar)),
        ("scalar_count", c.c_size_t),
        ("stream", c.c_void_p),
        ("workspace", c.c_void_p),
        ("workspace_bytes", c.c_size_t),
    )


class RefusedError(Exception):
    """A kernel declines this input. Any other exception is a fault."""


def describe(tensor: torch.Tensor) -> DLTensor:
    sizes = c.c_int64 * tensor.ndim
    code = TYPE_CODES[str(tensor.dtype).removeprefix("torch.")]
    return DLTensor(
        data=tensor.data_ptr(),
        device=DLDevice(DEVICE_TYPES[tensor.device.type], tensor.device.index or 0),
        ndim=tensor.ndim,
        dtype=DLDataType(code, 8 * tensor.element_size(), 1),
        shape=sizes(*tensor.shape),
        strides=sizes(*tensor.stride()),
    )


class Library:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.c = c.CDLL(str(self.path))
        self.c.lw_compile.argtypes = (c.c_char_p, DLDevice, c.c_void_p, c.c_void_p)
        self.c.lw_last_error.restype = self.c.lw_version.restype = c.c_char_p
        self.version: str = self.c.lw_version().decode()

    def check(self, status: int) -> None:
        if status:
            message = self.c.lw_last_error().decode(errors="replace")
            raise RefusedError(message) if status == BAD_INPUT else RuntimeError(message)

    def compile(self, spec: Spec, device: str, schedule: Schedule) -> Kernel:
        """Compile for the first device of its kind. The kernel lasts as long as the process."""
        settings = [Setting(name.encode(), value) for name, value in schedule.items()]
        options = CompileOptions(
            c.sizeof(CompileOptions), b"spec", (Setting * len(settings))(*settings), len(settings)
        )
        text, where = json.dumps(spec).encode(), DLDevice(DEVICE_TYPES[device], 0)
        handle = c.c_void_p()
        self.check(self.c.lw_compile(text, where, c.byref(options), c.byref(handle)))
        return Kernel(self, handle)


class Kernel:
    def __init__(self, library: Library, handle: c.c_void_p) -> None:
        self.library, self.handle = library, handle


class Launch:
    """A kernel with its tensors and a workspace, ready to run many times."""

    def __init__(
        self,
        kernel: Kernel,
        tensors: Mapping[str, torch.Tensor],
        scalars: Mapping[str, int],
        workspace: torch.Tensor | None = None,
        result: str = "out",
    ) -> None:
        """`workspace` is that of another launch of this kernel with the same shapes and scalars."""
        self.kernel, self.tensors, self.result = kernel, tensors, tensors[result]
        named = [NamedTensor(name.encode(), c.pointer(describe(t))) for name, t in tensors.items()]
        values = [IntScalar(name.encode(), SCALAR_INT, value) for name, value in scalars.items()]
        self.arguments = Arguments(
            c.sizeof(Arguments),
            (NamedTensor * len(named))(*named),
            len(named),
            (IntScalar * len(values))(*values),
            len(values),
        )
        size, library = c.c_size_t(), kernel.library
        library.check(
            library.c.lw_workspace_size(kernel.handle, c.byref(self.arguments), c.byref(size))
        )
        if workspace is None:
            out = self.result
            workspace = out.new_empty((size.value + WORKSPACE_ALIGNMENT) // out.element_size() + 1)
        self.workspace = workspace
        address = self.workspace.data_ptr()
        self.arguments.workspace = address + -address % WORKSPACE_ALIGNMENT
        self.arguments.workspace_bytes = size.value

    def run(self, stream: int) -> torch.Tensor:
        self.arguments.stream = stream
        library = self.kernel.library
        library.check(library.c.lw_launch(self.kernel.handle, c.byref(self.arguments)))
        return self.result
