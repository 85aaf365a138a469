"""From one call's functions to the text, tensors and scalars of its mods."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lanewise._block_mask import masked_by_blocks
from lanewise._trace import Mod, Program, Tape, lower
from lanewise._trace_text import Expr, render

_MAX_TAPES = 512
_MAX_PROGRAMS = 16
_programs: dict[Hashable, list[tuple[Program, str, str]]] = {}


class Mods(NamedTuple):
    score_mod: str
    mask_mod: str
    captured: list[Tensor]
    ints: list[int]
    floats: list[float]


# The steps that hold the results of score_mod, mask_mod and the BlockMask's mask_mod.
Results = tuple[int | None, int | None, int | None]


def _write(
    tape: Tape, results: Results, block_size: Sequence[int], has_full: bool
) -> tuple[Program, str, str]:
    program = lower(tape, [step for step in results if step is not None])
    expressions = iter(program.results)
    score, mask, blocks = (None if step is None else next(expressions) for step in results)
    if blocks:
        blocks = masked_by_blocks(blocks, block_size, has_full=has_full)
        mask = Expr("({0} and {1})", mask, blocks) if mask else blocks
    return program, render(score) if score else "", render(mask) if mask else ""


def _bind(tape: Tape, program: Program, score: str, mask: str) -> Mods:
    numbers, lowering = tape.numbers, program.lowering
    ints = [numbers[position] + 0 for position in lowering.ints]  # A bool becomes an int.
    return Mods(score, mask, tape.tensors, ints, [numbers[p] for p in lowering.floats])


def mods_of_tape(tape: Tape, results: Results, block_size: Sequence[int], has_full: bool) -> Mods:
    return _bind(tape, *_write(tape, results, block_size, has_full))


def trace_mods(
    device: torch.device,
    score_mod: Mod | None,
    mask_mod: Mod | None,
    block_mod: Mod | None,
    block_size: tuple[int, ...],
    has_full: bool,
) -> Mods:
    tape = Tape(device)
    results = (
        None if score_mod is None else tape.call(score_mod, is_mask=False),
        None if mask_mod is None else tape.call(mask_mod, is_mask=True),
        None if block_mod is None else tape.call(block_mod, is_mask=True),
    )
    key = tuple(tape.steps), results, block_size, has_full
    known = _programs.get(key, [])
    for entry in known:
        if entry[0].serves(tape):
            return _bind(tape, *entry)
    entry = _write(tape, results, block_size, has_full)
    if len(_programs) >= _MAX_TAPES:
        _programs.clear()
    _programs[key] = [entry, *known[: _MAX_PROGRAMS - 1]]
    return _bind(tape, *entry)
