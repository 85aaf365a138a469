import functools
import math
import types

import pytest
import torch
import torch.nn.functional as F
from flex_reference import assert_close, check, inputs, listed_blocks, reference
from torch.nn.attention import flex_attention as peer

import lanewise
from _lanewise import native
from lanewise._trace import mods as tracer
from lanewise._trace.literals import operand_sources
from lanewise._trace.mods import trace_mods

flex = lanewise.flex_attention


@pytest.fixture
def specs(monkeypatch):
    """The specs that are launched; each is compiled once."""
    seen, launch = set(), native.launch

    def spy(spec, *args):
        seen.add(spec)
        return launch(spec, *args)

    monkeypatch.setattr(native, "launch", spy)
    return seen


def causal(b, h, q, kv):
    return q >= kv


def traced(score_mod=None, mask_mod=None):
    return trace_mods(torch.device("cpu"), score_mod, mask_mod, None, (), False)


def test_literals_stay_and_other_numbers_are_scalars():
    n = 2

    def mask(b, h, q, kv):
        width = 8
        near = q - kv
        return (kv % 2 == n) & (near > 3) & (near.clamp(n, max=2) < width)

    mods = traced(mask_mod=mask)
    assert mods.mask_mod == (
        "x0 = q - kv; (((kv % 2) == i0) & (x0 > 3)) & (min(max(x0, i1), 2) < 8)"
    )
    assert mods.ints == [2, 2]
    # Python specialises the bytecode of a function that has run often.
    assert {traced(mask_mod=mask).mask_mod for _ in range(100)} == {mods.mask_mod}


LIMIT = 4


def test_a_number_that_equals_a_literal_stays_a_scalar(monkeypatch):
    state = types.SimpleNamespace(n=4)

    def masks(n):
        def local(b, h, q, kv):
            four = 4
            size = n
            return kv % four < size

        return [
            lambda b, h, q, kv: kv % 4 < n,
            lambda b, h, q, kv: n > kv % 4,
            lambda b, h, q, kv: kv % 4 < LIMIT,
            lambda b, h, q, kv: kv % 4 < state.n,
            lambda b, h, q, kv, size=n: kv % 4 < size,
            lambda b, h, q, kv: kv % 4 < 2 * n // 2,
            lambda b, h, q, kv: kv % 4 < (4 if n == 4 else n),
            local,
        ]

    for n in (4, 3, 4, 2):
        state.n = n
        monkeypatch.setitem(globals(), "LIMIT", n)
        for mods in (traced(mask_mod=mask) for mask in masks(n)):
            assert (mods.mask_mod, mods.ints) == ("(kv % 4) < i0", [n])


def test_literals_in_each_place():
    table = torch.zeros(3, 4)

    def score_mod(score, b, h, q, kv):
        score = 1 / 8 * score - table[1, h]
        score += -2
        return torch.where(3 < kv, score, -1e4).clamp(  # noqa: SIM300
            min=-(2**10),
        )

    mods = traced(score_mod)
    assert (mods.ints, mods.floats) == ([], [])
    assert all(text in mods.score_mod for text in ("0.125", "kv > 3", "-10000", "-1024"))


@pytest.mark.parametrize("text", [None, "def (", "lambda b, h, q, kv: kv % 5 == 2"])
def test_a_function_with_no_source_or_another_has_scalars(tmp_path, text):
    path = tmp_path / "mask.py"
    if text:
        path.write_text(text)
    operand_sources.cache_clear()  # Each case has equal code.
    tracer._programs.clear()
    tracer._kept.clear()
    mask = eval(compile("lambda b, h, q, kv: kv % 4 == 1", str(path), "eval"))
    mods = traced(mask_mod=mask)
    assert (mods.mask_mod, mods.ints) == ("(kv % i0) == i1", [4, 1])


def in_place(x, i, j):
    alias = x = x.clone()
    x += i
    x.mul_(0.5).clamp_(max=3)
    return alias


