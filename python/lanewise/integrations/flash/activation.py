"""Lanewise's entry in the registry of torch.nn.attention."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import attention

from lanewise._torch import private_flash
from lanewise.integrations.flash.kernels import KERNELS, Results

NAME = "Lanewise"


def _run(ours: Callable[..., Results], theirs: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    if (results := ours(*args, **kwargs)) is not None:
        return results
    if theirs is None:
        raise NotImplementedError("neither Lanewise nor PyTorch takes this call on this device")
    return theirs.call_boxed(keys, *args, **kwargs)


class _Override:
    """The registry makes one to activate Lanewise, and removes it to restore PyTorch's kernels."""

    def __init__(self) -> None:
        self._ranking = private_flash.ranking()
        self._library = torch.library.Library("aten", "IMPL")
        for key, kernels in KERNELS.items():
            for name, ours in kernels.items():
                op = f"aten::{name}"
                exists = private_flash.has_kernel(op, key)
                kernel = partial(_run, ours, torch.library.get_kernel(op, key) if exists else None)
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered")
                    self._library.impl(name, kernel, key, with_keyset=True)
        flash = int(attention.SDPBackend.FLASH_ATTENTION)
        private_flash.set_ranking(sorted(self._ranking, key=lambda backend: backend != flash))

    def remove(self) -> None:
        private_flash.unregister(self._library)
        private_flash.set_ranking(self._ranking)


class Activation:
    """Undoes one call of `activate`, by `remove()` or at the end of a `with` block."""

    def __init__(self, before: str | None) -> None:
        self._before = before

    def remove(self) -> None:
        before, self._before = self._before, NAME
        if before == NAME or attention.current_flash_attention_impl() != NAME:
            return
        if before is None:
            attention.restore_flash_attention_impl()
        else:
            attention.activate_flash_attention_impl(before)

    def __enter__(self) -> "Activation":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def activate() -> Activation:
    """Runs PyTorch's flash attention on Lanewise, and makes it SDPA's first choice.

    That moves `scaled_dot_product_attention` without a mask, `varlen_attn`, and what calls them.
    It holds for the whole process.
    """
    if not hasattr(attention, "restore_flash_attention_impl"):
        raise RuntimeError(f"activate needs PyTorch 2.11 or later; this is {torch.__version__}")
    before = attention.current_flash_attention_impl()
    attention.register_flash_attention_impl(NAME, register_fn=_Override)
    if before != NAME:
        attention.activate_flash_attention_impl(NAME)
    return Activation(before)
