"""A process that lives long, runs out of memory, is bound by OpenMP, or exits in mid-call."""

import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from scripts import run_script

import lanewise
from _lanewise import native

PLAIN = {"op": "attention", "dtype": "bf16", "head_dim": 64}
KEPT_SPECS, SPARE_MODULES = 512, 256
GLIBC = tuple(map(int, os.confstr("CS_GNU_LIBC_VERSION").split()[1].split(".")[:2]))
_serials = itertools.count(1)


def queries(device, length=16):
    torch.manual_seed(0)
    return torch.randn(1, 2, length, 64, device=device).bfloat16()


def attend(q, spec):
    out = torch.empty_like(q)
    native.launch(spec, {"q": q, "k": q, "v": q, "out": out})
    return out


def new_code():
    return json.dumps(PLAIN | {"mask_mod": f"kv != {100_000 + next(_serials)}"})


def push_out_every_spec(q):
    """Each text is another spec to Python, though none compiles."""
    for _ in range(KEPT_SPECS):
        attend(q, json.dumps(PLAIN) + " " * next(_serials))


def code_mappings():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return sum(fields[1] == "r-xp" and len(fields) == 5 for fields in map(str.split, lines))


def test_new_specs_do_not_use_up_the_mappings():
    q = queries("cpu")
    push_out_every_spec(q)
    before = code_mappings()
    push_out_every_spec(q)
    assert before >= KEPT_SPECS and code_mappings() <= before


def test_a_replay_outlives_its_spec(device):
    q, spec = queries(device), json.dumps(PLAIN)
    expected = attend(q, spec)
    places, makers = dict.fromkeys("qkv", 0), {"out": lambda: torch.empty_like(q)}
    prepared = native.prepare(spec, places, {}, makers, (q,))
    push_out_every_spec(q)
    assert torch.equal(native.replay(prepared, (q,))[0], expected)
    assert torch.equal(attend(q, spec), expected)


def test_a_running_kernel_outlives_its_spec():
    q, spec, places = queries("cpu", 4096), json.dumps(PLAIN), dict.fromkeys("qkv", 0)
    expected, makers = attend(q, spec), {"out": lambda: torch.empty_like(q)}
    with ThreadPoolExecutor(1) as pool:
        outs = [pool.submit(attend, q, spec)]
        for _ in range(2 * KEPT_SPECS):  # Launches on the CPU take turns, so these only compile.
            native.prepare(spec + " " * next(_serials), places, {}, makers, (q,))
            if outs[-1].done():
                outs.append(pool.submit(attend, q, spec))
    assert all(torch.equal(out.result(), expected) for out in outs)


def test_a_compiled_kernel_outlives_every_spec():
    q = queries("cpu")
    kernel, out = lanewise.compile(PLAIN, "cpu"), torch.empty_like(q)
    push_out_every_spec(q)
    kernel(q=q, k=q, v=q, out=out)
    assert torch.equal(out, attend(q, json.dumps(PLAIN)))


def test_gpu_code_stays_for_graphs_and_queued_launches(cuda):
    q = queries(cuda, 256)
    expected = attend(q, json.dumps(PLAIN))
    # Each has at least two modules of its own, so together they outnumber those that are spared.
    specs = [new_code() for _ in range(SPARE_MODULES // 2 + 24)]
    captured, queued, *late = specs[:8]

    def run_at_once(many):
        with ThreadPoolExecutor() as pool:
            for out in pool.map(lambda spec: attend(q, spec), many):
                torch.testing.assert_close(out, expected, atol=2**-7, rtol=2**-7)

    graphs, outs = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()], []
    with torch.cuda.graph(graphs[0]):
        outs.append(attend(q, captured))
    attend(q, queued)
    run_at_once(specs[8:])
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10_000_000_000)
        outs.append(attend(q, queued))
    push_out_every_spec(q)
    attend(q, late.pop())
    with torch.cuda.graph(graphs[1]):  # Code is unloaded during this capture.
        outs.append(attend(q, late.pop()))
    run_at_once(late)
    for graph in graphs:
        graph.replay()
    torch.cuda.synchronize()
    for out in [*outs, attend(q, specs[8])]:
        torch.testing.assert_close(out, expected, atol=2**-7, rtol=2**-7)


