"""Measures how long a new kernel takes to give its first result, and what compiling it costs."""

import math
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

import lanewise

from .devices import Device
from .measure import Timing, attempt, launch
from .results import DISK_HIT, OURS, PEAK_MEMORY, Row
from .workload import Problem, Spec, Workload


def megabytes(field: str) -> float | None:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else None


def compile_once(spec: Spec, device: str, cache: str) -> tuple[float, float | None]:
    """In a new process: the milliseconds, and how far its resident size grows."""
    os.environ["LANEWISE_CACHE_DIR"] = cache
    torch.empty(1, device=device)  # A program that has tensors on a GPU has paid for its context.
    before, start = megabytes("VmRSS"), time.perf_counter()
    lanewise.compile(spec, device)
    taken, peak = time.perf_counter() - start, megabytes("VmHWM")
    return taken * 1e3, peak and before and peak - before


class Latency:
    """The process's first compile also pays its compiler's start. A block mask is built untimed."""

    figures = (DISK_HIT, PEAK_MEMORY)
    columns = (OURS,)

    def __init__(self, device: Device) -> None:
        self.device = device

    def first_result(self, call: Callable[[], torch.Tensor]) -> Timing:
        self.device.wait()
        start = time.perf_counter()
        out = call()
        self.device.wait()
        return time.perf_counter() - start, out

    def time_peer(self, problem: Problem, name: str) -> Timing:
        return self.first_result(partial(problem.peers[name](), problem.inputs[0]))

    def time_ours(self, problem: Problem, spec: Spec) -> Timing:
        if problem.functions:
            return self.first_result(partial(problem.functions[OURS](), problem.inputs[0]))
        problem.outputs["out"].fill_(math.nan)
        new = partial(lanewise.compile, spec, self.device.kind)
        return self.first_result(lambda: launch(new(), problem, problem.inputs[0]))

    def compile_apart(self, spec: Spec, cache: str) -> tuple[float, float | None]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(compile_once, spec, self.device.kind, cache).result()

    def measure(self, workload: Workload, peers: Sequence[str], row: Row) -> None:
        problem = workload.problem(self.device.kind, 0)
        # Ours goes first: Inductor's workers stay busy for a while after a first call returns.
        attempt(row, "ours", OURS, problem, partial(self.time_ours, problem, workload.spec))
        for name in peers:
            attempt(row, "peers", name, problem, partial(self.time_peer, problem, name))
        if not workload.spec:
            return
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (self.compile_apart(workload.spec, cache) for _ in range(2))
        row["figures"] = {DISK_HIT: warm[0], PEAK_MEMORY: cold[1]}
