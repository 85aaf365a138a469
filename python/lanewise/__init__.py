"""Attention and state-space kernels for PyTorch, compiled on first use."""

from lanewise import _core
from lanewise._transformers import register_transformers

__version__ = _core.VERSION

__all__ = ["register_transformers"]
