"""Write saved results into docs/benchmarks.md, the README and docs/benchmarks.svg.

A row in a later file replaces the same row of an earlier one.
"""

import argparse
import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from .chart import Panel, chart
from .markdown import cells, head, summary, table_head, table_row, verdict
from .results import FASTEST, OURS, Row, Table, gaps, ratios_by_row
from .targets import TARGETS

BEGIN, END = "<!-- begin: python -m benchmarks publish -->", "<!-- end: publish -->"
TITLES = {
    "prefill": "Prefill",
    "mods": "Mods",
    "scaling": "Long windows",
    "untuned": "Untuned shapes",
    "packed": "Packed prefill",
    "decode": "Paged decode",
    "chunked": "Chunked prefill",
    "state": "State update",
    "mla": "Sparse MLA",
    "cpu": "CPU",
    "latency": "A new mod's first result",
    "host": "Host time of a call",
}
PEER_NAMES = {
    FASTEST: "the fastest peer",
    "flex": "FlexAttention",
    "cudnn": "cuDNN",
    "sdpa": "PyTorch's SDPA",
    "gather": "PyTorch's gather and matmul",
}
# Our column and its peer, where they are not the default schedule and the fastest peer.
COMPARISONS = {
    "mods": [(OURS, "flex"), (OURS, "cudnn")],
    "untuned": [(OURS, "cudnn")],
    "mla": [(OURS, "gather")],
    "latency": [(OURS, "flex")],
    "host": [("lanewise sdpa", "sdpa"), ("lanewise flex", "flex")],
}


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def combine(suite: str, tables: Sequence[Table]) -> Table:
    """Keeps the columns that some row fills, but none of a schedule that is not the default."""
    last = tables[-1]
    latest = {row["name"]: row for table in tables for row in table["rows"]}
    rows = [latest[name] for name in last["names"] if name in latest]
    peers = distinct(name for table in tables for name in table["peers"])
    ours = last["ours"] if suite == "host" else [OURS]
    for row in rows:
        row["ours"] = {name: each for name, each in row["ours"].items() if name in ours}
    filled = {name for row in rows for name, x in row.get("figures", {}).items() if x is not None}
    return {
        **last,
        "rows": rows,
        "peers": [name for name in peers if any(name in row["peers"] for row in rows)],
        "ours": ours,
        "figures": [name for name in last["figures"] if name in filled],
    }


def load(paths: Sequence[Path]) -> dict[str, Table]:
    found: dict[str, list[Table]] = {suite: [] for suite in TARGETS}
    for path in paths:
        try:
            for suite, table in json.loads(path.read_text()).items():
                if table["shrink"] != 1:
                    raise ValueError("its lengths were shrunk")
                if table["rows"]:
                    found[suite].append(table)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not the result of a full-size run: {error}") from error
    return {suite: combine(suite, tables) for suite, tables in found.items() if tables}


def section(suite: str, table: Table) -> list[str]:
    machines = distinct(row["machine"] for row in table["rows"])
    marks = {each: f" [{i}]" if len(machines) > 1 else "" for i, each in enumerate(machines, 1)}
    return [
        f"## {TITLES[suite]}",
        "",
        f"`{suite}`: {table['about']}.",
        *(f"{mark} {machine}.".lstrip() for machine, mark in marks.items()),
        "",
        *table_head(table),
        *(table_row(table, row, marks[row["machine"]]) for row in table["rows"]),
        "",
        *summary(suite, table),
        *peer_failures(table["rows"]),
        "",
    ]


def peer_failures(rows: Sequence[Row]) -> list[str]:
    return distinct(
        f"- {name}, {result['status']}: `{result['why'].replace('`', '')[:160]}`"
        for row in rows
        for name, result in row["peers"].items()
        if "why" in result
    )


def comparisons(suite: str, table: Table) -> Iterator[tuple[str, dict[str, float]]]:
    """The name of each peer that the suite is shown against, and the rows' ratios to it."""
    for column, peer in COMPARISONS.get(suite, [(OURS, FASTEST)]):
        if found := ratios_by_row(table, column, peer):
            yield PEER_NAMES[peer], found


def devices(tables: Mapping[str, Table]) -> str:
    rows = (row for table in tables.values() for row in table["rows"])
    return "; ".join(distinct(row["machine"].split(",")[0] for row in rows))


def headline(tables: Mapping[str, Table]) -> list[str]:
    lines = [f"Measured on: {devices(tables)}. A ratio is the peer's time over ours.", ""]
    lines += head(["Suite", "Against", "Mean", "Rows", "Targets met"])
    for suite, table in tables.items():
        found_aims = [verdict(each, table) for each in TARGETS[suite]]
        met = f"{sum('**Met**' in each for each in found_aims)} of {len(found_aims)}"
        if missing := gaps(table):
            met += f"; {len(missing)} of {len(table['names'])} rows missing or wrong"
        against = [
            [
                peer,
                f"**{statistics.geometric_mean(found.values()):.2f}x**",
                f"{min(found.values()):.2f}x to {max(found.values()):.2f}x",
            ]
            for peer, found in comparisons(suite, table)
        ]
        first, *others = against or [["", "", ""]]
        lines += [cells([TITLES[suite], *first, met]), *(cells(["", *each, ""]) for each in others)]
    return [*lines, "", "![Each row's ratio to its peer](docs/benchmarks.svg)", ""]


def between_markers(path: Path, lines: Sequence[str]) -> str:
    before, _, rest = path.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{path} lacks the markers {BEGIN} and {END}")
    return "\n".join([before + BEGIN, "", *lines, END + after])


def render(root: Path, tables: Mapping[str, Table]) -> dict[Path, str]:
    sections = [line for suite, table in tables.items() for line in section(suite, table)]
    panels = [
        Panel(f"{TITLES[suite]}, against {peer}", found)
        for suite, table in tables.items()
        for peer, found in comparisons(suite, table)
    ]
    page, readme = root / "docs/benchmarks.md", root / "README.md"
    return {
        page: between_markers(page, sections),
        readme: between_markers(readme, headline(tables)),
        root / "docs/benchmarks.svg": chart(panels, devices(tables)),
    }


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks publish", description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="what a run's --json saved")
    add("--partial", action="store_true", help="drop from the docs the suites that no file has")
    add("--root", type=Path, default=Path(__file__).parents[1], help="the checkout to write in")
    args = parser.parse_args(arguments)
    try:
        tables = load(args.files)
        absent = [suite for suite in TARGETS if suite not in tables]
        if absent and not (args.partial and tables):
            raise ValueError(f"no file has {', '.join(absent)}; --partial publishes the others")
        for path, text in render(args.root, tables).items():
            path.write_text(text, encoding="utf-8")
            print(f"wrote {path}")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return 0
