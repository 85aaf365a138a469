"""The rows of each suite."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .attention import Attention
from .batch import Batch
from .devices import COOL_DOWN_SECONDS
from .mla import SparseMla
from .mods import CAUSAL, MODS, PACKED_DOCUMENT, PLAIN
from .results import OURS
from .serving import Serving
from .state import STORAGES, StateUpdate
from .state_peers import ALGORITHMS, PEERS
from .workload import Schedule, Spec, Workload

MASKS = {"full": PLAIN, "causal": CAUSAL}


@dataclass(frozen=True)
class Suite:
    about: str
    peers: Sequence[str]
    workloads: Sequence[Workload]
    device: str = "cuda"
    cool_down: float = COOL_DOWN_SECONDS
    algorithms: Sequence[str] = ()  # Values of the spec's `algorithm`, to time beside `auto`.
    # Rows that are there to compare with other rows, so take no peer, and their overrides.
    alone: Mapping[str, Schedule] = field(default_factory=dict)
    # Our columns: the keys that each adds to a row's spec, and its overrides.
    columns: Mapping[str, tuple[Spec, Schedule]] = field(default_factory=lambda: {OURS: ({}, {})})

    def kernel(self, workload: Workload, column: str) -> tuple[Spec, Schedule]:
        keys, overrides = self.columns[column]
        return {**workload.spec, **keys}, {**self.alone.get(workload.name, {}), **overrides}


def spread(count: int, shortest: int, longest: int) -> list[int]:
    """Lengths in a geometric progression, shuffled the same way in every run."""
    lengths = [round(shortest * (longest / shortest) ** (i / (count - 1))) for i in range(count)]
    random.Random(0).shuffle(lengths)
    return lengths


def serving_suites(shrink: int) -> dict[str, Suite]:
    def batch(
        q_lens: list[int], kv_lens: list[int], heads: tuple[int, int, int], page: int
    ) -> Batch:
        q, kv = ([max(n // shrink, min(n, 32)) for n in each] for each in (q_lens, kv_lens))
        return Batch(q, kv, *heads, page)

    small, large = (4, 1, 256), (32, 8, 128)  # Query heads, key heads and head dim.
    lengths = spread(64, 16, 4096)
    uneven = batch(lengths, lengths, large, 0)
    packed = [
        Serving("2 of 2048, D=256", batch([2048] * 2, [2048] * 2, small, 0)),
        Serving("64 of 16 to 4096", uneven),
        Serving("64 of 16 to 4096, alibi", uneven, MODS["alibi"]),
        Serving("64 of 16 to 4096, document", uneven, PACKED_DOCUMENT),
    ]
    decode = [
        Serving("1 on 45455, D=256", batch([1], [45455], small, 16)),
        Serving("1 on 32768", batch([1], [32768], large, 16)),
        Serving("64 on 4096", batch([1] * 64, [4096] * 64, large, 16)),
        Serving("64 on 100 to 32768", batch([1] * 64, spread(64, 100, 32768), large, 16)),
    ]
    mixed = batch([512] + [1] * 63, [16384, *spread(63, 100, 16384)], large, 16)
    chunked = [
        Serving("17 on 32, D=256", batch([17], [32], small, 16)),
        Serving("512 on 16384 and 63 on 100 to 16384", mixed),
    ]
    about = "bf16, causal; Hq=32, Hkv=8, D=128, or Hq=4, Hkv=1, D=256"
    paged = f"{about}; queries on keys in shuffled pages of 16, unpaged for PyTorch's peers"
    return {
        "packed": Suite(about, ("flashinfer2", "flashinfer3", "flash"), packed),
        "decode": Suite(paged, ("flashinfer2", "flash", "cudnn"), decode),
        "chunked": Suite(paged, ("flashinfer2", "flashinfer3", "flash"), chunked),
    }


def state_suite(shrink: int) -> Suite:
    rows = [
        StateUpdate(f"T={tokens} B={batch} {name}", max(1, batch // shrink), tokens, storage)
        for tokens in (1, 4)
        for batch in (1, 16, 64, 256)
        for name, storage in STORAGES.items()
    ]
    about = "bf16 inputs, 64 heads, dim 64, dstate 128, 8 groups; tokens, batch and state"
    # These kernels draw too little power to throttle the card.
    return Suite(about, PEERS, rows, cool_down=0.01, algorithms=ALGORITHMS)


def mla_suite(shrink: int) -> Suite:
    def row(name: str, batch: int, q_len: int, kv_len: int, heads: int) -> SparseMla:
        queries = max(q_len // shrink, min(q_len, 8))
        return SparseMla(name, max(1, batch // shrink), queries, kv_len // shrink, heads)

    csa = replace(row("CSA", 32, 8, 131072, 64), window=127, ratio=4, topk=512)
    hca = replace(csa, name="HCA", ratio=128, topk=0)
    prefill = replace(
        row("CSA prefill of 4096", 1, 4096, 131072, 64), window=127, ratio=4, topk=512
    )
    planned = [replace(each, name=f"{each.name}, planned", planned=True) for each in (csa, hca)]
    decode = [
        replace(row(f"{batch} on {keys}, H={heads}", batch, 1, keys, heads), head_dim=576)
        for batch, keys, heads in ((64, 4096, 128), (64, 4096, 16), (1, 32768, 128))
    ]
    about = (
        "bf16, shuffled pages of 128; CSA and HCA: B=32, 8 queries on 131,072 tokens, H=64, D=512, "
        "a window of 128; the rest: plain MLA decode, D=576"
    )
    return Suite(about, ("gather",), [csa, hca, *planned, prefill, *decode])


def mods_suite(shrink: int) -> Suite:
    alone: dict[str, Schedule] = {"built-in causal": {}, "dense_bias, gathered": {"staging": 0}}
    every = {"built-in causal": CAUSAL, **MODS, "dense_bias, gathered": MODS["dense_bias"]}
    rows = [Attention(name, (2, 16, 8192 // shrink, 128), mods) for name, mods in every.items()]
    about = "bf16, B=2, H=16, S=8,192, D=128; FlexAttention's block mask is built beforehand"
    return Suite(about, ("cudnn", "flex"), rows, alone=alone)


def scaling_suite(shrink: int) -> Suite:
    rows = [
        Attention(f"S={n:,}", (1, 8, n // shrink, 128), MODS["window"])
        for n in (10_000, 100_000, 1_000_000)
    ]
    return Suite("bf16, B=1, H=8, D=128, a window of 1,024 as a mask mod", (), rows)


def untuned_suite(shrink: int) -> Suite:
    rows = [
        Attention(
            f"D={dim} S={n} {mask}" + (f", groups of {group}" if group > 1 else ""),
            (16384 // n, heads, n // shrink, dim),
            MASKS[mask],
            group=group,
        )
        for dim, heads, group in ((128, 16, 1), (128, 28, 7), (96, 16, 1))
        for n, mask in ((777, "causal"), (5000, "causal" if group > 1 else "full"))
    ]
    about = "bf16; B=21 at S=777 and B=3 at S=5,000; H=16, or Hq=28 and Hkv=4"
    return Suite(about, ("cudnn",), rows)


def suites(shrink: int) -> dict[str, Suite]:
    """Every suite, with its sequences `shrink` times shorter than their rows' names say."""
    prefill = [
        Attention(f"D={dim} S={n} {mask}", (16384 // n, 2048 // dim, n // shrink, dim), mods)
        for dim in (64, 128, 256)
        for n in (1024, 4096, 16384)
        for mask, mods in MASKS.items()
    ]
    cpu = [
        Attention(f"S={n} {mask}", (1, 12, n // shrink, 64), mods, "f32")
        for n in (1024, 4096)
        for mask, mods in MASKS.items()
    ]
    # No other suite has this head dim with these mods, so their kernels are new to the process.
    latency = [
        Attention(name, (1, 16, 1024 // shrink, 64), MODS[name])
        for name in ("window", "document", "softcap", "dense_bias")
    ]
    host = [
        Attention(name, (1, 8, max(128 // shrink, 32), 64), mods)
        for name, mods in (MASKS | {name: MODS[name] for name in ("document", "alibi")}).items()
    ]
    return {
        "prefill": Suite(
            "bf16, 16,384 tokens, hidden size 2,048", ("cudnn", "flash", "flex"), prefill
        ),
        "mods": mods_suite(shrink),
        "scaling": scaling_suite(shrink),
        "untuned": untuned_suite(shrink),
        **serving_suites(shrink),
        "state": state_suite(shrink),
        "mla": mla_suite(shrink),
        "cpu": Suite("f32, B=1, H=12, D=64", ("flash",), cpu, "cpu"),
        "latency": Suite("a new mod; bf16, B=1, H=16, S=1,024, D=64", ("flex",), latency),
        "host": Suite(
            "a warm call's host time; bf16, B=1, H=8, S=128, D=64", ("sdpa", "flex"), host
        ),
    }
