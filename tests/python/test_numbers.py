"""Numbers as callers have them, and new values that must compile nothing."""

import numpy as np
import pytest
import torch
from op_checks import assert_accurate, flash_rows, ints, randn

import lanewise
from _lanewise import native

FORMS = {
    "numpy": lambda x: np.float32(x) if type(x) is float else np.array(x)[()],
    "array": np.array,
    "tensor": torch.tensor,
}


def calls(device):
    """Each takes a function that gives a number its form."""
    torch.manual_seed(0)
    q, k, v = randn(device, 3, 2, 20, 2, 32)
    starts = ints(device, [0, 20])

    def scores(n):
        return {
            "softmax_scale": n(0.25),
            "window_size": (n(7), n(1)),
            "softcap": n(2.0),
            "causal": n(False),
        }

    return [
        lambda n: lanewise.flash_attn_func(
            q, k, v, n(0.0), **scores(n), return_attn_probs=n(False)
        ),
        lambda n: lanewise.flash_attn_varlen_func(
            q[0], k[0], v[0], starts, starts, n(20), n(20), **scores(n)
        ),
        lambda n: lanewise.flash_attn_with_kvcache(
            q[:, :1],
            k.clone(),
            v.clone(),
            k[:, :1],
            v[:, :1],
            cache_seqlens=n(9),
            num_splits=n(1),
            **scores(n),
        ),
        lambda n: lanewise.scaled_dot_product_attention(
            q, k, v, None, n(0.0), n(True), scale=n(0.25)
        ),
    ]


@pytest.mark.parametrize("form", FORMS)
def test_every_number_may_be_numpy_or_a_tensor(device, form):
    for call in calls(device):
        assert torch.equal(call(FORMS[form]), call(lambda x: x))


def test_tensors_on_the_gpu(cuda):
    for call in calls(cuda):
        assert torch.equal(call(lambda x: torch.tensor(x, device=cuda)), call(lambda x: x))


def test_a_scale_tensor_is_read_at_every_call(device):
    q, k, v = randn(device, 3, 1, 2, 20, 32)
    scale = torch.tensor(0.0)
    for value in (0.5, 0.5, 0.5, 0.25):
        got = lanewise.scaled_dot_product_attention(q, k, v, scale=scale.fill_(value))
        assert torch.equal(got, lanewise.scaled_dot_product_attention(q, k, v, scale=value))


def test_what_is_no_number_is_refused_by_name(device):
    q = randn(device, 1, 4, 2, 32)
    for name, value in [
        ("softmax_scale", "0.5"),
        ("softcap", torch.ones(2)),
        ("window_size", (1.5, 0)),
    ]:
        with pytest.raises(TypeError, match=f"^{name}"):
            lanewise.flash_attn_func(q, q, q, **{name: value})
    with pytest.raises(NotImplementedError, match="gradients"):
        lanewise.flash_attn_func(q, q, q, softmax_scale=torch.tensor(0.5, requires_grad=True))


def test_fnuz_is_refused_by_name(device):
    q = randn(device, 1, 4, 2, 32)
    fnuz = q.to(torch.float8_e4m3fnuz)
    with pytest.raises(ValueError, match=r"^q is torch\.float8_e4m3fnuz"):
        lanewise.flash_attn_func(fnuz, fnuz, fnuz)
    with pytest.raises(ValueError, match=r"^key must .*fnuz"):
        lanewise.scaled_dot_product_attention(q, fnuz, fnuz)


def test_new_scales_windows_and_softcaps_share_a_kernel(device, monkeypatch):
    specs, launch = set(), native.launch
    monkeypatch.setattr(
        native, "launch", lambda spec, *rest: specs.add(spec) or launch(spec, *rest)
    )
    q, k, v = randn(device, 3, 2, 40, 2, 32)
    for n in range(1, 5):
        options = {"softmax_scale": 0.11 * n, "window_size": (5 * n, n), "softcap": 1.5 * n}
        assert_accurate(
            lanewise.flash_attn_func(q, k, v, **options),
            lambda dtype, o=options: torch.stack(flash_rows(q, k, v, dtype, **o)[0]),
        )
        lanewise.scaled_dot_product_attention(q, k, v, scale=0.11 * n)
        lanewise.flex_attention(q, k, v, scale=0.11 * n)
    assert 0 < len(specs) <= 3


@pytest.mark.parametrize("scale", [0.0, -0.3, 2.0**-30])
def test_scales_that_no_launch_takes(device, scale):
    q, k, v = randn(device, 3, 1, 40, 2, 32)
    assert_accurate(
        lanewise.flash_attn_func(q, k, v, softmax_scale=scale),
        lambda dtype: torch.stack(flash_rows(q, k, v, dtype, softmax_scale=scale)[0]),
    )
