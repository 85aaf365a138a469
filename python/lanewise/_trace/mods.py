"""From one call's functions to the text, tensors and scalars of its mods."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lanewise._torch.private import has_function_mode
from lanewise._trace.block_mask import masked_by_blocks
from lanewise._trace.inputs import Inputs, inputs_of
from lanewise._trace.tape import Mod, Program, Tape, lower
from lanewise._trace.text import Expr, render
from lanewise._trace.trial import try_copies

_MAX_TAPES = 512
_MAX_PROGRAMS = 16
_programs: dict[Hashable, list[tuple[Program, str, str, str]]] = {}


class Mods(NamedTuple):
    score_mod: str
    mask_mod: str
    captured: Sequence[Tensor]
    ints: Sequence[int]
    floats: Sequence[float]
    derivable_mod: str = ""  # The score mod with PyTorch's derivatives, if that is another text.


# The steps that hold the results of score_mod, mask_mod and the BlockMask's mask_mod.
Results = tuple[int | None, int | None, int | None]
Functions = tuple[Mod | None, Mod | None, Mod | None]
# Mods without their tensors, and the places of those among the inputs.
_Kept = tuple[Mods, list[int]]


class _Sighting(enum.Enum):
    """A trial is slow, so it waits until a key comes again."""

    ONCE = enum.auto()
    UNPROVED = enum.auto()


_NO_MODS = Mods("", "", [], [], [])
_kept: dict[Hashable, _Kept | _Sighting] = {}


def _write(
    tape: Tape, results: Results, block_size: Sequence[int], has_full: bool
) -> tuple[Program, str, str, str]:
    program = lower(tape, [step for step in results if step is not None])
    expressions = iter(program.results)
    score, mask, blocks = (None if step is None else next(expressions) for step in results)
    if blocks:
        blocks = masked_by_blocks(blocks, block_size, has_full=has_full)
        mask = Expr("({0} and {1})", mask, blocks) if mask else blocks
    text, derivable = (render(score), render(score, derivable=True)) if score else ("", "")
    return program, text, render(mask) if mask else "", "" if derivable == text else derivable


def _bind(tape: Tape, program: Program, score: str, mask: str, derivable: str) -> Mods:
    numbers, lowering = tape.numbers, program.lowering
    ints = [numbers[position] + 0 for position in lowering.ints]  # A bool becomes an int.
    return Mods(score, mask, tape.tensors, ints, [numbers[p] for p in lowering.floats], derivable)


def mods_of_tape(tape: Tape, results: Results, block_size: Sequence[int], has_full: bool) -> Mods:
    return _bind(tape, *_write(tape, results, block_size, has_full))


def _record(
    device: torch.device, functions: Functions, block_size: tuple[int, ...], has_full: bool
) -> Mods:
    score_mod, mask_mod, block_mod = functions
    tape = Tape(device)
    results = (
        None if score_mod is None else tape.call(score_mod, is_mask=False),
        None if mask_mod is None else tape.call(mask_mod, is_mask=True),
        None if block_mod is None else tape.call(block_mod, is_mask=True),
    )
    key = tuple(tape.steps), results, block_size, has_full, torch.get_default_dtype()
    known = _programs.get(key, [])
    for entry in known:
        if entry[0].serves(tape):
            return _bind(tape, *entry)
    entry = _write(tape, results, block_size, has_full)
    if len(_programs) >= _MAX_TAPES:
        _programs.clear()
    _programs[key] = [entry, *known[: _MAX_PROGRAMS - 1]]
    return _bind(tape, *entry)


def _prove(
    inputs: Inputs,
    device: torch.device,
    functions: Functions,
    block_size: tuple[int, ...],
    has_full: bool,
) -> tuple[Mods, _Kept | None]:
    """Records, and says how to bind the result to other inputs of the same key if that is safe."""

    def record(called: Functions) -> Mods:
        return _record(device, called, block_size, has_full)

    def summary(mods: Mods) -> str:
        return repr((mods._replace(captured=[]), [*map(id, mods.captured)]))

    mods = record(functions)
    again = try_copies(record, functions, inputs[0])
    places = {id(tensor): place for place, tensor in enumerate(inputs[1])}
    if (
        not again
        or summary(again) != summary(mods)
        or any(id(t) not in places for t in mods.captured)
    ):
        return mods, None
    return mods, (mods._replace(captured=[]), [places[id(t)] for t in mods.captured])


def _rebind(kept: _Kept, tensors: list[Tensor]) -> Mods:
    mods, places = kept
    if not places:
        return mods
    captured = [tensors[place] for place in places]
    return Mods(mods.score_mod, mods.mask_mod, captured, mods.ints, mods.floats, mods.derivable_mod)


def kept_mods(device: torch.device, functions: Functions, inputs: Inputs) -> Mods | None:
    """The mods of a call with no BlockMask, if its inputs are proved to settle them."""
    if functions[0] is None and functions[1] is None:
        return _NO_MODS
    kept = _kept.get((device, (), False, torch.get_default_dtype(), inputs[0]))
    return _rebind(kept, inputs[1]) if isinstance(kept, tuple) else None


def trace_mods(
    device: torch.device,
    score_mod: Mod | None,
    mask_mod: Mod | None,
    block_mod: Mod | None,
    block_size: tuple[int, ...],
    has_full: bool,
) -> Mods:
    """The result may be shared between calls, and must not be changed."""
    if score_mod is None and mask_mod is None and block_mod is None:
        return _NO_MODS
    functions = score_mod, mask_mod, block_mod
    inputs = None if has_function_mode() else inputs_of(functions)
    if inputs is None:
        return _record(device, functions, block_size, has_full)

    key = device, block_size, has_full, torch.get_default_dtype(), inputs[0]
    kept = _kept.get(key)
    if isinstance(kept, tuple):
        return _rebind(kept, inputs[1])
    if kept is _Sighting.ONCE:
        mods, proof = _prove(inputs, device, functions, block_size, has_full)
        _kept[key] = proof or _Sighting.UNPROVED
        return mods
    if kept is None:
        if len(_kept) >= _MAX_TAPES:
            _kept.clear()
        _kept[key] = _Sighting.ONCE
    return _record(device, functions, block_size, has_full)
