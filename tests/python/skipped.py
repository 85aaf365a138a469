"""Lists the Python tests that a run of ctest skipped, by reason. Its argument is ctest's log."""

import re
import sys
from collections import defaultdict
from pathlib import Path

# What `pytest -rs --no-fold-skipped` prints for a case, or for a file that is skipped whole.
SKIPPED = re.compile(r"^SKIPPED (?:tests/python/)?(.+?) - (?:Skipped: )?(.*)$", re.MULTILINE)
MOST_NAMES = 8


def summarise(log: str) -> str:
    by_reason: dict[str, set[str]] = defaultdict(set)
    for case, reason in SKIPPED.findall(log):
        by_reason[reason].add(case)
    lines = []
    for reason, cases in sorted(by_reason.items()):
        lines.append(f"{len(cases)} skipped: {reason}")
        by_file = defaultdict(list)
        for case in sorted(cases):
            by_file[case.partition("::")[0]].append(case)
        for file, named in by_file.items():
            shown = named if len(cases) <= MOST_NAMES else [f"{len(named)} in {file}"]
            lines += (f"    {line}" for line in shown)
    return "\n".join(lines)


if __name__ == "__main__":
    if summary := summarise(Path(sys.argv[1]).read_text(errors="replace")):
        print(f"\nPython tests that were skipped ({sys.argv[1]} names each):\n{summary}")
