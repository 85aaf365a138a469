"""Flash Linear Attention's functions. A launch chooses between chunks and steps for itself."""

from typing import Any

from torch import Tensor

from lanewise._ops.scan.call import pad_channels, scan

Results = tuple[Tensor, Tensor | None]

# These steer only how FLA's own kernels run.
_HINTS = (
    "chunk_indices",
    "chunk_size",
    "cu_seqlens_cpu",
    "disable_recompute",
    "max_num_seqs",
    "safe_gate",
    "use_graph",
)
_UNIMPLEMENTED = "cp_context", "return_intermediate_states", "gv", "reverse", "head_first"


def _keywords(state_v_first: bool, **others: Any) -> dict[str, Any]:
    """`scan`'s keywords, from the arguments that FLA's functions share."""
    kept = {"state_v_first": others.pop("transpose_state_layout", False) or state_v_first}
    for name, value in others.items():
        if name in ("scale", "initial_state", "output_final_state", "cu_seqlens"):
            kept[name] = value
        elif name not in _UNIMPLEMENTED and name not in _HINTS:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        elif name in _UNIMPLEMENTED and value is not None and value is not False:
            raise NotImplementedError(f"Lanewise does not implement {name}")
    return kept


def _delta(l2norm: bool, sigmoid: bool, doubled: bool) -> dict[str, Any]:
    if doubled and not sigmoid:
        raise ValueError("allow_neg_eigval needs use_beta_sigmoid_in_kernel")
    step = "2 * sigmoid(beta)" if doubled else "sigmoid(beta)" if sigmoid else None
    return {"update": "delta", "qk_l2norm": l2norm, "step_mod": step}


def _gate(
    g: Tensor | None, A_log: Tensor | None, dt_bias: Tensor | None, lower_bound: float | None = None
) -> dict[str, Any]:
    """What `use_gate_in_kernel` asks for."""
    if g is None or (A_log is None and g.dim() == 3):
        raise ValueError("use_gate_in_kernel needs g and A_log")
    aux: dict[str, Tensor | float] = {}
    raw, rate = "g", "1"
    if dt_bias is not None:
        if dt_bias.numel() != g.shape[2:].numel():
            raise ValueError(
                f"dt_bias must have {g.shape[2:].numel()} elements, as a token of g has"
            )
        aux["dt_bias"] = pad_channels(dt_bias.reshape(g.shape[2:]), g.dim() - 3)
        raw = "g + dt_bias[h]" if g.dim() == 3 else "g + dt_bias[h, d]"
    if A_log is not None:
        if A_log.numel() != g.shape[2]:
            raise ValueError(f"A_log must have an element for each of g's {g.shape[2]} heads")
        aux["A_log"], rate = A_log.reshape(-1), "exp(A_log[h])"
    if lower_bound is None:
        return {"gate_mod": f"-{rate} * softplus({raw})", "aux": aux}
    aux["lower_bound"] = float(lower_bound)
    return {"gate_mod": f"lower_bound * sigmoid({rate} * ({raw}))", "aux": aux}


def _with_rate(v: Tensor, g: Tensor | None, g_gamma: Tensor | None) -> Tensor | None:
    if g_gamma is None:
        return g
    if g is not None:
        raise ValueError("give g or g_gamma, not both")
    if g_gamma.shape != v.shape[2:3]:
        raise ValueError(
            f"g_gamma must have an element for each head; it has {tuple(g_gamma.shape)}"
        )
    return g_gamma.expand(v.shape[:3])


def _into(out: Tensor | None, results: Results) -> Results:
    if out is not None and out.shape != results[0].shape:
        raise ValueError(f"out must have v's shape; it has {tuple(out.shape)}")
    return results if out is None else (out.copy_(results[0]), results[1])


