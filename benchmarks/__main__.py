"""`python -m benchmarks SUITE...` measures. `publish` and `activations` are commands beside it."""

import importlib
import sys

# Publishing needs neither PyTorch nor Lanewise.
if sys.argv[1:2] in (["publish"], ["activations"]):
    sys.exit(importlib.import_module(f".{sys.argv[1]}", __package__).main(sys.argv[2:]))

from .run import main

sys.exit(main())
