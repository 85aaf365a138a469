"""Peers that need not be installed."""

import importlib
from types import ModuleType

import torch

from .library import RefusedError


def import_gpu_peer(module: str, data: torch.Tensor) -> ModuleType:
    """Raises RefusedError if the module is missing, or if its data is not on a GPU."""
    if not data.is_cuda:
        raise RefusedError(f"{module} runs only on a GPU")
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RefusedError(f"{module} cannot be imported: {error}") from error
