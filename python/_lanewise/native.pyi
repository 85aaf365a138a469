from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, Protocol

from torch import Tensor

class _Fallback(Protocol):
    def export(self, tensor: Tensor) -> tuple[object, bool]:
        """A DLPack capsule, and whether its bytes are e4m3."""
    def stream(self, gpu: int) -> int:
        """The handle of a GPU's current stream."""
    def allocate(self, size: int, gpu: int) -> Tensor:
        """Bytes on a GPU, or for -1 on the CPU."""

class _Rules(Protocol):
    reads_of: Callable[[CodeType], tuple[int, tuple[tuple[str | int, tuple[str, ...]], ...]] | None]
    attribute: Callable[[Any, str], object]
    pure: dict[Any, Any]  # Each function that a mod may call unseen, under itself.
    tensor_attributes: frozenset[str]
    # The types that Python's stable ABI cannot name.
    function: type
    partial: type
    size: type
    dtype: type
    device: type

def bind(tensor: type, parameter: type, exchange: object, fallback: _Fallback, /) -> None:
    """Names the tensor library. `exchange` is its `__dlpack_c_exchange_api__`, or None."""

def launch(
    spec: str, tensors: Mapping[str, Tensor | None], scalars: Mapping[str, int | float] = ..., /
) -> None:
    """Compiles the JSON spec for the tensors' device once, and launches it on the current stream.

    None leaves a tensor out. Bad input is a ValueError, and any other failure a RuntimeError.
    """

def prepare(
    spec: str,
    places: Mapping[str, int],
    scalars: Mapping[str, int | float],
    makers: Mapping[str, Callable[[], Tensor]],
    inputs: tuple[Tensor | None, ...],
    /,
) -> object:
    """A launch that reads the inputs at `places`, and writes new tensors from `makers`.

    It keeps no tensor, and serves inputs with the `layout` of these. One of no dimensions is
    read as a vector of one element.
    """

def replay(prepared: object, inputs: tuple[Tensor | None, ...], /) -> list[Tensor]:
    """Launches on the current stream, and returns the new tensors."""

def layout(tensors: tuple[Tensor | None, ...], with_gradients: bool, /) -> bytes | None:
    """A key of their devices, dtypes, shapes, strides and alignments, and of which are one object.

    None if one is not `plain` or, `with_gradients`, requires them.
    """

def has_rows(tensor: Tensor, /) -> bool:
    """Whether its last stride is 1, and its rows are aligned as its device's kernels need."""

def plain(value: object, /) -> bool:
    """Whether each tensor in it, through lists and tuples, is just the values in its memory."""

def bind_rules(rules: _Rules, /) -> None:
    """Gives `mod_inputs` its rules."""

def mod_inputs(mods: tuple[object, ...], /) -> tuple[bytes, list[Tensor]] | None:
    """What the mods can read: a key of everything but tensors' elements, and the tensors.

    None if a mod reaches something whose effect on it cannot be told without calling it.
    """

def version() -> str: ...
