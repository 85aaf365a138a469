"""ContextParallel on local processes, against the formula on the whole sequence."""

import math
import multiprocessing

import context_parallel_rank as worker
import pytest
import torch
import torch.distributed as dist
from context_parallel_rank import BATCH, HEADS, LENGTH, cases, inputs

import lanewise
from lanewise.integrations.context_parallel.plan import deal

NAMES = list(cases(torch.empty(0)))


@pytest.fixture(scope="module", params=[2, 4])
def ranks(request, tmp_path_factory):
    """What each rank found."""
    folder, count = tmp_path_factory.mktemp("ranks"), request.param
    multiprocessing.set_forkserver_preload(["lanewise"])  # One import serves all of them.
    torch.multiprocessing.start_processes(
        worker.main, (count, str(folder)), count, start_method="forkserver"
    )
    return [torch.load(folder / f"{rank}.pt") for rank in range(count)]


@pytest.fixture
def alone(device, tmp_path):
    """A group of this process."""
    worker.join(0, 1, tmp_path, "gloo" if device == "cpu" else "nccl")
    yield device
    dist.destroy_process_group()


def grid(device):
    b, h, at = (torch.arange(size, device=device) for size in (BATCH, HEADS, LENGTH))
    return b[:, None, None, None], h[:, None, None], at[:, None], at


def kept(name, device="cpu"):
    mask_mod = cases(torch.empty(0, device=device))[name][0]
    seen = mask_mod(*grid(device)) if mask_mod else torch.tensor(True, device=device)
    return seen.expand(BATCH, HEADS, LENGTH, LENGTH)


def check(name, results, device, tolerance):
    *leaves, d_out, d_lse = (each.double() for each in inputs(device))
    q, k, v, table = (each.requires_grad_() for each in leaves)
    score_mod, seen = cases(table)[name][1], kept(name, device)
    scores = q @ k.repeat_interleave(2, 1).mT / 8
    scores = score_mod(scores, *grid(device)) if score_mod else scores
    blind = ~seen.any(3, keepdim=True)
    scores = scores.masked_fill(~seen & ~blind, -math.inf)
    out = (scores.softmax(3) @ v.repeat_interleave(2, 1)).masked_fill(blind, 0)
    lse = scores.logsumexp(3).masked_fill(blind[..., 0], -math.inf)
    gradients = torch.autograd.grad([out, lse], leaves[: 4 if score_mod else 3], [d_out, d_lse])
    for found, exact in zip(results, [out, lse, *gradients], strict=True):
        largest = exact.detach().nan_to_num(neginf=0).abs().max().item()
        torch.testing.assert_close(found.double(), exact, rtol=0, atol=tolerance * largest)


@pytest.mark.parametrize("name", NAMES)
def test_results_and_gradients(ranks, name):
    check(name, ranks[0][name]["results"], "cpu", 1e-5)
    torch.testing.assert_close(ranks[-1][name]["results"], ranks[0][name]["results"])


@pytest.mark.parametrize("name", ["causal", "documents"])
def test_work_is_balanced(ranks, name):
    by_query = kept(name).sum((0, 1, 3))
    work = torch.stack([by_query[each[name]["positions"]].sum() for each in ranks]).double()
    assert work.max() <= 1.05 * work.mean() < by_query.view(len(ranks), -1).sum(1).max()
    reported = torch.tensor(ranks[0][name]["work"]).double()
    torch.testing.assert_close(reported / reported.sum(), work / work.sum())


@pytest.mark.parametrize("name", NAMES)
def test_only_blocks_that_a_rank_sees_reach_its_kernels_and_none_is_saved(ranks, name):
    blocks = 8 * len(ranks)
    for rank, found in enumerate(each[name] for each in ranks):
        seen = kept(name)[:, :, found["positions"]].flatten(0, 2).any(0).view(blocks, -1).any(1)
        keys = int(seen.sum()) * LENGTH // blocks
        assert found["keys launched"] == [keys, keys]
        assert found["keys_seen"][rank] == keys
        assert found["longest saved"] == LENGTH // len(ranks)


def test_a_window_is_dealt_in_runs_and_a_triangle_exactly():
    assert deal([99] + [100] * 5, 3) == [[0, 1], [2, 3], [4, 5]]
    assert deal([1, 3, 5, 7, 9, 11], 3) == [[0, 5], [1, 4], [2, 3]]


@pytest.mark.parametrize("name", ["causal", "documents"])
def test_one_rank(alone, name):
    # In float16, the weights, their gradients and each result are rounded by 2 ** -11.
    check(name, worker.run_case(name, alone)["results"], alone, 1e-5 if alone == "cpu" else 2e-3)


def test_the_mask_is_the_one_that_was_planned(alone):
    q, limit = inputs(alone)[0], torch.tensor([100], device=alone)
    parallel = lanewise.ContextParallel(LENGTH, lambda b, h, q, kv: kv < limit[0], device=alone)
    before = parallel.attention(q, q, q)
    limit += 100
    assert torch.equal(parallel.attention(q, q, q), before)


def test_a_compiled_function_breaks_its_graph(alone):
    q = inputs(alone)[0]
    parallel = lanewise.ContextParallel(LENGTH, lambda b, h, q, kv: kv <= q, device=alone)

    def layer(q):
        return parallel.attention(q + 1, q, q) * 2

    assert torch.equal(torch.compile(layer, backend="eager")(q), layer(q))


def test_refusals(alone):
    q = inputs(alone)[0]
    with pytest.raises(ValueError, match="length must be a multiple of 16"):
        lanewise.ContextParallel(100, device=alone)
    with pytest.raises(ValueError, match="blocks_per_rank must be at least 1"):
        lanewise.ContextParallel(LENGTH, device=alone, blocks_per_rank=0)
    parallel = lanewise.ContextParallel(LENGTH, lambda b, h, q, kv: kv <= q + b, device=alone)
    with pytest.raises(ValueError, match="mask_mod reads b, so ContextParallel needs batch=2"):
        parallel.attention(q, q, q)
    with pytest.raises(ValueError, match="key must have 256 tokens on axis 2"):
        parallel.attention(q, q[:, :, :9], q)
    with pytest.raises(ValueError, match="set enable_gqa=True"):
        parallel.attention(q, q[:, :2], q[:, :2])
    with pytest.raises(ValueError, match="must have 256 tokens on axis 1"):
        parallel.shard(q, 1)
    q = q[:1].requires_grad_()
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(parallel.attention(q, q, q).sum(), q, create_graph=True)
