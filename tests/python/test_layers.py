"""The package's imports point one way, and two modules have all of PyTorch's private API."""

import ast
import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2] / "python"
LAYERS = ["_core", "_torch", "_trace", "_ops", "integrations"]
PRIVATE = {"lanewise._torch.private", "lanewise._torch.private_flash"}
# Private attributes of named tuples, of Python, of Transformers and of vLLM.
NOT_PYTORCHS = {"_replace", "_fields", "_getframe", "_prefill_metadata"}
NOT_PYTORCHS |= {"_q_scale", "_k_scale", "_v_scale"}
NOT_PYTORCHS |= {"_attn_implementation", "_original_attn_impl", "_can_set_attn_implementation"}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text()
    for path in ROOT.glob("lanewise/**/*.py")
}


def imports(module, text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            written = "." * node.level + (node.module or "")
            home = importlib.util.resolve_name(written, module.rpartition(".")[0])
            yield from (f"{home}.{alias.name}" for alias in node.names)


def layer(name):
    """What the package itself offers lies above every layer."""
    folder = [*name.split("."), ""][1]
    return LAYERS.index(folder) if folder in LAYERS else len(LAYERS)


def upward_imports(module, text):
    ours = (name for name in imports(module, text) if name.split(".")[0] == "lanewise")
    return [name for name in ours if layer(name) > layer(module)]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_uses(module, text):
    nodes = list(ast.walk(ast.parse(text)))
    paths = (name.split(".") for name in imports(module, text))
    found = [part for path in paths if path[0] == "torch" for part in path]
    for node in nodes:
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            found.append(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            found.append(ast.unparse(node.args[1]).lstrip("f").strip("'"))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | NOT_PYTORCHS
    return [
        name
        for name in found
        if is_private(name) and name not in own and not name.startswith("_lanewise")
    ]


def faults(find, sources):
    return {module: found for module, text in sources.items() if (found := find(module, text))}


def test_every_module_is_in_a_layer():
    assert {module.split(".")[1] for module in SOURCES} == {"__init__", *LAYERS}


def test_imports_point_one_way():
    assert faults(upward_imports, SOURCES) == {}


def test_two_modules_use_pytorchs_private_api():
    assert set(faults(private_uses, SOURCES)) == PRIVATE, faults(private_uses, SOURCES)


@pytest.mark.parametrize(
    "text",
    [
        "import lanewise",
        "import lanewise._ops.sdpa",
        "from lanewise import _trace",
        "from lanewise import flex_attention",
        "from .._ops import sdpa",
        "def late():\n    from lanewise.integrations.transformers import op",
    ],
)
def test_an_upward_import_is_found(text):
    assert upward_imports("lanewise._torch.calls", text)


@pytest.mark.parametrize(
    "text",
    [
        "torch._C._is_tracing()",
        "import torch._dynamo",
        "from torch import _C",
        "from torch.utils._pytree import tree_map",
        "tensor._version",
        "getattr(torch, '_C')",
    ],
)
def test_a_private_use_is_found(text):
    assert private_uses("lanewise._ops.sdpa", text)
