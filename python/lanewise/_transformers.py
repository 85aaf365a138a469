"""Hugging Face Transformers, which is imported only when it is asked for."""

import functools
import warnings
from typing import Any


@functools.cache
def _warn_of_own_attention(base: Any) -> None:
    """Transformers lets any model take a registered name, and has no hook to object with."""
    choose = base.get_correct_attn_implementation

    @functools.wraps(choose)
    def checked(model: Any, *args: Any, **kwargs: Any) -> Any:
        chosen = choose(model, *args, **kwargs)
        if chosen == "lanewise" and not model._can_set_attn_implementation():
            warnings.warn(
                f"Transformers finds no use of AttentionInterface in {type(model).__name__}; "
                'without one, it ignores attn_implementation="lanewise" and runs its own attention',
                stacklevel=2,
            )
        return chosen

    base.get_correct_attn_implementation = checked


def register_transformers() -> None:
    """Makes `attn_implementation="lanewise"` available to Transformers' models."""
    try:
        from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
    except ImportError as error:
        raise ImportError("register_transformers needs the transformers package") from error

    from lanewise._transformers_attention import attention
    from lanewise._transformers_mask import make_mask

    AttentionInterface.register("lanewise", attention)
    AttentionMaskInterface.register("lanewise", make_mask)
    _warn_of_own_attention(PreTrainedModel)