EXIT_IN_MID_CALL = """
import itertools, json, os, sys, threading, time, torch
from _lanewise import native
from lanewise._torch.calls import unwatched
from lanewise._torch.custom_op import define_op

device, phase = sys.argv[1:]
q = torch.randn(1, 2, 256, 64, device=device).bfloat16()
tensors = {"q": q, "k": q, "v": q, "out": q.clone()}
spec = {"op": "attention", "dtype": "bf16", "head_dim": 64}
native.launch(json.dumps(spec), tensors)
op = define_op("work", fake=lambda q: None)

@op
def work(q: torch.Tensor) -> None:
    while True:
        new = {"score_mod": f"score + kv % {time.time_ns() % 10**9}"} if phase == "compile" else {}
        native.launch(json.dumps(spec | new), tensors)

def check_arguments(q):
    while True:
        unwatched((q,))  # PyTorch lets go of the interpreter's lock in here.

# The second goes through PyTorch's dispatcher, whose frames then lie under ours.
for target in (work, torch.ops.lanewise.work, work, check_arguments):
    threading.Thread(target=target, args=(q,), daemon=True).start()
time.sleep(0.5)

# Gives those threads time both while Python shuts down, and after the statics' destructors.
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

sys.slow = Slow()
"""
LINGER = """
import ctypes
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(1_000_000), None)
"""


@pytest.mark.parametrize("phase", ["compile", "launch"])
def test_an_exit_while_daemon_threads_work(phase, device, tmp_path):
    variables = {"LANEWISE_CACHE_DIR": tmp_path / "cache", "TMPDIR": tmp_path}
    assert run_script(tmp_path, LINGER + EXIT_IN_MID_CALL, device, phase, **variables) == ""


# Threads take their stacks and arenas from the first compile's, so it is the heap that runs out.
OUT_OF_MEMORY = """
import ctypes, json, resource, sys, time
from _lanewise import native

library = ctypes.CDLL(native.__file__)
library.lw_last_error.restype = ctypes.c_char_p

def compile_new(terms):
    mod = " + ".join(f"tanh(score + kv % {time.time_ns() % 10**9})" for _ in range(terms))
    spec = json.dumps({"op": "attention", "dtype": "f32", "head_dim": 64, "score_mod": mod})
    kernel, cpu = ctypes.c_void_p(), ctypes.c_uint64(1)
    failed = library.lw_compile(spec.encode(), cpu, None, ctypes.byref(kernel))
    return library.lw_last_error().decode() if failed else "compiled"

def status(field):
    return int(next(line for line in open("/proc/self/status") if field in line).split()[1])

compile_new(1)
before = resource.getrlimit(resource.RLIMIT_DATA)
resource.setrlimit(resource.RLIMIT_DATA, ((status("VmData") + int(sys.argv[1])) << 10, before[1]))
result = compile_new(12)
resource.setrlimit(resource.RLIMIT_DATA, before)
print(result)
print(compile_new(1))
while status("Threads") > 1:
    time.sleep(0.01)
"""


@pytest.mark.skipif(GLIBC < (2, 34), reason="this glibc cannot be told to keep threads' stacks")
@pytest.mark.parametrize("kilobytes", [0, 500, 1500])
def test_running_out_of_memory_in_a_compile(kilobytes, tmp_path):
    variables = {
        "LANEWISE_CACHE_DIR": tmp_path / "cache",
        "GLIBC_TUNABLES": "glibc.pthread.stack_cache_size=0x7fffffff",
    }
    first, second = run_script(tmp_path, OUT_OF_MEMORY, kilobytes, **variables).splitlines()
    assert first == "out of memory while compiling"
    assert second == "compiled"


BOUND_BY_OPENMP = """
import os, sys, torch, lanewise

if sys.argv[1:]:
    os.sched_setaffinity(0, {int(sys.argv[1])})
q = torch.ones(1, 64, 64, 16)
before = set(os.listdir("/proc/self/task"))
lanewise.scaled_dot_product_attention(q, q, q)
lanewise.scaled_dot_product_attention(q, q, q)
workers = set(os.listdir("/proc/self/task")) - before
print(len(os.sched_getaffinity(0)), [sorted(os.sched_getaffinity(int(each))) for each in workers])
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one processor")
def test_openmp_binds_only_its_own_threads(tmp_path, monkeypatch):
    monkeypatch.delenv("LANEWISE_NUM_THREADS", raising=False)
    first, second = sorted(os.sched_getaffinity(0))[:2]
    variables = {"OMP_PROC_BIND": "true", "OMP_NUM_THREADS": 1}
    both = f"{{{first}}},{{{second}}}"
    printed = run_script(tmp_path, BOUND_BY_OPENMP, OMP_PLACES=both, **variables)
    assert printed == f"1 {[[first, second]]}\n"
    # A program's own choice stands.
    printed = run_script(tmp_path, BOUND_BY_OPENMP, second, OMP_PLACES=f"{{{first}}}", **variables)
    assert printed == "1 []\n"
