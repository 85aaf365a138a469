"""Attention and state-space kernels for PyTorch, compiled on first use."""

from lanewise import _core
from lanewise._explain import explain
from lanewise._flash import flash_attn_func, flash_attn_varlen_func
from lanewise._flash_cache import flash_attn_with_kvcache
from lanewise._flash_packed import (
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
)
from lanewise._flex import flex_attention
from lanewise._mla import sparse_flash_mla, sparse_flash_mla_metadata
from lanewise._sdpa import scaled_dot_product_attention
from lanewise._state import selective_state_update
from lanewise._transformers import register_transformers

__version__ = _core.VERSION

__all__ = [
    "explain",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "flex_attention",
    "register_transformers",
    "scaled_dot_product_attention",
    "selective_state_update",
    "sparse_flash_mla",
    "sparse_flash_mla_metadata",
]
