"""Each suite's results in brief, and the README's table and the chart that show them."""

import re
import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypedDict

from .chart import Panel, chart
from .markdown import cells, head
from .results import (
    DETERMINISTIC,
    FASTEST,
    GROUPS,
    ON_TARGETS,
    OURS,
    Table,
    finite_times,
    gaps,
    ratios_by_row,
)

TITLES = {
    "prefill": "Prefill",
    "builtin": "Built-in window and softcap",
    "fp8": "FP8",
    "gym": "Attention Gym",
    "backward": "Backward",
    "backward_mods": "Backward with mods",
    "paged": "Paged batches",
    "mma_sync": "Kernels on mma.sync",
    "grid": "Prefill grid",
    "mods": "Mods",
    "scaling": "Long windows",
    "untuned": "Untuned shapes",
    "packed": "Packed prefill",
    "decode": "Paged decode",
    "chunked": "Chunked prefill",
    "scan": "Scans",
    "state": "State update",
    "mla": "Sparse MLA",
    "vllm": "vLLM's steps, replayed",
    "flash_mla": "MLA decode and sparse prefill",
    "cpu": "CPU",
    "latency": "A new mod's first result",
    "host": "Host time of a call",
}
# By what a peer's name starts with.
PEER_NAMES = {
    "fa2": "FlashAttention-2",
    "fa3": "FlashAttention-3",
    "fa4_deterministic": "deterministic FlashAttention-4",
    "fa4": "FlashAttention-4",
    "flashinfer": "FlashInfer",
    "flashmla": "FlashMLA",
    "flash": "FlashAttention-2",
    "mamba": "mamba-ssm",
    "fla": "FLA",
    "flex": "FlexAttention",
    "cudnn": "cuDNN",
    "sdpa": "PyTorch's SDPA",
    "gather": "PyTorch's gather and matmul",
}


class Pairing(NamedTuple):
    column: str = OURS
    peer: str = FASTEST
    group: str = ""  # Of rows.
    label: str = ""  # By default the group.


COMPARISONS = {
    "gym": [Pairing(peer="flex", group=group) for group in ("masks", "score mods")],
    "backward": [Pairing(), Pairing(DETERMINISTIC, "fa4_deterministic", label="deterministic")],
    "mma_sync": [Pairing(column, label=target) for column, target in ON_TARGETS.items()],
    "scan": [Pairing(peer="fla", group=group) for group in ("forward passes", "backward passes")],
    "vllm": [Pairing(peer="fa3"), Pairing(peer="flex")],
    "mods": [Pairing(peer="flex"), Pairing(peer="cudnn")],
    "host": [Pairing("lanewise sdpa", "sdpa"), Pairing("lanewise flex", "flex")],
}
LOSSES_NAMED = 3


class Comparison(TypedDict):
    group: str
    peers: list[str]  # Each row is compared with the fastest of them.
    mean: float
    ratios: dict[str, float]  # By row.


class Brief(TypedDict):
    devices: list[str]
    missing: str  # How many rows are not measured or not right, if any.
    comparisons: list[Comparison]


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def peer_name(peer: str) -> str:
    return next(name for prefix, name in PEER_NAMES.items() if peer.startswith(prefix))


def comparisons(suite: str, table: Table) -> Iterator[Comparison]:
    ran = {name for row in table["rows"] for name in finite_times(row["peers"])}
    for column, peer, group, label in COMPARISONS.get(suite, [Pairing()]):
        ratios = ratios_by_row(table, column, peer)
        if found := {name: x for name, x in ratios.items() if re.match(GROUPS[group], name)}:
            peers = [each for each in table["peers"] if each in ran and peer in (each, FASTEST)]
            yield Comparison(
                group=label or group,
                peers=distinct(map(peer_name, peers)),
                mean=round(statistics.geometric_mean(found.values()), 2),
                ratios={name: round(x, 2) for name, x in found.items()},
            )


def brief(suite: str, table: Table) -> Brief:
    missing = len(gaps(table))
    return Brief(
        devices=distinct(row["machine"].split(",")[0] for row in table["rows"]),
        missing=f"{missing} of {len(table['names'])} rows missing or wrong" if missing else "",
        comparisons=list(comparisons(suite, table)),
    )


def titled(briefs: Mapping[str, Brief]) -> Iterator[tuple[str, Comparison, str]]:
    for suite, each in briefs.items():
        for found in each["comparisons"]:
            yield ", ".join(filter(None, (TITLES[suite], found["group"]))), found, each["missing"]


def devices(briefs: Mapping[str, Brief]) -> str:
    return "; ".join(distinct(name for each in briefs.values() for name in each["devices"]))


def losses(ratios: Mapping[str, float]) -> str:
    """The worst first."""
    lost = sorted((x, name) for name, x in ratios.items() if x < 1)
    named = [f"{name} ({x:.2f}x)" for x, name in lost[:LOSSES_NAMED]]
    more = [f"and {len(lost) - LOSSES_NAMED} more"] if len(lost) > LOSSES_NAMED else []
    return "; ".join(named + more) or "no row"


def headline(briefs: Mapping[str, Brief]) -> list[str]:
    lines = [
        f"Measured on: {devices(briefs)}. A ratio is the peer's time over ours.",
        "Where several peers are named, each shape is compared with the fastest.",
        "",
        *head(["Suite", "Against", "Mean", "Rows", "Lanewise is slower on"]),
    ]
    for title, found, missing in titled(briefs):
        ratios = found["ratios"]
        span = f"{min(ratios.values()):.2f}x to {max(ratios.values()):.2f}x"
        span += f"; {missing}" if missing else ""
        mean = f"**{found['mean']:.2f}x**"
        lines.append(cells([title, ", ".join(found["peers"]), mean, span, losses(ratios)]))
    return [*lines, "", "![Each row's ratio to its peer](docs/benchmarks.svg)", ""]


def headline_chart(briefs: Mapping[str, Brief]) -> str:
    panels = []
    for title, found, _ in titled(briefs):
        peer, *others = found["peers"]
        panels.append(
            Panel(f"{title}, against {'the fastest peer' if others else peer}", found["ratios"])
        )
    return chart(panels, devices(briefs))
