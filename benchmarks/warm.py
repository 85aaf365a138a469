"""Compiles a run's kernels side by side before anything is timed, so that its rows hit caches.

FlexAttention compiles in other processes: python -m benchmarks.warm SHRINK DEVICE SUITE ROW
A failure here is ignored, since the row meets it again and reports it.
"""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lanewise

from .suites import Suite, suites

COLD = ("latency", "host")  # The first times compiles, and the second has some of its mods.
FLEX_PROCESSES = 12  # At most. Each holds a row's tensors on the device.


def warm_flex_apart(arguments: list[str], timeout: float) -> None:
    subprocess.run(
        [sys.executable, "-m", "benchmarks.warm", *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"},
        capture_output=True,
        timeout=timeout,
    )


def warm(chosen: Mapping[str, Suite], shrink: int, timeout: float) -> None:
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
        for arguments in [(*suite.kernel(each, column), suite.device)]
    }
    flex = [
        [str(shrink), suite.device, name, each.name]
        for name, suite, each in rows
        if "flex" in suite.peers and each.name not in suite.alone
    ]
    cores = len(os.sched_getaffinity(0))
    processes = min(cores, FLEX_PROCESSES, len(flex))
    with ThreadPoolExecutor(cores) as pool, ThreadPoolExecutor(max(processes, 1)) as apart:
        for spec, schedule, device in ours.values():
            pool.submit(lanewise.compile, spec, device, schedule=schedule)
        if processes > 2:  # Fewer would not win back the time that they take to start.
            for row in flex:
                apart.submit(warm_flex_apart, row, timeout)
            importlib.import_module("torch._inductor.compile_fx")  # It takes seconds too.


def main(shrink: str, device: str, suite: str, row: str) -> None:
    (workload,) = (each for each in suites(int(shrink))[suite].workloads if each.name == row)
    problem = workload.problem(device, 0)
    problem.peers["flex"]()(problem.inputs[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