TABLE = torch.linspace(-3, 3, 60).view(3, 4, 5)
BYTES = torch.arange(250, 256, dtype=torch.uint8)
WORDS = torch.tensor([2**31 - 1, -5, 7], dtype=torch.int32)
THREE, NAN = 3, math.nan
# Each is a function of a float, an integer, and an integer that is not 0.
EXPRESSIONS = [
    lambda x, i, j: i // j + i % j * 0.1 + 7 // j + 7 % j + i / j,
    lambda x, i, j: x // 0.75 + x % -0.75 + torch.fmod(x, 0.75) + x.round() + x.trunc(),
    lambda x, i, j: torch.div(i, j, rounding_mode="trunc") + i.fmod(j) * 0.1 + i.sign(),
    lambda x, i, j: (i**2 + i**THREE + 2 ** j.abs()) % 11 + x.abs() ** 0.5 + 2**x,
    lambda x, i, j: ((i > 0) + (j > 0)) * 1.0 + ((i > 0) * (j > 0)).int() + ~(i > 1) + ~i,
    lambda x, i, j: BYTES[i % 6] + BYTES[j % 6] + 9 + (WORDS[i % 3] + 1 < 0) + (i * 50).char(),
    lambda x, i, j: (x * 3).long() + x.to(torch.int32).bool() + (i << 2 ^ j >> 1).to(x.dtype),
    lambda x, i, j: x.where(i > j, 0.5) + torch.where(i > 0, j, x) + x.masked_fill(j > 0, 2),
    lambda x, i, j: torch.maximum(x, i) + torch.min(i, j) + torch.add(x, i, alpha=2),
    lambda x, i, j: torch.maximum(x, x * NAN).isnan() + (x * NAN).clamp(0, 1).isnan() * 2,
    lambda x, i, j: F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + F.relu(x) + x.erf(),
    lambda x, i, j: F.softplus(x) + F.leaky_relu(x) + F.logsigmoid(x) + x.expm1() + x.abs().log1p(),
    lambda x, i, j: TABLE[i % 3][j % 4][-1] + TABLE[1, :, i % 5][j % 4] + TABLE[..., j % 5][0, 1],
    lambda x, i, j: TABLE[i % 3, 1:, ::2].sum() + (TABLE[i % 3] * TABLE[0, 0]).amax(-1).mean(),
    lambda x, i, j: (TABLE * 2).transpose(0, 2)[i % 5, 0, j % 3] - TABLE[0, 0, 1] / j,
    lambda x, i, j: TABLE.double()[i % 3, 2, 2] + TABLE[i % 3, 0] @ TABLE[j % 3, 1] / 8,
    lambda x, i, j: (1 - TABLE[0, 0, 0]) % j + i.new_ones(()) + torch.full_like(x, 2) + (5 - i),
    in_place,
]


def test_operations_have_pytorchs_meaning():
    # With one key the log-sum-exp is the score, and each head takes one expression.
    x = torch.arange(-40, 40) / 16
    i, j = torch.arange(80) % 13 - 6, torch.tensor([-3, -2, 1, 2, 5]).repeat(16)

    def score_mod(score, b, h, q, kv):
        for head, expression in enumerate(EXPRESSIONS):
            score = torch.where(h == head, expression(x[q], i[q], j[q]), score)
        return score

    tensors = inputs("cpu", 80, 1, batch=1, heads=len(EXPRESSIONS), kv_heads=1)
    _, lse = flex(*tensors, score_mod, enable_gqa=True, return_lse=True)
    for head, expression in enumerate(EXPRESSIONS):
        expected = torch.stack([expression(*at) for at in zip(x, i, j, strict=True)]).float()
        torch.testing.assert_close(
            lse[0, head], expected, atol=1e-5, rtol=1e-5, msg=lambda m, head=head: f"{head}: {m}"
        )


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_warm_calls_give_the_first_calls_text(expression):
    # Other text would compile a second kernel.
    calls = [traced(lambda s, b, h, q, kv: expression(s, q, kv)) for _ in range(3)]
    assert len({repr(mods._replace(captured=None)) for mods in calls}) == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cast_to_16_bits_rounds(device, dtype):
    # Every value of the type, each midpoint, and the floats on either side of it.
    exact = torch.arange(2**15, dtype=torch.int16).view(dtype).double()
    exact = exact[exact.isfinite()]
    above = torch.cat([exact[1:], 2 * exact[-1:] - exact[-2:-1]])
    middle = ((exact + above) / 2).float()
    beside = [middle.nextafter(torch.tensor(end)) for end in (0.0, math.inf)]
    x = torch.cat([exact.float(), middle, *beside, torch.tensor([math.inf, 3.4e38])])
    x = torch.cat([x, -x]).to(device)
    rounded = x.to(dtype).float()

    def mask_mod(b, h, q, kv):
        y = x[kv].to(dtype)
        return (y != rounded[kv]) | ((1 / y < 0) != (1 / rounded[kv] < 0))

    q, k, _ = inputs(device, 1, 1, batch=1, heads=1, kv_heads=1)
    k = k.repeat(1, 1, len(x), 1)
    assert flex(q, k, k, mask_mod=mask_mod, return_lse=True)[1].item() == -math.inf
    rounded[12345] *= 2
    assert flex(q, k, k, mask_mod=mask_mod, return_lse=True)[1].isfinite().item()


