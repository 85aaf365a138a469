from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any, Protocol

from torch import Tensor

class _Rules(Protocol):
    names_of: Callable[[CodeType], tuple[int, tuple[str, ...]] | None]
    stored: Callable[[Any, tuple[str, ...]], dict[str, object]]
    pure: dict[Any, Any]  # Each function that a mod may call unseen, under itself.
    # The types that Python's stable ABI cannot name.
    function: type
    partial: type
    size: type
    dtype: type
    device: type

_Tensors = Mapping[str, Tensor | None]
_Scalars = Mapping[str, int | float]

def bind(
    tensor: type, parameter: type, exchange: object, allocate: Callable[[int, int], Tensor], /
) -> None:
    """Names the tensor library. `exchange` is its `__dlpack_c_exchange_api__`.

    Where that fails to allocate, `allocate` is asked for the bytes on a GPU, or for -1 on the CPU.
    """

def open_bundle(path: bytes, /) -> object: ...
def load(bundle: object, name: str, beside: Tensor, /) -> object:
    """A handle of a bundle's kernel, on the device of `beside`."""

def compile(
    spec: str,
    beside: Tensor,
    origin: str,
    schedule: Mapping[str, int],
    bundles: Sequence[object],
    bundles_only: bool,
    /,
) -> object:
    """A handle of a spec's kernel, on the device of `beside`."""

def workspace_size(handle: object, tensors: _Tensors, scalars: _Scalars, /) -> int: ...
def launch(
    kernel: object, tensors: _Tensors, scalars: _Scalars = ..., workspace: Tensor | None = None, /
) -> None:
    """Launches a handle, or a JSON spec that it compiles once, on the current stream.

    None leaves a tensor out. `workspace` is a dense vector of bytes on the tensors' device, and
    is allocated if it is None. Bad input is a ValueError, and any other failure a RuntimeError.
    """

def prepare(
    spec: str,
    places: Mapping[str, int],
    scalars: _Scalars,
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

def mod_inputs(
    mods: tuple[object, ...], reads: list[tuple[object, dict[str, object]]] | None = None, /
) -> tuple[bytes, list[Tensor]] | None:
    """What the mods may read: a key of everything but tensors' elements, and the tensors.

    None if that cannot be listed. `reads` gets each function with its globals that are in the key,
    and each object of no known type with such attributes.
    """

def version() -> str: ...
