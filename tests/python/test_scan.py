"""The scan and its drop-ins, against the recurrence a token at a time."""

import itertools
import math

import pytest
import torch
from op_checks import assert_accurate, half, ints, randn
from torch.nn.functional import linear, logsigmoid, pad, silu, softplus

import lanewise


def recurrence(q, k, v, g=None, beta=None, state=None, delta=False, scale=None, l2norm=False):
    """Everything is in q's dtype. Gives the output and the last state."""
    if l2norm:
        q, k = (t * (t.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for t in (q, k))
    q, k = (t.repeat_interleave(v.shape[2] // t.shape[2], 2) for t in (q, k))
    q = q * (q.shape[3] ** -0.5 if scale is None else scale)
    if state is None:
        state = q.new_zeros(len(q), v.shape[2], q.shape[3], v.shape[3])
    outputs = []
    for t in range(q.shape[1]):
        if g is not None:
            state = state * g[:, t].exp().reshape(*state.shape[:2], -1, 1)
        update = v[:, t, :, None] - (k[:, t, :, None] @ state if delta else 0)
        step = 1 if beta is None else beta[:, t, :, None, None]
        state = state + k[:, t, ..., None] * (update * step)
        outputs.append((q[:, t, :, None] @ state)[:, :, 0])
    return torch.stack(outputs, 1), state


def with_gradients(function, inputs, dtype=None):
    """The results, and then each input's gradient under fixed weights."""
    leaves = [t.detach().to(dtype or t.dtype).requires_grad_() for t in inputs]
    results = function(*leaves)
    results = list(results) if isinstance(results, tuple) else [results]
    draw = torch.Generator().manual_seed(1)
    weights = [torch.randn(t.shape, generator=draw).bfloat16().to(t) for t in results]
    return [t.detach() for t in results] + list(torch.autograd.grad(results, leaves, weights))


def check(ours, formula, inputs):
    assert_accurate(with_gradients(ours, inputs), lambda t: with_gradients(formula, inputs, t))


def operands(device, batch=2, length=80, heads=(2, 4), dims=(32, 48)):
    q, k = randn(device, 2, batch, length, heads[0], dims[0])
    v, raw = (randn(device, batch, length, heads[1], dim) for dim in dims[::-1])
    return q, k / dims[0] ** 0.5, v, raw, randn(device, batch, length, heads[1])


@pytest.mark.parametrize("name", ["gated_delta_rule", "kda"])
@pytest.mark.parametrize(("form", "length"), [("chunk", 80), ("fused_recurrent", 5)])
def test_delta_rules(device, name, form, length):
    q, k, v, raw, beta = operands(device, length=length)
    g = logsigmoid(raw if name == "kda" else raw[..., 0]).float() / 8
    state = randn(device, 2, 4, 32, 48).float()
    function = getattr(lanewise, f"{form}_{name}")
    check(
        lambda q, k, v, g, beta, state: function(
            q, k, v, g=g, beta=beta, initial_state=state, output_final_state=True
        ),
        lambda *inputs: recurrence(*inputs, delta=True),
        [q, k, v, g, beta.sigmoid(), state],
    )


@pytest.mark.parametrize("lower_bound", [None, -5.0])
def test_gates_in_the_kernel_and_an_odd_head(device, lower_bound):
    q, k, v, raw, beta = operands(device, heads=(16, 16), dims=(20, 12))
    rates, bias = randn(device, 16).float() - 2, randn(device, 16 * 20).float()
    switches = ("qk_l2norm", "gate", "beta_sigmoid")
    options = {f"use_{name}_in_kernel": True for name in switches} | {"allow_neg_eigval": True}

    def ours(q, k, v, g, beta, rates, bias):
        gate = {"A_log": rates, "dt_bias": bias, "lower_bound": lower_bound}
        out, state = lanewise.chunk_kda(
            q, k, v, g, beta, 0.3, output_final_state=True, state_v_first=True, **options, **gate
        )
        return out, state.mT

    def formula(q, k, v, g, beta, rates, bias):
        g, rates = g + bias.view(16, 20), rates.exp()[:, None]
        g = lower_bound * (rates * g).sigmoid() if lower_bound else -rates * softplus(g)
        return recurrence(q, k, v, g, 2 * beta.sigmoid(), None, True, 0.3, True)

    check(ours, formula, [q, k, v, raw, beta, rates, bias])


def test_plain_updates(device):
    q, k, v, raw, _ = operands(device, heads=(4, 4))
    g, rates = logsigmoid(raw) / 8, -torch.rand(4, device=device).to(half(device)) / 4
    for function in (lanewise.chunk_gla, lanewise.fused_recurrent_gla):
        check(lambda *x, f=function: f(*x)[0], lambda *x: recurrence(*x)[0], [q, k, v, g])
    for function in (lanewise.chunk_simple_gla, lanewise.fused_recurrent_simple_gla):
        check(lambda *x, f=function: f(*x)[0], lambda *x: recurrence(*x)[0], [q, k, v, g[..., 0]])
        check(
            lambda *x, f=function: f(*x, g_gamma=rates)[0],
            lambda *x: recurrence(*x, rates.to(x[0]).expand(2, 80, 4))[0],
            [q, k, v],
        )


def test_a_prompt_in_pieces_and_packed(device):
    q, k, v, raw, beta = operands(device, batch=1, length=150)
    inputs = q, k, v, logsigmoid(raw[..., 0]) / 8, beta.sigmoid()
    cuts, state, parts = [0, 70, 71, 72, 150], None, []
    pieces = [[t[:, first:end] for t in inputs] for first, end in itertools.pairwise(cuts)]
    for piece in pieces:
        out, state = lanewise.chunk_gated_delta_rule(*piece, None, state, True)
        parts.append(out)
    assert_accurate(
        (torch.cat(parts, 1), state), lambda t: recurrence(*(x.to(t) for x in inputs), delta=True)
    )

    def alone(dtype):
        outs, states = zip(
            *(recurrence(*(x.to(dtype) for x in p), delta=True) for p in pieces), strict=True
        )
        return torch.cat(outs, 1), torch.cat(states)

    starts = ints(device, cuts).long()
    assert_accurate(
        lanewise.chunk_gated_delta_rule(*inputs, None, None, True, cu_seqlens=starts), alone
    )


def test_the_users_own_recurrence(device):
    q, k, v, raw, beta = operands(device)
    z, table = randn(device, *v.shape), randn(device, 80, 4).float()

    def ours(q, k, v, g, beta, z, table):
        mods = {
            "gate_mod": "-abs(g) * rate",
            "step_mod": "sigmoid(beta + table[t, h])",
            "output_mod": "y * sigmoid(z) + v / parts",
        }
        aux = {"table": table, "rate": 0.125, "parts": 4}
        return lanewise.scan(q, k, v, g, beta, z, update="delta", aux=aux, **mods)[0]

    def formula(q, k, v, g, beta, z, table):
        y = recurrence(q, k, v, -g.abs() / 8, (beta + table).sigmoid(), delta=True)[0]
        return y * z.sigmoid() + v / 4

    inputs = [q, k, v, raw[..., 0], beta, z, table]
    check(ours, formula, inputs)
    check(torch.compile(ours, fullgraph=True, backend="aot_eager"), formula, inputs)


def convolution(x, weight, bias):
    """Of (batch, tokens, channels)."""
    padded = pad(x.mT, (weight.shape[1] - 1, 0))
    return silu(torch.conv1d(padded, weight[:, None], bias, groups=len(weight))).mT


def mamba(x, dt, rates, keys, queries, skip, bias, limit=(0, math.inf)):
    step = softplus(dt + bias).clamp(*limit)
    y, state = recurrence(queries, keys, x, rates * step, step, scale=1)
    return y + skip.view(len(skip), -1) * x, state.mT


def test_mamba_scan(device):
    queries, keys, x, _, dt = operands(device, batch=1, heads=(2, 16), dims=(32, 16))
    rates, skip, bias = -torch.rand(16, device=device) / 4, *randn(device, 2, 16).float()
    cuts, z = [0, 30, 80], randn(device, *x.shape)
    ids = ints(device, [[0] * 30 + [1] * 50])

    def formula(x, dt, rates, keys, queries, skip, bias, z):
        parts = [
            mamba(
                x[:, a:b], dt[:, a:b], rates, keys[:, a:b], queries[:, a:b], skip, bias, (0.2, 1.5)
            )
            for a, b in itertools.pairwise(cuts)
        ]
        outs, states = zip(*parts, strict=True)
        return torch.cat(outs, 1) * silu(z), states[1], torch.cat(states)

    def ours(x, dt, rates, keys, queries, skip, bias, z, **options):
        shared = {"dt_softplus": True, "dt_limit": (0.2, 1.5), "return_final_states": True}
        return lanewise.mamba_chunk_scan_combined(
            x, dt, rates, keys, queries, 256, skip, z, bias, seq_idx=ids, **shared, **options
        )

    inputs = [x, dt, rates, keys, queries, skip, bias, z]
    check(ours, lambda *t: formula(*t)[:2], inputs)
    check(
        lambda *t: ours(*t, cu_seqlens=ints(device, cuts), return_varlen_states=True),
        formula,
        inputs,
    )


@pytest.mark.parametrize("norm_first", [None, True, False])
def test_mamba_layer(device, norm_first):
    sizes = [8, 8, 128, 128 + 2 * 2 * 8, 16]
    shapes = (2, 70, sum(sizes)), (160, 4), (160,), (16,), (16,), (16,), (128,), (24, 136)
    # The largest error of 16 gradients varies too much to compare, so there are several layers.
    inputs = [randn(device, 8, *shape) / 2 for shape in shapes]

    def each_layer(function):
        return lambda *stacks: torch.stack(
            [function(*layer) for layer in zip(*stacks, strict=True)]
        )

    def ours(mixed, weight, bias, dt_bias, rates, skip, norm, out):
        options = {"rmsnorm_weight": None if norm_first is None else norm, "outproj_weight": out}
        return norm.sum() + lanewise.mamba_split_conv1d_scan_combined(
            *(mixed, weight, bias, dt_bias, -rates.exp(), skip, 64),
            **options,
            headdim=8,
            ngroups=2,
            norm_before_gate=norm_first,
        )

    def formula(mixed, weight, bias, dt_bias, rates, skip, norm, out):
        gate, value, z, convolved, dt = mixed.split(sizes, -1)
        parts = convolution(convolved, weight, bias).split([128, 16, 16], -1)
        x, keys, queries = (t.unflatten(2, (-1, 8)) for t in parts)
        y = mamba(x, dt, -rates.exp(), keys, queries, skip, dt_bias)[0].flatten(2)
        y = y if norm_first else y * silu(z)
        if norm_first is not None:
            y = torch.rms_norm(y.unflatten(2, (2, 64)), [64], None, 1e-6).flatten(2) * norm
        y = y * silu(z) if norm_first else y
        return norm.sum() + linear(torch.cat([silu(gate) * value, y], -1), out)

    check(each_layer(ours), each_layer(formula), inputs)


@pytest.mark.parametrize("channels_last", [False, True])
def test_convolution_with_states(device, channels_last):
    x = randn(device, 2, 50, 24).mT if channels_last else randn(device, 2, 24, 50)
    weight, bias, state = randn(device, 24, 4), randn(device, 24), randn(device, 2, 24, 3)

    def ours(x, weight, bias, state):
        return lanewise.causal_conv1d_fn(x, weight, bias, None, state, True, activation="silu")

    def formula(x, weight, bias, state):
        whole = torch.cat([state, x], 2)
        return convolution(whole.mT, weight, bias).mT[..., 3:], whole[..., -3:]

    check(ours, formula, [x, weight, bias, state])
    out, final = ours(x, weight, bias, state)
    assert out.stride() == x.stride()
    cache, slots = torch.cat([state, state * 0])[[2, 1, 0]], ints(device, [2, 1])
    steps = [
        lanewise.causal_conv1d_update(part, cache, weight, bias, "silu", conv_state_indices=slots)
        for part in (x[..., 0], x[..., 1:])
    ]
    assert torch.equal(torch.cat([steps[0][..., None], steps[1]], 2), out)
    assert torch.equal(cache[slots], final) and not cache[0].any()


def test_states_past_32_bits(device):
    """The memory between the slots is never touched."""
    q, k, v, raw, beta = (t.to(half(device)) for t in operands(device, dims=(32, 32)))
    spec = lanewise.ScanSpec(
        dtype=q.dtype,
        head_dim=32,
        decay="head",
        update="delta",
        g_dtype=q.dtype,
        state_dtype=q.dtype,
    )
    room = q.new_empty(2**31 + 2**16)
    states = room.as_strided((2, 4, 32, 32), (2**31 + 64, 1024, 32, 1)).normal_()
    far = room[8192:].as_strided(v.shape, (2**31, 128, 32, 1)).copy_(v)
    inputs = {"q": q, "k": k, "v": far, "g": logsigmoid(raw[..., 0]), "beta": beta.sigmoid()}
    first, out = states.clone(), torch.empty_like(v)
    lanewise.compile(spec, device)(**inputs, out=out, initial_state=states, final_state=states)
    assert_accurate(
        (out, states),
        lambda t: recurrence(*(x.to(t) for x in (*inputs.values(), first)), delta=True),
    )


def test_what_is_not_implemented_is_named():
    q, k, v, raw, beta = operands("cpu")
    for name in ("cp_context", "return_intermediate_states", "head_first"):
        with pytest.raises(NotImplementedError, match=name):
            lanewise.chunk_kda(q, k, v, raw, beta, **{name: True})
    with pytest.raises(NotImplementedError, match="gv"):
        lanewise.fused_recurrent_gla(q, k, v, gv=v)
    with pytest.raises(NotImplementedError, match="cache_seqlens"):
        lanewise.causal_conv1d_update(v[0], v[0], v[0, 0], cache_seqlens=beta)
    for options, kind, message in [
        ({"initial_stat": v}, TypeError, "initial_stat"),
        ({"initial_state": v}, ValueError, r"initial_state must have the shape \(2, 4, 32, 48\)"),
        ({"cu_seqlens": ints("cpu", [0, 80])}, ValueError, "cu_seqlens needs the tokens in one"),
    ]:
        with pytest.raises(kind, match=message):
            lanewise.chunk_kda(q, k, v, raw, beta, **options)
    with pytest.raises(ValueError, match="table"):
        lanewise.scan(q, k, v, raw, gate_mod="g * table[t]", aux={"table": beta[0, :9, 0]})


def test_second_derivatives_and_unordered_sums_are_refused():
    q, k, v, _, beta = (t.requires_grad_() for t in operands("cpu"))
    rates = torch.ones(4, requires_grad=True)
    out = lanewise.scan(q, k, v, beta, gate_mod="-rates[h] * abs(g)", aux={"rates": rates})[0]
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(out.sum(), q, create_graph=True)[0].sum().backward()
    torch.use_deterministic_algorithms(True)
    try:
        with pytest.raises(RuntimeError, match="gradients of rates"):
            out.sum().backward()
    finally:
        torch.use_deterministic_algorithms(False)
