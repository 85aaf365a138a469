"""What flex_attention keeps between calls is used when it may be, and is never stale."""

import copy
import functools
import gc
import itertools
import math
import sys
import threading
import types
import weakref

import numpy as np
import pytest
import torch
from flex_reference import assert_close, inputs, listed_blocks, reference
from torch.nn.attention import flex_attention as peer

import lanewise
from lanewise._trace import mods as kept
from lanewise._trace.inputs import inputs_of

CPU = torch.device("cpu")
WIDTH = 1
record = kept._record


def causal(b, h, q, kv):
    return q >= kv


@pytest.fixture
def recordings(monkeypatch):
    """Those of the mods themselves. A trial records copies, on a thread of its own."""
    kept._kept.clear()
    threads, caller = [], threading.get_ident()

    def counted(*args):
        if threading.get_ident() == caller:
            threads.append(caller)
        return record(*args)

    monkeypatch.setattr(kept, "_record", counted)
    return threads


def traced(mod):
    return kept.trace_mods(CPU, mod, None, None, (), False)


def contents(mods):
    return repr(mods._replace(captured=[(t.dtype, t.tolist()) for t in mods.captured]))


def assert_follows(mod, *changes):
    """Each change alters a fresh recording, and warm calls agree with that."""
    before = None
    for change in (lambda: None, *changes):
        change()
        fresh = contents(record(CPU, (mod, None, None), (), False))
        assert fresh != before
        assert [contents(traced(mod)) for _ in range(4)] == [fresh] * 4
        before = fresh


def setting(owner, name, *values):
    return [functools.partial(setattr, owner, name, value) for value in values]


def test_new_closures_and_tensors_are_not_recorded_again(recordings):
    def make(doc, layer):
        def same(b, h, q, kv):
            return doc[q] == doc[kv]

        def score_mod(s, b, h, q, kv, cap=2.0):
            return torch.tanh(s / cap) * math.sqrt(layer.gain) + layer.slopes[h] / doc.shape[0]

        return score_mod, peer.or_masks(same, peer.and_masks(causal, peer.noop_mask))

    tensors, layer = inputs("cpu"), torch.nn.Module()
    layer.gain = 3
    for _ in range(4):
        layer.register_buffer("slopes", torch.rand(2))
        score_mod, mask_mod = make(torch.randint(3, (48,)), layer)
        out, lse = lanewise.flex_attention(*tensors, score_mod, mask_mod=mask_mod, return_lse=True)
        expected, expected_lse = reference(*tensors, score_mod, mask_mod)
        assert_close(out, expected)
        assert_close(lse, expected_lse)
    assert len(recordings) == 2


def test_cells_globals_defaults_and_code(recordings, monkeypatch):
    n = 1

    def mod(s, b, h, q, kv, a=1, *, c=1):
        return s * n + WIDTH + a + c + abs(-2)

    assert_follows(
        mod,
        *setting(mod.__closure__[0], "cell_contents", 2, 1.0, True, 0.0, -0.0, torch.tensor(1)),
        lambda: monkeypatch.setitem(globals(), "WIDTH", 2),
        lambda: monkeypatch.setitem(globals(), "abs", float),
        *setting(mod, "__defaults__", (2,)),
        lambda: mod.__kwdefaults__.update(c=2),
        *setting(mod, "__code__", (lambda s, b, h, q, kv, a, *, c: s - n).__code__),
    )
    assert len(recordings) == 2 * 12


def test_attributes_containers_and_helpers(recordings):
    class Config:
        width = 1

    config, sizes = Config(), {"a": [1]}
    state = types.SimpleNamespace(config=config, f=torch.exp)
    helper = functools.partial(lambda x, by: state.f(x) * by, by=1)

    def mod(s, b, h, q, kv):
        for size in sizes["a"]:
            s = s + size
        return helper(s) + state.config.width

    assert_follows(
        mod,
        *setting(Config, "width", 2),
        *setting(config, "width", 3),
        *setting(state, "f", torch.tanh, lambda x: x + 1, lambda x: x + 2.0),
        lambda: sizes["a"].append(5),
        lambda: helper.keywords.update(by=2),
    )
    assert len(recordings) == 2 * 8


