"""Peers that need not be installed."""

import importlib
import importlib.metadata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import ModuleType

import torch

from .workload import RefusedError

# What a peer's or a suite's name starts with; then a title, a module and its distribution.
PACKAGES = (
    ("fa2", "FlashAttention-2 of vLLM", "vllm", "vllm"),
    ("fa3", "FlashAttention-3 of vLLM", "vllm", "vllm"),
    ("fa4", "FlashAttention", "flash_attn.cute", "flash-attn-4"),
    ("flashinfer", "FlashInfer", "flashinfer", "flashinfer-python"),
    ("flashmla", "FlashMLA of vLLM", "vllm", "vllm"),
    ("scan", "FLA", "fla", "fla-core"),
    ("mamba", "mamba-ssm", "mamba_ssm", "mamba-ssm"),
    (("gym", "backward_mods"), "Attention Gym", "attn_gym", "attn-gym"),
    ("cpu", "Transformers", "transformers", "transformers"),
)


def import_gpu_peer(module: str, data: torch.Tensor) -> ModuleType:
    """Raises RefusedError if the module is missing, or if its data is not on a GPU."""
    if not data.is_cuda:
        raise RefusedError(f"{module} runs only on a GPU")
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RefusedError(f"{module} cannot be imported: {error}") from error


def vllm_flash_attention(data: torch.Tensor, version: int = 3) -> Callable[..., torch.Tensor]:
    module = import_gpu_peer("vllm.vllm_flash_attn.flash_attn_interface", data)
    return partial(module.flash_attn_varlen_func, fa_version=version)


def package_versions(names: Sequence[str]) -> Iterator[str]:
    """Of the packages that these peers and suites use, where they are installed."""
    for prefix, title, module, distribution in PACKAGES:
        if any(name.startswith(prefix) for name in names):
            try:
                yield f"{title} {importlib.metadata.version(distribution)}"
            except importlib.metadata.PackageNotFoundError:  # It may be on the path all the same.
                with suppress(ImportError):
                    found = importlib.import_module(module)
                    yield f"{title} {getattr(found, '__version__', '(version unknown)')}"
