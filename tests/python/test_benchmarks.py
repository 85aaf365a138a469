"""Publishing results. The figures here are inputs to arithmetic, not measurements."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/benchmarks.md")


def row(name, ours, flex=None, machine="Card A, cuDNN 1", status="ok"):
    peers = {"flex": {"status": "ok", "seconds": flex}} if flex else {}
    result = {"status": status, "seconds": ours}
    return {"name": name, "machine": machine, "peers": peers, "ours": {"lanewise": result}}


def results(*rows, shrink=1):
    table = {"about": "mods", "peers": ["flex"], "ours": ["lanewise"], "figures": []}
    names = ["causal", "alibi", "softcap", "q < kv"]
    return {"mods": {**table, "shrink": shrink, "names": names, "rows": rows}}


@pytest.fixture
def publish(tmp_path):
    (tmp_path / "docs").mkdir()
    for page in PAGES:
        shutil.copy(ROOT / page, tmp_path / page)

    def run(*runs, flags=("--partial",)):
        files = [tmp_path / f"{i}.json" for i in range(len(runs))]
        for file, each in zip(files, runs, strict=True):
            file.write_text(json.dumps(each))
        command = [sys.executable, "-m", "benchmarks", "publish", "--root", tmp_path]
        return subprocess.run([*command, *flags, *files], cwd=ROOT, capture_output=True, text=True)

    return run


def test_later_rows_replace_earlier_ones_and_losses_are_shown(publish, tmp_path):
    first = results(
        row("causal", 9, 9), row("alibi", 1.2, 2.4), row("softcap", 1, 9, status="wrong")
    )
    assert publish(first, results(row("causal", 1, 8), row("q < kv", 2, 1))).returncode == 0
    readme, page = ((tmp_path / each).read_text() for each in PAGES)
    assert "| Mods | FlexAttention | **2.00x** | 0.50x to 8.00x |" in readme
    assert "1 of 4 rows missing or wrong" in readme
    assert readme.endswith((ROOT / "README.md").read_text().partition("## Limits")[2])
    assert "lowest against flex at least 1.2x. **Missed**: 0.5x" in page
    assert "'alibi' over 'causal' at most 1.1x. **Missed**: 1.2x" in page
    assert "'softcap' over 'causal' at most 1.1x. Not measured" in page
    labels = set(ElementTree.parse(tmp_path / "docs/benchmarks.svg").getroot().itertext())
    assert {"q < kv", "0.50x", "8.00x"} <= labels
    assert "softcap" not in labels


def test_rows_of_two_cards_are_marked_and_not_compared(publish, tmp_path):
    publish(results(row("causal", 1, 2), row("alibi", 1, 2, machine="Card B")))
    page = (tmp_path / "docs/benchmarks.md").read_text()
    assert "[2] Card B." in page
    assert "| alibi [2] |" in page
    assert "'alibi' over 'causal' at most 1.1x. Not measured" in page


@pytest.mark.parametrize(
    ("run", "flags", "message"),
    [
        (results(row("causal", 1, 2), shrink=4), ["--partial"], "shrunk"),
        (results(row("causal", 1, 2)), [], "no file has prefill"),
        ([], ["--partial"], "0.json is not the result"),
    ],
)
def test_refusals_change_nothing(publish, tmp_path, run, flags, message):
    assert message in publish(run, flags=flags).stderr
    assert all((tmp_path / each).read_text() == (ROOT / each).read_text() for each in PAGES)
