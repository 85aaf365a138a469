"""The rows of each suite."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .attention import Attention
from .mods import CAUSAL, MODS, PLAIN
from .workload import Workload

MASKS = {"full": PLAIN, "causal": CAUSAL}


@dataclass(frozen=True)
class Suite:
    about: str
    peers: Sequence[str]
    workloads: Sequence[Workload]
    device: str = "cuda"


def suites(shrink: int) -> dict[str, Suite]:
    """Every suite, with its sequences `shrink` times shorter than their rows' names say."""
    prefill = [
        Attention(f"D={dim} S={n} {mask}", (16384 // n, 2048 // dim, n // shrink, dim), mods)
        for dim in (64, 128, 256)
        for n in (1024, 4096, 16384)
        for mask, mods in MASKS.items()
    ]
    with_mods = [Attention(name, (2, 16, 8192 // shrink, 128), mods) for name, mods in MODS.items()]
    cpu = [
        Attention(f"S={n} {mask}", (1, 12, n // shrink, 64), mods, "f32")
        for n in (1024, 4096)
        for mask, mods in MASKS.items()
    ]
    # No other suite has this head dim with these mods, so their kernels are new to the process.
    latency = [
        replace(each, shape=(1, 16, 1024 // shrink, 64))
        for each in with_mods
        if each.name in ("window", "document", "softcap", "dense_bias")
    ]
    return {
        "prefill": Suite(
            "bf16, 16,384 tokens, hidden size 2,048", ("cudnn", "flash", "flex"), prefill
        ),
        "mods": Suite("bf16, B=2, H=16, S=8,192, D=128", ("cudnn", "flex"), with_mods),
        "cpu": Suite("f32, B=1, H=12, D=64", ("flash",), cpu, "cpu"),
        "latency": Suite("a new mod; bf16, B=1, H=16, S=1,024, D=64", ("flex",), latency),
    }