def test_numpy_scalars(recordings):
    state = types.SimpleNamespace(n=np.float32(0.5))
    others = np.float32(0.25), np.int64(3), np.float64(3), np.bool_(True)
    assert_follows(lambda s, b, h, q, kv: s * state.n, *setting(state, "n", *others))
    assert len(recordings) == 2 * 5
    state.n = np.array(1.0)  # An array can change in place.
    assert_follows(lambda s, b, h, q, kv: s * state.n, lambda: state.n.fill(2))


def test_inputs_differ_whenever_values_do():
    def key(value):
        return inputs_of((lambda: value,))[0]

    numbers = [0, 0.0, -0.0, False, 1, True, 2**64, 2**65, hex(2**64), math.inf, None]
    names = ["", "a", "a\0", "cpu", CPU, torch.device("meta"), torch.int8, torch.uint8, int, abs]
    nests = [(), [], {}, (1,), [1], torch.Size([1]), ((), 1), ((1,),), {1: 0}, {0: 1}, (1, 0)]
    tensors = [torch.zeros(()), torch.zeros(1), torch.zeros(1, 1), torch.zeros(1).int()]
    values = [*numbers, *names, *nests, *tensors]
    assert len({key(value) for value in values}) == len(values)
    assert [key(copy.deepcopy(value)) for value in values] == [key(value) for value in values]


def test_inputs_that_cannot_be_listed():
    def unset():
        return later

    assert inputs_of((unset,)) is None
    later = 1
    assert inputs_of((unset,)) is not None
    assert inputs_of((lambda: math.__dict__,)) is None
    many = [[[n] for n in range(16)] for _ in range(3)]
    for value in ("\ud800", many):
        assert inputs_of((lambda v=value: v,)) is None


class Box:
    """Shows its number in every way but a stored attribute."""

    def __init__(self):
        self.put(1)

    def put(self, n):
        self.hidden = n

    def __getitem__(self, _):
        return self.hidden

    def __eq__(self, other):
        return self.hidden == other

    def __bool__(self):
        return self.hidden == 1

    def __repr__(self):
        return "x" * self.hidden

    value = property(lambda self: self.hidden)
    __call__ = get = __getitem__


def forgiving(box):
    try:
        return box[0]
    except:  # noqa: E722
        return 1


@pytest.mark.parametrize(
    "read",
    [
        lambda box: box[0],
        lambda box: box(0),
        lambda box: box.get(0),
        lambda box: box.value,
        lambda box: box == 1,
        lambda box: box in (1, 3),
        lambda box: 1 if box else 2,
        lambda box: len(f"{box}"),
        lambda box: vars(box)["hidden"],
        lambda box: box.__dict__["hidden"],
        lambda box: box.hidden,  # The function that reaches the box does not name this.
        forgiving,
    ],
)
def test_what_the_key_does_not_list_is_read_at_every_call(recordings, read):
    box = Box()
    assert_follows(lambda s, b, h, q, kv: s + read(box), lambda: box.put(2))
    assert len(recordings) == 2 * 4


def test_long_lists_sets_and_imports(recordings, monkeypatch):
    long, members, settings = [0] * 17, {0}, types.ModuleType("settings_of_a_mod")
    monkeypatch.setitem(sys.modules, settings.__name__, settings)
    settings.width = 1

    def importing(s, b, h, q, kv):
        from settings_of_a_mod import width

        return s + width

    assert_follows(lambda s, b, h, q, kv: s + long[0], lambda: long.insert(0, 1))
    assert_follows(lambda s, b, h, q, kv: s + (1 in members), lambda: members.add(1))
    assert_follows(importing, *setting(settings, "width", 2))


def test_comprehensions_branches_and_submodules_are_kept(recordings):
    model = torch.nn.Module()
    model.inner = torch.nn.Module()
    model.inner.sizes, model.on, model.rest = [1, 2], True, 5

    def mod(s, b, h, q, kv):
        return sum([s * size for size in model.inner.sizes]) if model.on else s + model.rest

    changes = *setting(model, "on", False), *setting(model, "rest", 6)
    assert_follows(mod, lambda: model.inner.sizes.append(3), *changes)
    assert len(recordings) == 2 * 4


