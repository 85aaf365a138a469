"""A run's results, printed as Markdown and saved as JSON while they come."""

import json
from pathlib import Path

from .markdown import summary, table_head, table_row
from .results import FASTEST, Row, Table, is_right, ratios

__all__ = ["Report", "Row"]


def emit(*lines: str) -> None:
    print(*lines, sep="\n", flush=True)


class Report:
    def __init__(self, path: Path, resume: bool) -> None:
        self.path = path
        self.tables: dict[str, Table] = json.loads(path.read_text()) if resume else {}
        self.save()

    def save(self) -> None:
        self.path.write_text(json.dumps(self.tables, indent=1) + "\n")

    def begin(self, suite: str, table: Table, machine: str) -> None:
        if suite not in self.tables:
            self.tables[suite] = table
            emit("", f"## {suite}: {table['about']}", "", machine, "", *table_head(table))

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
                result["ratio"] = found[FASTEST]
        emit(table_row(table, row))
        self.save()

    def end(self, suite: str) -> None:
        self.tables[suite]["ended"] = True
        self.save()
        emit("", *summary(suite, self.tables[suite]))

    def all_right(self) -> bool:
        return all(is_right(row) for table in self.tables.values() for row in table["rows"])
