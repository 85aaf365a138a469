import json
import subprocess

import pytest
import torch

import lanewise
from _lanewise import PROGRAM

SPEC = {"op": "attention", "dtype": "f16", "head_dim": 64, "mask_mod": "kv <= q # <script>"}


def test_a_spec_in_each_form_shows_what_the_command_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "--a; $b.json"
    path.write_text(json.dumps(SPEC))
    command = [PROGRAM, "explain", "--target", "cpu", path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.rstrip()
    assert repr(lanewise.explain(path, target="cpu")) == printed
    for spec, name in [
        (path.name, path.name),
        (SPEC, "spec.json"),
        (json.dumps(SPEC), "spec.json"),
    ]:
        assert repr(lanewise.explain(spec, target="cpu")) == printed.replace(str(path), name)

    page = lanewise.explain(SPEC, target="cpu")._repr_html_()
    assert page.count("<rect") == 16
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_functions_with_shapes():
    bias, window = torch.zeros(2, 256, 256, dtype=torch.bfloat16), 64
    text = repr(
        lanewise.explain(
            (1, 2, 256, 64),
            score_mod=lambda score, b, h, q, kv: score + bias[h, q, kv],
            mask_mod=lambda b, h, q, kv: (kv <= q) & (q - kv < window),
            target="cpu",
        )
    )
    assert "  +...\n  ++..\n  .++.\n  ..++\n" in text
    assert "variant prefill_aligned" in text


def test_bad_input():
    with pytest.raises(ValueError, match="did you mean 'causal'"):
        lanewise.explain({**SPEC, "casual": True})
    with pytest.raises(TypeError, match="only `target`"):
        lanewise.explain(SPEC, scale=2.0)
