"""The benchmarks' checks, and publishing. The figures here are inputs, not measurements."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

import lanewise

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/benchmarks.md")
FILES = (*PAGES, "docs/benchmarks.svg", "benchmarks/published.json")


def row(name, ours, flex=None, machine="Card A, cuDNN 1", status="ok"):
    peers = {"flex": {"status": "ok", "seconds": flex}} if flex else {}
    result = {"status": status, "seconds": ours}
    return {"name": name, "machine": machine, "peers": peers, "ours": {"lanewise": result}}


def results(*rows, shrink=1, quick=False):
    table = {"about": "mods", "peers": ["flex"], "ours": ["lanewise"], "figures": []}
    names = ["causal", "alibi", "softcap", "q < kv"]
    return {"mods": {**table, "shrink": shrink, "quick": quick, "names": names, "rows": rows}}


@pytest.fixture
def publish(tmp_path):
    for page in FILES:
        (tmp_path / page).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / page, tmp_path / page)

    def run(*runs):
        files = [tmp_path / f"{i}.json" for i in range(len(runs))]
        for file, each in zip(files, runs, strict=True):
            file.write_text(json.dumps(each))
        command = [sys.executable, "-m", "benchmarks", "publish", "--root", tmp_path]
        return subprocess.run([*command, *files], cwd=ROOT, capture_output=True, text=True)

    return run


def test_later_rows_replace_earlier_ones_and_losses_are_shown(publish, tmp_path):
    first = results(
        row("causal", 9, 9), row("alibi", 1.2, 2.4), row("softcap", 1, 9, status="wrong")
    )
    assert publish(first, results(row("causal", 1, 8), row("q < kv", 2, 1))).returncode == 0
    readme, page = ((tmp_path / each).read_text() for each in PAGES)
    assert "| Mods | FlexAttention | **2.00x** | 0.50x to 8.00x; " in readme
    assert "1 of 4 rows missing or wrong | q < kv (0.50x) |" in readme
    assert readme.endswith((ROOT / "README.md").read_text().partition("## Limits")[2])
    assert "lowest against flex at least 1.2x. **Missed**: 0.5x" in page
    assert "'alibi' over 'causal' at most 1.1x. **Missed**: 1.2x" in page
    assert "'softcap' over 'causal' at most 1.1x. Not measured" in page
    labels = set(ElementTree.parse(tmp_path / "docs/benchmarks.svg").getroot().itertext())
    assert {"q < kv", "0.50x", "8.00x"} <= labels
    panel = (tmp_path / "docs/benchmarks.svg").read_text().partition("Mods, against")[2]
    assert "softcap" not in panel.partition("</g>")[0]


def test_the_pages_are_what_publish_writes(publish, tmp_path):
    assert publish({}).returncode == 0
    assert all((tmp_path / each).read_text() == (ROOT / each).read_text() for each in FILES)


def test_other_suites_stay_as_they_are(publish, tmp_path):
    assert publish(results(row("causal", 1, 2))).returncode == 0

    def others(root):
        readme, page = ((root / each).read_text() for each in PAGES)
        rows = [line for line in readme.splitlines() if not line.startswith(("| Mods", "Measured"))]
        return rows, [text for text in page.split("\n## ") if not text.startswith("Mods\n")]

    assert others(tmp_path) == others(ROOT)
    assert (tmp_path / PAGES[1]).read_text().count("## Mods\n") == 1


def test_a_row_names_its_peers_and_masks_are_apart_from_score_mods(publish, tmp_path):
    def suite(peers, *rows):
        names = [each["name"] for each in rows]
        return {**results(*rows)["mods"], "peers": peers, "names": names}

    long = row("long", 4)
    long["peers"] = {
        "fa3": {"status": "wrong", "seconds": 3, "error": 5.0},
        "fa4": {"status": "refused", "why": "it is missing"},
        "cudnn": {"status": "ok", "seconds": 8},
        "flash": {"status": "wrong", "seconds": 1, "error": None},
    }
    gym = suite(["flex"], row("natten", 1, 3), row("score mod: gelu", 1, 5))
    assert publish({"prefill": suite(list(long["peers"]), long), "gym": gym}).returncode == 0
    readme, page = ((tmp_path / each).read_text() for each in PAGES)
    assert "| Prefill | FlashAttention-3, cuDNN | **0.75x** | 0.75x to 0.75x | long (" in readme
    masks = "| Attention Gym, masks | FlexAttention | **3.00x** | 3.00x to 3.00x | no row |"
    assert masks in readme
    assert "| Attention Gym, score mods | FlexAttention | **5.00x** |" in readme
    assert "mean ratio of the masks at least 2x. **Met**: 3x" in page
    assert "- fa4, refused: `it is missing`" in page


def test_rows_of_two_cards_are_marked_and_not_compared(publish, tmp_path):
    publish(results(row("causal", 1, 2), row("alibi", 1, 2, machine="Card B")))
    page = (tmp_path / "docs/benchmarks.md").read_text()
    assert "[2] Card B." in page
    assert "| alibi [2] |" in page
    assert "'alibi' over 'causal' at most 1.1x. Not measured" in page


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (results(row("causal", 1, 2), shrink=4), "shrunk"),
        (results(row("causal", 1, 2), quick=True), "--quick"),
        ([], "0.json is not the result"),
    ],
)
def test_refusals_change_nothing(publish, tmp_path, run, message):
    assert message in publish(run).stderr
    assert all((tmp_path / each).read_text() == (ROOT / each).read_text() for each in FILES)


def test_the_check_wants_zeros_from_a_query_with_no_key(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.attention import sampled_halves
    from benchmarks.reference import sampled_error
    from benchmarks.workload import ERROR_BOUND, Functions

    def mask_mod(b, h, q, kv):
        return kv < q - 40

    torch.manual_seed(0)
    t = {name: torch.randn(1, 2, 64, 16).bfloat16() for name in "qkv"}
    error = sampled_error(sampled_halves(Functions(None, mask_mod), t), torch.bfloat16)
    out = lanewise.flex_attention(*t.values(), mask_mod=mask_mod)
    assert error(out) <= ERROR_BOUND
    for row in (0, -1):
        spoilt = out.clone()
        spoilt[0, 0, row] += 0.25
        assert error(spoilt) > ERROR_BOUND


def test_a_quick_run_checks_a_function_and_its_other_schedules(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "prefill", "--quick", "--only", "one prompt"]
    flags = ["--device", "cpu", "--shrink", "16", "--json", tmp_path / "run.json"]
    schedules = ["--schedule", "cols=32", "--schedule", "no_such_field=1"]
    subprocess.run([*command, *flags, *schedules], cwd=ROOT, check=True)
    table = json.loads((tmp_path / "run.json").read_text())["prefill"]
    (found,) = table["rows"]
    assert [each["status"] for each in found["ours"].values()] == ["ok", "ok", "refused"]
    assert not found["peers"]
    assert "trained layer 1, D=64" in table["names"]


def test_the_check_of_a_backward_pass_reads_every_gradient(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.backward import FlexBackward
    from benchmarks.mods import LEARNT_TABLE
    from benchmarks.workload import ERROR_BOUND

    problem = FlexBackward("table", (2, 3, 96, 32), LEARNT_TABLE).problem("cpu", 0)
    gradients = problem.functions["lanewise"]()(problem.inputs[0])
    assert len(gradients) == 4
    assert problem.error(gradients) <= ERROR_BOUND
    for gradient in gradients:
        gradient.view(-1)[-1] += 1
        assert problem.error(gradients) > ERROR_BOUND
        gradient.view(-1)[-1] -= 1


def test_the_check_of_fp8_takes_its_rounding_and_no_more(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.suites import suites
    from benchmarks.workload import ERROR_BOUND

    problem = suites(64)["fp8"].workloads[1].problem("cpu", 0)
    out = problem.functions["lanewise"]()(problem.inputs[0])
    assert problem.error(out) <= ERROR_BOUND
    assert problem.error(out * 1.125) > ERROR_BOUND
