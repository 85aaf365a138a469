"""Lanewise's compiled parts. They sit outside `lanewise` so that the command loads no PyTorch."""

import os
import signal
import sys

from _lanewise import ptxas

PROGRAM = os.path.join(os.path.dirname(__file__), "bin", "lanewise")

ptxas.announce()


def main() -> None:
    """The `lanewise` console script."""
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["lanewise", *sys.argv[1:]])
