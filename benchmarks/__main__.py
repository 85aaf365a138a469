"""`python -m benchmarks SUITE...` measures; `python -m benchmarks publish FILE...` writes up."""

import sys

# Only measuring needs PyTorch and Lanewise.
if sys.argv[1:2] == ["publish"]:
    from .publish import main as publish

    sys.exit(publish(sys.argv[2:]))

from .run import main

sys.exit(main())
