"""Stores a tuning, as docs/cache.md describes it, for the one untuned kernel in a cache.

Usage: tuning.py DIRECTORY NAME=VALUE...
"""

import hashlib
import sys
from pathlib import Path

directory = Path(sys.argv[1])
(entry,) = directory.glob("attention-*.lwk")
key = entry.stem.rpartition("-")[0]
text = "".join(f"{line}\n" for line in ["lanewise tuning 1", *sys.argv[2:]])
checksum = hashlib.sha256(f"{key}\n{text}".encode()).hexdigest()
path = directory / f"{key}.lwt"
path.write_text(f"{text}{checksum}\n")
path.chmod(0o600)
