"""What the tests of gradients share: attention as a plain formula, and a comparison with it."""

import math

import torch


def leaves(device, *shapes, dtype=None):
    """The CPU's are float32, so that a small fault shows."""
    dtype = dtype or (torch.float32 if device == "cpu" else torch.float16)
    generator = torch.Generator().manual_seed(0)
    values = (torch.randn(shape, generator=generator) for shape in shapes)
    return [value.to(device, dtype).requires_grad_() for value in values]


def qkv(device, q_len=40, kv_len=56, dtype=None):
    return leaves(device, (2, 4, q_len, 64), *[(2, 2, kv_len, 64)] * 2, dtype=dtype)


def formula(q, k, v, score_mod=None, mask_mod=None, scale=None, factors=1):
    """The output and the LSE. Mods get whole tensors of indices, and `factors` scale weights."""
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = q @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    at = torch.meshgrid([torch.arange(n, device=q.device) for n in scores.shape], indexing="ij")
    if score_mod:
        scores = score_mod(scores, *at).to(q.dtype)
    if mask_mod:
        scores = scores.masked_fill(~mask_mod(*at), -math.inf)
    blind = (scores == -math.inf).all(-1, keepdim=True)
    scores = scores.masked_fill(blind, 0)
    weights = scores.softmax(-1).masked_fill(blind, 0) * factors
    return weights @ v, scores.logsumexp(-1).masked_fill(blind[..., 0], -math.inf)


def gradients(results, inputs):
    """Of a fixed random sum of the results' elements."""
    results = [results] if isinstance(results, torch.Tensor) else results
    generator = torch.Generator().manual_seed(1)
    weights = [torch.randn(r.shape, generator=generator).bfloat16().to(r) for r in results]
    return torch.autograd.grad(results, inputs, weights)


def results_and_gradients(function, inputs):
    results = function(*inputs)
    listed = [results] if isinstance(results, torch.Tensor) else list(results)
    return [*(result.detach() for result in listed), *gradients(listed, inputs)]


def copies(inputs, dtype):
    return [t.detach().to(dtype).requires_grad_() for t in inputs]


def assert_near(got, wanted):
    """Within a share of each tensor's largest element, which the first one's dtype decides."""
    share = 5e-5 if got[0].dtype == torch.float32 else 16 * torch.finfo(got[0].dtype).eps
    for ours, truth in zip(got, wanted, strict=True):
        largest = truth.nan_to_num(0, 0, 0).abs().max().item() if truth.numel() else 0
        torch.testing.assert_close(ours.double(), truth.double(), rtol=0, atol=share * largest)


def check(function, reference, inputs):
    """The results and the gradients, against the reference's in float64."""
    wanted = results_and_gradients(reference, copies(inputs, torch.float64))
    assert_near(results_and_gradients(function, inputs), wanted)
