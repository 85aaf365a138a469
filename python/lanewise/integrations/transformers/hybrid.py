"""Moves one model's recurrent layers onto Lanewise.

Such a layer calls functions that are globals of its model's source file. Each is replaced by a
switch, which takes Lanewise's while a block of a chosen model runs, and otherwise the original.
"""

import inspect
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import pad

from lanewise._torch.calls import needs_gradients
from lanewise.integrations.transformers import register_transformers
from lanewise.integrations.transformers.scans import IN_PLACE, STAND_INS

_Model = TypeVar("_Model", bound=Module)
_MARKS = "seq_idx", "cu_seq_lens_q", "position_ids"


class _Running(threading.local):
    chosen = False
    seq_idx: Tensor | None = None
    marks: Mapping[str, Any] | None = None  # On their way from a model's head to its base.


_running = _Running()


class _Switch:
    def __init__(self, name: str, original: Callable[..., Any]) -> None:
        self.name, self.original = name, original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = (each for each in (*args, *kwargs.values()) if isinstance(each, Tensor))
        if not _running.chosen or (self.name in IN_PLACE and needs_gradients(*tensors)):
            return self.original(*args, **kwargs)
        return STAND_INS[self.name](_running.seq_idx, *args, **kwargs)


def _sequence_ids(hidden: Tensor, given: Mapping[str, Any]) -> Tensor | None:
    """From any of the three ways in which Transformers marks a packed batch."""
    batch, length = hidden.shape[:2]
    if length == 1:
        return None
    if given.get("seq_idx") is not None:
        return given["seq_idx"]
    if given.get("cu_seq_lens_q") is not None:
        tokens = torch.arange(batch * length, device=hidden.device)
        return torch.searchsorted(given["cu_seq_lens_q"], tokens, right=True).view(batch, length)
    positions = given.get("position_ids")
    if positions is None or positions.dim() != 2 or given.get("attention_mask") is not None:
        return None
    return pad(positions.diff() <= 0, (1, 0)).cumsum(1).expand(batch, length)


def _enter(block: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    _running.chosen = True
    _running.seq_idx = _sequence_ids(args[0] if args else kwargs["hidden_states"], kwargs)


def _leave(*_: object) -> None:
    _running.chosen, _running.seq_idx = False, None


def _note_marks(model: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    _running.marks = {name: kwargs[name] for name in _MARKS if name in kwargs}


def _forget_marks(*_: object) -> None:
    _running.marks = None


def _pass_marks_on(base: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    marks, _running.marks = _running.marks or {}, None
    return args, {**marks, **kwargs}


def _is_new(module: Module) -> bool:
    """Holds only the first time."""
    seen, module._lanewise_chosen = hasattr(module, "_lanewise_chosen"), True
    return not seen


def _install_switches(layer: Module) -> bool:
    """Gives whether the layer calls any function that has a stand-in."""
    forward = inspect.unwrap(type(layer).forward)
    names = STAND_INS.keys() & forward.__code__.co_names & forward.__globals__.keys()
    for name in names:
        if not isinstance(forward.__globals__[name], _Switch):
            forward.__globals__[name] = _Switch(name, forward.__globals__[name])
    return bool(names)


def kernelize(model: _Model) -> _Model:
    """Moves a Transformers model's attention, scans and causal convolutions onto Lanewise."""
    register_transformers()
    from transformers.modeling_layers import GradientCheckpointingLayer

    blocks = [
        block
        for block in model.modules()
        if isinstance(block, GradientCheckpointingLayer)
        and sum(map(_install_switches, block.modules()))
    ]
    if not blocks:
        raise ValueError(
            f"Lanewise finds no Gated DeltaNet, KDA, Mamba or convolution layer in "
            f"{type(model).__name__} that calls the functions of Transformers 5.17; "
            'for attention alone, use attn_implementation="lanewise"'
        )
    for block in filter(_is_new, blocks):
        block.register_forward_pre_hook(_enter, with_kwargs=True)
        block.register_forward_hook(_leave, always_call=True)
    # A model with no attention has no use for positions, and drops the marks of a packed batch.
    drops_marks = "position_ids" not in inspect.signature(model.forward).parameters
    if drops_marks and model.base_model is not model and _is_new(model):
        model.register_forward_pre_hook(_note_marks, with_kwargs=True)
        model.register_forward_hook(_forget_marks, always_call=True)
        model.base_model.register_forward_pre_hook(_pass_marks_on, with_kwargs=True)
    if model._can_set_attn_implementation():
        model.set_attn_implementation("lanewise")
    return model
