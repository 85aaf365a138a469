"""ATen's flash attention ops. Each result has the strides that the op's meta function promises.

A kernel gives None for a call that it leaves to PyTorch's.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lanewise._ops.training.autograd import new_seed
from lanewise._ops.training.options import Options
from lanewise._ops.training.passes import backward_op, launch_forward

Results = tuple[Any, ...] | None

_MAX_HEAD_DIM = 256
_CPU_DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def _laid_like(result: Tensor, like: Tensor) -> Tensor:
    """With the strides of `empty_like(like)`."""
    if result.stride() == like.stride():
        return result
    laid = torch.empty_like(like)
    return result if result.stride() == laid.stride() else laid.copy_(result)


def _swapped(*tensors: Tensor) -> list[Tensor]:
    return [each.transpose(1, 2) for each in tensors]


def _options(
    scale: float | None,
    dropout_p: float,
    is_causal: bool,
    left: int | None = None,
    right: int | None = None,
) -> Options:
    """These ops align a causal mask to the bottom right. SDPA sends them only square ones."""
    sides = -1 if left is None else left, 0 if is_causal else -1 if right is None else right
    return Options("bhsd", scale, *sides, dropout=dropout_p)


def _packed(options: Options, max_q: int, max_k: int) -> Options:
    return options._replace(layout="packed", longest_q=max_q, longest_kv=max_k, zero_rest=True)


def _forward(qkv: Sequence[Tensor], tensors: dict[str, Tensor], options: Options) -> list[Tensor]:
    """The output, the LSE, the state of dropout, and two results that nothing reads."""
    q, k, v = qkv
    if options.dropout:
        tensors["dropout_seed"] = new_seed(q.device)
        state = tensors["dropout_seed"].view(torch.uint64)
    else:
        state = q.new_empty(2, dtype=torch.uint64)
    listed, names = [*tensors.values()], " ".join(tensors)
    out, lse = launch_forward(q, k, v, listed, names, options, may_keep=False)
    return [out, lse, state, state.new_empty(()), q.new_empty(0)]


def _backward(
    saved: Sequence[Tensor],
    lse: Tensor,
    state: Tensor | None,
    tensors: dict[str, Tensor],
    options: Options,
) -> list[Tensor]:
    d_out, q, k, v, out = saved
    if options.dropout and state is not None:
        tensors["dropout_seed"] = state.view(torch.int64)
    rest = [False] * len(tensors), q, k, v, [*tensors.values()], " ".join(tensors), *options
    with torch.no_grad():  # ATen's op has its own place in the graph.
        return backward_op(d_out, None, out, lse.contiguous(), *rest)


def _leave(dropout_p: float, what: str) -> None:
    if dropout_p:  # The backward pass would drop other weights than PyTorch's forward did.
        raise ValueError(f"while Lanewise is active, dropout cannot go with {what}")


def flash_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    return_debug_mask: bool,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
    **others: object,
) -> Results:
    given = [name for name, each in others.items() if each is not None]
    if given or return_debug_mask:
        _leave(dropout_p, given[0] if given else "return_debug_mask")
        return None
    options = _options(scale, dropout_p, is_causal, window_size_left, window_size_right)
    if cum_seq_q is None and cum_seq_k is None:
        out, *rest = _forward(_swapped(query, key, value), {}, options)
        return _laid_like(out.transpose(1, 2), query), *rest
    if cum_seq_q is None or cum_seq_k is None:
        raise ValueError("give both cum_seq_q and cum_seq_k, or neither")
    starts = {"cu_seqlens_q": cum_seq_q, "cu_seqlens_kv": cum_seq_k}
    out, *rest = _forward((query, key, value), starts, _packed(options, max_q, max_k))
    return _laid_like(out, query), *rest


def flash_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor,
    cum_seq_k: Tensor,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    rng_state: Tensor,
    unused: Tensor,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
) -> Results:
    options = _options(scale, dropout_p, is_causal, window_size_left, window_size_right)
    saved = grad_out, query, key, value, out
    if query.ndim == 4:
        found = _swapped(*_backward(_swapped(*saved), logsumexp, rng_state, {}, options))
    else:
        starts = {"cu_seqlens_q": cum_seq_q, "cu_seqlens_kv": cum_seq_k}
        found = _backward(saved, logsumexp, rng_state, starts, _packed(options, max_q, max_k))
    return tuple(map(_laid_like, found, (query, key, value)))


def sdpa_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> Results:
    if return_debug_mask:
        _leave(dropout_p, "return_debug_mask")
        return None
    out, lse, *rest = _forward((query, key, value), {}, _options(scale, dropout_p, is_causal))
    return _laid_like(out, query), lse, None, None, query.shape[2], key.shape[2], *rest


def sdpa_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    philox_seed: Tensor,
    philox_offset: Tensor,
    *,
    scale: float | None = None,
) -> Results:
    options = _options(scale, dropout_p, is_causal)
    found = _backward((grad_out, query, key, value, out), logsumexp, philox_seed, {}, options)
    return tuple(map(_laid_like, found, (query, key, value)))


def _cpu_options(
    query: Tensor, dropout_p: float, is_causal: bool, attn_mask: Tensor | None, scale: float | None
) -> Options | None:
    """The CPU's op aligns a causal mask to the top left."""
    fits = query.dtype in _CPU_DTYPES and query.ndim == 4 and 0 < query.shape[3] <= _MAX_HEAD_DIM
    if not fits or dropout_p or attn_mask is not None:
        return None
    return Options("bhsd", scale, mask_mod="kv <= q" if is_causal else "")


def cpu_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Results:
    if (options := _cpu_options(query, dropout_p, is_causal, attn_mask, scale)) is None:
        return None
    out, lse = launch_forward(query, key, value, [], "", options, may_keep=False)
    return _laid_like(out, query), lse.transpose(1, 2).contiguous().transpose(1, 2)


def cpu_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Results:
    if (options := _cpu_options(query, dropout_p, is_causal, attn_mask, scale)) is None:
        return None
    saved = _swapped(grad_out, query, key, value, out)
    return tuple(_swapped(*_backward(saved, logsumexp, None, {}, options._replace(layout="bshd"))))


_EVERYWHERE: dict[str, Callable[..., Results]] = {
    "_flash_attention_forward": flash_forward,
    "_flash_attention_backward": flash_backward,
    "_scaled_dot_product_flash_attention": sdpa_forward,
    "_scaled_dot_product_flash_attention_backward": sdpa_backward,
}
# By dispatch key, and then by op.
KERNELS: dict[str, dict[str, Callable[..., Results]]] = {
    "CUDA": {} if torch.version.hip else _EVERYWHERE,  # ROCm's ops have other results.
    "CPU": _EVERYWHERE
    | {
        "_scaled_dot_product_flash_attention_for_cpu": cpu_forward,
        "_scaled_dot_product_flash_attention_for_cpu_backward": cpu_backward,
    },
}
