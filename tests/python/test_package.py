"""The package as a new process meets it."""

import re
from pathlib import Path

import pytest
import torch
from scripts import run_script

import lanewise

README = Path(__file__).parents[2] / "README.md"

# Each compiler has its own copy of LLVM, and each compiles while the other is loaded.
BOTH_COMPILERS = """
import {first}, {second}
import torch, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def store(pointer):
    tl.store(pointer, 1.0)

source = triton.compiler.ASTSource(store, {{"pointer": "*fp32"}})
assert ".entry store" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
q, out = torch.ones(1, 1, 4, 16), torch.zeros(1, 1, 4, 16)
spec = lanewise.AttentionSpec(dtype="f32", head_dim=16)
lanewise.compile(spec, "cpu")(q=q, k=q, v=q, out=out)
torch.testing.assert_close(out, q)
"""


def test_the_readme_example():
    example = re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1]
    names = {}
    exec(example, names)
    q, k, v = (names[name].double() for name in "qkv")
    at = torch.arange(q.shape[2], device=q.device)
    mask = names["same_document"](0, 0, at[:, None], at[None])
    exact = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)
    torch.testing.assert_close(names["out"].double(), exact, atol=2**-7, rtol=2**-7)


@pytest.mark.parametrize(("first", "second"), [("lanewise", "triton"), ("triton", "lanewise")])
def test_triton_shares_the_process(first, second, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    for name in ("LANEWISE_CACHE_DIR", "TRITON_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    run_script(tmp_path, BOTH_COMPILERS.format(first=first, second=second))


def test_the_command_needs_no_pytorch(tmp_path):
    text = "import sys; sys.modules['torch'] = None; import _lanewise; _lanewise.main()"
    assert lanewise.__version__ in run_script(tmp_path, text, "--version")
