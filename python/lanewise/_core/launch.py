"""Launches a spec on PyTorch's tensors, with errors in the caller's words."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from _lanewise import native

Scalars = dict[str, int | float]


def _allocate(size: int, gpu: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cpu" if gpu < 0 else f"cuda:{gpu}")


native.bind(
    Tensor, torch.nn.Parameter, getattr(Tensor, "__dlpack_c_exchange_api__", None), _allocate
)


class Names:
    """What a function calls the tensors, scalars and keys of its spec, for the sake of errors.

    For example, `Names(q="query", head_dim="the last size of query").launch(spec, tensors, {})`.
    """

    # A message quotes a name, or has it before 's, or starts with it as a key of the spec.
    _MENTION = re.compile(r"^spec: (\w+): |(?:^tensor |^scalar |')'?(\w+)'(?!s)|(\w+)(?='s\b)")

    def __init__(self, **names: str) -> None:
        self._names = names

    def _rename(self, mention: re.Match[str]) -> str:
        key, quoted, owner = mention.groups()
        name = key or quoted or owner
        return self._names.get(name, name) + (" " if key else "")

    def reword(self, error: ValueError) -> ValueError:
        return ValueError(self._MENTION.sub(self._rename, str(error)).removeprefix("spec: "))

    def launch(
        self, spec: str, tensors: Mapping[str, Tensor | None], scalars: Mapping[str, int | float]
    ) -> None:
        try:
            native.launch(spec, tensors, scalars)
        except ValueError as error:
            raise self.reword(error) from None
