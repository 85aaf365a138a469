import numpy as np
import pytest
import torch
from op_checks import assert_accurate, half, ints, randn

from lanewise import selective_state_update

HEADS, DIM, DSTATE = 4, 16, 32


def new_state(device, slots):
    return randn(device, slots, HEADS, DIM, DSTATE, dtype=torch.float16)


def new_inputs(device, *lead):
    """Mamba-2's: one A, dt, D and bias a head."""
    return {
        "x": randn(device, *lead, HEADS, DIM),
        "dt": randn(device, *lead, HEADS, 1).expand(*lead, HEADS, DIM),
        "A": (-torch.rand(HEADS, 1, 1)).to(device).expand(HEADS, DIM, DSTATE),
        "B": randn(device, *lead, 2, DSTATE),
        "C": randn(device, *lead, 2, DSTATE),
        "D": randn(device, HEADS, 1).expand(HEADS, DIM),
        "z": randn(device, *lead, HEADS, DIM),
        "dt_bias": randn(device, HEADS, 1).expand(HEADS, DIM),
        "dt_softplus": True,
    }


def scan(state, inputs, dtype):
    """The outputs and the states after each token, for inputs of shape (batch, T, ...)."""
    x, dt, A, B, C, D, z, bias = (t.to(dtype) for t in list(inputs.values())[:8])
    B, C = (t.repeat_interleave(HEADS // 2, 2)[..., None, :] for t in (B, C))
    step = torch.nn.functional.softplus(dt + bias)[..., None]
    state, states = state.to(dtype), []
    for t in range(x.shape[1]):
        state = state * (A * step[:, t]).exp() + B[:, t] * step[:, t] * x[:, t, ..., None]
        states.append(state)
    states = torch.stack(states, 1)
    return ((states * C).sum(-1) + D * x) * torch.nn.functional.silu(z), states


def per_token(inputs, change):
    return {k: change(t) if k in ("x", "dt", "B", "C", "z") else t for k, t in inputs.items()}


def step(state, inputs, dtype):
    return [t[:, 0] for t in scan(state, per_token(inputs, lambda t: t[:, None]), dtype)]


@pytest.mark.parametrize("algorithm", ["auto", "async_horizontal", "vertical", "horizontal"])
def test_one_token(device, algorithm):
    state, inputs = new_state(device, 3), new_inputs(device, 3)
    before = state.clone()
    if device == "cpu" and algorithm in ("vertical", "horizontal"):
        with pytest.raises(ValueError, match=algorithm):
            selective_state_update(state, **inputs, algorithm=algorithm)
        return
    out = selective_state_update(state, **inputs, algorithm=algorithm)
    assert_accurate((out, state), lambda dtype: step(before, inputs, dtype))


def test_no_head_axis(device):
    state = randn(device, 3, DIM, DSTATE)
    x, dt = randn(device, 2, 3, DIM).abs()
    A, D = -randn(device, DIM, DSTATE).abs().float(), randn(device, DIM)
    B, C = randn(device, 2, 3, DSTATE)
    given = [t.clone() for t in (state, x[..., None], dt[..., None], A, B[:, None], C[:, None], D)]

    def formula(dtype):
        state, x, dt, A, B, C, D = (t.to(dtype) for t in given)
        state = state * (A * dt).exp() + B * dt * x
        return (state * C).sum(-1) + D * x[..., 0], state

    assert selective_state_update(state, x, dt, A, B, C, D, out=x) is x
    assert_accurate((x, state), formula)


def assert_rounded_once(got, exact):
    """What float32 arithmetic on the inputs as they are gives, rounded to `got`'s type."""
    rounding = torch.finfo(got.dtype).eps / 2
    atol = 4e-6 * float(exact.abs().max())
    torch.testing.assert_close(got.double(), exact, rtol=rounding, atol=atol)


@pytest.mark.parametrize(
    "wide", [("D", "dt_bias", "B", "C"), ("dt", "z", "B"), ("x", "dt_bias")], ids="-".join
)
def test_float32_beside_16_bits(device, wide):
    state, inputs = new_state(device, 3).float(), new_inputs(device, 3)
    inputs |= {name: torch.randn(inputs[name].shape).to(device) for name in wide}
    exact = step(state, inputs, torch.float64)
    out = selective_state_update(state, **inputs)
    assert out.dtype == inputs["x"].dtype
    assert_rounded_once(out, exact[0])
    assert_rounded_once(state, exact[1])


def test_no_d_and_indices_to_spare(device):
    state, inputs = new_state(device, 6), new_inputs(device, 2)
    before = state.clone()
    exact = step(before[[4, 1]], inputs | {"D": inputs["D"] * 0}, torch.float64)
    del inputs["D"]
    out = selective_state_update(state, **inputs, state_batch_indices=ints(device, [4, 1, 0, 2]))
    assert_rounded_once(out, exact[0])
    assert_rounded_once(state[[4, 1]], exact[1])
    assert torch.equal(state[[0, 2, 3, 5]], before[[0, 2, 3, 5]])


@pytest.mark.parametrize("per_head", [True, False])
@pytest.mark.parametrize("dstate", [1, 8, 27, DSTATE])
def test_any_dstate_and_strides(device, dstate, per_head):
    whole = randn(device, 4, HEADS, DSTATE + 1, DIM, dtype=torch.float16).mT
    state, before, inputs = whole[..., :dstate], whole.clone(), new_inputs(device, 2)
    inputs["A"] = inputs["A"] if per_head else -torch.rand(HEADS, DIM, DSTATE).to(device)
    inputs |= {name: inputs[name][..., :dstate] for name in "ABC"}
    exact = step(state[[3, 1]], inputs, torch.float64)
    out = selective_state_update(state, **inputs, state_batch_indices=ints(device, [3, 1]))
    assert_rounded_once(out, exact[0])
    assert_rounded_once(state[[3, 1]], exact[1])
    assert torch.equal(whole[[0, 2]], before[[0, 2]])
    assert torch.equal(whole[..., dstate:], before[..., dstate:])


@pytest.mark.parametrize("number", [np.int64, np.int32, torch.tensor])
def test_numbers_in_any_form(device, number):
    before, inputs = new_state(device, 3), new_inputs(device, 3, 2)
    inputs |= {
        "state_batch_indices": ints(device, [2, 1, 0]),
        "rand_seed": ints(device, [5]).long(),
    }
    numbers = {"dt_softplus": 1, "pad_slot_id": 1, "disable_state_update": 0}
    numbers |= {"philox_rounds": 7, "cache_steps": 2}

    def run(form):
        state = before.clone()
        return selective_state_update(
            state, **inputs | {name: form(value) for name, value in numbers.items()}
        ), state

    assert all(map(torch.equal, run(number), run(int)))


def test_unclear_destinations_are_refused(device):
    """FlashInfer's kernel and its reference write different slots for each of these."""
    state, inputs = new_state(device, 4), new_inputs(device, 2, 2)
    before, slots = state.clone(), ints(device, [[0, 1], [2, 3]])
    buffer = state.new_zeros(4, 2, HEADS, DIM, DSTATE)
    for message, change in [
        ("several columns.*num_accepted_tokens", {"dst_state_batch_indices": slots}),
        ("needs '?dst_state_batch_indices", {"num_accepted_tokens": ints(device, [2, 1])}),
        ("needs '?disable_state_update", {"intermediate_states_buffer": buffer}),
    ]:
        with pytest.raises(ValueError, match=message):
            selective_state_update(state, **inputs, state_batch_indices=slots, **change)
    assert torch.equal(state, before)
    assert not buffer.any()


@pytest.mark.parametrize(
    ("message", "change"),
    [
        ("cu_seqlens must give a row at most cache_steps = 2", {"cu_seqlens": [0, 2, 5]}),
        ("cu_seqlens must rise", {"cu_seqlens": [0, 2, 6]}),
        ("num_accepted_tokens must not exceed the 2 columns", {"num_accepted_tokens": [2, 3]}),
        ("intermediate_states_buffer has 2 rows", {"intermediate_state_indices": [0, 2]}),
    ],
)
def test_a_mistake_in_the_second_row(device, message, change):
    before, inputs = new_state(device, 4), new_inputs(device, 5)
    sound = {"cu_seqlens": [0, 2, 4], "num_accepted_tokens": [2, 1]}
    sound |= {"intermediate_state_indices": [0, 1], "state_batch_indices": [[0, 1], [2, 3]]}
    sound |= {"dst_state_batch_indices": sound["state_batch_indices"]}

    def prepare(lists):
        written = {
            "out": torch.zeros_like(inputs["x"]),
            "state": before.clone(),
            "intermediate_states_buffer": before.new_zeros(2, 2, HEADS, DIM, DSTATE),
        }
        given = inputs | written | {name: ints(device, values) for name, values in lists.items()}
        return (lambda: selective_state_update(**given, cache_steps=2)), *written.values()

    run, out, state, buffer = prepare(sound | change)
    if device == "cpu":
        with pytest.raises(ValueError, match=message):
            run()
        assert torch.equal(state, before)
        assert not out.any()
        assert not buffer.any()
        return
    run_soundly, right_out, right_state, _ = prepare(sound)
    run()
    run_soundly()
    assert out[2:4].isnan().all()
    assert torch.equal(out[:2], right_out[:2])
    assert torch.equal(state, torch.cat((right_state[:2], before[2:])))
    assert not buffer[1].any()


def test_errors_name_the_argument(device):
    state, inputs = new_state(device, 3), new_inputs(device, 3)
    given = inputs | {"state": state}
    changes = [
        (f"^{name} must have dtype.*{dtype}", {name: given[name].to(dtype)})
        for name in ("state", "x", "dt", "A", "B", "C", "D", "z", "dt_bias")
        for dtype in (torch.float8_e4m3fnuz, torch.float64)
    ]
    changes += [
        ("^cache_steps must", {"cu_seqlens": ints(device, [0, 3]), "cache_steps": 65}),
        ("^x's T must", new_inputs(device, 3, 65)),
        ("^state's dstate must", {"state": state.new_zeros(3, HEADS, DIM, 264)}),
        ("^A must have state's dstate, 4", {"state": state[..., :4]}),
        ("^state is written", {"state": state[..., :1].expand(state.shape)}),
        ("slot for each row", {"state": state[:2]}),
    ]
    for message, change in changes:
        with pytest.raises(ValueError, match=message):
            selective_state_update(**given | change)
    for name, value in [("pad_slot_id", 0.5), ("cache_steps", "2"), ("rand_seed", 3)]:
        with pytest.raises(TypeError, match=f"^{name} must"):
            selective_state_update(**given, **{name: value})


def test_slots_and_padding(device):
    state, inputs = new_state(device, 6), new_inputs(device, 3)
    before = state.clone()
    out = selective_state_update(
        state,
        **inputs,
        state_batch_indices=ints(device, [4, 1, 0]).long(),
        dst_state_batch_indices=ints(device, [5, 3, 2]).long(),
        pad_slot_id=1,
    )
    start = before[[4, 1, 0]]
    start[1] = 0
    assert_accurate(out, lambda dtype: step(start, inputs, dtype)[0])
    assert_accurate(state[[5, 2]], lambda dtype: step(start, inputs, dtype)[1][[0, 2]])
    assert torch.equal(state[[0, 1, 3, 4]], before[[0, 1, 3, 4]])


def test_speculation_buffer(device):
    state, inputs = new_state(device, 2), new_inputs(device, 2, 3)
    before, buffer = state.clone(), state.new_zeros(2, 4, HEADS, DIM, DSTATE)
    out = selective_state_update(
        state,
        **inputs,
        disable_state_update=True,
        intermediate_states_buffer=buffer,
        intermediate_state_indices=ints(device, [1, 0]),
        cache_steps=4,
    )
    assert_accurate((out, buffer[[1, 0], :3]), lambda dtype: scan(before, inputs, dtype))
    assert torch.equal(state, before)
    assert not buffer[:, 3].any()


def test_packed_tokens(device):
    state, inputs = new_state(device, 6), new_inputs(device, 5)
    before, slots = state.clone(), ints(device, [[0, 1, 2], [3, 4, 5]])
    out = selective_state_update(
        state,
        **inputs,
        state_batch_indices=slots,
        dst_state_batch_indices=slots,
        cu_seqlens=ints(device, [0, 3, 5]),
        num_accepted_tokens=ints(device, [2, 3]),
        cache_steps=3,
    )

    def formula(dtype):
        first = scan(before[1:2], per_token(inputs, lambda t: t[None, :3]), dtype)
        second = scan(before[5:6], per_token(inputs, lambda t: t[None, 3:]), dtype)
        return [torch.cat((a[0], b[0])) for a, b in zip(first, second, strict=True)]

    assert_accurate((out, state[:5]), formula)


def test_int16_state(device):
    inputs = new_inputs(device, 2, 1)
    state = torch.randint(-32767, 32767, (2, HEADS, DIM, DSTATE), dtype=torch.int16).to(device)
    scale = torch.full((2, HEADS, DIM, 1), 2.0**-14, device=device)
    before = state * scale
    buffer, scales = torch.zeros_like(state[:, None]), scale.new_zeros(2, 1, HEADS, DIM)
    out = selective_state_update(
        state,
        **inputs,
        state_scale=scale,
        intermediate_states_buffer=buffer,
        intermediate_state_scales=scales,
        dst_state_batch_indices=ints(device, [0, 1]),
        cache_steps=1,
    )
    assert_accurate((out, buffer * scales[..., None]), lambda dtype: scan(before, inputs, dtype))
    assert torch.equal(state * scale, (buffer * scales[..., None])[:, 0])


def test_stochastic_rounding(device):
    before, inputs = new_state(device, 3), new_inputs(device, 3)
    exact = step(before, inputs, torch.float64)[1]

    def rounded(seed, rounds):
        state, seed = before.clone(), torch.tensor([seed], device=device)
        selective_state_update(state, **inputs, rand_seed=seed, philox_rounds=rounds)
        torch.testing.assert_close(state.double(), exact, rtol=2**-10, atol=1e-5)
        return state

    assert torch.equal(rounded(1, 10), rounded(1, 10))
    assert not torch.equal(rounded(1, 10), rounded(2, 10))
    assert not torch.equal(rounded(1, 10), rounded(1, 7))


def test_refusals_write_nothing(device):
    state, inputs = new_state(device, 3), new_inputs(device, 3)
    before = state.clone()
    for message, change in [
        ("backend", {"backend": "cake"}),
        ("algorithm", {"algorithm": "diagonal"}),
        ("cache_steps", {"cu_seqlens": ints(device, [0, 3])}),
        ("philox_rounds", {"rand_seed": ints(device, [1]).long(), "philox_rounds": 0}),
        ("rand_seed", {"rand_seed": ints(device, [1, 2]).long()}),
        ("state_scale", {"state_scale": torch.ones(3, HEADS, DIM, device=device)}),
        ("out'? must have", {"out": torch.empty(3, HEADS, 1, dtype=half(device), device=device)}),
    ]:
        with pytest.raises(ValueError, match=message):
            selective_state_update(state, **inputs, **change)
    assert torch.equal(state, before)
