"""Times one row's kernels and checks their results. A kernel that fails costs only its own cell."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal
from unittest import mock

import torch

import lanewise

from .devices import Device
from .rescheduled import rescheduled
from .results import ERROR, FLOOR, OURS, WORKSPACE, Result, Row
from .suites import Suite
from .workload import ERROR_BOUND, Call, Problem, RefusedError, Spec, Tensors, Workload

TARGET = "LANEWISE_CUDA_TARGET"
Timing = tuple[float, torch.Tensor]


def explain(subject: str, why: str) -> None:
    """Say at once what went wrong, away from the table on standard output."""
    print(f"{subject}: {why}", file=sys.stderr, flush=True)


def cause(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


def attempt(
    row: Row, side: Literal["ours", "peers"], name: str, problem: Problem, run: Callable[[], Timing]
) -> None:
    """Fills one cell of the row, or lowers its time. A cell that is not right stays so."""
    result: Result
    before = row[side].get(name)
    if before and before["status"] != "ok":
        return
    try:
        seconds, out = run()
        seconds = min(seconds, before["seconds"]) if before else seconds
        error = problem.error(out)
        result = {"status": "ok", "seconds": seconds, "error": error if error < math.inf else None}
        if not error <= ERROR_BOUND:
            result["status"] = "wrong"
            result["why"] = f"its error is {error:.3g} times plain PyTorch's"
    except RefusedError as refusal:
        result = {"status": "refused", "why": str(refusal)}
    except Exception as failure:
        result = {"status": "failed", "why": cause(failure)}
    if "why" in result:
        explain(f"{row['name']}, {name}", f"{result['status']}: {result['why']}")
    row[side][name] = result


def launch(kernel: lanewise.Kernel, problem: Problem, inputs: Tensors) -> torch.Tensor:
    kernel(**inputs, **problem.outputs, **problem.scalars)
    return problem.outputs["out"]


def new_workspace(kernel: lanewise.Kernel, problem: Problem) -> torch.Tensor:
    size = kernel.workspace_size(**problem.inputs[0], **problem.outputs, **problem.scalars)
    return torch.empty(size, dtype=torch.uint8, device=kernel.device)


class Throughput:
    """Measures the steady time of a call."""

    figures = (FLOOR, ERROR, WORKSPACE)

    def __init__(self, device: Device, suite: Suite) -> None:
        self.device, self.suite, self.columns = device, suite, list(suite.columns)

    def time(self, problem: Problem, calls: list[Call]) -> Timing:
        """The first set of inputs goes last, because its result is the one checked."""
        seconds, out = self.device.time(calls[::-1])
        if problem.restore:  # The timed calls have changed their inputs, so check one more.
            problem.restore()
            out.fill_(math.nan)
            out = calls[0]()
        return seconds, out

    def time_peer(self, problem: Problem, name: str) -> Timing:
        peer = problem.peers[name]()
        return self.time(
            problem, [partial(peer, inputs) for inputs in problem.peer_inputs or problem.inputs]
        )

    def time_ours(self, workload: Workload, problem: Problem, column: str, row: Row) -> Timing:
        spec, schedule = self.suite.kernel(workload, column)
        target = self.suite.targets.get(column) if self.device.kind == "cuda" else None

        def make(spec: Spec | str) -> lanewise.Kernel:
            with mock.patch.dict(os.environ, {TARGET: target} if target else {}):
                return lanewise.compile(spec, self.device.kind, schedule=schedule)

        if problem.functions:
            function = problem.functions.get(column, problem.functions[OURS])()
            calls: list[Call] = [partial(function, inputs) for inputs in problem.inputs]
            if schedule or target:
                calls = rescheduled(calls, make)
            return self.time(problem, calls)
        try:
            kernel = make(spec)
            workspace = new_workspace(kernel, problem)
        except ValueError as error:
            raise RefusedError(error) from error
        row["figures"].setdefault(WORKSPACE, workspace.nbytes / 1e6)
        call = partial(launch, kernel.with_workspace(workspace), problem)
        return self.time(problem, [partial(call, inputs) for inputs in problem.inputs])

    def measure(self, workload: Workload, peers: Sequence[str], row: Row) -> None:
        problem = workload.problem(self.device.kind, self.device.cache_bytes)
        rates = self.device.rates
        row["flop"] = problem.flop
        floors = (problem.flop / rates[0], problem.traffic / rates[1]) if rates else (0, 0)
        if rates and floors[1] > floors[0]:
            row["memory_bound"] = {"traffic": problem.traffic, "copy_rate": rates[1]}
        # Ours goes first: a peer that faults takes the rest of the row with it.
        for _ in range(self.device.rounds):
            for column in self.columns:
                run = partial(self.time_ours, workload, problem, column, row)
                attempt(row, "ours", column, problem, run)
            for name in peers:
                if name in problem.peers and workload.name not in self.suite.alone:
                    attempt(row, "peers", name, problem, partial(self.time_peer, problem, name))
        first = row["ours"][OURS]
        share = max(floors) / first["seconds"] if rates and "seconds" in first else None
        row["figures"] |= {FLOOR: share, ERROR: first.get("error")}
