"""Includes point one way, no op includes another, and a reference shares no code with a kernel."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Lowest first. A file may include those of its own layer and of the layers before it.
LAYERS = (
    "include/",
    "runtime/",
    "dialects/",
    "templates/Kit/",
    "templates/*/",
    "templates/",
    "compiler/",
    "api/",
    "tools/reference/",
    "tools/harness/",
    "tools/ops/*/",
    "tools/",
)
# All that a reference may take from the compiler's side: what a spec says.
OF_SPECS = re.compile(
    r"templates/(\w+|Kit/Spec)/(Spec|Keys)\.h|templates/Ops\.def|compiler/Frontend/Spec\.h"
)


def place(path):
    """The layer's rank, and the op whose folder it is."""
    for rank, layer in sorted(enumerate(LAYERS), key=lambda each: -len(each[1])):
        if found := re.match(layer.replace("*", r"(\w+)"), path):
            return rank, found[1] if "*" in layer else None
    return None


def fault(source, included):
    (rank, op), target = place(source), place(included)
    if target is None:
        return None
    if target[0] > rank:
        return "points upwards"
    if op and target[1] not in (None, op):
        return "is another op's"
    if target[1] and not op:
        return "names an op outside its folders"
    is_reference = source.startswith(("tools/reference/", "tools/ops/"))
    if is_reference and included.startswith(("templates/", "compiler/", "dialects/")):
        return None if OF_SPECS.fullmatch(included) else "gives a reference the compiler's code"
    return None


class Includes(unittest.TestCase):
    def test_each_kind_of_fault_is_found(self):
        for source, included in [
            ("templates/Kit/Ir/Val.h", "templates/Attention/Op.h"),
            ("templates/Append/Kernel.cpp", "templates/Attention/Op.h"),
            ("templates/Append/Kernel.cpp", "compiler/Compiler.h"),
            ("dialects/Lw/Lw.h", "templates/Kit/Target.h"),
            ("runtime/Error.h", "dialects/Lw/Limits.h"),
            ("compiler/Load.cpp", "templates/Merge/Op.h"),
            ("tools/harness/Batch.cpp", "tools/ops/Append/Check.h"),
            ("tools/lanewise/Plan.cpp", "tools/ops/SparseMla/Plan.h"),
            ("tools/ops/Append/Check.cpp", "templates/Append/Rotary.h"),
        ]:
            with self.subTest(source=source, included=included):
                self.assertIsNotNone(fault(source, included))

    def test_the_sources(self):
        tops = {layer.split("/")[0] for layer in LAYERS}
        files = [
            f for top in tops for f in (ROOT / top).rglob("*") if f.suffix in (".h", ".cpp", ".td")
        ]
        self.assertGreater(len(files), 100)
        faults = []
        for file in files:
            source = file.relative_to(ROOT).as_posix()
            for included in re.findall(r'^#?include "(.+)"', file.read_text(), re.MULTILINE):
                if cause := fault(source, included):
                    faults.append(f"{source}: {included} {cause}")
        self.assertEqual(faults, [])


if __name__ == "__main__":
    unittest.main()
