"""Hugging Face Transformers, which is imported only when it is asked for."""


def register_transformers() -> None:
    """Makes `attn_implementation="lanewise"` available to Transformers' models."""
    try:
        from transformers import AttentionInterface, AttentionMaskInterface
    except ImportError as error:
        raise ImportError("register_transformers needs the transformers package") from error

    from lanewise.integrations.transformers.attention import attention, paged_attention
    from lanewise.integrations.transformers.batching import (
        NAMES_PAGED_APART,
        allow_continuous_batching,
    )
    from lanewise.integrations.transformers.loading import check_models
    from lanewise.integrations.transformers.mask import make_mask

    AttentionInterface.register("lanewise", attention)
    AttentionMaskInterface.register("lanewise", make_mask)
    if NAMES_PAGED_APART:
        AttentionInterface.register("paged|lanewise", paged_attention)
    allow_continuous_batching()
    check_models()
