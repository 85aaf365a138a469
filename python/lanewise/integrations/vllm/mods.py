"""The user's mods, which vLLM's `additional_config` names."""

import pkgutil
from typing import Any

from vllm.config import get_current_vllm_config
from vllm.distributed import get_tensor_model_parallel_rank
from vllm.model_executor.models.utils import extract_layer_index

from lanewise._trace.tape import Mod

_KEYS = "mask_mod", "score_mod", "layers"


def _function(key: str, name: Any) -> Mod:
    where = f"additional_config['lanewise'][{key!r}]"
    if not isinstance(name, str):
        raise TypeError(f"{where} must be text such as 'package.module:function'; it is {name!r}")
    try:
        function: Mod = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"{where} is {name!r}, which cannot be imported: {error}") from error
    if not callable(function):
        raise TypeError(f"{where} is {name!r}, which is no function")
    return function


def _counting_heads_from(first: int, key: str, mod: Mod) -> Mod:
    if first == 0:
        return mod
    if key == "mask_mod":
        return lambda b, h, q, kv: mod(b, h + first, q, kv)
    return lambda score, b, h, q, kv: mod(score, b, h + first, q, kv)


class LayerMods:
    """Is made while vLLM builds a layer, which has `heads` query heads on this rank."""

    def __init__(self, heads: int) -> None:
        config = get_current_vllm_config()
        additional = config.additional_config
        given = additional.get("lanewise", {}) if isinstance(additional, dict) else {}
        if not isinstance(given, dict) or not given.keys() <= set(_KEYS):
            raise ValueError(
                f"additional_config['lanewise'] takes the keys {', '.join(_KEYS)}; it is {given!r}"
            )
        self.layers = given.get("layers")
        count = config.model_config.get_total_num_hidden_layers()
        if self.layers is not None and not (
            isinstance(self.layers, list) and all(each in range(count) for each in self.layers)
        ):
            raise ValueError(
                f"additional_config['lanewise']['layers'] must list numbers from 0 to {count - 1}; "
                f"it is {self.layers!r}"
            )
        first = heads * get_tensor_model_parallel_rank()
        self.functions = {
            key: _counting_heads_from(first, key, _function(key, given[key]))
            for key in _KEYS[:2]
            if given.get(key) is not None
        }

    def of_layer(self, name: str) -> dict[str, Mod]:
        """As keyword arguments."""
        chosen = self.layers is None or extract_layer_index(name) in self.layers
        return self.functions if chosen else {}