def test_a_mod_that_writes_the_same_each_time_still_does(recordings):
    state, flags = types.SimpleNamespace(called=False), {"called": False}

    def by_attribute(s, b, h, q, kv):
        state.called = True
        return s

    def by_item(s, b, h, q, kv):
        flags["called"] = True
        return s

    for mod, written in ((by_attribute, vars(state)), (by_item, flags)):
        for _ in range(4):
            traced(mod)
        for _ in range(4):
            written["called"] = False
            traced(mod)
            assert written["called"]


def test_code_at_a_freed_address_is_not_taken_for_the_old():
    keys = {inputs_of((eval(f"lambda: {n}"),))[0] for n in range(3000)}
    assert len(keys) == 3000


def test_tensors_that_change_kind_or_become_one(recordings):
    state = types.SimpleNamespace(a=torch.rand(2, 3))
    state.b = state.a

    def mod(s, b, h, q, kv):
        return state.a[h].sum() + state.b[h].sum()

    others = torch.rand(2, 3), torch.rand(2, 4), torch.ones(2, 4).int(), torch.rand(2)
    assert_follows(mod, *setting(state, "b", *others), lambda: state.a.unsqueeze_(0))


@pytest.mark.parametrize(
    "make",
    [
        lambda t: lambda s, b, h, q, kv: s + (t * 2)[h],
        lambda t: lambda s, b, h, q, kv: s + t.sum(),
        lambda t: lambda s, b, h, q, kv: s + t[0].item(),
        lambda t: lambda s, b, h, q, kv: s + float(t),
        lambda t: lambda s, b, h, q, kv: s + math.exp(t),
        lambda t: lambda s, b, h, q, kv: s + (3, 4)[t],
        lambda t: lambda s, b, h, q, kv: s if t else -s,
        lambda t: lambda s, b, h, q, kv: s + len(range(t)),
        lambda t: lambda s, b, h, q, kv: s + sum(x for x in t),
    ],
)
def test_elements_read_in_python(recordings, make):
    t = torch.tensor([0])
    assert_follows(make(t), lambda: t.data.add_(1))


def test_attributes_stored_on_tensors_and_functions(recordings):
    t = torch.zeros(1)

    def helper():
        pass

    def aliased(s, b, h, q, kv):
        alias = helper
        return s + alias.size

    t.gain = t.mean = helper.size = 1
    assert_follows(lambda s, b, h, q, kv: s + t.gain, *setting(t, "gain", 2))
    assert_follows(lambda s, b, h, q, kv: s + t.mean, *setting(t, "mean", 2))
    assert_follows(aliased, *setting(helper, "size", 2))


def test_mods_with_effects_run_at_every_call(recordings):
    counter, log, n = itertools.count(), [], 0

    class Computed:
        value = property(lambda self: next(counter))

    def counting(s, b, h, q, kv):
        nonlocal n
        n += 1
        return s + n

    computed = Computed()
    for mod in (
        counting,
        lambda s, b, h, q, kv: s + next(counter),
        lambda s, b, h, q, kv: s + computed.value,
        lambda s, b, h, q, kv: log.append(0) or s + len(log),
        lambda s, b, h, q, kv: s + torch.rand(4).double()[h],
    ):
        assert len({contents(traced(mod)) for _ in range(5)}) == 5


def test_no_tensor_is_kept_alive_and_gradients_are_still_noticed(recordings):
    def attend(bias):
        return lanewise.flex_attention(*inputs("cpu"), lambda s, b, h, q, kv: s + bias[h])

    bias = torch.rand(2)
    for _ in range(3):
        attend(bias)
    assert attend(bias.requires_grad_()).requires_grad
    alive = weakref.ref(bias)
    del bias
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("inference", [False, True])
def test_block_table_follows_its_lists(device, inference):
    tensors = inputs(device)
    with torch.inference_mode(inference):
        mask = peer.create_block_mask(causal, None, None, 48, 48, device, BLOCK_SIZE=16)
        changes = [
            lambda: None,
            lambda: mask.full_kv_indices[0, 0, 1].fill_(2),
            lambda: setattr(mask, "kv_num_blocks", torch.zeros_like(mask.kv_num_blocks)),
            lambda: setattr(mask.kv_num_blocks, "data", torch.ones_like(mask.kv_num_blocks)),
        ]
        for change in changes:
            change()
            expected = reference(*tensors, mask_mod=listed_blocks(mask))[0]
            for _ in range(2):
                assert_close(lanewise.flex_attention(*tensors, block_mask=mask), expected)
