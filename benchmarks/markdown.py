"""Results as lines of Markdown."""

import statistics
from collections.abc import Iterable, Iterator

from .results import FASTEST, Result, Row, Table, gaps, ratios, ratios_by_row
from .targets import TARGETS, Target, quotient, seconds


def cells(texts: Iterable[str]) -> str:
    return "| " + " | ".join(texts) + " |"


def head(headings: list[str]) -> list[str]:
    return [cells(headings), cells("---" for _ in headings)]


def duration(time: float) -> str:
    if time >= 1:
        return f"{time:.2f} s"
    return f"{time * 1e3:.2f} ms" if time >= 1e-2 else f"{time * 1e6:.1f} µs"


def cell(result: Result | None, row: Row, column: str | None = None) -> str:
    """A column of ours also shows its rate and its ratio."""
    if result is None or "seconds" not in result:
        return result["status"] if result else ""
    parts = [duration(result["seconds"])]
    if column and (bound := row.get("memory_bound")):
        rate = bound["traffic"] / result["seconds"]
        parts.append(f"{rate / 1e12:.3g} TB/s ({rate / bound['copy_rate']:.0%} of copy)")
    elif column and (flop := row.get("flop")):
        parts.append(f"{flop / result['seconds'] / 1e12:.3g} TFLOP/s")
    if column and (found := ratios(row, column)):
        parts.append(f"**{found[FASTEST]:.2f}x**")
    if result["status"] == "wrong":
        parts.append("WRONG")
    return ", ".join(parts)


def table_head(table: Table) -> list[str]:
    return head(["row", *table["peers"], *table["ours"], *table["figures"]])


def table_row(table: Table, row: Row, mark: str = "") -> str:
    peers = [cell(row["peers"].get(name), row) for name in table["peers"]]
    ours = [cell(row["ours"].get(name), row, name) for name in table["ours"]]
    figures = [row.get("figures", {}).get(name) for name in table["figures"]]
    return cells(
        [row["name"] + mark, *peers, *ours, *("" if x is None else f"{x:.2f}" for x in figures)]
    )


def verdict(target: Target, table: Table) -> str:
    aim = f"{'at most' if target.at_most else 'at least'} {target.bound:g}{target.unit}"
    if (measured := target.measure(table)) is None:
        return f"- Target: {target.what} {aim}. Not measured."
    met = measured <= target.bound if target.at_most else measured >= target.bound
    outcome = "Met" if met else "Missed"
    return f"- Target: {target.what} {aim}. **{outcome}**: {measured:.4g}{target.unit}."


def summary(suite: str, table: Table) -> Iterator[str]:
    for column in table["ours"]:
        for peer in [FASTEST, *(table["peers"] if len(table["peers"]) > 1 else [])]:
            if values := ratios_by_row(table, column, peer).values():
                yield (
                    f"- {column} against {'the fastest peer' if peer == FASTEST else peer}: "
                    f"mean **{statistics.geometric_mean(values):.3f}x**, "
                    f"lowest {min(values):.2f}x, over {len(values)} of {len(table['names'])} rows."
                )
    if gathered := quotient("dense_bias, gathered", "dense_bias", seconds, table):
        yield f"- With every load a gather, dense bias takes **{gathered:.2f}x** the time."
    yield from (verdict(target, table) for target in TARGETS[suite])
    if missing := gaps(table):
        yield f"- **{len(missing)} of {len(table['names'])} rows are not measured or not right.**"
