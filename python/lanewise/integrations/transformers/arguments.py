"""Which of the arguments that reach an attention function it may pass over."""

import functools
import inspect
import sys
from collections.abc import Mapping

import torch
from torch import Tensor

# Arguments that change the result or ask for more than it, and the implementation that has them.
_REFUSED = {
    "output_attentions": "eager",
    "head_mask": "eager",
    "layer_head_mask": "eager",
}

# A model hands down every keyword argument that it has no use for. These are what tokenizers,
# processors, collators, `generate` and the models' other parts leave there.
_PASSING = """attention_mask labels shift_labels num_items_in_batch logits_to_keep inputs_embeds
    position_ids position_embeddings cache_position seq_idx token_type_ids mm_token_type_ids
    block_sequence_ids special_tokens_mask assistant_masks offset_mapping length
    overflow_to_sample_mapping padding_mask padding_mask_videos feature_attention_mask
    patch_attention_mask grid_thw second_per_grid_ts merge_sizes spatial_shapes target_sizes
    target_sizes_videos images_per_sample batch_num_images per_layer_inputs shared_kv_states
    rope_deltas deepstack_visual_embeds visual_pos_masks past_key_values cache cache_params
    max_length_q max_length_k max_seqlen_q max_seqlen_k read_index write_index logits_indices
    logits_processor_args"""
_PASSING_NAMES = frozenset(_PASSING.split())
_PASSING_PREFIXES = ("input_", "pixel_", "image_", "video_", "audio_", "encoder_", "decoder_")


@functools.cache
def _find_eager_parameters(layer: type) -> tuple[str, ...]:
    for base in layer.__mro__:
        source = getattr(sys.modules.get(base.__module__), "__dict__", {})
        functions = [source[name] for name in source if name.endswith("eager_attention_forward")]
        if functions:
            return tuple(
                name for eager in functions for name in inspect.signature(eager).parameters
            )
    return ()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def eager_parameters(layer: type) -> tuple[str, ...]:
    """Those of the eager attention function beside a layer's class; none if it has none."""
    return _find_eager_parameters(layer)


def _holds_tensor(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return any(_holds_tensor(item) for item in value)
    return isinstance(value, Tensor)


def refuse_unknown(layer: type, others: Mapping[str, object]) -> None:
    """Raises for an argument that may bear on the result: a tensor, or one that eager takes."""
    for name, value in others.items():
        if value is None or name in _PASSING_NAMES:
            continue
        if name in _REFUSED:
            if name == "output_attentions" and not value:
                continue
            raise ValueError(
                f'Lanewise cannot honour {name}; use attn_implementation="{_REFUSED[name]}"'
            )
        is_unknown_tensor = _holds_tensor(value) and not name.startswith(_PASSING_PREFIXES)
        if is_unknown_tensor or name in eager_parameters(layer):
            raise ValueError(
                f"Lanewise does not know the argument {name}, which {layer.__name__} passes to "
                'its attention; leave it out, or use attn_implementation="eager"'
            )
