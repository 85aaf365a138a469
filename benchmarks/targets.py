"""What each suite aims for."""

import re
import statistics
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from . import results
from .results import FASTEST, GROUPS, OURS, Row, Table, is_right, ratios, right_times

Figure = Callable[[Row], float | None]  # None where the row has no right result.


class Target(NamedTuple):
    what: str
    measure: Callable[[Table], float | None]
    bound: float
    at_most: bool = False
    unit: str = "x"


def seconds(row: Row, column: str = OURS, scale: float = 1) -> float | None:
    time = right_times(row["ours"]).get(column)
    return time and time * scale


def figure(heading: str, power: int = 1) -> Figure:
    def of(row: Row) -> float | None:
        value = row.get("figures", {}).get(heading) if is_right(row) else None
        return value and value**power

    return of


def time_over_ours(column: str) -> Figure:
    def of(row: Row) -> float | None:
        other, ours = seconds(row, column), seconds(row)
        return other and ours and other / ours

    return of


def copy_share(row: Row, least_bytes: float = 0) -> float | None:
    if (bound := row.get("memory_bound")) and bound["traffic"] > least_bytes:
        return (time := seconds(row)) and 100 * bound["traffic"] / time / bound["copy_rate"]
    return None


def over(
    reduce: Callable[[list[float]], float], of: Figure, rows: str = ""
) -> Callable[[Table], float | None]:
    """Reduces a figure of the rows whose names match."""

    def measure(table: Table) -> float | None:
        found = (of(row) for row in table["rows"] if re.match(rows, row["name"]))
        return reduce(values) if (values := [x for x in found if x is not None]) else None

    return measure


def quotient(name: str, base: str, of: Figure, table: Table) -> float | None:
    """One row's figure over another's from the same machine."""
    rows = {row["name"]: row for row in table["rows"]}
    if name not in rows or base not in rows or rows[name]["machine"] != rows[base]["machine"]:
        return None
    above, below = of(rows[name]), of(rows[base])
    return 1 if above == below == 0 else above / below if above is not None and below else None


def ratio(
    kind: str, bound: float, peer: str = FASTEST, column: str = OURS, group: str = ""
) -> Target:
    """The mean or the lowest, of all rows or of one of the `GROUPS`."""
    what = f"{kind} ratio" if peer == FASTEST else f"{kind} against {peer}"
    what = what + f" of the {group}" if group else what
    reduce = statistics.geometric_mean if kind == "mean" else min
    measure = over(reduce, lambda row: ratios(row, column).get(peer), GROUPS[group])
    return Target(what if column == OURS else f"{column}, {what}", measure, bound)


def cost(name: str, base: str, bound: float, what: str = "time", of: Figure = seconds) -> Target:
    return Target(
        f"{what} of '{name}' over '{base}'", partial(quotient, name, base, of), bound, True
    )


def most(what: str, of: Figure, bound: float, unit: str, rows: str = "") -> Target:
    return Target(what, over(max, of, rows), bound, True, unit)


def copies(where: str, rows: str = "", least_bytes: float = 0) -> Target:
    measure = over(min, partial(copy_share, least_bytes=least_bytes), rows)
    return Target(f"lowest share of the copy rate {where}", measure, 90, unit="%")


AHEAD, UNEVEN = ratio("mean", 1.05), "64 of 16 to 4096"
TARGETS = {
    "prefill": [ratio("mean", 1.15), ratio("lowest", 1)],
    "builtin": [ratio("mean", 1.1), ratio("lowest", 1)],
    "fp8": [
        AHEAD,
        Target("lowest ratio to our bf16", over(min, time_over_ours(results.BF16)), 1.4),
    ],
    "gym": [
        ratio("mean", 2, group="masks"),
        ratio("lowest", 1.2, group="masks"),
        ratio("mean", 3.9, group="score mods"),
        ratio("lowest", 1.5, group="score mods"),
        most(
            "highest time with a BlockMask over that without",
            time_over_ours(results.BLOCK_MASK),
            1.02,
            "x",
        ),
    ],
    "backward": [
        AHEAD,
        ratio("lowest", 0.95),
        ratio("mean", 1.1, "fa4_deterministic", results.DETERMINISTIC),
    ],
    "backward_mods": [
        ratio("mean", 1.7),
        ratio("lowest", 1.2),
        cost(results.LEARNT, "causal", 1.25),
    ],
    "paged": [AHEAD, ratio("lowest", 0.98)],
    "vllm": [ratio("mean", 1, "fa3"), ratio("mean", 1.5, "flex")],
    "mma_sync": [
        ratio(kind, bound, column=column)
        for column in results.ON_TARGETS
        for kind, bound in (("mean", 1.1), ("lowest", 0.95))
    ],
    "grid": [AHEAD, ratio("lowest", 0.95)],
    "mods": [
        ratio("mean", 2, "flex"),
        ratio("lowest", 1.2, "flex"),
        cost("causal", "built-in causal", 1.02),  # The same, but for noise.
        *(cost(name, "causal", 1.1) for name in ("alibi", "softcap")),
    ],
    "scaling": [
        cost(name, base, 11, what, of)
        for base, name in pairwise(["S=10,000", "S=100,000", "S=1,000,000"])
        for what, of in (("time", seconds), ("workspace", figure(results.WORKSPACE)))
    ],
    "untuned": [AHEAD, ratio("lowest", 0.95)],
    "packed": [AHEAD, *(cost(f"{UNEVEN}, {mod}", UNEVEN, 1.1) for mod in ("alibi", "document"))],
    "decode": [AHEAD, copies("past 500 MB", least_bytes=500e6)],
    "chunked": [AHEAD],
    "scan": [
        ratio("mean", 2, group="forward passes"),
        ratio("mean", 1.7, group="backward passes"),
        *(ratio("lowest", 1.2, group=f"{way} passes") for way in ("forward", "backward")),
        copies("of a step", "step"),
        copies("of the convolution", "convolution"),
    ],
    "state": [AHEAD, copies("at T=1 B=256", "T=1 B=256 ")],
    "mla": [
        most(f"time of '{name}' over the floor", figure(results.FLOOR, -1), 1.4, "x", f"{name}$")
        for name in ("CSA", "HCA")
    ],
    "flash_mla": [ratio("mean", 1.05), ratio("lowest", 0.95)],
    "cpu": [ratio("mean", 1), ratio("lowest", 1)],
    "latency": [
        most("slowest first result", seconds, 0.5, " s", f"(?!{results.WITH_BACKWARD})"),
        most("first result with its gradients", seconds, 1.2, " s", results.WITH_BACKWARD),
        ratio("mean", 5, "flex"),
        most("slowest disk hit", figure(results.DISK_HIT), 5, " ms"),
        most("highest peak memory", figure(results.PEAK_MEMORY), 300, " MB"),
    ],
    "host": [
        most("slowest lw_launch", partial(seconds, column="lw_launch", scale=1e6), 4, " µs"),
        *(ratio("lowest", 1, "sdpa", column) for column in ("lanewise sdpa", "lanewise flex")),
    ],
}