class Biased:
    def __init__(self, device):
        self.gain = torch.tensor(0.5)
        self.cap, self.window, self.fill = 2.0, 2, -math.inf
        self.resize(device, 48, 48)

    def resize(self, device, q_len, kv_len):
        self.bias = torch.randn(2, q_len, kv_len, device=device).half()

    def __call__(self, score, b, h, q, kv):
        score = self.cap * torch.tanh(score / self.cap) * self.gain + self.bias[h][q, kv]
        return torch.where(kv % 7 == 6, self.fill, score)

    def mask(self):
        def near(b, h, q, kv, state):
            return (q - kv).abs() < state.window

        first = peer.or_masks(functools.partial(near, state=self), lambda b, h, q, kv: kv % 2 == 0)
        return peer.and_masks(first, causal)


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend, **options)


@pytest.mark.parametrize("wrap", [lambda f: f, compiled], ids=["eager", "compiled"])
def test_new_values_and_lengths_compile_nothing(device, specs, wrap):
    function, state = wrap(flex), Biased(device)
    mask = state.mask()
    for lengths, window, cap in [((48, 48), 2, 2.0), ((33, 70), 5, 3.0), ((150, 136), 9, 0.5)]:
        state.resize(device, *lengths)
        state.window, state.cap = window, cap
        for _ in range(2):
            check(function, *inputs(device, *lengths), state, mask)
            state.bias.neg_()
            state.gain += 0.25
    assert len(specs) == 1


def test_python_control_flow_is_never_stale():
    state = types.SimpleNamespace(flip=False, width=3)
    table = torch.ones(4, 8)

    def score_mod(score, b, h, q, kv):
        return -score if state.flip else score + table[h, : state.width].sum()

    first = traced(score_mod).score_mod
    state.width = 4
    assert traced(score_mod).score_mod.count("t0") == first.count("t0") + 1
    state.flip = True
    assert traced(score_mod).score_mod == "-score"


def test_more_numbers_than_a_spec_has_scalars():
    steps = list(range(40))

    def score_mod(score, b, h, q, kv):
        return sum(kv == step for step in steps) + score

    for _ in range(2):
        check(flex, *inputs("cpu"), score_mod)
        steps[0], steps[-1] = 45, 46


def test_arguments(device):
    q, k, v = inputs(device, 20, 70, heads=4)
    options = {"scale": 0.2, "enable_gqa": True}
    check(
        flex, q.transpose(2, 3).contiguous().transpose(2, 3), k[:1], v[:1], None, causal, **options
    )
    out, aux = flex(q, k, v, mask_mod=causal, return_aux=peer.AuxRequest(lse=True), **options)
    assert aux.lse.shape == q.shape[:3]
    assert aux.max_scores is None
    promise = {"ROWS_GUARANTEED_SAFE": True}
    assert torch.equal(out, flex(q, k, v, mask_mod=causal, kernel_options=promise, **options))


def hand_built(device):
    def tensor(values):
        return torch.tensor(values, dtype=torch.int32, device=device)[None, None]

    # Entries past a count are garbage, a list is shorter than a row, and the last row is empty.
    lists = [1, 2, 0], [[0, 99], [3, 0], [-7, 1]], [1, 1, 0], [[2, -1], [1, 2], [0, 0]]
    return peer.BlockMask.from_kv_blocks(
        *map(tensor, lists), (16, 12), causal, seq_lengths=(48, 48), compute_q_blocks=False
    )


@pytest.mark.parametrize("wrap", [lambda f: f, compiled], ids=["eager", "compiled"])
def test_block_lists(device, specs, wrap):
    function, tensors, mask = wrap(flex), inputs(device), hand_built(device)
    for _ in range(2):
        out = function(*tensors, block_mask=mask)
        assert_close(out, reference(*tensors, mask_mod=listed_blocks(mask))[0])
        mask.full_kv_indices.data[0, 0, 0, 0] = 3
    assert len(specs) == 1


def test_masked_blocks_are_not_loaded(device):
    def first_block(b, h, q, kv):
        return kv < 128

    dtype = torch.float32 if device == "cpu" else torch.float16
    q, k, v = (torch.randn(1, 2, 384, 64, device=device, dtype=dtype) for _ in range(3))
    mask = peer.create_block_mask(first_block, None, None, 384, 384, device)
    # The lists alone say which blocks are masked.
    mask.mask_mod = peer.noop_mask
    expected = flex(q, k, v, block_mask=mask)
    kept = (t[:, :, :128].float() for t in (k, v))
    assert_close(expected, F.scaled_dot_product_attention(q.float(), *kept))
    v[:, :, 128:] = math.nan
    assert torch.equal(flex(q, k, v, block_mask=mask), expected)


def test_block_mask_and_mask_mod_both_apply(device):
    def even(b, h, q, kv):
        return (kv + h) % 2 == 0

    tensors = inputs(device)
    mask = peer.create_block_mask(even, None, 2, 48, 48, device, BLOCK_SIZE=16)
    out = flex(*tensors, block_mask=mask, mask_mod=causal)
    assert_close(out, reference(*tensors, mask_mod=peer.and_masks(even, causal))[0])


