"""Runs vllm_cpu/engine_cases.py, in which vLLM's own engine serves models on our CPU kernels.

Run as a program, this installs vLLM beside the environment's own packages, with only those of its
dependencies that the engine imports. Given a file's name, it then has record_steps.py write it.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

RELEASE = "0.26.0"
ALONE = f"vllm=={RELEASE} torchvision==0.26.0 xgrammar apache-tvm-ffi"
WHOLE = """aiohttp blake3 cachetools cbor2 cloudpickle einops fastapi jsonschema llguidance msgspec
    openai openai-harmony partial-json-parser pillow prometheus_client psutil py-cpuinfo pybase64
    pydantic pyzmq requests uvloop"""
FOLDER = Path(sys.prefix) / f"vllm-{RELEASE}"
HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def install():
    """Only a whole installation gets the folder's name."""
    partial = FOLDER.with_name("vllm-partial")
    shutil.rmtree(partial, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    pip += ["--no-compile", "--no-warn-conflicts", "--upgrade", "--target", partial]
    subprocess.run([*pip, "--no-deps", *ALONE.split()], check=True)
    subprocess.run([*pip, *WHOLE.split()], check=True)
    partial.rename(FOLDER)


def declare_plugins(folder):
    """The wheel's own entry point, and that of the platform."""
    ours = re.search(
        r'"vllm.general_plugins"]\n(.*) = "(.*)"', (ROOT / "pyproject.toml").read_text()
    )
    info = folder / "plugins-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        f"[vllm.general_plugins]\n{ours[1]} = {ours[2]}\n"
        "[vllm.platform_plugins]\ncpu_without_kernels = plugin:name\n"
    )
    (folder / "plugin.py").write_text("def name():\n    return 'cpu_platform.Platform'\n")


def run_beside_vllm(scratch, *arguments):
    declare_plugins(scratch)
    folders = FOLDER, scratch, HERE / "vllm_cpu", os.environ.get("PYTHONPATH")
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, folders))),
        "CUDA_VISIBLE_DEVICES": "-1",
        "VLLM_CACHE_ROOT": str(scratch),
        "VLLM_CONFIG_ROOT": str(scratch),
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_NO_USAGE_STATS": "1",
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_engine(tmp_path):
    if not FOLDER.is_dir():
        pytest.skip(f"vLLM {RELEASE} is not installed; run {Path(__file__).name} for that")
    cases = HERE / "vllm_cpu" / "engine_cases.py"
    result = run_beside_vllm(tmp_path, "-m", "pytest", "-q", "-rs", "--tb=short", cases)
    assert result.returncode == 0, result.stdout + result.stderr
    if skipped := re.search("^SKIPPED .*", result.stdout, re.MULTILINE):
        pytest.skip(f"the other cases passed, but: {skipped[0]}")


def test_docs_name_this_release():
    assert re.findall(r"vLLM (\d\S*\d)", (ROOT / "docs" / "serving.md").read_text()) == [RELEASE]


if __name__ == "__main__":
    if not FOLDER.is_dir():
        install()
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            run = run_beside_vllm(Path(folder), HERE / "vllm_cpu" / "record_steps.py", sys.argv[1])
        sys.exit(run.stderr if run.returncode else 0)
