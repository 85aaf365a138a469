"""Times one row's kernels and checks their results. A kernel that fails costs only its own cell."""

import json
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import torch

from .devices import Device
from .library import Kernel, Launch, Library, RefusedError, Schedule, Spec
from .results import ERROR, FLOOR, WORKSPACE, Result, Row
from .workload import ERROR_BOUND, Call, Problem, Workload

Timing = tuple[float, torch.Tensor]


def explain(subject: str, why: str) -> None:
    """Say at once what went wrong, away from the table on standard output."""
    print(f"{subject}: {why}", file=sys.stderr, flush=True)


def cause(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


def attempt(subject: str, problem: Problem, run: Callable[[], Timing]) -> Result:
    result: Result
    try:
        seconds, out = run()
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
        explain(subject, f"{result['status']}: {result['why']}")
    return result


@dataclass(frozen=True)
class Variant:
    """How one of our columns compiles each row."""

    schedule: Schedule = field(default_factory=dict)
    spec: Spec = field(default_factory=dict)  # Keys to add to the row's.


class Throughput:
    """Measures the steady time of a call."""

    figures = (FLOOR, ERROR, WORKSPACE)

    def __init__(
        self,
        library: Library,
        device: Device,
        variants: Mapping[str, Variant],
        workloads: Sequence[Workload],
        alone: Mapping[str, Schedule] | None = None,
    ) -> None:
        """`alone` has the rows to time with no peer, and their own overrides."""
        self.library, self.device, self.columns = library, device, list(variants)
        self.alone = alone or {}
        self.workspace_bytes: dict[tuple[str, str], int] = {}
        self.kernels: dict[tuple[str, str], Future[Kernel]] = {}
        started: dict[str, Future[Kernel]] = {}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for workload, (column, variant) in product(workloads, variants.items()):
                spec = {**workload.spec, **variant.spec}
                schedule = {**self.alone.get(workload.name, {}), **variant.schedule}
                if (text := json.dumps([spec, schedule])) not in started:
                    started[text] = pool.submit(library.compile, spec, device.kind, schedule)
                self.kernels[workload.name, column] = started[text]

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

    def time_ours(self, problem: Problem, key: tuple[str, str]) -> Timing:
        kernel: Kernel = self.kernels[key].result()
        shared = dict(problem.outputs)
        if before := problem.prelude:
            maker = self.library.compile(before.spec, self.device.kind, {})
            launch = Launch(maker, before.tensors, before.scalars, result=before.result)
            shared[before.result] = self.launch(launch)
        sets = [{**inputs, **shared} for inputs in problem.inputs]
        first = Launch(kernel, sets[0], problem.scalars)
        self.workspace_bytes[key] = first.arguments.workspace_bytes
        launches = [Launch(kernel, each, problem.scalars, first.workspace) for each in sets]
        return self.time(problem, [partial(self.launch, each) for each in launches])

    def launch(self, launch: Launch) -> torch.Tensor:
        return launch.run(self.device.stream())

    def measure(self, workload: Workload, peers: Sequence[str], row: Row) -> None:
        problem = workload.problem(self.device.kind, self.device.cache_bytes)
        floor = self.device.floor(problem.flop, problem.traffic)
        row["flop"] = problem.flop
        if rate := self.device.binding_copy_rate(problem.flop, problem.traffic):
            row["memory_bound"] = {"traffic": problem.traffic, "copy_rate": rate}
        # Ours goes first: a peer that faults takes the rest of the row with it.
        for column in self.columns:
            run = partial(self.time_ours, problem, (workload.name, column))
            row["ours"][column] = attempt(f"{workload.name}, {column}", problem, run)
        for name in peers:
            if name in problem.peers and workload.name not in self.alone:
                run = partial(self.time_peer, problem, name)
                row["peers"][name] = attempt(f"{workload.name}, {name}", problem, run)
        first = row["ours"][self.columns[0]]
        share = floor / first["seconds"] if floor and "seconds" in first else None
        workspace = self.workspace_bytes.get((workload.name, self.columns[0]))
        row["figures"] = {
            FLOOR: share,
            ERROR: first.get("error"),
            WORKSPACE: None if workspace is None else workspace / 1e6,
        }
