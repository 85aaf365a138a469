"""Lit's settings. Run lit on the build tree's tests/lit, whose site file gives the paths."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import lit.formats

config.name = "Lanewise"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.substitutions.append(("%examples", str(Path(config.project_root, "examples"))))

toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
cuda_dirs = [str(Path(toolkit, "bin")) for toolkit in toolkits if toolkit]
path = os.pathsep.join([*config.tool_dirs, os.environ.get("PATH", os.defpath), *cuda_dirs])
config.environment["PATH"] = path
if shutil.which("ptxas", path=path):
    config.available_features.add("ptxas")

cache = tempfile.mkdtemp(prefix="lanewise-lit-")
atexit.register(shutil.rmtree, cache, ignore_errors=True)
config.environment["LANEWISE_CACHE_DIR"] = cache
# For a test's own cache. Others may be able to write above %t, and then a cache there is refused.
config.substitutions.append(("%private", cache))
