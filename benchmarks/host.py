"""Measures how long the host spends in a warm call. On the CPU that includes the kernel."""

import statistics
import time
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from functools import partial

import torch
from torch.nn.functional import scaled_dot_product_attention

import lanewise

from .attention import Attention
from .c_calls import LIBRARY, empty_launch, lw_launch
from .devices import Device
from .measure import Timing, attempt, new_workspace
from .results import EMPTY_LAUNCH, Row
from .workload import Call, Problem, Spec, Workload

BURST = 100  # Few enough that the driver's queue never fills, so no call waits for the GPU.
BURSTS = 31


class Host:
    figures = (EMPTY_LAUNCH,)
    columns = ("lw_launch", "lanewise sdpa", "lanewise flex")

    def __init__(self, device: Device) -> None:
        self.device = device
        self.stream = torch.cuda.current_stream().cuda_stream if device.kind == "cuda" else 0

    def seconds(self, call: Callable[[], object]) -> float:
        samples = []
        for _ in range(BURSTS):
            self.device.wait()
            start = time.perf_counter()
            for _ in range(BURST):
                call()
            samples.append(time.perf_counter() - start)
        return statistics.median(samples) / BURST

    def time_call(self, call: Call) -> Timing:
        return self.seconds(call), call()

    def seconds_in_c(self, call: partial[int]) -> float:
        """Less the time that ctypes takes to pass as many arguments to an empty function."""
        nothing = partial(LIBRARY.lw_kernel_free, c_void_p(), *call.args[1:])
        return self.seconds(call) - self.seconds(nothing)

    def time_launch(self, problem: Problem, spec: Spec) -> Timing:
        workspace = new_workspace(lanewise.compile(spec, self.device.kind), problem)
        call = lw_launch(spec, {**problem.inputs[0], **problem.outputs}, workspace, self.stream)
        return self.seconds_in_c(call), problem.outputs["out"]

    def measure(self, workload: Workload, peers: Sequence[str], row: Row) -> None:
        assert isinstance(workload, Attention)
        problem, mods = workload.problem(self.device.kind, 0), workload.mods
        tensors = problem.inputs[0]
        qkv = [tensors[name] for name in "qkv"]
        aux = {name: tensors[name] for name in tensors.keys() - {"q", "k", "v"}}
        flex = partial(lanewise.flex_attention, *qkv, **mods.bind(aux)._asdict())
        ours: dict[str, Callable[[], Timing]] = {
            "lw_launch": partial(self.time_launch, problem, workload.spec),
            "lanewise flex": partial(self.time_call, flex),
        }
        theirs = {"flex": lambda: self.time_call(partial(problem.peers["flex"](), tensors))}
        if mods.sdpa:
            options = mods.sdpa(tensors)
            sdpa = partial(lanewise.scaled_dot_product_attention, *qkv, **options)
            ours["lanewise sdpa"] = partial(self.time_call, sdpa)
            # With PyTorch's own choice of back end, since forcing one takes host time.
            peer = partial(scaled_dot_product_attention, *qkv, **options)
            theirs = {"sdpa": partial(self.time_call, peer), **theirs}
        for name, run in ours.items():
            attempt(row, "ours", name, problem, run)
        if self.device.kind == "cuda":
            floor = self.seconds_in_c(empty_launch(self.stream))
            row["figures"] = {EMPTY_LAUNCH: floor * 1e6}
        for name, run in theirs.items():
            if name in peers:
                attempt(row, "peers", name, problem, run)
