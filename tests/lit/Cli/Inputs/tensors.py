"""Writes and prints small safetensors files, without the code under test.

tensors.py write FILE NAME:DTYPE:SHAPE:VALUE...   as in q:F32:1x2x4x8:0.5
tensors.py print FILE                             each tensor's distinct values
"""

import json
import math
import struct
import sys
from pathlib import Path

CODES = {"F32": "f", "F64": "d", "F16": "e", "I32": "i", "U16": "H"}


def write(path, tensors):
    header, data = {}, b""
    for tensor in tensors:
        name, dtype, sizes, value = tensor.split(":")
        shape = [int(size) for size in sizes.split("x")]
        element = struct.pack(CODES[dtype], int(value) if dtype[0] in "IU" else float(value))
        begin = len(data)
        data += element * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def show(path):
    contents = path.read_bytes()
    start = 8 + struct.unpack("<Q", contents[:8])[0]
    for name, entry in sorted(json.loads(contents[8:start]).items()):
        begin, end = entry["data_offsets"]
        elements = struct.iter_unpack(CODES[entry["dtype"]], contents[start + begin : start + end])
        print(name, entry["dtype"], entry["shape"], *sorted({f"{x:.4f}" for (x,) in elements}))


if sys.argv[1] == "write":
    write(Path(sys.argv[2]), sys.argv[3:])
else:
    show(Path(sys.argv[2]))
