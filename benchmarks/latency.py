"""Measures how long a new kernel takes to give its first result, and what compiling it costs."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

from .devices import Device
from .library import Launch, Library, Spec
from .measure import Timing, attempt
from .results import DISK_HIT, OURS, PEAK_MEMORY, Row
from .workload import Problem, Workload


def empty_caches(directory: str, peers_too: bool) -> None:
    """Point the compilers' disk caches into an empty directory. Call it before any compiles."""
    peers = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR") if peers_too else ()
    for name in ("LANEWISE_CACHE_DIR", *peers):
        os.environ[name] = tempfile.mkdtemp(dir=directory)


class Latency:
    """The process's first compile also pays its compiler's start. A block mask is built untimed."""

    figures = (DISK_HIT, PEAK_MEMORY)
    columns = (OURS,)

    def __init__(self, library: Library, device: Device) -> None:
        self.library, self.device = library, device

    def first_result(self, call: Callable[[], torch.Tensor]) -> Timing:
        self.device.wait()
        start = time.perf_counter()
        out = call()
        self.device.wait()
        return time.perf_counter() - start, out

    def time_peer(self, problem: Problem, name: str) -> Timing:
        return self.first_result(partial(problem.peers[name](), problem.inputs[0]))

    def time_ours(self, problem: Problem, spec: Spec) -> Timing:
        def call() -> torch.Tensor:
            kernel = self.library.compile(spec, self.device.kind, {})
            launch = Launch(kernel, {**problem.inputs[0], **problem.outputs}, problem.scalars)
            return launch.run(self.device.stream())

        problem.outputs["out"].fill_(math.nan)
        return self.first_result(call)

    def compile_apart(self, spec: Spec, cache: str) -> dict[str, float]:
        command = [sys.executable, "-m", "benchmarks.compile_once"]
        output = subprocess.check_output(
            [*command, str(self.library.path), self.device.kind, json.dumps(spec)],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"LANEWISE_CACHE_DIR": cache},
        )
        return dict(json.loads(output))

    def measure(self, workload: Workload, peers: Sequence[str], row: Row) -> None:
        problem = workload.problem(self.device.kind, 0)
        # Ours goes first: Inductor's workers stay busy for a while after a first call returns.
        run = partial(self.time_ours, problem, workload.spec)
        row["ours"][OURS] = attempt(f"{workload.name}, lanewise", problem, run)
        for name in peers:
            run = partial(self.time_peer, problem, name)
            row["peers"][name] = attempt(f"{workload.name}, {name}", problem, run)
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (self.compile_apart(workload.spec, cache) for _ in range(2))
        figures = warm["seconds"] * 1e3, cold.get("peak_megabytes")
        row["figures"] = dict(zip(self.figures, figures, strict=True))
