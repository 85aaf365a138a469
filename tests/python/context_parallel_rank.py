"""One rank of test_context_parallel.py. It saves what each case gives in a file of its own."""

import datetime
import os
from pathlib import Path

import torch
import torch.distributed as dist

import lanewise
from _lanewise import native

LENGTH, BATCH, HEADS = 256, 2, 4


def inputs(device):
    """q, k, v, a learnt table, and the gradients of the output and of the LSE."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(BATCH, heads, LENGTH, 64) for heads in (HEADS, 2, 2, HEADS)]
    shapes += [(HEADS, 2 * LENGTH), (BATCH, HEADS, LENGTH)]
    q, k, v, d_out, table, d_lse = (torch.randn(s, generator=generator).to(device) for s in shapes)
    dtype = torch.float32 if device == "cpu" else torch.float16
    return q.to(dtype), k.to(dtype), v.to(dtype), table, d_out.to(dtype), d_lse


def cases(table):
    """Each is a mask mod and a score mod."""
    at = torch.arange(LENGTH, device=table.device)
    cuts = at.new_tensor([[150, 170, 230], [20, 140, 200]])
    doc = (at[:, None] >= cuts[:, None]).sum(2)
    reach, slope = at.new_tensor([3, 9, 20, 5]), 0.03
    return {
        "full": (None, None),
        "causal": (lambda b, h, q, kv: kv <= q, None),
        "documents": (
            lambda b, h, q, kv: (kv <= q) & (doc[b, q] == doc[b, kv]),
            lambda s, b, h, q, kv: s + table[h, kv - q + LENGTH] + slope * (kv - q),
        ),
        "windows": (lambda b, h, q, kv: (kv <= q) & (q - kv <= reach[h]), None),
        # All the work is in one block, so the other ranks have no key at all.
        "corner": (lambda b, h, q, kv: (q < 5) & (kv >= LENGTH - 7), None),
    }


def run_case(name, device):
    q, k, v, table, d_out, d_lse = inputs(device)
    mask_mod, score_mod = cases(table.requires_grad_())[name]
    sizes = {"batch": BATCH, "heads": HEADS, "blocks_per_rank": 8}
    parallel = lanewise.ContextParallel(LENGTH, mask_mod, device=device, **sizes)
    leaves = [parallel.shard(each, 2).requires_grad_() for each in (q, k, v)]
    launch, keys, saved = native.launch, [], []
    native.launch = lambda *given: (keys.append(given[1]["k"].shape[2]), launch(*given))
    try:
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            found = parallel.attention(*leaves, score_mod, enable_gqa=True, return_lse=True)
        torch.autograd.backward(found, [parallel.shard(each, 2) for each in (d_out, d_lse)])
    finally:
        native.launch = launch
    results = [parallel.unshard(each, 2) for each in (*found, *(leaf.grad for leaf in leaves))]
    if score_mod:
        dist.all_reduce(table.grad)
        results.append(table.grad)
    return {
        "results": results,
        "positions": parallel.positions,
        "work": parallel.work,
        "keys_seen": parallel.keys_seen,
        "keys launched": keys,
        "longest saved": max(each.shape[2] for each in saved if each.ndim == 4),
    }


def join(rank, ranks, folder, backend):
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    store, timeout = dist.FileStore(f"{folder}/store", ranks), datetime.timedelta(seconds=120)
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks, timeout=timeout)


def main(rank, ranks, folder):
    torch.set_num_threads(1)
    join(rank, ranks, folder, "gloo")
    found = {name: run_case(name, "cpu") for name in cases(torch.empty(0))}
    torch.save(found, Path(folder, f"{rank}.pt"))
    dist.destroy_process_group()
