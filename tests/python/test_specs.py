"""The typed specs have the ops and keys that the compiler's front end takes."""

import dataclasses
import json
import re

import numpy as np
import pytest
import torch

import lanewise
from lanewise import AttentionSpec, Aux

TYPES = [getattr(lanewise, name) for name in lanewise.__all__ if name.endswith("Spec")]
UNKNOWN = "z" * 30  # So unlike any name that the error lists them all.


def listed(spec):
    """The names that the front end offers in place of the unknown one."""
    with pytest.raises(ValueError, match=UNKNOWN) as caught:
        lanewise.compile(spec, "cpu")
    choices = re.search(r"(?:expected|must be) (.*?)(?:, but|$)", str(caught.value))[1]
    return set(re.findall(r"\w+", choices)) - {"or", "one", "of"}


def keys_of(kind):
    return {field.name for field in dataclasses.fields(kind)}


def test_every_op_has_a_type():
    assert listed({"op": UNKNOWN}) == {kind.op for kind in TYPES}


@pytest.mark.parametrize("kind", TYPES)
def test_a_type_has_its_ops_keys(kind):
    assert listed({"op": kind.op, UNKNOWN: 1}) == {"op", *keys_of(kind)}


def test_aux_has_a_tensors_keys():
    spec = AttentionSpec(dtype="f32", head_dim=8, aux={"t": {UNKNOWN: 1}})
    assert listed(spec) == keys_of(Aux)


@pytest.mark.parametrize("kind", TYPES)
def test_the_required_keys_suffice_and_are_needed(kind):
    values = {"dtype": "f32", "head_dim": 128, "dim": 8, "dstate": 16}
    values |= {"decay": "head", "update": "delta", "width": 4}
    required = [field.name for field in dataclasses.fields(kind) if field.default is not None]
    spec = kind(**{name: values[name] for name in required})
    lanewise.compile(spec, "cpu")
    for name in required:
        with pytest.raises(ValueError, match=name):
            lanewise.compile(dataclasses.replace(spec, **{name: None}), "cpu")


def test_json_has_what_was_stated():
    spec = AttentionSpec(
        dtype=torch.bfloat16,
        head_dim=np.int64(64),
        causal=False,
        window=(None, 0),
        mask_mod='"\\',
        aux={"t": Aux(torch.float64, ("?", 8))},
        scalars={"n": 1, "x": np.float32(1)},
    )
    assert json.loads(spec.to_json()) == {
        "op": "attention",
        "dtype": "bf16",
        "head_dim": 64,
        "causal": False,
        "window": [None, 0],
        "mask_mod": '"\\',
        "aux": {"t": {"dtype": "f64", "shape": ["?", 8]}},
        "scalars": {"n": 1, "x": 1.0},
    }
    assert '"n": 1, "x": 1.0' in spec.to_json()  # A scalar's default gives its type.
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.causal = True


def test_explain_takes_one():
    spec = AttentionSpec(dtype="bf16", head_dim=64, causal=True)
    shown = [repr(lanewise.explain(each, target="cpu")) for each in (spec, spec.to_json())]
    assert shown[0] == shown[1] != ""
