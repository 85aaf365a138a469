"""Machines whose ptxas is missing, too old for our PTX, or too new for their driver."""

import json
import os
import subprocess
import sys

import pytest
from scripts import run_script

import _lanewise

SPEC = {"op": "merge", "dtype": "bf16", "head_dim": 64}
COMMAND = "import _lanewise; _lanewise.main()"

# What release 11.8 answers.
TOO_OLD = """
case $* in
*sm_90a*) echo "ptxas fatal   : Value 'sm_90a' is not defined for option 'gpu-name'" ;;
*) echo "ptxas $4, line 5; fatal   : Unsupported .version 8.0; current version is '7.8'" ;;
esac
exit 255
"""
# An ELF file that no driver takes, as an old one does not take a later release's cubin.
TOO_NEW = 'cp /bin/true "$6"'

ON_THE_GPU = """
import torch, lanewise
torch.manual_seed(0)
q, k, v = torch.randn(3, 1, 2, 300, 64, dtype=torch.bfloat16, device="cuda")
exact = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double())
out = lanewise.scaled_dot_product_attention(q, k, v)
torch.testing.assert_close(out.double(), exact, atol=2**-7, rtol=2**-7)
"""


def make_ptxas(folder, body):
    folder.mkdir(parents=True)
    (folder / "ptxas").write_text(f"#!/bin/sh\n{body}")
    (folder / "ptxas").chmod(0o755)
    return folder / "ptxas"


def binary_of(folder, target, **variables):
    (folder / "spec.json").write_text(json.dumps(SPEC))
    arguments = ("compile", folder / "spec.json", "--target", target, "--emit", "binary")
    run_script(folder, COMMAND, *arguments, "-o", folder / "out", **variables)
    return (folder / "out").read_bytes()


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_one_that_is_too_old_leaves_ptx(target, tmp_path):
    old = make_ptxas(tmp_path / "old", TOO_OLD)
    expected = binary_of(tmp_path, target, LANEWISE_PTXAS="")
    assert binary_of(tmp_path, target, LANEWISE_PTXAS=old) == expected


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_a_cubin_comes_with_its_ptx_in_a_bundle(target, tmp_path):
    new = make_ptxas(tmp_path / "new", r"printf '\177ELF of the future' >$6")
    manifest, bundle = tmp_path / "manifest.json", tmp_path / "kernels.lwb"
    manifest.write_text(json.dumps({"targets": [target], "kernels": [{"spec": SPEC}]}))
    variables = {"LANEWISE_PTXAS": new, "LANEWISE_CACHE_DIR": tmp_path / "cache"}
    run_script(tmp_path, COMMAND, "bundle", manifest, "-o", bundle, **variables)
    stored = bundle.read_bytes()
    assert stored.count(b"ELF of the future") == stored.count(f".target {target}".encode()) > 0


def test_one_that_is_too_old_gives_way_to_the_next(tmp_path, monkeypatch):
    monkeypatch.delenv("LANEWISE_PTXAS", raising=False)
    make_ptxas(tmp_path / "toolkit/bin", TOO_OLD)
    second = make_ptxas(tmp_path / "path", r"printf '\177ELF of the second' >$6")
    variables = {"CUDA_HOME": tmp_path / "toolkit", "PATH": second.parent}
    assert b"ELF of the second" in binary_of(tmp_path, "sm_90a", **variables)


@pytest.mark.parametrize(
    "place", ["torch/bin", "nvidia/cu13/bin", "nvidia/cuda_nvcc/bin", "triton/backends/nvidia/bin"]
)
def test_those_in_python_packages_are_found(place, tmp_path):
    ptxas = make_ptxas(tmp_path / place, "")  # Beside the script, and so on its path.
    text = "import os, _lanewise; print(os.environ['_LANEWISE_PYTHON_PTXAS'])"
    assert str(ptxas) in run_script(tmp_path, text).strip().split(":")


def test_a_python_package_serves_where_there_is_no_toolkit(tmp_path, monkeypatch):
    hide = 'test ! -d /usr/local/cuda || mount -t tmpfs none /usr/local/cuda/ && exec "$@"'
    without_toolkit = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh"]
    if subprocess.run([*without_toolkit, "true"], capture_output=True).returncode != 0:
        pytest.skip("no mount namespace in which to hide the toolkit")
    make_ptxas(tmp_path / "torch/bin", r"printf '\177ELF of a package' >$6")
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    packages = os.path.dirname(_lanewise.__path__[0])
    alone = ["env", "-i", "PATH=/nowhere", f"PYTHONPATH={tmp_path}:{packages}", sys.executable]
    command = ["-c", COMMAND, "compile", "spec.json", "--target", "sm_90a", "--emit", "binary"]
    subprocess.run([*without_toolkit, *alone, *command, "-o", "out"], cwd=tmp_path, check=True)
    assert b"ELF of a package" in (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("body", [TOO_OLD, TOO_NEW], ids=["too old", "too new"])
def test_the_kernel_runs_all_the_same(body, cuda, tmp_path):
    ptxas = make_ptxas(tmp_path / "bin", body)
    cache, bundle = tmp_path / "cache", tmp_path / "kernels.lwb"
    variables = {"LANEWISE_PTXAS": ptxas, "LANEWISE_CACHE_DIR": cache}
    run_script(tmp_path, ON_THE_GPU, **variables)
    run_script(tmp_path, COMMAND, "bundle", "--from-cache", "-o", bundle, **variables)
    run_script(tmp_path, ON_THE_GPU, LANEWISE_BUNDLES=bundle, LANEWISE_BUNDLES_ONLY=1)
