from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

class _Fallback(Protocol):
    def export(self, tensor: Tensor) -> tuple[object, bool]:
        """A DLPack capsule, and whether its bytes are e4m3."""
    def stream(self, gpu: int) -> int:
        """The handle of a GPU's current stream."""
    def allocate(self, size: int, gpu: int) -> Tensor:
        """Bytes on a GPU, or for -1 on the CPU."""

def bind(tensor: type, parameter: type, exchange: object, fallback: _Fallback, /) -> None:
    """Names the tensor library. `exchange` is its `__dlpack_c_exchange_api__`, or None."""

def launch(
    spec: str, tensors: Mapping[str, Tensor | None], scalars: Mapping[str, int | float] = ..., /
) -> None:
    """Compiles the JSON spec for the tensors' device once, and launches it on the current stream.

    None leaves a tensor out. Bad input is a ValueError, and any other failure a RuntimeError.
    """

def has_rows(tensor: Tensor, /) -> bool:
    """Whether its last stride is 1, and its rows are aligned as its device's kernels need."""

def plain(value: object, /) -> bool:
    """Whether each tensor in it, through lists and tuples, is just the values in its memory."""

def version() -> str: ...
