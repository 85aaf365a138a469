"""An attention back end for vLLM. Only this file can be imported without vLLM."""


def register() -> None:
    """The `vllm.general_plugins` entry point. It makes `--attention-backend CUSTOM` mean Lanewise.

    Another plug-in that has taken that name keeps it.
    """
    from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

    if not AttentionBackendEnum.CUSTOM.is_overridden():
        register_backend(AttentionBackendEnum.CUSTOM, f"{__name__}.Backend")


def __getattr__(name: str) -> type:
    """vLLM takes one class for each name, but MLA models need classes of their own."""
    if name != "Backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from vllm.config import get_current_vllm_config_or_none

    config = get_current_vllm_config_or_none()
    if config is not None and config.model_config is not None and config.model_config.use_mla:
        from lanewise.integrations.vllm.mla import LanewiseMlaBackend
        from lanewise.integrations.vllm.sparse_mla import LanewiseSparseBackend

        listed = hasattr(config.model_config.hf_text_config, "index_topk")
        return LanewiseSparseBackend if listed else LanewiseMlaBackend
    from lanewise.integrations.vllm.attention import LanewiseBackend

    return LanewiseBackend