def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    chunk_indices: Tensor | None = None,
    cp_context: object = None,
    return_intermediate_states: bool = False,
    disable_recompute: bool = False,
    use_graph: bool = False,
    max_num_seqs: int | None = None,
    *,
    use_gate_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    **kwargs: Any,
) -> Results:
    """Gated DeltaNet: the delta update, with a log decay for each head."""
    keywords = _keywords(
        state_v_first,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        cu_seqlens=cu_seqlens,
        cp_context=cp_context,
        return_intermediate_states=return_intermediate_states,
        **kwargs,
    )
    keywords |= _delta(use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval)
    if use_gate_in_kernel:
        keywords |= _gate(g, A_log, dt_bias)
    return scan(q, k, v, g, beta, **keywords)


def fused_recurrent_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    gk: Tensor | None = None,
    gv: Tensor | None = None,
    beta: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    **kwargs: Any,
) -> Results:
    """The same, where `gk` adds a log decay for each key channel."""
    keywords = _keywords(
        state_v_first,
        gv=gv,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        cu_seqlens=cu_seqlens,
        **kwargs,
    )
    keywords |= _delta(use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval)
    if use_gate_in_kernel and gk is not None:
        raise NotImplementedError("Lanewise does not implement gk with use_gate_in_kernel")
    if use_gate_in_kernel:
        keywords |= _gate(g, A_log, dt_bias)
    if gk is not None:
        g = gk if g is None else gk.float() + g[..., None]
    return scan(q, k, v, g, beta, **keywords)


def chunk_kda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    safe_gate: bool = False,
    lower_bound: float | None = None,
    disable_recompute: bool = False,
    return_intermediate_states: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    cp_context: object = None,
    use_graph: bool = False,
    max_num_seqs: int | None = None,
    *,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    **kwargs: Any,
) -> Results:
    """Kimi Delta Attention: the delta update, with a log decay for each key channel."""
    keywords = _keywords(
        state_v_first,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        return_intermediate_states=return_intermediate_states,
        cu_seqlens=cu_seqlens,
        cp_context=cp_context,
        **kwargs,
    )
    keywords |= _delta(use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval)
    if use_gate_in_kernel:
        keywords |= _gate(g, A_log, dt_bias, lower_bound)
    return scan(q, k, v, g, beta, **keywords)


def fused_recurrent_kda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    lower_bound: float | None = None,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    **kwargs: Any,
) -> Results:
    """The same."""
    keywords = _keywords(
        state_v_first,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        cu_seqlens=cu_seqlens,
        **kwargs,
    )
    keywords |= _delta(use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval)
    if use_gate_in_kernel:
        keywords |= _gate(g, A_log, dt_bias, lower_bound)
    return scan(q, k, v, g, beta, **keywords)


def chunk_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    return_intermediate_states: bool = False,
    **kwargs: Any,
) -> Results:
    """Gated linear attention: the plain update, with a log decay for each key channel."""
    keywords = _keywords(
        state_v_first,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        cu_seqlens=cu_seqlens,
        return_intermediate_states=return_intermediate_states,
        **kwargs,
    )
    return scan(q, k, v, g, **keywords)


def fused_recurrent_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gk: Tensor | None = None,
    gv: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    reverse: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    out: Tensor | None = None,
    **kwargs: Any,
) -> Results:
    """The same."""
    keywords = _keywords(
        state_v_first,
        gv=gv,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        reverse=reverse,
        cu_seqlens=cu_seqlens,
        **kwargs,
    )
    return _into(out, scan(q, k, v, gk, **keywords))


def chunk_simple_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    g_gamma: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    **kwargs: Any,
) -> Results:
    """The plain update, with a log decay for each head. `g_gamma` is one for all tokens."""
    keywords = _keywords(
        state_v_first,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        cu_seqlens=cu_seqlens,
        **kwargs,
    )
    return scan(q, k, v, _with_rate(v, g, g_gamma), **keywords)


def fused_recurrent_simple_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    g_gamma: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    reverse: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    out: Tensor | None = None,
    **kwargs: Any,
) -> Results:
    """The same."""
    keywords = _keywords(
        state_v_first,
        scale=scale,
        initial_state=initial_state,
        output_final_state=output_final_state,
        reverse=reverse,
        cu_seqlens=cu_seqlens,
        **kwargs,
    )
    return _into(out, scan(q, k, v, _with_rate(v, g, g_gamma), **keywords))
