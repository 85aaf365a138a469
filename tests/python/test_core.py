"""The binding under every op: conversion, workspaces, streams, threads and dispatch."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

from _lanewise import native
from lanewise._core.specs import dtype_name
from lanewise._ops.padding import rows
from lanewise._torch.calls import refuse_gradients
from lanewise._torch.custom_op import define_op

PLAIN = {"op": "attention", "dtype": "bf16", "head_dim": 64}
SPEC = json.dumps(PLAIN)


def inputs(device, q_len=20, kv_len=50):
    torch.manual_seed(0)
    return [torch.randn(1, 2, n, 64, device=device).bfloat16() for n in (q_len, kv_len, kv_len)]


def attend(q, k, v, spec=SPEC, scalars=None, **more):
    out = torch.empty_like(q)
    native.launch(spec, {"q": q, "k": k, "v": v, "out": out, "lse": None, **more}, scalars or {})
    return out


def assert_attention(out, q, k, v, **options):
    q, k, v = (each.detach().double() for each in (q, k, v))
    exact = torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)
    torch.testing.assert_close(out.double(), exact, atol=2**-7, rtol=2**-7)


def test_parameters_inference_tensors_and_views(device):
    q, k, v = inputs(device)
    with torch.inference_mode():
        k = k.clone()
    q, k, v = torch.nn.Parameter(q), k[:, :, 3:], v[:, :, 3:]
    assert_attention(attend(q, k, v), q, k, v)


def test_bool_and_e4m3_tensors(device):
    q, k, v = inputs(device)
    k, v = k.to(torch.float8_e4m3fn), v.to(torch.float8_e4m3fn)
    keep, scale = torch.arange(50, device=device) % 3 == 0, torch.ones(1, device=device)
    aux = {"keep": {"dtype": dtype_name(keep.dtype), "shape": ["?"]}}
    spec = PLAIN | {"kv_dtype": dtype_name(k.dtype), "mask_mod": "keep[kv]", "aux": aux}
    out = attend(q, k, v, json.dumps(spec), keep=keep, k_scale=scale, v_scale=scale)
    assert_attention(out, q, k, v, attn_mask=keep[None])


def test_a_kernel_gets_a_workspace_once_it_needs_one(device):
    q, k, v = inputs(device, 1, 512)
    for scalars in ({}, {"partition_size": 128}, {}):
        assert_attention(attend(q, k, v, SPEC, scalars), q, k, v)


def test_a_pytorch_without_the_exchange_table_is_refused():
    with pytest.raises(ImportError, match=r"torch>=2\.10"):
        native.bind(torch.Tensor, torch.nn.Parameter, None, None)


def test_any_mapping_serves():
    q, k, v = inputs("cpu")
    out = torch.empty_like(q)
    native.launch(SPEC, MappingProxyType({"q": q, "k": k, "v": v, "out": out}))
    assert_attention(out, q, k, v)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"spec": '{"op": "nothing"}'}, ValueError, "nothing"),
        ({"spec": SPEC + "\0x"}, ValueError, "null character"),
        ({"v": None}, ValueError, "'v'"),
        ({"v": [1.0]}, TypeError, "'v' must be a tensor"),
        ({"v": torch.zeros(1, 2, 50, 64)}, ValueError, "'v'.*bf16"),
        ({"other": torch.zeros(1)}, ValueError, "unknown tensor 'other'"),
        ({"scalars": {"partition_size": 24}}, ValueError, "multiple of 16"),
        ({"scalars": {"partition_size": 16.0}}, ValueError, "is an integer"),
        ({"scalars": {"partition_size": 2**64}}, ValueError, "64 bits"),
        ({"scalars": {"partition_size": "16"}}, TypeError, "must be a number"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        attend(**(dict(zip("qkv", inputs("cpu"), strict=True)) | change))


def test_rows_copies_only_what_does_not_suit(device):
    whole = torch.randn(4, 6, 72, device=device).bfloat16()
    for view in (whole, whole[1:, ::2, 8:], whole.transpose(0, 1), whole[:1].expand(3, 6, 72)):
        assert rows(view) is view
    copy = rows(whole[..., ::2])
    assert copy.is_contiguous() and torch.equal(copy, whole[..., ::2])
    for view in (whole[..., 1:65], whole.flatten()[:130].view(2, 65)[:, :64]):
        assert (rows(view) is view) == (device == "cpu")


def test_a_dtype_that_specs_lack():
    with pytest.raises(ValueError, match="float64"):
        dtype_name(torch.float64)


def test_gradients_are_refused():
    leaf = torch.ones(1, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no_grad"):
        refuse_gradients(None, leaf)
    with torch.no_grad():
        refuse_gradients(leaf)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        refuse_gradients(forward_ad.make_dual(torch.ones(1), torch.ones(1)))


def test_threads_race_to_a_first_call(device):
    q, k, v = inputs(device)
    with ThreadPoolExecutor(4) as pool:
        for out in pool.map(lambda _: attend(q, k, v, SPEC + "\n"), range(16)):
            assert_attention(out, q, k, v)


def test_python_runs_during_a_cpu_launch():
    q, k, v = inputs("cpu", 4096, 4096)
    out = torch.full_like(q, torch.nan)
    tensors = {"q": q, "k": k, "v": v, "out": out}
    thread = threading.Thread(target=native.launch, args=(SPEC, tensors))
    # One `tobytes` keeps the interpreter's lock, so it sees a launch half done only if that has
    # let go of the lock.
    marks = out.view(torch.int16).numpy()[0, :, ::64, 0]
    before, seen = marks.tobytes(), set()
    thread.start()
    while thread.is_alive():
        seen.add(marks.tobytes())
        time.sleep(0.001)
    assert seen - {before, marks.tobytes()}


def test_the_current_stream_is_used(cuda):
    q, k, v = inputs(cuda)
    attend(q, k, v)
    late, stream = torch.zeros_like(v), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        late.copy_(v)
        out = attend(q, k, late)
    stream.synchronize()
    assert_attention(out, q, k, v)


def test_a_first_call_can_be_captured(cuda):
    q, k, v = inputs(cuda, 1, 512)
    spec = json.dumps(PLAIN | {"mask_mod": "kv != 317"})  # Code that no other test has loaded.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = attend(q, k, v, spec, {"partition_size": 128})
    v.neg_()
    graph.replay()
    assert_attention(out, q, k, v, attn_mask=torch.arange(512, device=cuda)[None] != 317)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two GPUs")
def test_a_gpu_that_is_not_the_current_one():
    q, k, v = inputs("cuda:1", 1, 512)
    assert_attention(attend(q, k, v, scalars={"partition_size": 128}), q, k, v)
    assert torch.cuda.current_device() == 0


@define_op("test_attend", ["lse"], fake=lambda q, kv, lse=None: torch.empty_like(q))
def attend_op(
    q: torch.Tensor, kv: list[torch.Tensor], lse: torch.Tensor | None = None
) -> torch.Tensor:
    return attend(q, *kv, lse=lse)


def test_an_op_passes_opcheck_and_compiles(device):
    q, k, v = inputs(device)
    lse, expected = torch.zeros(2, 1, 2, 20, device=device).unbind()
    torch.library.opcheck(torch.ops.lanewise.test_attend.default, (q, [k, v], lse.clone()))
    compiled = torch.compile(lambda *a: attend_op(*a), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(q, [k, v], lse), attend_op(q, [k, v], lse=expected))
    assert torch.equal(lse, expected) and lse.all()


def test_an_op_takes_the_dispatcher_when_it_must():
    q, k, v = inputs("cpu")
    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args, **kwargs or {})

    class Subclass(torch.Tensor):
        pass

    with Recorder():
        attend_op(q, [k, v])
    assert seen == [torch.ops.lanewise.test_attend.default]
    assert type(attend_op(q, kv=[k, v.as_subclass(Subclass)])) is Subclass
    assert attend_op(q.to("meta"), [k.to("meta"), v.to("meta")]).is_meta
    assert_attention(attend_op(q, [k, torch._neg_view(v)]), q, k, -v)
    with pytest.raises(NotImplementedError, match="backward"):
        torch.ops.lanewise.test_attend(q.requires_grad_(), [k, v])


def test_autograd_notices_a_write():
    q, k, v = inputs("cpu")
    lse = torch.zeros(1, 2, 20)
    loss = (torch.ones(1, requires_grad=True) * lse).sum()
    attend_op(q, [k, v], lse)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
