"""Write saved results into docs/benchmarks.md, the README and docs/benchmarks.svg.

Only the suites that the files hold change. A row in a later file replaces an earlier one's.
"""

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from .headline import TITLES, Brief, brief, distinct, headline, headline_chart
from .markdown import summary, table_head, table_row
from .results import BF16, BLOCK_MASK, DETERMINISTIC, ON_TARGETS, Row, Table

BEGIN, END = "<!-- begin: python -m benchmarks publish -->", "<!-- end: publish -->"


def combine(suite: str, tables: Sequence[Table]) -> Table:
    """Keeps the columns that some row fills, but none of a schedule that is not the default."""
    last = tables[-1]
    latest = {row["name"]: row for table in tables for row in table["rows"]}
    rows = [latest[name] for name in last["names"] if name in latest]
    peers = distinct(name for table in tables for name in table["peers"])
    defaults = *ON_TARGETS, BF16, BLOCK_MASK, DETERMINISTIC
    ours = [x for x in last["ours"] if suite == "host" or x in defaults]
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
    found: dict[str, list[Table]] = {suite: [] for suite in TITLES}
    for path in paths:
        try:
            for suite, table in json.loads(path.read_text()).items():
                if table["shrink"] != 1:
                    raise ValueError("its lengths were shrunk")
                if table["quick"]:
                    raise ValueError("it was run with --quick")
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


def split(path: Path) -> tuple[str, str, str]:
    """A page's text before the markers, between them and after them."""
    before, _, rest = path.read_text(encoding="utf-8").partition(BEGIN)
    between, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{path} lacks the markers {BEGIN} and {END}")
    return before + BEGIN, between, END + after


def between_markers(path: Path, lines: Sequence[str]) -> str:
    before, _, after = split(path)
    return "\n".join([before, "", *lines, after])


def render(root: Path, tables: Mapping[str, Table]) -> dict[Path, str]:
    """The other suites keep their sections, and their briefs in published.json."""
    page, readme = root / "docs/benchmarks.md", root / "README.md"
    published = root / "benchmarks/published.json"
    old = re.finditer(r"^## [^\n]*\n\n`(\w+)`: .*?(?=\n## |\n\Z)", split(page)[1], re.M | re.S)
    sections = {found[1]: found[0] for found in old}
    sections |= {suite: "\n".join(section(suite, table)) for suite, table in tables.items()}
    briefs: dict[str, Brief] = json.loads(published.read_text(encoding="utf-8"))
    briefs |= {suite: brief(suite, table) for suite, table in tables.items()}
    briefs = {suite: briefs[suite] for suite in TITLES if suite in briefs}
    entries = ",\n".join(f'"{suite}": {json.dumps(each)}' for suite, each in briefs.items())
    return {
        page: between_markers(page, [sections[suite] for suite in TITLES if suite in sections]),
        readme: between_markers(readme, headline(briefs)),
        root / "docs/benchmarks.svg": headline_chart(briefs),
        published: f"{{\n{entries}\n}}\n",
    }


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks publish", description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="what a run's --json saved")
    add("--root", type=Path, default=Path(__file__).parents[1], help="the checkout to write in")
    args = parser.parse_args(arguments)
    try:
        for path, text in render(args.root, load(args.files)).items():
            path.write_text(text, encoding="utf-8")
            print(f"wrote {path}")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return 0
