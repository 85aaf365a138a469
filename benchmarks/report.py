"""A run's results, printed as Markdown and saved as JSON while they come."""

import json
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, TypedDict


class Result(TypedDict, total=False):
    status: Literal["ok", "wrong", "refused", "failed"]
    why: str  # Of any status but ok.
    seconds: float
    error: float | None  # Over plain PyTorch's; None for a result that is not finite.
    ratio: float  # The fastest right peer's time over this one. Only ours have it.


class MemoryBound(TypedDict):
    traffic: int  # Bytes.
    copy_rate: float  # Bytes a second.


class Row(TypedDict, total=False):
    name: str
    peers: dict[str, Result]
    ours: dict[str, Result]  # By schedule.
    flop: int
    memory_bound: MemoryBound  # Where memory, not arithmetic, sets the floor.
    figures: dict[str, float | None]  # More columns, by heading.
    failure: str  # Why the row has no results.


class Table(TypedDict):
    about: str
    machine: str
    peers: list[str]
    ours: list[str]
    figures: list[str]
    rows: list[Row]
    ended: bool
    means: dict[str, dict[str, float]]  # By our column, then by "fastest" or a peer.


def emit(text: str = "") -> None:
    print(text, flush=True)


def emit_cells(cells: Iterable[str]) -> None:
    emit("| " + " | ".join(cells) + " |")


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-2 else f"{seconds * 1e6:.1f} us"


def cell(result: Result | None, row: Row) -> str:
    if result is None or "seconds" not in result:
        return result["status"] if result else ""
    parts = [duration(result["seconds"])]
    if bound := row.get("memory_bound"):
        rate = bound["traffic"] / result["seconds"]
        parts.append(f"{rate / 1e12:.3g} TB/s ({rate / bound['copy_rate']:.0%} of copy)")
    elif flop := row.get("flop"):
        parts.append(f"{flop / result['seconds'] / 1e12:.3g} TFLOP/s")
    if "ratio" in result:
        parts.append(f"**{result['ratio']:.2f}x**")
    if result["status"] == "wrong":
        parts.append("WRONG")
    return ", ".join(parts)


def right_times(results: dict[str, Result]) -> dict[str, float]:
    return {name: each["seconds"] for name, each in results.items() if each["status"] == "ok"}


def ratios(row: Row, column: str) -> dict[str, float]:
    """Each peer's time over ours, and the fastest one's. A wrong result takes part in none."""
    ours, peers = right_times(row["ours"]).get(column), right_times(row["peers"])
    if not ours or not peers:
        return {}
    return {name: each / ours for name, each in {"fastest": min(peers.values()), **peers}.items()}


class Report:
    def __init__(self, path: Path, resume: bool) -> None:
        self.path = path
        self.tables: dict[str, Table] = json.loads(path.read_text()) if resume else {}
        self.save()

    def save(self) -> None:
        self.path.write_text(json.dumps(self.tables, indent=1) + "\n")

    def begin(self, suite: str, table: Table) -> None:
        if suite in self.tables:
            return
        self.tables[suite] = table
        emit(f"\n## {suite}: {table['about']}\n\n{table['machine']}\n")
        headings = ["row", *table["peers"], *table["ours"], *table["figures"]]
        emit_cells(headings)
        emit_cells("---" for _ in headings)

    def ended(self, suite: str) -> bool:
        return suite in self.tables and self.tables[suite]["ended"]

    def done(self, suite: str) -> set[str]:
        return (
            {row["name"] for row in self.tables[suite]["rows"]} if suite in self.tables else set()
        )

    def add(self, suite: str, row: Row) -> None:
        table = self.tables[suite]
        table["rows"].append(row)
        for column, result in row["ours"].items():
            if found := ratios(row, column):
                result["ratio"] = found["fastest"]
        results = row["peers"] | row["ours"]
        cells = [cell(results.get(name), row) for name in table["peers"] + table["ours"]]
        figures = [row.get("figures", {}).get(name) for name in table["figures"]]
        emit_cells([row["name"], *cells, *("" if x is None else f"{x:.2f}" for x in figures)])
        self.save()

    def end(self, suite: str) -> None:
        table = self.tables[suite]
        table["ended"] = True
        emit()
        for column in table["ours"]:
            self.summarise(table, column)
        self.save()

    @staticmethod
    def summarise(table: Table, column: str) -> None:
        rows = [ratios(row, column) for row in table["rows"]]
        against: Sequence[str] = table["peers"] if len(table["peers"]) > 1 else []
        for peer in ["fastest", *against]:
            if values := [row[peer] for row in rows if peer in row]:
                mean = statistics.geometric_mean(values)
                table["means"].setdefault(column, {})[peer] = mean
                emit(
                    f"- {column} against {'the fastest peer' if peer == 'fastest' else peer}: "
                    f"geometric mean **{mean:.3f}x**, lowest {min(values):.2f}x, "
                    f"over {len(values)} of {len(rows)} rows"
                )

    def all_right(self) -> bool:
        """Whether each row has a right result of ours, and none of ours is wrong or failed."""
        return all(
            "failure" not in row
            and {each["status"] for each in row["ours"].values()} - {"refused"} == {"ok"}
            for table in self.tables.values()
            for row in table["rows"]
        )
