"""What the tests of the drop-in functions share: plain formulas and the rule for errors."""

import math

import torch


def half(device):
    """Two types over the two devices."""
    return torch.bfloat16 if device == "cuda" else torch.float16


def randn(device, *shape, dtype=None):
    return torch.randn(shape).to(device, dtype or half(device))


def ints(device, values):
    return torch.tensor(values, dtype=torch.int32, device=device)


def weigh(scores, values):
    """Softmax times values, and the log-sum-exp. A row that sees no key gives 0."""
    return scores.softmax(-1).nan_to_num(0.0) @ values, scores.logsumexp(-1)


def assert_accurate(got, formula):
    """At most twice the error that `formula(dtype)` has in the results' type."""
    got = got if isinstance(got, (tuple, list)) else [got]
    exact, plain = formula(torch.float64), formula(got[0].dtype)
    if isinstance(exact, torch.Tensor):
        exact, plain = [exact], [plain]
    for ours, truth, theirs in zip(got, exact, plain, strict=True):
        assert ours.shape == truth.shape
        finite = truth.isfinite()
        assert torch.equal(ours[~finite].double(), truth[~finite])
        if finite.any():
            error = (ours.double() - truth)[finite].abs().max()
            assert error <= 2 * (theirs.double() - truth)[finite].abs().max()


def flash_formula(
    q,
    k,
    v,
    dtype,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
    softcap=0.0,
    alibi_slopes=None,
):
    """One sequence of (length, heads, dim) tensors: its output, and its (heads, length) LSE."""
    q, k, v = (t.to(dtype).transpose(0, 1) for t in (q, k, v))
    k, v = (t.repeat_interleave(len(q) // len(t), 0) for t in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    queries, keys = scores.shape[1:]
    positions = torch.arange(keys - queries, keys, device=q.device)
    ahead = torch.arange(keys, device=q.device) - positions[:, None]
    if alibi_slopes is not None:
        scores = scores - (alibi_slopes.double()[:, None, None] * ahead.abs()).to(dtype)
    left, right = (math.inf if side < 0 else side for side in window_size)
    hidden = (ahead < -left) | (ahead > (0 if causal else right))
    out, lse = weigh(scores.masked_fill(hidden, -math.inf), v)
    return out.transpose(0, 1), lse.masked_fill(lse == -math.inf, math.inf)


def flash_rows(qs, ks, vs, dtype, alibi_slopes=None, **options):
    """The outputs and the LSEs of several sequences."""
    slopes = [None] * len(qs) if alibi_slopes is None else alibi_slopes.expand(len(qs), -1)
    results = [
        flash_formula(q, k, v, dtype, alibi_slopes=row, **options)
        for q, k, v, row in zip(qs, ks, vs, slopes, strict=True)
    ]
    return tuple(zip(*results, strict=True))


def paginate(sequences, page_size):
    """Shuffled pages, with NaN in unused slots, and their table. The shuffle is fixed."""
    first = sequences[0]
    width = -(-max(map(len, sequences)) // page_size)
    count = len(sequences) * width
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    table = order.view(-1, width).to(first.device)
    pages = first.new_full((count, page_size, *first.shape[1:]), math.nan)
    for row, sequence in zip(table, sequences, strict=True):
        at = torch.arange(len(sequence), device=first.device)
        pages[row[at // page_size], at % page_size] = sequence
    return pages, table.int()
