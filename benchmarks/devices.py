"""How calls are timed on each kind of device."""

import math
import os
import platform
import re
import statistics
import time
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import torch

from .workload import Call

SAMPLES = 11
COOL_DOWN_SECONDS = 0.3  # Before each timing, so that no kernel inherits another's throttling.


class Device:
    """The CPU, and what a GPU overrides."""

    kind = "cpu"
    cache_bytes = 32 << 20
    cool_down = COOL_DOWN_SECONDS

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

    def time(self, calls: Sequence[Call]) -> tuple[float, torch.Tensor]:
        """The median seconds of one call, and what the last call gave while it was timed."""
        calls[-1]().fill_(math.nan)
        time.sleep(self.cool_down)
        samples = []
        for call in list(calls) * math.ceil(SAMPLES / len(calls)):
            start = time.perf_counter()
            out = call()
            samples.append(time.perf_counter() - start)
        return statistics.median(samples), out


def median_on_stream(call: Call, cool_down: float = COOL_DOWN_SECONDS) -> float:
    """The calls are all queued at once, so that the host's launch time falls in no sample."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
    time.sleep(cool_down)
    for event in events:
        call()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in pairwise(events))) / 1e3


class Cuda(Device):
    kind = "cuda"

    def __init__(self) -> None:
        card = torch.cuda.get_device_properties(0)
        self.cache_bytes = card.L2_cache_size
        self.name = (
            f"{card.name}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
        )

    def wait(self) -> None:
        torch.cuda.synchronize()

    def time(self, calls: Sequence[Call]) -> tuple[float, torch.Tensor]:
        for call in calls:
            call()
        self.wait()
        calls = list(calls) * math.ceil(3 / len(calls))
        graph = torch.cuda.CUDAGraph()
        # The outer context restores the stream, which a failed capture would leave switched.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
            for call in calls:
                out = call()
        out.fill_(math.nan)  # So that what is checked comes from the replays.
        return median_on_stream(graph.replay, self.cool_down) / len(calls), out

    @cached_property
    def rates(self) -> tuple[float, float]:
        """Without a graph, which would slow the copy."""
        a, b = (torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(2))
        source = torch.randn(1 << 28, device="cuda")
        target = torch.empty_like(source)
        return (
            2 * 8192**3 / median_on_stream(lambda: a @ b),
            2 * source.nbytes / median_on_stream(lambda: target.copy_(source)),
        )
