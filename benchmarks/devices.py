"""How calls are timed on each kind of device."""

import math
import os
import platform
import re
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import torch

from .workload import Call

SAMPLES = 11
COOL_DOWN_SECONDS = 0.3  # Before each timing, so that no kernel inherits another's throttling.


class Device(ABC):
    kind: str
    name: str
    cache_bytes: int
    cool_down = COOL_DOWN_SECONDS

    @abstractmethod
    def stream(self) -> int:
        """The stream that a launch must use now."""

    @abstractmethod
    def wait(self) -> None:
        """Wait for all queued work. Raises once a faulty kernel has made the device unusable."""

    @abstractmethod
    def time(self, calls: Sequence[Call]) -> tuple[float, torch.Tensor]:
        """The median seconds of one call, and what the last call gave while it was timed."""

    def floor(self, flop: int, traffic: int) -> float | None:
        """The least seconds that this work could take, where that is known."""
        return None

    def binding_copy_rate(self, flop: int, traffic: int) -> float | None:
        """The bytes a second of a copy, where that is known to set the floor of this work."""
        return None


class Cpu(Device):
    kind = "cpu"
    cache_bytes = 32 << 20

    def __init__(self) -> None:
        os.environ["LANEWISE_NUM_THREADS"] = str(torch.get_num_threads())  # The same for both.
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        self.name = (
            f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} threads"
        )

    def stream(self) -> int:
        return 0

    def wait(self) -> None:
        """A call on the CPU is done when it returns."""

    def time(self, calls: Sequence[Call]) -> tuple[float, torch.Tensor]:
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

    def stream(self) -> int:
        return int(torch.cuda.current_stream().cuda_stream)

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
        """FLOP a second of a bf16 GEMM, and bytes a second of a copy, which a graph would slow."""
        a, b = (torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(2))
        source = torch.randn(1 << 28, device="cuda")
        target = torch.empty_like(source)
        return (
            2 * 8192**3 / median_on_stream(lambda: a @ b),
            2 * source.nbytes / median_on_stream(lambda: target.copy_(source)),
        )

    def floor(self, flop: int, traffic: int) -> float:
        return max(flop / self.rates[0], traffic / self.rates[1])

    def binding_copy_rate(self, flop: int, traffic: int) -> float | None:
        return self.rates[1] if traffic / self.rates[1] > flop / self.rates[0] else None
