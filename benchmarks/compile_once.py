"""Compile one spec in a process of its own, and print the time and the memory that it took.

Usage: python -m benchmarks.compile_once LIBRARY DEVICE SPEC_TEXT

The memory is how far this process's resident size grew. The assembler's process is not in it.
"""

import ctypes
import json
import re
import sys
import time
from pathlib import Path

from .library import Library


def start_cuda() -> None:
    """Create the context, which a program that has tensors on the GPU has paid for already."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        sys.exit("could not create a CUDA context")


def megabytes(field: str) -> float | None:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else None


def main(path: str, device: str, spec: str) -> None:
    if device == "cuda":
        start_cuda()
    before = megabytes("VmRSS")
    library = Library(Path(path))
    start = time.perf_counter()
    library.compile(json.loads(spec), device, {})
    figures = {"seconds": time.perf_counter() - start}
    if before and (peak := megabytes("VmHWM")):
        figures["peak_megabytes"] = peak - before
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
