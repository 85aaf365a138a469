"""`lanewise.compile` reaches every op, and all that the C API offers."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lanewise
from _lanewise import PROGRAM
from lanewise import AttentionSpec, Aux

ROOT = Path(__file__).parents[2]
PLAIN = AttentionSpec(dtype=torch.bfloat16, head_dim=64)
SPLIT = {"partition_size": 128}  # With this a long decode needs a workspace.


def randn(device, *shape):
    return torch.randn(*shape, device=device).bfloat16()


def ints(device, *values):
    return torch.tensor(values, dtype=torch.int32, device=device)


def tensors(device, q_len=20, kv_len=50):
    torch.manual_seed(0)
    q, k, v = (randn(device, 1, 2, n, 64) for n in (q_len, kv_len, kv_len))
    return {"q": q, "k": k, "v": v, "out": torch.full_like(q, torch.nan)}


def assert_close(ours, exact):
    torch.testing.assert_close(ours.double(), exact.double(), atol=2**-7, rtol=2**-7)


def assert_attention(given, **options):
    exact = F.scaled_dot_product_attention(*(given[name].double() for name in "qkv"), **options)
    assert_close(given["out"], exact)


def assert_attends(kernel):
    given = tensors(kernel.device)
    kernel(**given)
    assert_attention(given)


def test_attention_with_mods_and_scalars(device):
    spec = AttentionSpec(
        dtype=torch.bfloat16,
        head_dim=64,
        mask_mod="kv < n",
        score_mod="score + gain * bias[kv]",
        aux={"bias": Aux(torch.float32, ["?"])},
        scalars={"n": 50, "gain": 1.0},
    )
    kernel, given = lanewise.compile(spec, device), tensors(device)
    bias = torch.randn(50, device=device)
    for scalars, n, gain in [({}, 50, 1), ({"n": np.int64(30), "gain": 0.5}, 30, 0.5)]:
        kernel(**given, bias=bias, lse=None, **scalars)
        added = (gain * bias.double()).masked_fill(torch.arange(50, device=device) >= n, -torch.inf)
        assert_attention(given, attn_mask=added[None])


def test_append(device):
    kernel = lanewise.compile(lanewise.AppendSpec(dtype="bf16", head_dim=64), device)
    caches, new = randn(device, 2, 2, 2, 16, 64), randn(device, 2, 2, 2, 3, 64)
    expected = caches.clone()
    expected[:, 0, :, 2:5], expected[:, 1, :, 13:] = new[:, 0], new[:, 1]
    kernel(k_new=new[0], v_new=new[1], k=caches[0], v=caches[1], kv_lens=ints(device, 5, 16))
    assert torch.equal(caches, expected)


def test_merge(device):
    kernel = lanewise.compile(lanewise.MergeSpec(dtype="bf16", head_dim=64), device)
    outs, lses = randn(device, 2, 1, 2, 5, 64), torch.randn(2, 1, 2, 5, device=device)
    out, lse = torch.empty_like(outs[0]), torch.empty_like(lses[0])
    kernel(out_a=outs[0], out_b=outs[1], lse_a=lses[0], lse_b=lses[1], out=out, lse=lse)
    assert_close(out, (lses.softmax(0)[..., None] * outs).sum(0))
    torch.testing.assert_close(lse, lses.logsumexp(0))


def test_state_update(device):
    spec = lanewise.StateUpdateSpec(dtype="f32", dim=64, dstate=16, dt_softplus=True)
    torch.manual_seed(0)
    state, A = torch.randn(2, 4, 64, 16, device=device), -torch.rand(4, 64, 16, device=device)
    x, dt, out = torch.randn(3, 2, 4, 64, device=device)
    B, C = torch.randn(2, 2, 1, 16, device=device)
    step = F.softplus(dt.double())[..., None]
    expected = state * (step * A).exp() + step * x[..., None] * B[:, :, None]
    lanewise.compile(spec, device)(state=state, x=x, dt=dt, A=A, B=B, C=C, out=out)
    torch.testing.assert_close(state.double(), expected, atol=1e-4, rtol=1e-4)
    exact = (expected * C[:, :, None]).sum(-1)
    torch.testing.assert_close(out.double(), exact, atol=1e-4, rtol=1e-4)


def test_sparse_mla_and_its_plan(device):
    q, kv = randn(device, 1, 3, 64, 128), randn(device, 1, 40, 1, 128)
    metadata, out = torch.full((5, 5), -1, dtype=torch.int32, device=device), torch.empty_like(q)
    plan = lanewise.compile(lanewise.SparseMlaMetadataSpec(ori_mask_mode=0), device)
    sizes = {"num_heads_q": 64, "batch_size": 1, "max_seqlen_q": 3, "max_seqlen_ori_kv": 40}
    plan(metadata=metadata, has_cmp_kv=0, **sizes)
    assert metadata[[0, -1]].tolist() == [[0, 0, 0, 0, 0], [1, 0, 0, 0, 0]]
    spec = lanewise.SparseMlaSpec(dtype="bf16", head_dim=128, ori_mask_mode=0)
    lanewise.compile(spec, device)(q=q, ori_kv=kv, out=out, metadata=metadata)
    latents = kv.double().transpose(1, 2)
    assert_close(out, (q.double() @ latents.mT / 128**0.5).softmax(-1) @ latents)


def test_every_form_of_a_spec(tmp_path):
    plain = json.loads(PLAIN.to_json())
    text = json.dumps(plain, indent=1)
    clean, windows = tmp_path / "clean.json", tmp_path / "wíndows.json"
    clean.write_text(text)
    windows.write_text(text, encoding="utf-8-sig", newline="\r\n")
    forms = plain, plain | {"dtype": torch.bfloat16}, text, "\ufeff\n" + text
    for spec in (PLAIN, *forms, clean, str(clean), windows):
        assert_attends(lanewise.compile(spec, "cpu"))


def test_the_default_device():
    assert lanewise.compile(PLAIN).device.type == ("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"op": "attention", "casual": true}', r"bad\.json: unknown key 'casual'"),
        (b'{"op":\r\n ]', r"bad\.json:2:"),
        (b"", r"bad\.json"),
        ('{"op": "merge"}'.encode("utf-16"), r"bad\.json: a spec must be UTF-8"),
        (b" " * 300_000, r"bad\.json: a spec has at most 256 KiB"),
    ],
    ids=["key", "syntax", "empty", "utf-16", "large"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        lanewise.compile(tmp_path / "bad.json", "cpu")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"spec": "absent.json"}, FileNotFoundError, "absent.json"),
        ({"spec": [1]}, TypeError, "a dict, JSON text or a path"),
        ({"spec": AttentionSpec(dtype="f32", head_dim=7)}, ValueError, "head_dim"),
        ({"spec": AttentionSpec(dtype=torch.cfloat, head_dim=8)}, ValueError, "complex64"),
        ({"spec": AttentionSpec(dtype="f32", head_dim=8, mask_mod=len)}, TypeError, "cannot hold"),
        ({"device": "meta"}, ValueError, "the CPU or a GPU"),
        ({"device": "cuda:99"}, ValueError, "cuda:99"),
        ({"schedule": {"nothing": 1}}, ValueError, "nothing"),
        ({"schedule": {"rows": 1.5}}, TypeError, "'rows' must be an integer"),
        ({"schedule": {"rows": -3}}, ValueError, "rows"),
        ({"schedule": ["rows"]}, TypeError, "schedule must map"),
        ({"bundles": "absent.lwb"}, ValueError, "absent.lwb"),
        ({"bundles_only": True}, ValueError, "bundle"),
    ],
)
def test_a_bad_compile_is_named(change, error, message):
    with pytest.raises(error, match=message):
        lanewise.compile(**{"spec": PLAIN, "device": "cpu"} | change)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"v": None}, ValueError, "'v'"),
        ({"v": torch.zeros(1, 2, 50, 64)}, ValueError, "'v'.*bf16"),
        ({"v": np.zeros((1, 2, 50, 64))}, TypeError, "'v' must be a tensor"),
        ({"v": torch.zeros(1, device="meta")}, ValueError, "'v' is not just the values"),
        ({"v": torch._neg_view(torch.zeros(1))}, ValueError, "'v' is not just the values"),
        ({"v": torch.zeros(1, requires_grad=True)}, NotImplementedError, "'v' requires grad"),
        ({"other": torch.zeros(1)}, ValueError, "unknown tensor 'other'"),
        ({"other": 1}, ValueError, "unknown scalar 'other'"),
        ({"partition_size": "16"}, TypeError, "must be a number"),
    ],
)
def test_a_bad_launch_is_named(change, error, message):
    with pytest.raises(error, match=message):
        lanewise.compile(PLAIN, "cpu")(**tensors("cpu") | change)


def test_a_schedule(device):
    assert_attends(lanewise.compile(PLAIN, device, schedule={"cols": 64}))


def test_a_bundle_by_name_and_by_spec(tmp_path):
    kernels = [{"name": "plain", "spec": json.loads(PLAIN.to_json())}]
    manifest, path = tmp_path / "manifest.json", tmp_path / "kernels.lwb"
    manifest.write_text(json.dumps({"targets": ["cpu"], "kernels": kernels}))
    subprocess.run([PROGRAM, "bundle", manifest, "-o", path], check=True, capture_output=True)
    assert_attends(lanewise.Bundle(path).load("plain", "cpu"))
    bundle = lanewise.Bundle(path)
    for bundles in (path, bundle, [str(path), bundle]):
        assert_attends(lanewise.compile(PLAIN, "cpu", bundles=bundles, bundles_only=True))
    with pytest.raises(ValueError, match="absent"):
        bundle.load("absent", "cpu")
    with pytest.raises(ValueError, match="bundle"):
        lanewise.compile(PLAIN, "cpu", schedule={"cols": 32}, bundles=bundle, bundles_only=True)


def test_a_workspace_of_the_callers(device):
    kernel, given = lanewise.compile(PLAIN, device), tensors(device, 1, 512)
    size = kernel.workspace_size(**given, **SPLIT)
    memory = torch.full((size + 9,), 77, dtype=torch.uint8, device=device)
    kernel.with_workspace(memory[1 : size + 1])(**given, **SPLIT)
    assert_attention(given)
    assert (memory != 77).any() and memory[0] == 77 and (memory[size + 1 :] == 77).all()
    with pytest.raises(ValueError, match="workspace"):
        kernel.with_workspace(memory[:8])(**given, **SPLIT)
    with pytest.raises(ValueError, match="contiguous"):
        kernel.with_workspace(memory[::2])
    with pytest.raises(ValueError, match="the workspace is on meta"):
        kernel.with_workspace(memory.to("meta"))(**given, **SPLIT)


def test_it_runs_between_compiled_graphs():
    kernel, given = lanewise.compile(PLAIN, "cpu"), tensors("cpu")

    def attend(q, k, v):
        out = torch.empty_like(q)
        kernel(q=q, k=k, v=-v, out=out)
        return -out

    given["out"] = torch.compile(attend, backend="aot_eager")(given["q"], given["k"], given["v"])
    assert_attention(given)


def test_the_example_in_the_docs():
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    names = {}
    exec(example, names)
    at = torch.arange(256, device=names["q"].device)
    behind = at[:, None] - at
    assert_attention(names, attn_mask=(behind >= 0) & (behind < 100))


def test_the_current_stream_and_a_graph(cuda):
    kernel, given = lanewise.compile(PLAIN, cuda), tensors(cuda, 1, 512)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel(**given, **SPLIT)
    given["v"].neg_()
    graph.replay()
    assert_attention(given)


def test_tensors_on_another_kind_of_device(cuda):
    with pytest.raises(ValueError, match="'q'"):
        lanewise.compile(PLAIN, cuda)(**tensors("cpu"))
