"""Finds the copies of NVIDIA's assembler that Python packages bring, without importing any."""

import os
import sys

_PLACES = (
    "torch/bin",
    "nvidia/cu13/bin",
    "nvidia/cuda_nvcc/bin",
    "triton/backends/nvidia/bin",
)


def announce() -> None:
    """Tells the compiler of them, in this process and in the `lanewise` command that it starts."""
    paths = (os.path.join(folder, place, "ptxas") for place in _PLACES for folder in sys.path)
    found = [os.path.abspath(path) for path in paths if os.access(path, os.X_OK)]
    os.environ["_LANEWISE_PYTHON_PTXAS"] = ":".join(found)
