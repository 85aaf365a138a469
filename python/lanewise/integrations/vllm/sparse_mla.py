"""The back end of MLA models whose indexer lists each query's keys, as DeepSeek V3.2's does."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm.model_executor.layers.attention.sparse_mla_attention import SparseMLACommonImpl
from vllm.v1.attention.backend import (
    AttentionCGSupport,
    AttentionMetadataBuilder,
    CommonAttentionMetadata,
)

from lanewise._core.launch import Names, Scalars
from lanewise._core.specs import SparseMlaSpec, dtype_name
from lanewise._ops.settings import declared, split_scale
from lanewise.integrations.vllm.mla import LanewiseMlaBackend, adopt_layer, write_latents

_FP8, _FP8_TOKEN_BYTES = "fp8_ds_mla", 656
_NAMES = Names(ori_kv="the KV cache", ori_sparse_indices="the indexer's lists")


@dataclass
class LanewiseSparseMetadata:
    """Every request counts as a decode, so that vLLM sends all the tokens to `forward_mqa`."""

    num_actual_tokens: int
    num_decode_tokens: int
    num_decodes: int
    query_start_loc: Tensor
    seq_lens: Tensor
    block_table: Tensor
    slot_mapping: Tensor
    num_prefills: int = 0


class LanewiseSparseBuilder(AttentionMetadataBuilder):  # type: ignore[misc]
    def __init__(
        self, spec: Any, layer_names: list[str], config: Any, device: torch.device
    ) -> None:
        super().__init__(spec, layer_names, config, device)
        for name in layer_names:
            layer = config.compilation_config.static_forward_context[name]
            layer.impl.warm_up(config.model_config.dtype, device)

    @classmethod
    def get_cudagraph_support(cls, vllm_config: Any, kv_cache_spec: Any) -> AttentionCGSupport:
        return AttentionCGSupport.ALWAYS

    def build(
        self,
        common_prefix_len: int,
        common_attn_metadata: CommonAttentionMetadata,
        fast_build: bool = False,
    ) -> LanewiseSparseMetadata:
        step = common_attn_metadata
        return LanewiseSparseMetadata(
            *(step.num_actual_tokens, step.num_actual_tokens, step.num_reqs),
            *(step.query_start_loc, step.seq_lens, step.block_table_tensor, step.slot_mapping),
        )


class LanewiseSparseImpl(SparseMLACommonImpl):  # type: ignore[misc]
    supports_dcp = supports_pcp = False

    def __init__(self, **layer: Any) -> None:
        super().__init__(**layer)
        adopt_layer(self.num_heads)
        self.fp8 = self.kv_cache_dtype == _FP8
        self.scalars: Scalars = {}
        self.spec = ""

    def warm_up(self, dtype: torch.dtype, device: torch.device) -> None:
        """Compiles the kernels, which serve every later step, by a step of no tokens."""
        self.spec = SparseMlaSpec(
            dtype=dtype_name(dtype, "the model"),
            head_dim=self.head_size,
            v_head_dim=self.kv_lora_rank,
            softmax_scale=split_scale(self.scale, self.head_size, self.scalars),
            layout_q="TND",
            layout_kv="PA_BBND",
            ori_mask_mode=3,
            kv_format="deepseek_v32" if self.fp8 else None,
            scalars=declared(*self.scalars),
        ).to_json()
        q = torch.empty(0, self.num_heads, self.head_size, dtype=dtype, device=device)
        cache = q.new_empty(1, 1, self.head_size)
        starts = torch.zeros(1, dtype=torch.int32, device=device)
        none = starts[:0]
        if self.fp8:
            cache = cache.new_empty(1, 1, _FP8_TOKEN_BYTES, dtype=torch.uint8)
        else:
            write_latents(q[:, 0, : self.kv_lora_rank], q[:, :1, self.kv_lora_rank :], cache, none)
        step = LanewiseSparseMetadata(0, 0, 0, starts, none, none[:, None], none)
        self.forward_mqa(q, cache, step, None)

    def do_kv_cache_update(
        self, kv_c_normed: Tensor, k_pe: Tensor, kv_cache: Tensor, slot_mapping: Tensor, *rest: Any
    ) -> None:
        if self.fp8:
            super().do_kv_cache_update(kv_c_normed, k_pe, kv_cache, slot_mapping, *rest)
        else:
            write_latents(kv_c_normed, k_pe, kv_cache, slot_mapping)

    def forward_mqa(
        self, q: Any, kv_c_and_k_pe_cache: Tensor, attn_metadata: LanewiseSparseMetadata, layer: Any
    ) -> tuple[Tensor, None]:
        rows, step = torch.cat(q, -1) if isinstance(q, tuple) else q, attn_metadata
        cache = kv_c_and_k_pe_cache.view(torch.uint8) if self.fp8 else kv_c_and_k_pe_cache
        out = rows.new_empty(*rows.shape[:2], self.kv_lora_rank)
        tensors = {
            "q": rows,
            "out": out,
            "cu_seqlens_q": step.query_start_loc,
            "ori_kv": cache[:, :, None],
            "ori_block_table": step.block_table,
            "seqused_ori_kv": step.seq_lens,
            "ori_sparse_indices": self.topk_indices_buffer[: len(rows), None],
        }
        _NAMES.launch(self.spec, tensors, self.scalars)
        return out, None


class LanewiseSparseBackend(LanewiseMlaBackend):
    supported_kv_cache_dtypes: ClassVar = ["auto", "float16", "bfloat16", _FP8]

    @staticmethod
    def get_impl_cls() -> type[Any]:
        return LanewiseSparseImpl

    @staticmethod
    def get_builder_cls() -> type[Any]:
        return LanewiseSparseBuilder

    @staticmethod
    def get_supported_kernel_block_sizes() -> list[int]:
        """The indexer's own cache, which shares the block table, has no other."""
        return [64]

    @staticmethod
    def get_kv_cache_shape(
        num_blocks: int,
        block_size: int,
        num_kv_heads: int,
        head_size: int,
        cache_dtype_str: str = "auto",
    ) -> tuple[int, ...]:
        return num_blocks, block_size, _FP8_TOKEN_BYTES if cache_dtype_str == _FP8 else head_size

    @classmethod
    def is_sparse(cls) -> bool:
        return True
