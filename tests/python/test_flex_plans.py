"""The lists of tiles that flex_attention keeps from call to call."""

import pytest
import torch
from flex_reference import assert_close, check, inputs, reference

import lanewise
from lanewise._ops.flex import plans


def neighbours(width):
    return lambda b, h, q, kv: ((q % width - kv % width).abs() <= 2) & (kv // width <= q // width)


@pytest.fixture(autouse=True)
def kept(monkeypatch):
    monkeypatch.setattr(plans, "_plans", {})
    return plans._plans


def test_a_plan_serves_only_its_own_lengths_and_numbers(device, kept):
    cases = [(300, 20), (300, 23), (270, 20)]
    for length, width in cases * 2:
        check(lanewise.flex_attention, *inputs(device, length, length), mask_mod=neighbours(width))
    assert len(kept) == len(cases)


def test_a_mask_that_reads_a_tensor_is_run_anew(device, kept):
    tensors, holes = inputs(device, 300, 300), torch.zeros(300, dtype=torch.bool, device=device)

    def mask(b, h, q, kv):
        return neighbours(20)(b, h, q, kv) & ~holes[kv]

    for start in (40, 200):
        holes.data[start : start + 50] = True
        check(lanewise.flex_attention, *tensors, mask_mod=mask)
    assert not kept


def test_the_oldest_plans_make_room(device, kept, monkeypatch):
    monkeypatch.setattr(plans, "_MAX_PLANS", 2)
    for length in (260, 270, 280, 260):
        check(lanewise.flex_attention, *inputs(device, length, length), mask_mod=neighbours(20))
    assert [key[2][2] for key in kept] == [280, 260]


def test_a_graph_keeps_its_plan(cuda, kept, monkeypatch):
    tensors, mask = inputs(cuda, 300, 300), neighbours(20)
    lanewise.flex_attention(*tensors, mask_mod=mask)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = lanewise.flex_attention(*tensors, mask_mod=mask)
    monkeypatch.setattr(plans, "_MAX_PLANS", 1)
    for width in (21, 22):
        lanewise.flex_attention(*tensors, mask_mod=neighbours(width))
    graph.replay()
    assert next(iter(kept.values())).in_graph
    assert_close(out, reference(*tensors, mask_mod=mask)[0])


def test_another_stream_does_not_read_a_plan_before_it_is_written(cuda):
    tensors, mask, side = inputs(cuda, 300, 300), neighbours(20), torch.cuda.Stream()
    lanewise.flex_attention(*tensors, mask_mod=neighbours(21))
    torch.cuda.synchronize()
    torch.cuda._sleep(100_000_000)
    lanewise.flex_attention(*tensors, mask_mod=mask)
    with torch.cuda.stream(side):
        out = lanewise.flex_attention(*tensors, mask_mod=mask)
    torch.cuda.synchronize()
    assert_close(out, reference(*tensors, mask_mod=mask)[0])
