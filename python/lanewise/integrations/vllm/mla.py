"""The back end of MLA models. vLLM sends their decode steps and their prompts different ways."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.attention.mla_attention import (
    MLACommonBackend,
    MLACommonDecodeMetadata,
    MLACommonImpl,
    MLACommonMetadataBuilder,
    QueryLenSupport,
)
from vllm.v1.attention.backend import AttentionCGSupport
from vllm.v1.attention.backends.mla.prefill.base import MLAPrefillBackend
from vllm.v1.attention.backends.mla.prefill.registry import (
    MLAPrefillBackendEnum,
    register_mla_prefill_backend,
)

from lanewise._ops.flash.dense import flash_attn_varlen_func
from lanewise._ops.flash_mla import FlashMLASchedMeta, flash_mla_with_kvcache
from lanewise._ops.serving import reshape_and_cache_flash
from lanewise.integrations.vllm.mods import LayerMods


class LanewisePrefill(MLAPrefillBackend):  # type: ignore[misc]
    """Attends to keys and values that vLLM has expanded from the latents."""

    supported_dtypes: ClassVar = [torch.float16, torch.bfloat16, torch.float32]

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    def run_prefill_new_tokens(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        return_softmax_lse: bool,
        out: Tensor | None = None,
        output_scale: Tensor | None = None,
    ) -> Any:
        step = self._prefill_metadata
        starts, longest = step.query_start_loc, step.max_query_len
        options = {
            "softmax_scale": self.scale,
            "return_softmax_lse": return_softmax_lse,
            "out": out,
        }
        return flash_attn_varlen_func(
            q, k, v, starts, starts, longest, longest, causal=True, **options
        )

    def run_prefill_context_chunk(self, chunk_idx: int, q: Tensor, k: Tensor, v: Tensor) -> Any:
        step = self._prefill_metadata
        starts = step.query_start_loc, step.chunked_context.cu_seq_lens[chunk_idx]
        longest = step.max_query_len, step.chunked_context.max_seq_lens[chunk_idx]
        return flash_attn_varlen_func(
            q, k, v, *starts, *longest, softmax_scale=self.scale, return_softmax_lse=True
        )


def adopt_layer(heads: int) -> None:
    """Is called while vLLM builds an MLA layer, which chooses its prompts' back end next."""
    if LayerMods(heads).functions:
        raise NotImplementedError("an MLA model takes no mask_mod and no score_mod")
    settings = get_current_vllm_config().attention_config
    if settings.mla_prefill_backend is None:
        register_mla_prefill_backend(MLAPrefillBackendEnum.CUSTOM, f"{__name__}.LanewisePrefill")
        settings.mla_prefill_backend = MLAPrefillBackendEnum.CUSTOM


def write_latents(compressed: Tensor, rotary: Tensor, cache: Tensor, slots: Tensor) -> None:
    if cache.dim() == 3:  # It has no shape until vLLM has measured its memory.
        halves = cache[:, :, None].split([compressed.shape[-1], rotary.shape[-1]], -1)
        reshape_and_cache_flash(compressed[:, None], rotary, halves[0], halves[1], slots.flatten())


@dataclass
class LanewiseDecode(MLACommonDecodeMetadata):  # type: ignore[misc]
    plan: FlashMLASchedMeta


class LanewiseMlaBuilder(MLACommonMetadataBuilder):  # type: ignore[misc]
    query_len_support = QueryLenSupport.UNIFORM

    def __init__(
        self, spec: Any, layer_names: list[str], config: Any, device: torch.device
    ) -> None:
        super().__init__(spec, layer_names, config, device)
        for name in layer_names:
            config.compilation_config.static_forward_context[name].impl.warm_up(spec.dtype, device)

    @classmethod
    def get_cudagraph_support(cls, vllm_config: Any, kv_cache_spec: Any) -> AttentionCGSupport:
        return AttentionCGSupport.UNIFORM_BATCH

    def _build_decode(
        self, block_table_tensor: Tensor, seq_lens_device: Tensor, **_: object
    ) -> Any:
        return LanewiseDecode(block_table_tensor, seq_lens_device, None, FlashMLASchedMeta())  # type: ignore[call-arg, unused-ignore]


class LanewiseMlaImpl(MLACommonImpl):  # type: ignore[misc]
    supports_dcp = supports_pcp = False

    def __init__(self, **layer: Any) -> None:
        super().__init__(**layer)
        adopt_layer(self.num_heads)

    def warm_up(self, dtype: torch.dtype, device: torch.device) -> None:
        """Compiles the kernels, which serve every later step, by calls of no tokens."""
        starts = torch.zeros(1, dtype=torch.int32, device=device)
        q, v, cache = (
            torch.empty(0, self.num_heads, width, dtype=dtype, device=device)
            for width in (self.qk_head_dim, self.v_head_dim, self.head_size)
        )
        for causal in (False, True):
            flash_attn_varlen_func(q, q, v, starts, starts, softmax_scale=self.scale, causal=causal)
        latents, none = cache[:, 0], starts[:0]
        self.do_kv_cache_update(
            latents[:, : self.kv_lora_rank], cache[:, :1, self.kv_lora_rank :], cache, none
        )
        self._decode(cache[:, None], cache, none[:, None], none, FlashMLASchedMeta())

    def do_kv_cache_update(
        self, kv_c_normed: Tensor, k_pe: Tensor, kv_cache: Tensor, slot_mapping: Tensor, *_: object
    ) -> None:
        write_latents(kv_c_normed, k_pe, kv_cache, slot_mapping)

    def _decode(
        self, q: Tensor, cache: Tensor, table: Tensor, lengths: Tensor, plan: FlashMLASchedMeta
    ) -> Tensor:
        arguments = q, cache[:, :, None], table, lengths, self.kv_lora_rank, plan
        return flash_mla_with_kvcache(*arguments, softmax_scale=self.scale, causal=True)[0]

    def forward_mqa(
        self, q: Any, kv_c_and_k_pe_cache: Tensor, attn_metadata: Any, layer: Any
    ) -> tuple[Tensor, None]:
        rows = (torch.cat(q, -1) if isinstance(q, tuple) else q).unflatten(
            0, (attn_metadata.num_decodes, -1)
        )
        step = attn_metadata.decode
        out = self._decode(rows, kv_c_and_k_pe_cache, step.block_table, step.seq_lens, step.plan)
        return out.flatten(0, 1), None


class LanewiseMlaBackend(MLACommonBackend):  # type: ignore[misc]
    supported_dtypes = LanewisePrefill.supported_dtypes

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type[LanewiseMlaImpl]:
        return LanewiseMlaImpl

    @staticmethod
    def get_builder_cls() -> type[LanewiseMlaBuilder]:
        return LanewiseMlaBuilder

    @classmethod
    def supports_compute_capability(cls, capability: Any) -> bool:
        return bool(capability.major >= 8)
