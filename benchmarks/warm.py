"""Compiles a run's kernels side by side before anything is timed, so that its rows hit caches.

Peers that compile do so in other processes: python -m benchmarks.warm ROWS_AS_JSON
A failure here is ignored, since the row meets it again and reports it.
"""

import importlib
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

import lanewise

from .suites import Suite, suites

COLD = ("latency", "host")  # The first times compiles, and the second has some of its mods.
# The peers that compile, and a module of each that takes seconds to import.
COMPILERS = {
    "flex": "torch._inductor.compile_fx",
    "fa4": "flash_attn.cute",
    "fa4_deterministic": "flash_attn.cute",
}
PROCESSES = 16  # At most. Each holds a row's tensors on the device.


def warm_apart(job: dict[str, Any], timeout: float) -> None:
    subprocess.run(
        [sys.executable, "-m", "benchmarks.warm", json.dumps(job)],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"},
        capture_output=True,
        timeout=timeout * len(job["rows"]),
    )


def warm(
    chosen: Mapping[str, Suite], shrink: int, activations: Path | None, timeout: float
) -> None:
    rows = [
        (name, suite, each)
        for name, suite in chosen.items()
        if name not in COLD
        for each in suite.workloads
    ]
    ours = {
        json.dumps(arguments): arguments
        for _, suite, each in rows
        for column in suite.columns
        if each.spec and column not in suite.targets
        for arguments in [(*suite.kernel(each, column), suite.device)]
    }
    theirs = {
        (peer, getattr(each, "kernel_key", (name, each.name))): (
            name,
            each.name,
            peer,
            suite.device,
        )
        for name, suite, each in rows
        for peer in suite.peers
        if peer in COMPILERS and each.name not in suite.alone
    }
    cores = len(os.sched_getaffinity(0))
    processes = min(cores, PROCESSES, len(theirs))
    with ThreadPoolExecutor(cores) as pool, ThreadPoolExecutor(max(processes, 1)) as apart:
        for spec, schedule, device in ours.values():
            pool.submit(lanewise.compile, spec, device, schedule=schedule)
        if processes > 2:  # Fewer would not win back the time that they take to start.
            job = {"shrink": shrink, "activations": activations and str(activations.resolve())}
            # Neighbours share kernels and imports.
            for first, end in pairwise(len(theirs) * i // processes for i in range(processes + 1)):
                share = list(theirs.values())[first:end]
                apart.submit(warm_apart, {**job, "rows": share}, timeout)
            for peer in {peer for _, _, peer, _ in theirs.values()}:
                with suppress(Exception):
                    importlib.import_module(COMPILERS[peer])


def main(shrink: int, activations: str | None, rows: list[list[str]]) -> None:
    """Our functions are called too, since only a call shows which kernel they take."""
    every = suites(shrink, Path(activations) if activations else None)
    for suite, row, peer, device in rows:
        (workload,) = (each for each in every[suite].workloads if each.name == row)
        problem = workload.problem(device, 0)
        theirs = [problem.peers[peer]] if peer in problem.peers else []
        for make in (*theirs, *problem.functions.values()):
            try:
                call = make()
                torch.cuda.empty_cache()  # Building a block mask takes gigabytes.
                call(problem.inputs[0])
            except Exception:
                traceback.print_exc()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
