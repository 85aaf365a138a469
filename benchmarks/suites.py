"""The rows of each suite."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import torch

from . import activations, gym
from .attention import Attention
from .backward import FlashBackward, FlexBackward, GymBackward
from .batch import Batch
from .devices import LOAD_SECONDS
from .engine import EngineStep, recorded_steps
from .flash import Flash
from .flash_mla import FlashMla
from .fp8 import Fp8
from .generate import Generate
from .mla import SparseMla
from .mods import CAUSAL, LEARNT_TABLE, MODS, PACKED_DOCUMENT, PLAIN
from .results import BF16, BLOCK_MASK, DETERMINISTIC, LEARNT, ON_TARGETS, OURS, WITH_BACKWARD
from .scan import Convolution, Scan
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
    load: float = LOAD_SECONDS
    absent: Sequence[str] = ()  # The names of rows whose data is not at hand.
    algorithms: Sequence[str] = ()  # Values of the spec's `algorithm`, to time beside `auto`.
    # Rows that are there to compare with other rows, so take no peer, and their overrides.
    alone: Mapping[str, Schedule] = field(default_factory=dict)
    # Our columns: the keys that each adds to a row's spec, and its overrides.
    columns: Mapping[str, tuple[Spec, Schedule]] = field(default_factory=lambda: {OURS: ({}, {})})
    targets: Mapping[str, str] = field(default_factory=dict)  # By column, if not the card's own.

    def kernel(self, workload: Workload, column: str) -> tuple[Spec, Schedule]:
        keys, overrides = self.columns[column]
        return {**workload.spec, **keys}, {**self.alone.get(workload.name, {}), **overrides}


def spread(count: int, shortest: int, longest: int) -> list[int]:
    """Lengths in a geometric progression, shuffled the same way in every run."""
    lengths = [round(shortest * (longest / shortest) ** (i / (count - 1))) for i in range(count)]
    random.Random(0).shuffle(lengths)
    return lengths


def prefill_suite(shrink: int, saved: Path | None) -> Suite:
    rows = [
        Flash("D=64 4k causal", 4, 4096, (32, 32), 64),
        Flash("D=128 1k", 16, 1024, (16, 16), 128, causal=False),
        Flash("D=128 4k", 4, 4096, (16, 16), 128, causal=False),
        Flash("D=128 4k causal", 4, 4096, (16, 16), 128),
        Flash("D=128 4k causal, scores x8", 4, 4096, (16, 16), 128, spread=8),
        Flash("D=128 16k causal", 1, 16384, (16, 16), 128),
        Flash("D=256 4k", 4, 4096, (8, 8), 256, causal=False),
        Flash("D=256 8k causal, 16/2 heads", 1, 8192, (16, 2), 256),
        Flash("D=192/128 4k causal", 1, 4096, (128, 128), 192, v_head_dim=128),
        Flash("D=128 one prompt of 512, 32/8", 1, 512, (32, 8), 128),
        Flash("D=64 64 images of 257", 64, 257, (16, 16), 64, causal=False),
        Flash("D=72 16 images of 729", 16, 729, (16, 16), 72, causal=False),
    ]
    sizes = 8, activations.TOKENS, (activations.Q_HEADS, activations.KV_HEADS)
    trained = [
        Flash(
            f"trained layer {layer}, D={dim}" + (f", softcap {cap:g}" if cap else ""),
            *sizes,
            dim,
            softcap=cap,
            trained=(saved, layer) if saved else None,
        )
        for layer in activations.LAYERS
        for dim, cap in ((64, 0), (128, 0), (128, 50.0))
    ]
    about = (
        "bf16, through `flash_attn_func`; 16,384 tokens and a hidden size of 2,048, but B=1 where "
        "heads are named, B=1 and H=128 at D=192/128, and H=16 for images; trained rows are "
        "causal, with B=8, S=4,096 and 9/3 heads"
    )
    return Suite(
        about,
        ("fa3", "fa4", "cudnn"),
        [replace(each, length=each.length // shrink) for each in rows + (trained if saved else [])],
        absent=[] if saved else [each.name for each in trained],
    )


def fp8_suite(shrink: int) -> Suite:
    rows = [
        Fp8(f"D={dim} 8k {name}", (2, 8192 // shrink, 2048 // dim, dim), (MODS | MASKS)[name])
        for dim, names in ((128, ("full", "causal", "document", "alibi")), (256, ("full",)))
        for name in names
    ]
    about = "e4m3, through `flash_attn_func`; B=2, S=8,192, and a hidden size of 2,048"
    return Suite(about, ("fa3",), rows, columns={OURS: ({}, {}), BF16: ({}, {})})


def builtin_suite(shrink: int) -> Suite:
    n = 8192 // shrink
    rows = [
        Flash("window 1024", 2, n, (16, 16), 128, window=1024 // shrink),
        Flash("window 128, 64/8 heads, D=64", 2, n, (64, 8), 64, window=127),
        Flash("softcap 50", 2, n, (16, 16), 128, softcap=50.0),
        Flash("softcap 50, scores x8", 2, n, (16, 16), 128, softcap=50.0, spread=8),
        Flash("softcap 30, D=256, scores x5", 2, n // 2, (16, 8), 256, softcap=30.0, spread=5),
    ]
    about = (
        "bf16, causal, through `flash_attn_func`; B=2, S=8,192, H=16, D=128, "
        "or S=4,096 and 16/8 heads at D=256"
    )
    return Suite(about, ("fa3", "fa4"), rows)


def gym_suite(shrink: int) -> Suite:
    rows = [gym.Gym(name, gym.LENGTH // shrink) for name in gym.MASKS | gym.SCORE_MODS]
    about = (
        "bf16, B=1, H=8, S=16,384, D=128, through `flex_attention`; the score mods are causal, "
        "and a block mask is built beforehand"
    )
    return Suite(about, ("flex",), rows, columns={OURS: ({}, {}), BLOCK_MASK: ({}, {})})


def backward_suite(shrink: int) -> Suite:
    rows = [
        FlashBackward(
            f"D={dim} {n // 1024}k" + (" causal" if causal else ""),
            (max(32768 // n // shrink, 1), n // shrink, max(2048 // dim // shrink, 2), dim),
            causal,
        )
        for dim, n, causal in (
            (64, 4096, True),
            (128, 1024, True),
            (128, 4096, False),
            (128, 4096, True),
            (128, 16384, True),
            (256, 4096, True),
        )
    ]
    about = "bf16, through `flash_attn_func`; 32,768 tokens and a hidden size of 2,048"
    columns: dict[str, tuple[Spec, Schedule]] = {OURS: ({}, {}), DETERMINISTIC: ({}, {})}
    return Suite(about, ("fa4", "fa4_deterministic", "cudnn"), rows, columns=columns)


def backward_mods_suite(shrink: int) -> Suite:
    every = {name: MODS[name] for name in ("causal", "document", "alibi", "softcap")}
    every["document"] = replace(
        every["document"], aux=lambda _, length: {"doc": torch.arange(length) // (1100 // shrink)}
    )
    rows: list[Workload] = [
        FlexBackward(name, (2, 16, 8192 // shrink, 128), mods)
        for name, mods in (every | {LEARNT: LEARNT_TABLE}).items()
    ]
    rows += [GymBackward(name, gym.LENGTH // shrink) for name in gym.MASKS]
    about = (
        "bf16, D=128, through `flex_attention`; the first five rows are causal, with B=2, H=16 and "
        "S=8,192, and Attention Gym's masks have B=1, H=8 and S=16,384; FlexAttention's block mask "
        "is built beforehand"
    )
    return Suite(about, ("flex",), rows)


def cpu_suite(shrink: int) -> Suite:
    rows: list[Workload] = [
        Attention(f"S={n} {mask}", (1, 12, n // shrink, 64), mods, "f32")
        for n in (1024, 4096)
        for mask, mods in MASKS.items()
    ]
    rows += [
        Attention("decode, 1 on 4096", (1, 12, 4096 // shrink, 64), PLAIN, "f32", queries=1),
        Attention("1 image of 197", (1, 12, 197, 64), PLAIN, "f32"),
        Attention("8 images of 197", (8, 12, 197, 64), PLAIN, "f32"),
        Generate("generate 32 after 512", 512 // shrink, max(32 // shrink, 2)),
    ]
    about = "f32, B=1, H=12, D=64; `generate` runs a random model of SmolLM2-135M's shape"
    return Suite(about, ("sdpa",), rows, "cpu")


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
    served = [
        Serving(name, batch(q_lens, kv_lens, heads, page))
        for name, q_lens, kv_lens, heads, page in (
            ("decode 8 on 8k", [1] * 8, [8192] * 8, large, 16),
            ("decode 64 on 4k", [1] * 64, [4096] * 64, large, 16),
            ("decode 256 on 300 to 2k", [1] * 256, [300 + 7 * i for i in range(256)], large, 16),
            ("decode 128 on 2k, 8/1 heads", [1] * 128, [2048] * 128, (8, 1, 128), 16),
            ("decode 64 on 4k, D=64 64/8", [1] * 64, [4096] * 64, (64, 8, 64), 16),
            ("verify 32 x 5 on 4k, 64/8", [5] * 32, [4096] * 32, (64, 8, 128), 16),
            ("prefill 4 of 2k", [2048] * 4, [2048] * 4, large, 16),
            ("chunk 2k on 16k", [2048], [16384], large, 16),
            ("chunk 2k on 16k, pages of 256", [2048], [16384], large, 256),
            ("chunk 2k on 16k, D=256 16/2", [2048], [16384], (16, 2, 256), 16),
            ("mixed 1k on 4k + 63 on 2k", [1024] + [1] * 63, [4096] + [2048] * 63, large, 16),
        )
    ]
    defaults = "bf16, causal; 32/8 heads, D=128 and shuffled pages of 16, unless a row names others"
    about = "bf16, causal; Hq=32, Hkv=8, D=128, or Hq=4, Hkv=1, D=256"
    paged = f"{about}; queries on keys in shuffled pages of 16, unpaged for PyTorch's peers"
    return {
        "paged": Suite(defaults, ("fa3",), served),
        "packed": Suite(about, ("flashinfer2", "flashinfer3", "flash"), packed),
        "decode": Suite(paged, ("flashinfer2", "flash", "cudnn"), decode),
        "chunked": Suite(paged, ("flashinfer2", "flashinfer3", "flash"), chunked),
    }


def vllm_suite(shrink: int) -> Suite:
    def row(step: dict[str, Any], masked: bool) -> EngineStep:
        q, kv = (
            [max(n // shrink, 1) for n in step[key][::shrink]] for key in ("q_lens", "kv_lens")
        )
        name = (
            f"step {step['step']}: {sum(step['q_lens'])} tokens of {len(step['q_lens'])} requests"
        )
        return EngineStep("masked " * masked + name, Batch(q, kv, 32, 8, 128, 16), masked)

    steps = recorded_steps()
    rows = [row(step, False) for step in steps] + [row(step, True) for step in steps[1::4]]
    about = (
        "bf16, 32/8 heads, D=128, pages of 16; one layer's call in steps of vLLM's engine; the "
        "mask keeps 4 first keys and a window of 512"
    )
    return Suite(about, ("fa3", "flex"), rows)


def scan_suite(shrink: int) -> Suite:
    layers = {
        "Gated DeltaNet": ("gated_delta_rule", 32, 128),
        "KDA": ("kda", 32, 128),
        "Mamba-2": ("simple_gla", 64, 64),
    }
    rows: list[Workload] = [
        Scan(
            f"{direction} {title}, {batch} of {tokens}",
            layer,
            (max(batch // shrink, 1), tokens // shrink, max(heads // shrink, 1)),
            (128, width),
            direction == "backward",
        )
        for direction in ("forward", "backward")
        for title, (layer, heads, width) in layers.items()
        for batch, tokens in ((1, 8192), (8, 2048))
    ]
    tokens = 1, 8192 // shrink, max(8192 // shrink, 64)
    rows += [
        Scan(
            "forward Gated DeltaNet, 1 of 65536, H=4", "gated_delta_rule", (1, 65536 // shrink, 4)
        ),
        Scan(
            "step of Gated DeltaNet, 128 rows", "gated_delta_rule", (max(128 // shrink, 1), 1, 32)
        ),
        Convolution("convolution, 8192 channels", tokens),
        Convolution("convolution's backward pass", tokens, True),
    ]
    about = (
        "bf16, with float32 gates; H=32 and D=128, but Mamba-2's form is `chunk_simple_gla` with "
        "H=64 and V=64; the convolution has 8,192 tokens"
    )
    return Suite(about, ("fla",), rows)


def state_suite(shrink: int) -> Suite:
    rows = [
        StateUpdate(f"T={tokens} B={batch} {name}", max(1, batch // shrink), tokens, storage)
        for tokens in (1, 4)
        for batch in (1, 16, 64, 256)
        for name, storage in STORAGES.items()
    ]
    about = "bf16 inputs, 64 heads, dim 64, dstate 128, 8 groups; tokens, batch and state"
    # These kernels draw too little power to throttle the card.
    return Suite(about, PEERS, rows, load=0.02, algorithms=ALGORITHMS)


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


def flash_mla_suite(shrink: int) -> Suite:
    rows = [
        FlashMla(
            f"{batch} x {queries} on {keys}, H={heads}",
            max(batch // shrink, 1),
            queries,
            max(keys // shrink, 64),
            heads,
        )
        for batch, queries, keys, heads in (
            (64, 1, 4096, 128),
            (128, 2, 8192, 128),
            (64, 1, 4096, 16),
            (1, 1, 32768, 128),
        )
    ]
    rows += [
        FlashMla(
            f"{queries} queries, top {topk} of {keys}, H={heads} D={dim}",
            *(1, queries // shrink, keys // shrink, heads, dim, topk // shrink),
        )
        for queries, keys, heads, dim, topk in (
            (4096, 32768, 128, 576, 2048),
            (4096, 32768, 64, 512, 640),
            (256, 262144, 64, 512, 640),
        )
    ]
    about = "bf16; decode of batch x queries over shuffled pages of 64, D=576; then sparse prefill"
    return Suite(about, ("flashmla",), rows)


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


def mma_sync_suite(shrink: int) -> Suite:
    rows = [
        replace(cast("Any", row), name=f"{part} {row.name}")
        for part, suite in (
            ("prefill", prefill_suite(shrink, None)),
            ("paged", serving_suites(shrink)["paged"]),
            ("backward", backward_suite(shrink)),
        )
        for row in suite.workloads
    ]
    about = (
        "the rows of `prefill`, `paged` and `backward`, on targets that have no wgmma; the first "
        "of our columns is `sm_100`, which like FlashAttention-2 has all the card's shared memory"
    )
    columns: dict[str, tuple[Spec, Schedule]] = {name: ({}, {}) for name in ON_TARGETS}
    return Suite(about, ("flash", "fa2"), rows, columns=columns, targets=ON_TARGETS)


def suites(shrink: int, saved_activations: Path | None = None) -> dict[str, Suite]:
    """Every suite, with its sequences `shrink` times shorter than their rows' names say."""
    grid = [
        Attention(f"D={dim} S={n} {mask}", (16384 // n, 2048 // dim, n // shrink, dim), mods)
        for dim in (64, 128, 256)
        for n in (1024, 4096, 16384)
        for mask, mods in MASKS.items()
    ]
    # No other suite has this head dim with these mods, so their kernels are new to the process.
    latency: list[Workload] = [
        Attention(name, (1, 16, 1024 // shrink, 64), MODS[name])
        for name in ("window", "document", "softcap", "dense_bias")
    ]
    latency += [
        FlexBackward(WITH_BACKWARD + LEARNT, (1, 16, 1024 // shrink, 64), LEARNT_TABLE, True)
    ]
    host = [
        Attention(name, (1, 8, max(128 // shrink, 32), 64), mods)
        for name, mods in (MASKS | {name: MODS[name] for name in ("document", "alibi")}).items()
    ]
    return {
        "prefill": prefill_suite(shrink, saved_activations),
        "builtin": builtin_suite(shrink),
        "fp8": fp8_suite(shrink),
        "gym": gym_suite(shrink),
        "backward": backward_suite(shrink),
        "backward_mods": backward_mods_suite(shrink),
        "grid": Suite("bf16, 16,384 tokens, hidden size 2,048", ("cudnn", "flash", "flex"), grid),
        "mods": mods_suite(shrink),
        "scaling": scaling_suite(shrink),
        "untuned": untuned_suite(shrink),
        **serving_suites(shrink),
        "mma_sync": mma_sync_suite(shrink),
        "vllm": vllm_suite(shrink),
        "scan": scan_suite(shrink),
        "state": state_suite(shrink),
        "mla": mla_suite(shrink),
        "flash_mla": flash_mla_suite(shrink),
        "cpu": cpu_suite(shrink),
        "latency": Suite("a new mod; bf16, B=1, H=16, S=1,024, D=64", ("flex",), latency),
        "host": Suite(
            "a warm call's host time; bf16, B=1, H=8, S=128, D=64", ("sdpa", "flex"), host
        ),
    }
