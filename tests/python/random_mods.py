"""Seeded random expressions over every dtype, with what eager PyTorch makes of each."""

import math
import random

import torch
import torch.nn.functional as F

LENGTH = 96
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS]
NUMBERS = [
    *(True, 0, 1, 2, 3, 7, -1, -3, 8, 31, 64, 200, 257, -129, 70000, 2**24 + 1, 2**40),
    *(0.1, -0.75, 0.5, 2.0, 1 / 3, 257.0, -10000.0, 1e10, 1.7e9 + 1, 1e300, math.inf),
]

# X, Y and Z are tensors, N and M numbers, and T a dtype. Each result is defined to the last bit.
FORMS = [
    *(f"(X {op} {y})" for op in ("*", "/", "<", "<=", ">", ">=", "==", "!=") for y in "YN"),
    *(f"(X {op} {y})" for op in ("&", "|", "^", "<<", ">>") for y in "YN"),
    *("(X + Y)", "(X - Y)", "(N * X)", "(N / X)", "(N < X)", "(N << X)", "(N >> X)"),
    *("(X << Y % 9)", "(X >> Y % 9 - 2)", "(-X)", "(~X)", "X.abs()", "X.sign()", "X.square()"),
    *("(X % divisor(Y))", "(X % N)", "torch.fmod(X, divisor(Y))", "torch.fmod(X, N)"),
    *("X.floor()", "X.ceil()", "X.round()", "X.trunc()", "X.reciprocal()", "F.relu(X)"),
    *("X.isnan()", "X.isinf()", "X.isfinite()", "X.logical_not()", "X.logical_xor(Y)"),
    *("torch.maximum(X, Y)", "torch.minimum(X, Y)", "X.clamp(N, M)", "X.clamp(Y, Z)"),
    *("torch.where(X.bool(), Y, Z)", "torch.where(X > Y, Z, N)", "X.masked_fill(Y < Z, N)"),
    *("modest(X).to(T)", "X.float()", "X.double()", "X.half()", "X.bfloat16()", "X.bool()"),
    *("torch.full_like(X, N)", "(X ** 2)"),
]
# On 16-bit floats, PyTorch's own devices round inside these in different ways.
WIDE_FORMS = [
    *("(X + N)", "(N - X)", "(X // divisor(Y))", "(X // N)", "(N // divisor(X))"),
    *("X.div(divisor(Y), rounding_mode='trunc')", "(X ** 3)", "(X ** -2)", "(X ** -1)"),
    *("(modest(X).to(torch.int16) ** (Y.bool() * 5))", "(X ** 0)", "(N % divisor(X))"),
]


def divisor(x):
    """An integer division by 0 raises, and one by -1 may trap."""
    return x if x.dtype.is_floating_point else torch.where((x == 0) | (x == -1), 3, x)


def modest(x):
    """A float that no integer holds has no defined cast."""
    return torch.where(x.abs() < 120, x, 5) if x.dtype.is_floating_point else x


def table(dtype, rng):
    """Two rows of small values, of the numbers and their neighbours, and of the type's extremes."""
    if dtype == torch.bool:
        return torch.tensor([[rng.random() < 0.5 for _ in range(LENGTH)] for _ in range(2)])
    if dtype.is_floating_point:
        special = [math.nan, -math.inf, 6e4, 1.7e9, *map(float, NUMBERS)]
        plain = [rng.randint(-40, 40) / rng.choice([1, 4, 10]) for _ in range(len(special))]
        plain += [rng.gauss(0, 30) for _ in range(10)]
    else:
        info = torch.iinfo(dtype)
        special = [info.min, info.max, *(int(n) for n in NUMBERS if isinstance(n, int))]
        plain = [rng.randint(-9, 70) for _ in range(len(special))]
    rows = [rng.choices(special + plain, k=LENGTH) for _ in range(2)]
    return torch.tensor(rows, dtype=torch.float64 if dtype in FLOATS else torch.int64).to(dtype)


class Expressions:
    """An expression reads the `tables` at `q`. Half of its numbers are run-time scalars."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.tables = [table(dtype, self.rng) for dtype in DTYPES]

    def evaluate(self, source, tables, q):
        names = {"torch": torch, "F": F, "divisor": divisor, "modest": modest, "inf": math.inf}
        return eval(source, {**names, "tables": tables, "numbers": NUMBERS, "q": q})

    def eager(self, source):
        return self.evaluate(source, self.tables, torch.arange(LENGTH))

    def _part(self, letter, depth):
        if letter in "XYZ":
            return self.draw(self.rng.randrange(depth))
        if letter == "T":
            return str(self.rng.choice(DTYPES))
        place = self.rng.randrange(len(NUMBERS))
        return self.rng.choice([f"({NUMBERS[place]})", f"numbers[{place}]"])

    def draw(self, depth, form=None):
        if not depth:
            leaves = [f"tables[{i}][{row}, q]" for i in range(len(DTYPES)) for row in (0, 1)]
            return self.rng.choice([*leaves, "q", "(q - 40)"])
        form = form or self.rng.choice(FORMS + WIDE_FORMS)
        for _ in range(1000):
            source = "".join(self._part(c, depth) if c in "XYZNMT" else c for c in form)
            try:
                dtype = self.eager(source).dtype
            except (RuntimeError, TypeError, OverflowError):
                continue
            if form in FORMS or dtype not in (torch.float16, torch.bfloat16):
                return source
        raise AssertionError(f"PyTorch takes no {form}")
