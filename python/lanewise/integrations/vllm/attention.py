"""The back end of every model but MLA's."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm.platforms import current_platform
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
    CommonAttentionMetadata,
    MultipleOf,
)
from vllm.v1.attention.backends.utils import get_kv_cache_layout

from lanewise._ops.flash.dense import flash_attn_varlen_func
from lanewise._ops.serving import new_plan, plan_bytes, reshape_and_cache_flash
from lanewise.integrations.vllm.mods import LayerMods

_UNCACHED = AttentionType.ENCODER, AttentionType.ENCODER_ONLY


def is_hopper() -> bool:
    capability = current_platform.get_device_capability()
    return capability is not None and bool(capability.major == 9)


@dataclass
class LanewiseMetadata:
    """One step, for the layers of one cache group. vLLM's own code sets some fields by name."""

    num_actual_tokens: int
    query_start_loc: Tensor
    max_query_len: int
    seq_lens: Tensor
    max_seq_len: int
    block_table: Tensor
    slot_mapping: Tensor
    causal: bool
    plan: Tensor | None = None


class LanewiseMetadataBuilder(AttentionMetadataBuilder):  # type: ignore[misc]
    supports_update_block_table = True

    def __init__(
        self, spec: Any, layer_names: list[str], config: Any, device: torch.device
    ) -> None:
        super().__init__(spec, layer_names, config, device)
        if config.model_config.rswa_window is not None:
            raise NotImplementedError("Lanewise has no reference sliding window (rswa_window)")
        padded = config.compilation_config.max_cudagraph_capture_size or 0
        self.plan = new_plan(max(config.scheduler_config.max_num_seqs, padded), device)
        for name in layer_names:
            layer = config.compilation_config.static_forward_context[name]
            layer.impl.warm_up(layer, spec.block_size, config, device)

    @classmethod
    def get_cudagraph_support(cls, vllm_config: Any, kv_cache_spec: Any) -> AttentionCGSupport:
        return AttentionCGSupport.ALWAYS

    def build(
        self,
        common_prefix_len: int,
        common_attn_metadata: CommonAttentionMetadata,
        fast_build: bool = False,
    ) -> LanewiseMetadata:
        step = common_attn_metadata
        if isinstance(step.causal, Tensor):
            raise NotImplementedError("Lanewise cannot make only some of a step's requests causal")
        # Chunked local attention cuts requests into more sequences than the plan has room for.
        fits = plan_bytes(step.num_reqs) <= self.plan.numel()
        return LanewiseMetadata(
            step.num_actual_tokens,
            step.query_start_loc,
            step.max_query_len,
            step.seq_lens,
            step.max_seq_len,
            step.block_table_tensor,
            step.slot_mapping,
            step.causal,
            self.plan if fits else None,
        )

    def update_block_table(
        self, metadata: LanewiseMetadata, blk_table: Tensor, slot_mapping: Tensor
    ) -> LanewiseMetadata:
        return replace(metadata, block_table=blk_table, slot_mapping=slot_mapping)


