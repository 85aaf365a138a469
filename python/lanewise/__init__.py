"""Attention and state-space kernels for PyTorch, compiled on first use."""

from lanewise import _core

__version__ = _core.VERSION

__all__: list[str] = []
