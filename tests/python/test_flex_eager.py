"""A Python mod gives what eager PyTorch gives on the CPU."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from flex_reference import check, inputs
from random_mods import FORMS, LENGTH, WIDE_FORMS, Expressions

import lanewise
from lanewise._trace.mods import trace_mods

flex = lanewise.flex_attention
NAN, INF = math.nan, math.inf


def kept(device, tests, length):
    """Whether each function of q holds at each query. Each has a head, which has one key."""

    def mask_mod(b, h, q, kv):
        keep = h < 0
        for head, test in enumerate(tests):
            keep = torch.where(h == head, test(q), keep)
        return keep

    tensors = inputs(device, length, 1, batch=1, heads=len(tests), kv_heads=1)
    _, lse = flex(*tensors, mask_mod=mask_mod, enable_gqa=True, return_lse=True)
    return lse[0].isfinite().cpu()


def assert_values(device, cases, rtol=0.0, atol=0.0):
    """Each case is a name, a function of q, and its dtype and values. Every other query is shown a
    wrong value, so a comparison that always holds fails too."""
    length = len(cases[0][2])
    rows = [want.repeat_interleave(2) for *_, want in cases]
    reals = torch.stack([row.double() for row in rows])
    whole = torch.stack([row.long() for row in rows])
    reals[:, 1::2] = torch.where(reals[:, 1::2].abs() < 1000, -5e4, 1.0)
    whole[:, 1::2] ^= 1
    reals, whole = reals.to(device), whole.to(device)

    def test_of(head, name, function, dtype):
        def test(q):
            got = function(q // 2)
            assert got.dtype == dtype, name
            if not dtype.is_floating_point:
                return got.long() == whole[head, q]
            got, want = got.double(), reals[head, q]
            same = (got == want) | (got.isnan() & want.isnan())
            return same | (want.isfinite() & ((got - want).abs() <= limit(want)))

        return test

    def limit(want):
        return want.abs() * rtol + atol if rtol else 0

    tests = [test_of(head, *case[:2], case[2].dtype) for head, case in enumerate(cases)]
    for (name, _, want), row in zip(cases, kept(device, tests, 2 * length), strict=True):
        wrong = (~row[::2]).nonzero().flatten().tolist()
        assert not wrong, f"{name} is not {want[wrong[:5]].tolist()} at {wrong[:5]}"
        assert not row[1::2].any(), name


def assert_eager(device, functions, *columns, **tolerances):
    """Each function takes one element of each column."""
    moved = [column.to(device) for column in columns]
    cases = [
        (f"function {i}", lambda q, f=f: f(*[column[q] for column in moved]), f(*columns))
        for i, f in enumerate(functions)
    ]
    assert_values(device, cases, **tolerances)


PER_KERNEL = 16
ROUND = math.ceil(len(FORMS + WIDE_FORMS) / PER_KERNEL)


@pytest.mark.parametrize("seed", range(2 * ROUND))
def test_random_mods(device, seed):
    # Each round has every form outermost once: first on plain elements, then on other forms.
    expressions = Expressions(seed)
    tables = [table.to(device) for table in expressions.tables]
    forms = (FORMS + WIDE_FORMS)[seed % ROUND :: ROUND]
    sources = [expressions.draw(3 if seed >= ROUND else 1, form) for form in forms]
    cases = [
        (source, lambda q, s=source: expressions.evaluate(s, tables, q), expressions.eager(source))
        for source in sources
    ]
    assert len(cases[0][2]) == LENGTH
    assert_values(device, cases)


def test_unix_times(device):
    times = (1.7e9 + torch.arange(48, dtype=torch.float64) / 4).to(device)
    start, scale = 1.7e9 + 2.25, 0.1

    def mask_mod(b, h, q, kv):
        return (times[kv] <= times[q]) & (times[kv] != start) & (times[kv] != 1700000003.5)

    def score_mod(score, b, h, q, kv):
        return (score + (times[kv] - start) * scale).float()

    check(flex, *inputs(device), score_mod, mask_mod)


def test_a_dense_float64_bias(device):
    bias = 1e9 + torch.randn(2, 256, 256, dtype=torch.float64, device=device)
    check(
        flex, *inputs(device, 256, 256), lambda s, b, h, q, kv: s + (bias[h, q, kv] - 1e9).float()
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.uint8, torch.int8])
def test_numbers_take_a_narrow_tensors_type(device, dtype):
    numbers = [-10000.0, 0.1, 257, -1, 300, 1e10]
    x = torch.tensor([-10000, 0.1, 256, 257, -1, 44, 0, 60000], dtype=torch.float64)
    x = (x if dtype.is_floating_point else x.long()).to(dtype)
    scalars = [lambda x, n=n: (x == n) * 2 + (x < n) for n in numbers]
    literals = [lambda x: x != -10000.0, lambda x: x >= 0.1, lambda x: x > -1, lambda x: x == 300]
    assert_eager(device, [*scalars, *literals, lambda x: x * 0.1 == 25.6], x)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_the_least_integer_is_its_own_negation(device, dtype):
    info = torch.iinfo(dtype)
    x = torch.tensor([info.min, info.min + 1, -7, 0, 5, info.max], dtype=dtype)
    negations = [torch.abs, torch.neg, lambda x: 0 - x, lambda x: x * -1, lambda x: (x & 0) - x]
    signs = [lambda x, f=f: f(x) < 0 for f in negations]
    assert_eager(device, [*negations, *signs, lambda x: -3 - x], x)


def test_shifts_by_any_count(device):
    n = torch.arange(-70, 70)
    shifts = [
        lambda n, t=t: (torch.full_like(n, -77).to(t) >> n.to(t)) ^ (5 << n.to(t))
        for t in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
    ]
    assert_eager(device, [*shifts, lambda n: n >> -1, lambda n: n << -1], n)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
def test_whole_parts_of_powers_and_logarithms(device, dtype):
    half, three = 0.5, 3.0
    functions = [
        lambda n: (n**0.5).long(),
        lambda n: (n**half).long(),
        lambda n: (n**-0.5 * 64).long(),
        lambda n: ((n % 50) ** three).long(),
        lambda n: ((n % 20) ** (n % 3 + 1.0)).long(),
        lambda n: ((n % 100) ** 1.5).long(),
        lambda n: (10.0 ** (n % 8)).long(),
        lambda n: n.log2().floor(),
        lambda n: n.log10().long(),
        lambda n: ((n / 8).log() / math.log(16) * 8).long(),  # T5's buckets.
    ]
    assert_eager(device, functions, torch.arange(1, 1100).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_float_division_at_the_edges(device, dtype):
    info = torch.finfo(dtype)
    sizes = [0.0, 0.1, 0.3, 1.0, 3.0, 6.0, 1e-30, 1e8 + 8, 1e17, 7e30, INF, NAN]
    sizes += [info.max, info.tiny * 5, info.tiny * info.eps * 3]
    values = torch.tensor([sign * size for size in sizes for sign in (1, -1)], dtype=dtype)
    x, y = torch.cartesian_prod(values, values).T
    # PyTorch's vector code gives NaN where a quotient overflows, and its scalar code is right.
    x, y = x.repeat_interleave(2)[::2], y.repeat_interleave(2)[::2]
    functions = [torch.fmod, torch.remainder, torch.floor_divide]
    functions += [lambda x, y: x % 0.1, lambda x, y: x % -4, lambda x, y: x // 0.1]
    assert_eager(device, functions, x, y)


FUNCTIONS = [
    *(torch.exp, torch.exp2, torch.expm1, torch.log, torch.log2, torch.log10, torch.log1p),
    *(torch.sqrt, torch.rsqrt, torch.sin, torch.cos, torch.tan, torch.tanh, torch.sigmoid),
    *(torch.erf, F.silu, F.softplus, F.logsigmoid, F.leaky_relu),
    *(lambda x: x**2.7, lambda x: x**-7, lambda x: 1.01**x, lambda x: x ** x.floor()),
]


def test_functions_of_float64(device):
    generator = torch.Generator().manual_seed(0)
    spread = 10 ** (torch.rand(300, generator=generator, dtype=torch.float64) * 24 - 12)
    edges = torch.tensor([0, 1e-310, 1e-200, 1, 700, 710, INF, NAN], dtype=torch.float64)
    x = torch.cat([torch.linspace(0, 7, 141, dtype=torch.float64), spread, edges])
    assert_eager(device, FUNCTIONS, torch.cat([x, -x]), rtol=2e-15, atol=1e-305)
    gelus = [F.gelu, lambda x: F.gelu(x, approximate="tanh")]
    assert_eager(device, gelus, torch.linspace(-7, 7, 281).double(), rtol=1e-15, atol=2e-15)


def test_functions_keep_a_16_bit_dtype(device):
    x = torch.linspace(0.25, 1.25, 33).bfloat16()
    assert_eager(device, FUNCTIONS[:-4], x, rtol=2**-7)


def test_the_default_dtype_decides_a_quotient(device):
    def mask_mod(b, h, q, kv):
        return (kv + 2**40) / 1 <= q + 2**40

    tensors = inputs(device)
    for dtype in [torch.float32] * 3 + [torch.float64]:
        torch.set_default_dtype(dtype)
        try:
            check(flex, *tensors, None, mask_mod)
        finally:
            torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_8_bit_floats_are_read_or_refused(device, name):
    x = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{name}"))
    moved = x.to(device)
    assert_values(device, [(name, lambda q: moved[q].float(), x.float())])
    with pytest.raises(NotImplementedError, match=f"cannot round to torch.float8_{name}"):
        flex(*inputs(device), mask_mod=lambda b, h, q, kv: moved[kv] == 0.3)


def test_wide_unsigned_integers(device):
    bits = torch.tensor([0, 5, -1, -(2**31), -(2**63), 2**53 + 1])
    for dtype in (torch.uint16, torch.uint32, torch.uint64):
        functions = [lambda x: x.double(), lambda x: x.long(), lambda x: x == 5]
        assert_eager(device, functions, bits.to(dtype))


def test_numbers_of_numpy_and_tensors(device):
    gain, width, on, edge = np.float32(0.5), np.int64(9), np.bool_(True), np.array(0.25)
    count, table = torch.tensor(2), torch.randn(2, 4, device=device)

    def score_mod(s, b, h, q, kv):
        return gain * s + torch.where(q > kv, s.clamp(max=gain), s * edge) + table[h, :count].sum()

    def plain_score(s, b, h, q, kv):
        return 0.5 * s + torch.where(q > kv, s.clamp(max=0.5), s * 0.25) + table[h, :2].sum()

    tensors = inputs(device)
    expected = flex(*tensors, plain_score, scale=0.25, mask_mod=lambda b, h, q, kv: q - kv < 9)
    for scale in (np.float32(0.25), torch.tensor(0.25)):
        options = {"scale": scale, "enable_gqa": on, "return_lse": np.bool_(False)}
        out = flex(
            *tensors, score_mod, mask_mod=lambda b, h, q, kv: (q - kv < width) & on, **options
        )
        torch.testing.assert_close(out, expected)


LINKS = {
    "cast": lambda x: (x * 1.01).bfloat16().float(),
    "clamp": lambda x: (x * 1.01).clamp(-2, 2),
    "gelu": lambda x: F.gelu(x) + 0.25,
    "dtype": lambda x: (x * 1.01).to(x.dtype),
}


def chained(link, count, start):
    def score_mod(s, b, h, q, kv):
        x = start(s, q, kv)
        for _ in range(count):
            x = link(x)
        return x.sum() if x.dim() else x

    return score_mod


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("vector", [False, True])
def test_text_is_linear_in_the_mod(link, vector):
    rows = torch.zeros(8, 2)

    def size(count):
        mod = chained(LINKS[link], count, lambda s, q, kv: rows[kv] + s if vector else s)
        return len(trace_mods(torch.device("cpu"), mod, None, None, (), False).score_mod)

    assert size(40) < 2.2 * size(20)


@pytest.mark.parametrize("link", ["cast", "clamp", "gelu"])
def test_long_chains_run(device, link):
    x = torch.linspace(-3, 3, 48, device=device)
    tail = chained(LINKS[link], 40, lambda s, q, kv: x[q] - x[kv] * 0.5)
    check(flex, *inputs(device), lambda s, b, h, q, kv: s + tail(s, b, h, q, kv))