class LanewiseImpl(AttentionImpl):  # type: ignore[misc]
    supports_dcp = False

    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int,
        alibi_slopes: list[float] | None,
        sliding_window: int | None,
        kv_cache_dtype: str,
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: Tensor | None = None,
    ) -> None:
        self.num_heads, self.num_kv_heads, self.head_size = num_heads, num_kv_heads, head_size
        self.scale, self.softcap = float(scale), float(logits_soft_cap or 0)
        self.slopes = (
            None if alibi_slopes is None else torch.tensor(alibi_slopes, dtype=torch.float32)
        )
        self.reach = -1 if sliding_window is None else sliding_window - 1
        self.kv_cache_dtype, self.attn_type, self.sinks = kv_cache_dtype, attn_type, sinks
        self.kv_sharing_target_layer_name = kv_sharing_target_layer_name
        # Over an FP8 cache vLLM then rounds the queries too, as it does for FlashAttention 3. The
        # default dtype is the model's, and FP8 matmuls give bfloat16.
        self.supports_quant_query_input = (
            is_hopper()
            and torch.get_default_dtype() == torch.bfloat16
            and head_size % 16 == 0
            and attn_type not in _UNCACHED
        )
        self.user_mods = LayerMods(num_heads)
        self.mods: dict[str, Any] = {}

    def _split(self, kv_cache: Tensor) -> tuple[Tensor, ...]:
        """K and V, as (pages, page_size, heads, dim)."""
        if self.kv_cache_dtype.startswith("fp8"):
            kv_cache = kv_cache.view(torch.float8_e4m3fn)
        return tuple(kv_cache.transpose(1, 2).split(self.head_size, -1))

    def do_kv_cache_update(
        self, layer: Any, key: Tensor, value: Tensor, kv_cache: Tensor, slot_mapping: Tensor
    ) -> None:
        if self.attn_type not in _UNCACHED:
            keys, values = self._split(kv_cache)
            scales = layer._k_scale, layer._v_scale
            reshape_and_cache_flash(key, value, keys, values, slot_mapping, "auto", *scales)

    def warm_up(self, layer: Any, page_size: int, config: Any, device: torch.device) -> None:
        """Compiles the layer's kernels, which serve every later step, by a step of no tokens."""
        self.mods = self.user_mods.of_layer(layer.layer_name)
        self.slopes = None if self.slopes is None else self.slopes.to(device)
        query, tokens = (
            torch.empty(0, heads, self.head_size, dtype=layer.dtype, device=device)
            for heads in (self.num_heads, self.num_kv_heads)
        )
        shape = LanewiseBackend.get_kv_cache_shape(1, page_size, self.num_kv_heads, self.head_size)
        cache = torch.empty(shape, dtype=layer.kv_cache_torch_dtype, device=device)
        starts = torch.zeros(1, dtype=torch.int32, device=device)
        none, decoder = starts[:0], self.attn_type == AttentionType.DECODER
        causal = decoder and not config.attention_config.use_non_causal
        step = LanewiseMetadata(0, starts, 0, none, 0, none[:, None], none.long(), causal)
        self.do_kv_cache_update(layer, tokens, tokens, cache, step.slot_mapping)
        output = torch.empty_like(query)
        if layer.query_quant is not None:
            query = query.to(torch.float8_e4m3fn)
        self.forward(layer, query, tokens, tokens, cache, step, output)

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: LanewiseMetadata | None,
        output: Tensor,
        output_scale: Tensor | None = None,
        output_block_scale: Tensor | None = None,
    ) -> Tensor:
        if output_scale is not None or output_block_scale is not None:
            raise NotImplementedError("Lanewise does not quantise attention's output")
        uncached, step = self.attn_type in _UNCACHED, attn_metadata
        if step is None:  # vLLM is measuring memory.
            return output.fill_(0)
        keys, values = (key, value) if uncached else self._split(kv_cache)
        lengths: dict[str, Any] = {"seqused_k": step.seq_lens, "block_table": step.block_table}
        flash_attn_varlen_func(
            query,
            keys,
            values,
            step.query_start_loc,
            max_seqlen_q=step.max_query_len,
            max_seqlen_k=step.max_query_len if uncached else step.max_seq_len,
            softmax_scale=self.scale,
            causal=step.causal and not uncached,
            window_size=(self.reach, self.reach),
            softcap=self.softcap,
            alibi_slopes=self.slopes,
            s_aux=self.sinks,
            out=output,
            q_descale=layer._q_scale,
            k_descale=layer._k_scale,
            v_descale=layer._v_scale,
            scheduler_metadata=step.plan,
            **({"cu_seqlens_k": step.query_start_loc} if uncached else lengths) | self.mods,
        )
        return output


class LanewiseBackend(AttentionBackend):  # type: ignore[misc]
    supported_dtypes: ClassVar = [torch.float16, torch.bfloat16, torch.float32]
    supported_kv_cache_dtypes: ClassVar = ["auto", "float16", "bfloat16", "fp8", "fp8_e4m3"]
    forward_includes_kv_cache_update = False

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type[LanewiseImpl]:
        return LanewiseImpl

    @staticmethod
    def get_builder_cls() -> type[LanewiseMetadataBuilder]:
        return LanewiseMetadataBuilder

    @staticmethod
    def get_supported_kernel_block_sizes() -> list[MultipleOf]:
        return [MultipleOf(16)]

    @staticmethod
    def get_kv_cache_shape(
        num_blocks: int,
        block_size: int,
        num_kv_heads: int,
        head_size: int,
        cache_dtype_str: str = "auto",
    ) -> tuple[int, ...]:
        """That of vLLM's own back ends, so that its connectors and offloading can move pages."""
        return num_blocks, num_kv_heads, block_size, 2 * head_size

    @staticmethod
    def get_kv_cache_stride_order(include_num_layers_dimension: bool = False) -> tuple[int, ...]:
        if get_kv_cache_layout() == "HND":
            return (1, 2, 0, 3, 4) if include_num_layers_dimension else (0, 1, 2, 3)
        return (1, 0, 3, 2, 4) if include_num_layers_dimension else (0, 2, 1, 3)

    @classmethod
    def supports_head_size(cls, head_size: int) -> bool:
        return head_size % 8 == 0 and head_size <= 512

    @classmethod
    def supports_attn_type(cls, attn_type: str) -> bool:
        return True

    @classmethod
    def supports_compute_capability(cls, capability: Any) -> bool:
        return bool(capability.major >= 8)

    @classmethod
    def supports_sink(cls) -> bool:
        return True

    @classmethod
    def supports_sliding_window(cls) -> bool:
        return True

    @classmethod
    def supports_non_causal(cls) -> bool:
        return True

    @classmethod
    def supports_per_head_quant_scales(cls) -> bool:
        return True
