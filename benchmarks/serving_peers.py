"""The peers of packed and paged attention. PyTorch's take no pages, so they read packed copies."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn.attention import SDPBackend

from .attention import Mods, sdpa_peer
from .batch import Batch, int32, starts
from .mods import CAUSAL
from .optional import import_gpu_peer, vllm_flash_attention
from .workload import Peer, Tensors

FLASHINFER_WORKSPACE_BYTES = 512 << 20


def dense_decode_peer(backend: SDPBackend, batch: Batch) -> Peer:
    if not batch.is_dense_decode:  # Trying cuDNN's would spoil later graphs too.
        raise NotImplementedError("its call for uneven lengths cannot be captured in a graph")
    sdpa = sdpa_peer(backend, {"enable_gqa": True})

    def heads_first(packed: torch.Tensor) -> torch.Tensor:
        return packed.unflatten(0, (len(batch.q_lens), -1)).transpose(1, 2)

    def run(t: Tensors) -> torch.Tensor:
        q, k, v = (heads_first(t[name]) for name in ("q", "packed_k", "packed_v"))
        return sdpa({"q": q, "k": k, "v": v}).squeeze(2)

    return run


def varlen_peer(batch: Batch) -> Peer:
    return lambda t: torch.ops.aten._flash_attention_forward(
        t["q"],
        t["packed_k"],
        t["packed_v"],
        cum_seq_q=t["cu_seqlens_q"],
        cum_seq_k=t["cu_seqlens_kv"],
        max_q=max(batch.q_lens),
        max_k=max(batch.kv_lens),
        dropout_p=0.0,
        is_causal=not batch.is_decode,
        return_debug_mask=False,
    )[0]


def paged_flash_peer(batch: Batch, q: torch.Tensor, version: int = 3) -> Peer:
    call, longest = vllm_flash_attention(q, version), (max(batch.q_lens), max(batch.kv_lens))

    def run(t: Tensors) -> torch.Tensor:
        tensors = t["q"], t["k"], t["v"], longest[0], t["cu_seqlens_q"], longest[1]
        return call(*tensors, seqused_k=t["kv_lens"], block_table=t["block_table"], causal=True)

    return run


def flashinfer_pages(batch: Batch, table: torch.Tensor) -> list[torch.Tensor]:
    """Where each sequence's pages start, all the pages, and the keys in each last page."""
    pages = torch.cat([row[:count] for row, count in zip(table, batch.page_counts, strict=True)])
    last = [(length - 1) % batch.page_size + 1 for length in batch.kv_lens]
    return [int32(starts(batch.page_counts)), pages, int32(last)]


def flashinfer_peer(backend: str, batch: Batch, t: Tensors) -> Peer:
    """Its planning, which runs on the host, is not timed."""
    flashinfer = import_gpu_peer("flashinfer", t["q"])
    workspace = t["q"].new_zeros(FLASHINFER_WORKSPACE_BYTES, dtype=torch.uint8)
    sizes = batch.q_heads, batch.kv_heads, batch.head_dim
    types = {"q_data_type": t["q"].dtype, "kv_data_type": t["k"].dtype}
    queries = int32(starts(batch.q_lens))
    if not batch.page_size:
        ragged = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(workspace, backend=backend)
        ragged.plan(queries, int32(starts(batch.kv_lens)), *sizes, causal=True, **types)
        return lambda t: ragged.run(t["q"], t["k"], t["v"])
    pages = flashinfer_pages(batch, t["block_table"])
    if batch.is_decode:
        paged = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
            workspace, use_tensor_cores=True, backend=backend
        )
        paged.plan(*pages, *sizes, batch.page_size, **types)
    else:
        paged = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, backend=backend)
        paged.plan(queries, *pages, *sizes, batch.page_size, causal=True, **types)
    return lambda t: paged.run(t["q"], (t["k"], t["v"]))


def serving_peers(batch: Batch, mods: Mods, t: Tensors) -> dict[str, Callable[[], Peer]]:
    """A row with mods has none: it is measured against the same batch without them."""
    if mods is not CAUSAL:
        return {}
    dense = partial(dense_decode_peer, SDPBackend.FLASH_ATTENTION, batch)
    return {
        "fa2": partial(paged_flash_peer, batch, t["q"], 2),
        "fa3": partial(paged_flash_peer, batch, t["q"]),
        "flashinfer2": partial(flashinfer_peer, "fa2", batch, t),
        "flashinfer3": partial(flashinfer_peer, "fa3", batch, t),
        "flash": dense if batch.is_dense_decode else partial(varlen_peer, batch),
        "cudnn": partial(dense_decode_peer, SDPBackend.CUDNN_ATTENTION, batch),
    }
