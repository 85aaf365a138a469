"""Launches with no Python between the caller and C. A struct is passed as its 64-bit words."""

import ctypes as c
import json
from functools import partial

import torch

from _lanewise import native

from .workload import Spec, Tensors

PTX = b".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }"
LIBRARY = c.CDLL(native.__file__)  # Its symbols include those of the library that it links.


def words(*values: int) -> c.Array[c.c_uint64]:
    return (c.c_uint64 * len(values))(*values)


def tried(call: partial[int]) -> partial[int]:
    if status := call():
        raise RuntimeError(f"{call.func.__name__} returned {status}")
    return call


def lw_launch(spec: Spec, tensors: Tensors, workspace: torch.Tensor, stream: int) -> partial[int]:
    kernel, device = c.c_void_p(), c.c_uint64(2 if workspace.is_cuda else 1)  # A DLDevice.
    tried(partial(LIBRARY.lw_compile, json.dumps(spec).encode(), device, None, c.byref(kernel)))
    held = [(c.create_string_buffer(n.encode()), torch.to_dlpack(t)) for n, t in tensors.items()]
    address = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
        ("PyCapsule_GetPointer", c.pythonapi)
    )
    named = words(*(x for n, t in held for x in (c.addressof(n), address(t, b"dltensor"))))
    skip = -workspace.data_ptr() % 256 if workspace.nbytes else 0
    memory = workspace.data_ptr() + skip, workspace.nbytes - skip
    arguments = words(64, c.addressof(named), len(held), 0, 0, stream, *memory)
    call = partial(LIBRARY.lw_launch, kernel, arguments)
    vars(call)["held"] = held, named, workspace
    return tried(call)


def empty_launch(stream: int) -> partial[int]:
    """The driver's launch of an empty kernel, which no launch of ours can beat."""
    driver, module, function = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p()
    tried(partial(driver.cuModuleLoadData, c.byref(module), PTX))
    tried(partial(driver.cuModuleGetFunction, c.byref(function), module, b"empty"))
    sizes = (c.c_uint * 8)(1, 1, 1, 32, 1, 1)  # The grid, the block, and no shared memory.
    config = words(*(c.c_uint64 * 4).from_buffer(sizes), stream, 0, 0)
    return tried(partial(driver.cuLaunchKernelEx, config, function, None, None))
