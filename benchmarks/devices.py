"""How calls are timed on each kind of device."""

import math
import os
import platform
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import torch

from .workload import Call, Output

LEAST_SAMPLES, MOST_SAMPLES = 7, 200
LOAD_SECONDS = 0.2  # Before each timing. A card slows by about a tenth in that time.
WARM_CALLS = 4  # Before a capture. A function of the package takes its last shortcut by then.


def sample_count(load: float, seconds: float) -> int:
    """Samples of `seconds` that last a quarter as long as the load."""
    return min(max(int(load / 4 / seconds), LEAST_SAMPLES), MOST_SAMPLES)


def spoil(out: Output) -> None:
    for each in out if isinstance(out, tuple) else [out]:
        each.fill_(math.nan)


@cache
def capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextmanager
def on_capture_stream(data: torch.Tensor) -> Iterator[None]:
    if not data.is_cuda:
        yield
        return
    torch.cuda.synchronize()
    with torch.cuda.stream(capture_stream()):
        yield
    torch.cuda.synchronize()


class Device:
    """The CPU, and what a GPU overrides."""

    kind = "cpu"
    cache_bytes = 32 << 20
    load = LOAD_SECONDS
    rounds = 3  # A host's speed drifts, so a row's cells take turns, and each keeps its best.

    def __init__(self) -> None:
        os.environ["LANEWISE_NUM_THREADS"] = str(torch.get_num_threads())  # The same for both.
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        self.name = (
            f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} threads"
        )

    def wait(self) -> None:
        """Wait for all queued work. Raises once a faulty kernel has made the device unusable."""

    @cached_property
    def rates(self) -> tuple[float, float] | None:
        """FLOP a second of a bf16 GEMM, and bytes a second of a copy, where they are known."""
        return None

    def time(self, calls: Sequence[Call]) -> tuple[float, Output]:
        """The median seconds of one call, and what the last call gave while it was timed."""
        spoil(calls[-1]())
        start, done = time.perf_counter(), 0
        while (taken := time.perf_counter() - start) < self.load or not done:
            calls[done % len(calls)]()
            done += 1
        samples = []
        count = sample_count(self.load, taken / done) / self.rounds
        for call in list(calls) * math.ceil(count / len(calls)):
            start = time.perf_counter()
            out = call()
            samples.append(time.perf_counter() - start)
        return statistics.median(samples), out


def median_on_stream(call: Call, count: int = LEAST_SAMPLES) -> float:
    """The calls are all queued at once, so that the host's launch time falls in no sample."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    for event in events:
        call()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in pairwise(events))) / 1e3


def sustained(call: Call, load: float) -> float:
    """The samples are queued behind the load, with no pause."""
    estimate = median_on_stream(call, 1)
    for _ in range(int(load / estimate)):
        call()
    return median_on_stream(call, sample_count(load, estimate))


class Cuda(Device):
    kind = "cuda"
    rounds = 1

    def __init__(self) -> None:
        card = torch.cuda.get_device_properties(0)
        self.cache_bytes = card.L2_cache_size
        self.name = (
            f"{card.name}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
        )

    def wait(self) -> None:
        torch.cuda.synchronize()

    def time(self, calls: Sequence[Call]) -> tuple[float, Output]:
        for call in list(calls) * math.ceil(WARM_CALLS / len(calls)):
            call()
        self.wait()
        calls = list(calls) * math.ceil(3 / len(calls))
        graph = torch.cuda.CUDAGraph()
        capture = torch.cuda.graph(graph, stream=capture_stream())
        # The outer context restores the stream, which a failed capture would leave switched.
        with torch.cuda.stream(torch.cuda.current_stream()), capture:
            for call in calls:
                out = call()
        spoil(out)  # So that what is checked comes from the replays.
        return sustained(graph.replay, self.load) / len(calls), out

    @cached_property
    def rates(self) -> tuple[float, float]:
        """The card's best: with no load before, and no graph, which would slow the copy."""
        a, b = (torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(2))
        source = torch.randn(1 << 28, device="cuda")
        target = torch.empty_like(source)
        return (
            2 * 8192**3 / median_on_stream(lambda: a @ b),
            2 * source.nbytes / median_on_stream(lambda: target.copy_(source)),
        )