def model(qkv, doc, slopes, shift):
    """Its mods close over tensors that exist only inside the compiled graph."""
    q, k, v = qkv.unbind()
    doubled = slopes * 2

    def score_mod(score, b, h, q, kv):
        score += doubled[h] * (kv - q + qkv.shape[3]) / 50
        return score

    def mask_mod(b, h, q, kv):
        return (doc[b, q] == doc[b][kv]) & (kv <= q + shift)

    return flex(q, k, v, score_mod, mask_mod=mask_mod) + 1


def model_inputs(device, length):
    doc = torch.randint(3, (2, length), device=device)
    qkv = torch.stack(inputs(device, length, length))
    return qkv, doc, torch.rand(2, device=device), length // 10


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_closures(device, specs, dynamic):
    function = compiled(model, dynamic=dynamic)
    for length in (48, 37):
        arguments = model_inputs(device, length)
        assert torch.equal(function(*arguments), model(*arguments))
    assert len(specs) == 1


def test_compiled_index_by_a_captured_number(device):
    row, table = torch.tensor(1, device=device), torch.randn(3, 48, device=device)

    def score_mod(score, b, h, q, kv):
        return score + table[row][kv]

    function, tensors = compiled(flex), inputs(device)
    for _ in range(2):
        assert torch.equal(function(*tensors, score_mod), flex(*tensors, score_mod))
        row += 1


def test_inductor(cuda):
    arguments = model_inputs(cuda, 48)
    assert torch.equal(compiled(model, "inductor")(*arguments), model(*arguments))


def test_cuda_graph_sees_new_lists(cuda):
    tensors, mask = inputs(cuda), hand_built(cuda)
    flex(*tensors, block_mask=mask)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = flex(*tensors, block_mask=mask)
    mask.full_kv_indices[0, 0, 0, 0] = 3
    graph.replay()
    assert_close(out, reference(*tensors, mask_mod=listed_blocks(mask))[0])


def test_opcheck(device):
    mods = "score + t0[h] * f0", "kv <= q + i0", [torch.rand(2, device=device)], [3], [0.5]
    arguments = *inputs(device), True, None, *mods, [], []
    torch.library.opcheck(torch.ops.lanewise.flex_attention, arguments)


@pytest.mark.parametrize(
    ("score_mod", "operation"),
    [
        (lambda s, b, h, q, kv: s if q > kv else -s, "bool"),
        (lambda s, b, h, q, kv: s + max(q, kv), "bool"),
        (lambda s, b, h, q, kv: s + [1, 2][h], "int"),
        (lambda s, b, h, q, kv: math.exp(s), "float"),
        (lambda s, b, h, q, kv: s + q.item(), "item"),
        (lambda s, b, h, q, kv: torch.lgamma(s), "lgamma"),
        (lambda s, b, h, q, kv: F.elu(s), "elu"),
        (lambda s, b, h, q, kv: s & 1, "and"),
        (lambda s, b, h, q, kv: s.to(torch.float8_e4m3fn), "to"),
        (lambda s, b, h, q, kv: s + TABLE[s], "getitem"),
        (lambda s, b, h, q, kv: s + TABLE[h], "return"),
        (lambda s, b, h, q, kv: torch.round(s, decimals=2), "round"),
        (lambda s, b, h, q, kv: torch.zeros(()).add_(s), "add_"),
        (lambda s, b, h, q, kv: None, "return"),
    ],
)
def test_errors_name_the_operation_and_line(score_mod, operation):
    place = f"test_flex.py:{score_mod.__code__.co_firstlineno}"
    with pytest.raises(NotImplementedError, match=f"{place}: cannot trace '{operation}"):
        flex(*inputs("cpu"), score_mod)


def test_compiled_error_names_the_operation_and_line():
    def score_mod(s, b, h, q, kv):
        return torch.lgamma(s)

    place = f"test_flex.py:{score_mod.__code__.co_firstlineno + 1}"
    with pytest.raises(Exception, match=f"{place}: cannot trace 'lgamma'"):
        compiled(flex)(*inputs("cpu"), score_mod)


def test_refusals():
    q, k, v = inputs("cpu")
    for options, message in [
        ({"kernel_options": {"BLOCK_X": 64}}, "BLOCK_X"),
        ({"return_aux": peer.AuxRequest(max_scores=True)}, "max_scores"),
        ({"mask_mod": lambda b, h, q, kv: q - kv}, "must return a bool"),
        ({"block_mask": peer.create_block_mask(causal, 1, 1, 48, 50, "cpu")}, "lengths"),
    ]:
        with pytest.raises((ValueError, NotImplementedError), match=message):
            flex(q, k, v, **options)
    with pytest.raises(ValueError, match="enable_gqa"):
        flex(q, k[:, :1], v[:, :1])
