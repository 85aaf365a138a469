"""A launch of an empty kernel through the CUDA driver, which no launch of ours can beat."""

import ctypes as c
from functools import partial

PTX = b".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }"


class LaunchConfig(c.Structure):
    _fields_ = (
        ("grid", c.c_uint * 3),
        ("block", c.c_uint * 3),
        ("shared_bytes", c.c_uint),
        ("stream", c.c_void_p),
        ("attributes", c.c_void_p),
        ("attribute_count", c.c_uint),
    )


def empty_launch(stream: int) -> partial[int]:
    """The thread must have a current context."""
    driver, module, function = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p()
    config = LaunchConfig((1, 1, 1), (32, 1, 1), 0, stream)
    launch = partial(driver.cuLaunchKernelEx, c.byref(config), function, None, None)
    status = (
        driver.cuModuleLoadData(c.byref(module), PTX)
        or driver.cuModuleGetFunction(c.byref(function), module, b"empty")
        or launch()
    )
    if status:
        raise RuntimeError(f"the driver could not launch an empty kernel: error {status}")
    return launch
