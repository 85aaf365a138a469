"""Copies the last code object out of an artifact, and checks where its descriptor points."""

import struct
import sys
from pathlib import Path

artifact = Path(sys.argv[1]).read_bytes()
start = artifact.rindex(b"\x7fELF")
(size,) = struct.unpack_from("<Q", artifact, start - 8)
elf = artifact[start : start + size]
Path(sys.argv[2]).write_bytes(elf)

(table,) = struct.unpack_from("<Q", elf, 40)
(count,) = struct.unpack_from("<H", elf, 60)
assert table + 64 * count == size, "HIP takes the section headers for the end"
sections = [struct.unpack_from("<IIQQQQ", elf, table + 64 * i) for i in range(count)]
symbols = next(offset for _, kind, _, _, offset, _ in sections if kind == 2)
entry, descriptor = (struct.unpack_from("<Q", elf, symbols + 24 * i + 8)[0] for i in (1, 2))
assert descriptor + struct.unpack_from("<q", elf, descriptor + 16)[0] == entry
assert entry % 256 == 0
assert descriptor % 64 == 0
