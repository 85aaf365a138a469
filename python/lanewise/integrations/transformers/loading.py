"""Models with layers that do not call AttentionInterface. Imports transformers."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

from transformers import PreTrainedModel


def _warning_of(layer: Callable[..., Any]) -> Callable[..., Any]:
    def build(*args: Any, **kwargs: Any) -> Any:
        warnings.warn(
            f"{layer.__name__} does not use AttentionInterface, so it runs its own attention; "
            "Lanewise runs that of the model's other layers",
            stacklevel=2,
        )
        return layer(*args, **kwargs)

    return build


def _complete_tables(model: type) -> None:
    """Some models look up a layer's class by the implementation's name, in a table of their own."""
    for name in dict.fromkeys(base.__module__ for base in model.__mro__):
        source = getattr(sys.modules.get(name), "__dict__", {})
        for key, table in source.items():
            if "ATTENTION" not in key.upper() or type(table) is not dict:
                continue
            if "eager" not in table or "lanewise" in table:
                continue
            if "ALL_ATTENTION_FUNCTIONS" not in source:
                raise ValueError(
                    f"Lanewise cannot run {model.__name__}: in this release of Transformers it "
                    "does not use AttentionInterface, and takes no attn_implementation but "
                    + " or ".join(f'"{known}"' for known in table)
                )
            table["lanewise"] = _warning_of(table["eager"])


@functools.cache
def check_models() -> None:
    """Transformers lets any model take a registered name, and has no hook to object with."""
    choose = PreTrainedModel.get_correct_attn_implementation

    @functools.wraps(choose)
    def checked(model: Any, *args: Any, **kwargs: Any) -> Any:
        chosen = choose(model, *args, **kwargs)
        if chosen == "lanewise":
            _complete_tables(type(model))
            if not model._can_set_attn_implementation():
                warnings.warn(
                    f"Transformers finds no use of AttentionInterface in {type(model).__name__}; "
                    'without one, it ignores attn_implementation="lanewise" and runs its own '
                    "attention",
                    stacklevel=2,
                )
        return chosen

    PreTrainedModel.get_correct_attn_implementation = checked
