"""Results as lines of Markdown."""

import statistics
from collections.abc import Iterable, Iterator

from .results import FASTEST, Result, Row, Table, ratios_by_row
from .targets import Target, gaps, quotient, targets


def cells(texts: Iterable[str]) -> str:
    return "| " + " | ".join(texts) + " |"


def head(headings: list[str]) -> list[str]:
    return [cells(headings), cells("---" for _ in headings)]


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-2 else f"{seconds * 1e6:.1f} µs"


def cell(result: Result | None, row: Row, with_rate: bool) -> str:
    if result is None or "seconds" not in result:
        return result["status"] if result else ""
    parts = [duration(result["seconds"])]
    if with_rate and (bound := row.get("memory_bound")):
        rate = bound["traffic"] / result["seconds"]
        parts.append(f"{rate / 1e12:.3g} TB/s ({rate / bound['copy_rate']:.0%} of copy)")
    elif with_rate and (flop := row.get("flop")):
        parts.append(f"{flop / result['seconds'] / 1e12:.3g} TFLOP/s")
    if "ratio" in result:
        parts.append(f"**{result['ratio']:.2f}x**")
    if result["status"] == "wrong":
        parts.append("WRONG")
    return ", ".join(parts)


def table_head(table: Table) -> list[str]:
    return head(["row", *table["peers"], *table["ours"], *table["figures"]])


def table_row(table: Table, row: Row, mark: str = "") -> str:
    peers = [cell(row["peers"].get(name), row, False) for name in table["peers"]]
    ours = [cell(row["ours"].get(name), row, True) for name in table["ours"]]
    figures = [row.get("figures", {}).get(name) for name in table["figures"]]
    return cells(
        [row["name"] + mark, *peers, *ours, *("" if x is None else f"{x:.2f}" for x in figures)]
    )


def verdict(target: Target) -> str:
    aim = f"{'at most' if target.at_most else 'at least'} {target.bound:g}{target.unit}"
    if target.measured is None:
        return f"- Target: {target.what} {aim}. Not measured."
    outcome = "Met" if target.met else "Missed"
    return f"- Target: {target.what} {aim}. **{outcome}**: {target.measured:.4g}{target.unit}."


def summary(suite: str, table: Table) -> Iterator[str]:
    for column in table["ours"]:
        for peer in [FASTEST, *(table["peers"] if len(table["peers"]) > 1 else [])]:
            if values := ratios_by_row(table, column, peer).values():
                yield (
                    f"- {column} against {'the fastest peer' if peer == FASTEST else peer}: "
                    f"mean **{statistics.geometric_mean(values):.3f}x**, "
                    f"lowest {min(values):.2f}x, over {len(values)} of {len(table['names'])} rows."
                )
    if gathered := quotient(table, "dense_bias, gathered", "dense_bias"):
        yield f"- With every load a gather, dense bias takes **{gathered:.2f}x** the time."
    yield from map(verdict, targets(suite, table))
    if missing := gaps(table):
        yield f"- **{len(missing)} of {len(table['names'])} rows are not measured or not right.**"
