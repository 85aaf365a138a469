"""Each drop-in function as a custom op, against its own eager results."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from op_checks import ints, randn
from torch.utils._python_dispatch import TorchDispatchMode

import lanewise
from _lanewise import native

# A case gives a function and its float tensors, of which the function may write some.
# `size` changes the batch size, the head count and the lengths.


def sdpa(device, size):
    def call(q, k, v, mask):
        return lanewise.scaled_dot_product_attention(q.transpose(1, 2), k, v, mask)

    q, k, v = randn(device, size, 3 * size, size, 32), *randn(device, 2, size, size, 4 * size, 32)
    return call, [q, k, v, randn(device, 3 * size, 4 * size)]


def flash(device, size):
    def call(q, k, v):
        return lanewise.flash_attn_func(q, k, v, causal=True, return_attn_probs=True)

    return call, [randn(device, size, 3 * size, size, 32) for _ in "qkv"]


def varlen(device, size):
    starts = ints(device, range(0, size * size + 1, size))

    def call(q, k, v):
        return lanewise.flash_attn_varlen_func(q, k, v, starts, starts, q.shape[1], k.shape[1])

    return call, [randn(device, size * size, size, 32) for _ in "qkv"]


def read_cache(device, size):
    def call(q, k, v):
        return lanewise.flash_attn_with_kvcache(q, k, v, cache_seqlens=5, causal=True)

    caches = [randn(device, size, 4 * size, size, 32) for _ in "kv"]
    return call, [randn(device, size, 1, size, 32), *caches]


def append(device, size):
    place = {"cache_seqlens": ints(device, range(size))}
    place["cache_batch_idx"] = ints(device, range(size, 0, -1))

    def call(*tensors):
        return lanewise.flash_attn_with_kvcache(*tensors, **place, return_softmax_lse=True)

    q, k, v = (randn(device, size, 1, size, 32) for _ in "qkv")
    caches = [randn(device, size + 1, 4 * size, size, 32) for _ in "kv"]
    return call, [q, *caches, k, v, randn(device, 16, 8), randn(device, 16, 8)]


def state(device, size):
    def call(*tensors):
        return lanewise.selective_state_update(*tensors, dt_softplus=True)

    rows = [(size, size, 16, 32), (size, size, 16), (size, size, 16), (size, 16, 32)]
    return call, [randn(device, *s) for s in (*rows, (size, 1, 32), (size, 1, 32), (size, 16))]


def mla(device, size):
    lengths = ints(device, [70 * size] * size)

    def call(q, kv):
        sizes = {"batch_size": q.shape[0], "max_seqlen_q": q.shape[1], "has_cmp_kv": False}
        plan = lanewise.sparse_flash_mla_metadata(
            q.shape[2], 1, 512, seqused_ori_kv=lengths, **sizes
        )
        return lanewise.sparse_flash_mla(q, ori_kv=kv, seqused_ori_kv=lengths, metadata=plan)

    return call, [randn(device, size, size, size, 512), randn(device, size, 80 * size, 1, 512)]


CASES = [sdpa, flash, varlen, read_cache, append, state, mla]
every_case = pytest.mark.parametrize("case", CASES)


def run(call, tensors):
    """The results, and the tensors as the call leaves them."""
    copies = [t.clone() for t in tensors]
    return call(*copies), copies


def assert_same(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "lanewise":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


@every_case
def test_opcheck(device, case):
    call, tensors = case(device, 2)
    with Recorder() as recorder:
        call(*tensors)
    assert len(recorder.calls) == (2 if case is mla else 1)
    for op, args in recorder.calls:
        torch.library.opcheck(op, args)


def check_compiled(device, case, backend):
    torch.compiler.reset()
    for size in (2, 3):  # The second makes the sizes symbolic.
        call, tensors = case(device, size)
        compiled = torch.compile(call, fullgraph=True, backend=backend)
        assert_same(run(compiled, tensors), run(call, tensors))


@every_case
def test_compiles_whole(device, case):
    check_compiled(device, case, "aot_eager")


def test_inductor(cuda):
    for case in (sdpa, append, state):
        check_compiled(cuda, case, "inductor")


def test_a_plan_from_no_tensors_compiles():
    def plan():
        return lanewise.sparse_flash_mla_metadata(8, 1, 512, batch_size=2, max_seqlen_q=3)

    assert_same(torch.compile(plan, fullgraph=True, backend="aot_eager")(), plan())


@every_case
def test_new_sizes_compile_nothing(device, case, monkeypatch):
    specs = []
    monkeypatch.setattr(native, "launch", lambda spec, *_: specs[-1].append(spec))
    for size in (2, 3, 4):
        specs.append([])
        run(*case(device, size))
    assert specs[0] == specs[1] == specs[2] != []


@every_case
def test_threads(device, case):
    jobs = [case(device, size) for size in (2, 3, 4, 5)] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: run(*job), jobs))
    assert_same(results, [run(*job) for job in jobs])


@pytest.mark.parametrize("case", [read_cache, append, state, mla])
def test_gradients_are_refused(device, case):
    call, tensors = case(device, 2)
    for tensor in tensors:
        tensor.requires_grad_()
        with pytest.raises(NotImplementedError, match="gradients"):
            call(*tensors)
        with torch.no_grad():
            call(*tensors)
        tensor.requires_grad_(False)


@every_case
def test_cuda_graph(cuda, case):
    call, tensors = case(cuda, 3)
    run(call, tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = call(*tensors)
    for _ in range(2):
        for tensor in tensors:
            tensor.normal_()
        wanted = run(call, tensors)
        graph.replay()
        assert_same((results, tensors), wanted)


@every_case
def test_side_stream(cuda, case):
    call, tensors = case(cuda, 3)
    wanted = run(call, tensors)
    late = [torch.zeros_like(t) for t in tensors]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A launch on another stream would not wait for the inputs.
        torch.cuda._sleep(50_000_000)
        for copy, tensor in zip(late, tensors, strict=True):
            copy.copy_(tensor)
        results = call(*late)
    torch.cuda.synchronize()
    assert_same((results, late), wanted)
