"""What each suite aims for, and whether its results meet that."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from .results import (
    DISK_HIT,
    FASTEST,
    FLOOR,
    OURS,
    PEAK_MEMORY,
    WORKSPACE,
    Row,
    Table,
    is_right,
    ratios_by_row,
    right_times,
)


@dataclass(frozen=True)
class Target:
    what: str
    measured: float | None  # None where the rows that it needs have no right result.
    bound: float
    at_most: bool = False
    unit: str = "x"

    @property
    def met(self) -> bool:
        if self.measured is None:
            return False
        return self.measured <= self.bound if self.at_most else self.measured >= self.bound


def mean(table: Table, bound: float, peer: str = FASTEST) -> Target:
    values = ratios_by_row(table, OURS, peer).values()
    what = "mean ratio" if peer == FASTEST else f"mean against {peer}"
    return Target(what, statistics.geometric_mean(values) if values else None, bound)


def lowest(table: Table, bound: float, peer: str = FASTEST, column: str = OURS) -> Target:
    what = "lowest ratio" if peer == FASTEST else f"lowest against {peer}"
    return Target(what, min(ratios_by_row(table, column, peer).values(), default=None), bound)


def seconds(row: Row, column: str = OURS) -> float | None:
    return right_times(row["ours"]).get(column)


def figure(heading: str) -> Callable[[Row], float | None]:
    return lambda row: row.get("figures", {}).get(heading) if is_right(row) else None


def quotient(
    table: Table, name: str, base: str, of: Callable[[Row], float | None] = seconds
) -> float | None:
    """One row's time, or other figure, over another's from the same machine."""
    rows = {row["name"]: row for row in table["rows"]}
    if name not in rows or base not in rows or rows[name]["machine"] != rows[base]["machine"]:
        return None
    above, below = of(rows[name]), of(rows[base])
    if above == below == 0:
        return 1
    return above / below if above is not None and below else None


def cost(table: Table, name: str, base: str, bound: float) -> Target:
    return Target(f"time of '{name}' over '{base}'", quotient(table, name, base), bound, True)


def highest(what: str, values: Iterable[float | None], bound: float, unit: str) -> Target:
    scale = 1e6 if unit == " µs" else 1
    measured = max((scale * each for each in values if each is not None), default=None)
    return Target(what, measured, bound, True, unit)


def copy_share(what: str, rows: Iterable[Row], least_bytes: float = 0) -> Target:
    shares = [
        100 * bound["traffic"] / time / bound["copy_rate"]
        for row in rows
        if (bound := row.get("memory_bound")) and (time := seconds(row))
        if bound["traffic"] > least_bytes
    ]
    return Target(f"lowest share of the copy rate {what}", min(shares, default=None), 90, unit="%")


def plain(table: Table) -> Iterator[Target]:
    yield mean(table, 1.05)
    yield lowest(table, 0.95)


def mods(table: Table) -> Iterator[Target]:
    yield mean(table, 2, "flex")
    yield lowest(table, 1.2, "flex")
    yield cost(table, "causal", "built-in causal", 1.02)  # The same, but for noise.
    yield cost(table, "alibi", "causal", 1.1)
    yield cost(table, "softcap", "causal", 1.1)


def scaling(table: Table) -> Iterator[Target]:
    for base, name in pairwise(table["names"]):
        yield cost(table, name, base, 11)
        growth = quotient(table, name, base, figure(WORKSPACE))
        yield Target(f"workspace of '{name}' over '{base}'", growth, 11, True)


def packed(table: Table) -> Iterator[Target]:
    yield mean(table, 1.05)
    for name in table["names"]:
        if (base := name.rpartition(", ")[0]) in table["names"]:
            yield cost(table, name, base, 1.1)


def decode(table: Table) -> Iterator[Target]:
    yield mean(table, 1.05)
    yield copy_share("past 500 MB", table["rows"], 500e6)


def state(table: Table) -> Iterator[Target]:
    yield mean(table, 1.05)
    largest = (row for row in table["rows"] if row["name"].startswith("T=1 B=256 "))
    yield copy_share("at T=1 B=256", largest)


def mla(table: Table) -> Iterator[Target]:
    shares = {row["name"]: figure(FLOOR)(row) for row in table["rows"]}
    for name in ("CSA", "HCA"):
        share = shares.get(name)
        yield Target(f"time of '{name}' over the floor", 1 / share if share else None, 1.4, True)


def latency(table: Table) -> Iterator[Target]:
    rows = table["rows"]
    yield highest("slowest first result", map(seconds, rows), 0.5, " s")
    yield mean(table, 5, "flex")
    yield highest("slowest disk hit", map(figure(DISK_HIT), rows), 5, " ms")
    yield highest("highest peak memory", map(figure(PEAK_MEMORY), rows), 300, " MB")


def host(table: Table) -> Iterator[Target]:
    launches = (seconds(row, "lw_launch") for row in table["rows"])
    yield highest("slowest lw_launch", launches, 4, " µs")
    for column in ("lanewise sdpa", "lanewise flex"):
        yield replace(lowest(table, 1, "sdpa", column), what=f"{column}, lowest against sdpa")


TARGETS: dict[str, Callable[[Table], Iterable[Target]]] = {
    "prefill": plain,
    "mods": mods,
    "scaling": scaling,
    "untuned": plain,
    "packed": packed,
    "decode": decode,
    "chunked": lambda table: [mean(table, 1.05)],
    "state": state,
    "mla": mla,
    "cpu": lambda table: [mean(table, 1)],
    "latency": latency,
    "host": host,
}


def targets(suite: str, table: Table) -> list[Target]:
    return list(TARGETS[suite](table))


def gaps(table: Table) -> list[str]:
    """The rows that are not measured, or not right. No mean counts them."""
    right = {row["name"] for row in table["rows"] if is_right(row)}
    return [name for name in table["names"] if name not in right]
