"""Each operation that a mod may use has PyTorch's derivative, at its kinks too."""

from operator import methodcaller

import pytest
import torch
import torch.nn.functional as F

import lanewise
from lanewise._trace.rules import RULES
from lanewise._trace.tape import Tape

XS = [-2, -1, -0.5, 0, 1e-9, 0.01, 0.3, 0.5, 1, 2, 25, 1e5]
YS = [-1, 0, 0.5, 1, 2]
# A score beyond this leaves a weight too few bits to show a derivative.
LARGEST = 30


def first(function):
    return lambda x, y, row: function(x)


def both(function):
    return lambda x, y, row: function(x, y)


def flat(function):
    """For an operation whose derivative is 0 or none."""
    return lambda x, y, row: function(x, y) * x


def of_y(function):
    return flat(lambda x, y: function(y))


def of_integers(function):
    return flat(lambda x, y: function(x.long(), y.long() + 1))


def each(form, home, names):
    return {name: form(getattr(home, name)) for name in names.split()}


# Functions of two elements, and of a row of three that has ties.
SMOOTH = {
    **each(first, torch, "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal square neg"),
    **each(first, torch, "sin cos tan tanh sigmoid erf clone"),
    **each(first, F, "gelu silu softplus logsigmoid"),
    **each(both, torch, "add sub mul div pow"),
    "alpha": lambda x, y, row: torch.add(x, y, alpha=3),
    "number over": lambda x, y, row: 2 / x,
    "powers": lambda x, y, row: x**3 + x**0 + 2**y,
    "roots": lambda x, y, row: x**0.5 + y**-0.5 + x**1.5,
    "gelu by tanh": lambda x, y, row: F.gelu(x, approximate="tanh"),
    "softplus with a threshold": lambda x, y, row: F.softplus(x, 2.0, 1.0),
    "in place": lambda x, y, row: x.clone().mul_(y),
}
KINKED = {
    **each(first, torch, "abs relu sign floor ceil trunc round"),
    **each(both, torch, "maximum minimum max min clamp_min clamp_max fmod remainder"),
    "leaky_relu": lambda x, y, row: F.leaky_relu(x, 0.2),
    "clamp": lambda x, y, row: x.clamp(-1, 0.5),
    "clamp by tensors": lambda x, y, row: x.clamp(y, y + 1),
    "clamp by crossed bounds": lambda x, y, row: x.clamp(y, y - 1),
    "rounded quotients": lambda x, y, row: x.div(y, rounding_mode="floor") * x,
    "where": lambda x, y, row: torch.where(x < y, x * 2, y * 3),
    "masked_fill": lambda x, y, row: x.masked_fill(x < 0, y),
    "detach": lambda x, y, row: (x * y).detach() * x + y.detach(),
    "straight through": lambda x, y, row: x + (x.round() - x).detach(),
    "amax": lambda x, y, row: row.amax() * 2 + row.amin(0),
    "max of all": lambda x, y, row: row.max() - row.unsqueeze(0).min() * 3,
    "sums": lambda x, y, row: row.sum() + row[1:].mean() + row.dot(row) + row[:1].squeeze(),
}
TYPED = {
    **{name: first(methodcaller(name)) for name in ("float", "double", "bfloat16")},
    "half": lambda x, y, row: x.half().float().clamp(max=2),
    "to": lambda x, y, row: x.to(torch.bfloat16).type_as(y),
    **{name: of_y(methodcaller(name)) for name in ("bool", "char", "short", "int", "long")},
    **each(of_y, torch, "isnan isinf isfinite logical_not zeros_like ones_like"),
    **each(flat, torch, "lt le gt ge eq ne logical_and logical_or logical_xor"),
    **each(of_integers, torch, "bitwise_and bitwise_or bitwise_xor"),
    **each(of_integers, torch, "bitwise_left_shift bitwise_right_shift"),
    "integers": of_integers(lambda a, b: ~a // 2 + b.byte()),
    "any": lambda x, y, row: (row.any() ^ row.all()) * x,
    "constants": lambda x, y, row: x.new_ones(()) * x + x.new_zeros(()) + torch.full_like(x, 2),
    "fills": lambda x, y, row: x.new_tensor(y) * x + x.new_full((), 2.0),
}
# These are written otherwise for a float64.
WIDE = {name: SMOOTH[name] for name in ("erf", "log1p", "expm1", "logsigmoid", "log10")}
WIDE["detach"] = KINKED["detach"]


def operands(cases, dtype):
    x, y = torch.cartesian_prod(*(torch.tensor(each, dtype=dtype) for each in (XS, YS))).T
    stacked = x, y, torch.stack([x, y, y], -1)
    return [t.expand(len(cases), *t.shape).clone().requires_grad_() for t in stacked]


def as_mod(cases, tensors, valid):
    """Each case has a head, and each point a query."""

    def score_mod(score, b, h, q, kv):
        elements = [t[h, q] for t in tensors]
        for head, case in enumerate(cases.values()):
            score = torch.where((h == head) & valid[h, q], case(*elements).float(), score)
        return score

    return score_mod


def by_autograd(cases, tensors):
    """Where each case has a value and derivatives that can be compared, and those derivatives."""
    valid = torch.zeros(tensors[0].shape, dtype=torch.bool)
    slopes = [torch.zeros_like(t) for t in tensors]
    for head, case in enumerate(cases.values()):
        for at in range(valid.shape[1]):
            elements = [t[head, at].detach().requires_grad_() for t in tensors]
            value = case(*elements)
            found = torch.autograd.grad(value, elements, allow_unused=True, materialize_grads=True)
            if value.abs() < LARGEST and all(each.isfinite().all() for each in found):
                valid[head, at] = True
                for slope, each in zip(slopes, found, strict=True):
                    slope[head, at] = each
    return valid, slopes


@pytest.mark.filterwarnings("ignore:To copy construct", "ignore:Converting a tensor")
@pytest.mark.parametrize(
    ("cases", "dtype"),
    [
        (SMOOTH, torch.float32),
        (KINKED, torch.float32),
        (TYPED, torch.float32),
        (WIDE, torch.double),
    ],
    ids=["smooth", "kinked", "typed", "wide"],
)
def test_derivatives(cases, dtype):
    tensors = operands(cases, dtype)
    valid, wanted = by_autograd(cases, tensors)
    assert valid.any(1).all()
    # With one key, the LSE is the mod's value.
    q, k = torch.zeros(1, *valid.shape, 8), torch.zeros(1, len(cases), 1, 8)
    _, lse = lanewise.flex_attention(q, k, k, as_mod(cases, tensors, valid), return_lse=True)
    got = torch.autograd.grad(lse.sum(), tensors, allow_unused=True, materialize_grads=True)
    wrong = {
        name
        for ours, theirs in zip(got, wanted, strict=True)
        for name, a, b in zip(cases, ours, theirs, strict=True)
        if not torch.allclose(a, b, rtol=2e-5, atol=1e-5)
    }
    assert wrong == set()


def test_every_rule_has_a_case():
    cases = SMOOTH | KINKED | TYPED
    tape, tensors = Tape(torch.device("cpu")), operands(cases, torch.float32)
    tape.call(as_mod(cases, tensors, tensors[0] > 0), is_mask=False)
    used = {RULES[step[0]] for step in tape.steps}
    assert [name for name, rule in RULES.items() if rule not in used] == []
