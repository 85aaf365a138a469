"""The form of a run's results, which is also that of its JSON file."""

from typing import Literal, TypedDict


class Result(TypedDict, total=False):
    status: Literal["ok", "wrong", "refused", "failed"]
    why: str  # Of any status but ok.
    seconds: float
    error: float | None  # Over plain PyTorch's; None for a result that is not finite.


class MemoryBound(TypedDict):
    traffic: int  # Bytes.
    copy_rate: float  # Bytes a second.


class Row(TypedDict, total=False):
    name: str
    machine: str  # The card, and the versions of the peers.
    peers: dict[str, Result]
    ours: dict[str, Result]  # By schedule.
    flop: int
    memory_bound: MemoryBound  # Where memory, not arithmetic, sets the floor.
    figures: dict[str, float | None]  # More columns, by heading.
    failure: str  # Why the row has no results.


class Table(TypedDict):
    about: str
    shrink: int
    quick: bool
    names: list[str]  # Of all the suite's rows, measured or not.
    peers: list[str]
    ours: list[str]
    figures: list[str]
    rows: list[Row]


BF16 = "in bf16"  # The column of a call that is otherwise in FP8.
OURS = "lanewise"  # The column of the default schedule.
BLOCK_MASK = "lanewise, BlockMask"
DETERMINISTIC = "lanewise, deterministic"
# The columns of `mma_sync`, and their targets. The first has all of an H100's shared memory.
ON_TARGETS = {OURS: "sm_100"} | {f"lanewise, {x}": x for x in ("sm_120", "a100", "sm_89")}
WITH_BACKWARD = "with backward: "  # Starts the name of a row that times both passes.
LEARNT = "learnt relative table"
FASTEST = "fastest"
SCORE_MOD = "score mod: "  # Starts the names of the gym's rows that are not masks.
# Patterns of the names of rows.
GROUPS = {"": "", "masks": f"(?!{SCORE_MOD})", "score mods": SCORE_MOD}
GROUPS |= {"forward passes": "forward", "backward passes": "backward"}
# Headings of `figures`.
FLOOR, ERROR, WORKSPACE = "floor / ours", "error / plain", "workspace, MB"
EMPTY_LAUNCH = "an empty launch, µs"
DISK_HIT, PEAK_MEMORY = "disk hit, ms", "peak memory of a compile, MB"


def right_times(results: dict[str, Result]) -> dict[str, float]:
    return {name: each["seconds"] for name, each in results.items() if each["status"] == "ok"}


def finite_times(results: dict[str, Result]) -> dict[str, float]:
    """Of the right results, and of those that are finite but miss the error bound."""
    inexact = {name: each["seconds"] for name, each in results.items() if each.get("error")}
    return inexact | right_times(results)


def ratios(row: Row, column: str) -> dict[str, float]:
    """Each right peer's time over ours, and the fastest one's. Ours must be right.

    The fastest may miss the error bound: being less exact does not excuse us from beating it.
    """
    ours, peers = right_times(row["ours"]).get(column), finite_times(row["peers"])
    if not ours or not peers:
        return {}
    times = {FASTEST: min(peers.values()), **right_times(row["peers"])}
    return {name: each / ours for name, each in times.items()}


def ratios_by_row(table: Table, column: str, peer: str) -> dict[str, float]:
    found = {row["name"]: ratios(row, column) for row in table["rows"]}
    return {name: each[peer] for name, each in found.items() if peer in each}


def is_right(row: Row) -> bool:
    """Whether the row has a right result of ours, and none of ours is wrong or failed."""
    statuses = {each["status"] for each in row["ours"].values()}
    return "failure" not in row and statuses - {"refused"} == {"ok"}


def gaps(table: Table) -> list[str]:
    """The rows that are not measured, or not right. No mean counts them."""
    right = {row["name"] for row in table["rows"] if is_right(row)}
    return [name for name in table["names"] if name not in right]
