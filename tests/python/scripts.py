"""For tests that need a process of their own."""

import os
import subprocess
import sys


def run_script(folder, text, *arguments, **variables):
    """What the script prints. It must succeed."""
    script = folder / "script.py"
    script.write_text(text)
    done = subprocess.run(
        [sys.executable, script, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return done.stdout
