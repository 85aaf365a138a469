"""Attention and state-space kernels for PyTorch, compiled on first use."""

from _lanewise import native as _native
from lanewise._core.kernel import Bundle, Kernel, compile
from lanewise._core.specs import (
    AppendSpec,
    AttentionBackwardSpec,
    AttentionSpec,
    Aux,
    CacheWriteSpec,
    CausalConvBackwardSpec,
    CausalConvSpec,
    MergeSpec,
    ScanBackwardSpec,
    ScanSpec,
    SparseMlaMetadataSpec,
    SparseMlaSpec,
    StateUpdateSpec,
)
from lanewise._ops.explain import explain
from lanewise._ops.flash.cache import flash_attn_with_kvcache
from lanewise._ops.flash.dense import flash_attn_func, flash_attn_varlen_func
from lanewise._ops.flash.fp8 import quantize_fp8
from lanewise._ops.flash.packed import (
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
)
from lanewise._ops.flash_mla import flash_mla_sparse_fwd, flash_mla_with_kvcache, get_mla_metadata
from lanewise._ops.flex.call import flex_attention
from lanewise._ops.mla import sparse_flash_mla, sparse_flash_mla_metadata
from lanewise._ops.scan.call import scan
from lanewise._ops.scan.conv import causal_conv1d_fn, causal_conv1d_update
from lanewise._ops.scan.fla import (
    chunk_gated_delta_rule,
    chunk_gla,
    chunk_kda,
    chunk_simple_gla,
    fused_recurrent_gated_delta_rule,
    fused_recurrent_gla,
    fused_recurrent_kda,
    fused_recurrent_simple_gla,
)
from lanewise._ops.scan.mamba import mamba_chunk_scan_combined, mamba_split_conv1d_scan_combined
from lanewise._ops.sdpa import scaled_dot_product_attention
from lanewise._ops.serving import get_scheduler_metadata, merge_attn_states, reshape_and_cache_flash
from lanewise._ops.state import selective_state_update
from lanewise.integrations.context_parallel.attention import ContextParallel
from lanewise.integrations.flash.activation import activate
from lanewise.integrations.transformers import register_transformers
from lanewise.integrations.transformers.hybrid import kernelize

__version__ = _native.version()

__all__ = [
    "AppendSpec",
    "AttentionBackwardSpec",
    "AttentionSpec",
    "Aux",
    "Bundle",
    "CacheWriteSpec",
    "CausalConvBackwardSpec",
    "CausalConvSpec",
    "ContextParallel",
    "Kernel",
    "MergeSpec",
    "ScanBackwardSpec",
    "ScanSpec",
    "SparseMlaMetadataSpec",
    "SparseMlaSpec",
    "StateUpdateSpec",
    "activate",
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "chunk_gated_delta_rule",
    "chunk_gla",
    "chunk_kda",
    "chunk_simple_gla",
    "compile",
    "explain",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "flash_mla_sparse_fwd",
    "flash_mla_with_kvcache",
    "flex_attention",
    "fused_recurrent_gated_delta_rule",
    "fused_recurrent_gla",
    "fused_recurrent_kda",
    "fused_recurrent_simple_gla",
    "get_mla_metadata",
    "get_scheduler_metadata",
    "kernelize",
    "mamba_chunk_scan_combined",
    "mamba_split_conv1d_scan_combined",
    "merge_attn_states",
    "quantize_fp8",
    "register_transformers",
    "reshape_and_cache_flash",
    "scaled_dot_product_attention",
    "scan",
    "selective_state_update",
    "sparse_flash_mla",
    "sparse_flash_mla_metadata",
]
