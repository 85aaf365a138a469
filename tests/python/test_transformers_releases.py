"""The Transformers tests again, on the oldest and the newest release that the docs name.

Run as a program, this installs those releases beside the environment's own packages.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RELEASES = ("5.0.0", "5.27.1")
HERE = Path(__file__).parent
FILES = ("", "_arguments", "_batching", "_models")


def folder(release):
    return Path(sys.prefix) / f"transformers-{release}"


def install(release):
    """Only a whole installation gets the folder's name."""
    partial = folder("partial")
    shutil.rmtree(partial, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    options = ["--no-compile", "--no-warn-conflicts", "--target", partial]
    subprocess.run([*pip, *options, f"transformers=={release}"], check=True)
    partial.rename(folder(release))


@pytest.mark.parametrize("release", RELEASES)
def test_release(release):
    if not folder(release).is_dir():
        pytest.skip(f"Transformers {release} is not installed; run {Path(__file__).name} for that")
    path = os.pathsep.join(filter(None, [str(folder(release)), os.environ.get("PYTHONPATH")]))
    program = (
        f"import sys, pytest, transformers; assert transformers.__version__ == {release!r}; "
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    files = [HERE / f"test_transformers{name}.py" for name in FILES]
    choice = ["-m", "not gpu", "-k", "not opcheck and not optional"]  # No release bears on these.
    result = subprocess.run(
        [sys.executable, "-c", program, "-q", "--tb=short", *choice, *files],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_docs_name_these_releases():
    page = (HERE.parents[1] / "docs" / "transformers.md").read_text()
    assert re.findall(r"Transformers (\S+) to (\S+)\.\s", page) == [RELEASES]


if __name__ == "__main__":
    for missing in RELEASES:
        if not folder(missing).is_dir():
            install(missing)
