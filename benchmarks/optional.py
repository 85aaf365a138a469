"""Peers that need not be installed."""

import importlib
import importlib.metadata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import ModuleType

import torch

from .workload import RefusedError


def import_gpu_peer(module: str, data: torch.Tensor) -> ModuleType:
    """Raises RefusedError if the module is missing, or if its data is not on a GPU."""
    if not data.is_cuda:
        raise RefusedError(f"{module} runs only on a GPU")
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RefusedError(f"{module} cannot be imported: {error}") from error


def peer_versions(peers: Sequence[str]) -> Iterator[str]:
    """Of those that are installed."""
    for prefix, title, module, distribution in (
        ("flashinfer", "FlashInfer", "flashinfer", "flashinfer-python"),
        ("mamba", "mamba-ssm", "mamba_ssm", "mamba-ssm"),
    ):
        if any(peer.startswith(prefix) for peer in peers):
            try:
                yield f"{title} {importlib.metadata.version(distribution)}"
            except importlib.metadata.PackageNotFoundError:  # It may be on the path all the same.
                with suppress(ImportError, AttributeError):
                    yield f"{title} {importlib.import_module(module).__version__}"
