"""Measures how long the host spends in a warm call. On the CPU that includes the kernel."""

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p
from functools import partial

from torch.nn.functional import scaled_dot_product_attention

from .attention import Attention
from .devices import Device
from .empty_launch import empty_launch
from .library import Launch, Library, Spec
from .measure import Timing, attempt
from .report import Row
from .results import EMPTY_LAUNCH
from .workload import Call, Problem, Workload

BURST = 100  # Few enough that the driver's queue never fills, so no call waits for the GPU.
BURSTS = 31


class Host:
    figures = (EMPTY_LAUNCH,)
    columns = ("lw_launch", "lanewise sdpa", "lanewise flex")

    def __init__(self, library: Library, device: Device) -> None:
        self.library, self.device = library, device
        # The package that was built beside the library.
        sys.path.insert(0, str(library.path.parents[1] / "python"))
        self.lanewise = importlib.import_module("lanewise")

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

    def time_peer(self, problem: Problem, name: str) -> Timing:
        return self.time_call(partial(problem.peers[name](), problem.inputs[0]))

    def seconds_in_c(self, call: partial[int]) -> float:
        """Less the time that ctypes takes to pass as many arguments to an empty function."""
        nothing = partial(self.library.c.lw_kernel_free, c_void_p(), *call.args[1:])
        return self.seconds(call) - self.seconds(nothing)

    def time_launch(self, problem: Problem, spec: Spec) -> Timing:
        kernel = self.library.compile(spec, self.device.kind, {})
        launch = Launch(kernel, {**problem.inputs[0], **problem.outputs}, problem.scalars)
        launch.run(self.device.stream())
        call = partial(self.library.c.lw_launch, kernel.handle, byref(launch.arguments))
        return self.seconds_in_c(call), launch.result

    def measure(self, workload: Workload, peers: Sequence[str], row: Row) -> None:
        assert isinstance(workload, Attention)
        problem, mods = workload.problem(self.device.kind, 0), workload.mods
        tensors, mask, score = problem.inputs[0], mods.mask, mods.score
        qkv = [tensors[name] for name in "qkv"]
        aux = {name: tensor for name, tensor in tensors.items() if name not in ("q", "k", "v")}
        flex = partial(
            self.lanewise.flex_attention,
            *qkv,
            score_mod=(lambda s, b, h, q, kv: score(aux, s, h, q, kv)) if score else None,
            mask_mod=(lambda b, h, q, kv: mask(aux, q, kv)) if mask else None,
        )
        ours = {
            "lw_launch": partial(self.time_launch, problem, workload.spec),
            "lanewise flex": partial(self.time_call, flex),
        }
        theirs = {"flex": partial(self.time_peer, problem, "flex")}
        if mods.sdpa:
            options = mods.sdpa(tensors)
            sdpa = partial(self.lanewise.scaled_dot_product_attention, *qkv, **options)
            ours["lanewise sdpa"] = partial(self.time_call, sdpa)
            # With PyTorch's own choice of back end, since forcing one takes host time.
            sdpa = partial(scaled_dot_product_attention, *qkv, **options)
            theirs = {"sdpa": partial(self.time_call, sdpa), **theirs}
        for name, run in ours.items():
            row["ours"][name] = attempt(f"{workload.name}, {name}", problem, run)
        if self.device.kind == "cuda":
            floor = self.seconds_in_c(empty_launch(self.device.stream()))
            row["figures"] = {EMPTY_LAUNCH: floor * 1e6}
        for name, run in theirs.items():
            if name in peers:
                row["peers"][name] = attempt(f"{workload.name}, {name}", problem, run)
