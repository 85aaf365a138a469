import itertools
import math

import pytest
import torch
from op_checks import assert_accurate, ints, paginate, randn, weigh

from lanewise import sparse_flash_mla, sparse_flash_mla_metadata

HEADS = 8
WINDOW = {"ori_mask_mode": 4, "cmp_mask_mode": 3, "ori_win_left": 127, "ori_win_right": 0}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_defaults(device):
    """The scale is 1, and the window is open on both sides."""
    q, kv = randn(device, 2, 3, HEADS, 512) / 16, randn(device, 2, 150, 1, 512)
    out, lse = sparse_flash_mla(q, ori_kv=kv)
    latents = kv.transpose(1, 2)
    assert_accurate(out, lambda t: weigh(q.to(t) @ latents.to(t).mT, latents.to(t))[0])
    assert (lse.dtype, lse.tolist()) == (torch.float32, [0])


@pytest.mark.parametrize(
    "planned",
    [
        {"batch_size": 2, "max_seqlen_q": 3, "max_seqlen_ori_kv": 300, "has_cmp_kv": False},
        {"batch_size": 5, "max_seqlen_q": 1, "max_seqlen_ori_kv": 9000, "max_seqlen_cmp_kv": 700},
        {"batch_size": 1, "max_seqlen_q": 1, "max_seqlen_ori_kv": 1},
        {},
    ],
)
def test_a_plan_for_other_arguments(device, planned):
    q, kv = randn(device, 2, 3, HEADS, 512) / 16, randn(device, 2, 300, 1, 512)
    metadata = sparse_flash_mla_metadata(HEADS, 1, 512, **planned)
    got = sparse_flash_mla(q, ori_kv=kv, metadata=metadata, return_softmax_lse=True)

    def formula(dtype):
        latents = kv.to(dtype).transpose(1, 2)
        out, lse = weigh(q.to(dtype) @ latents.mT, latents)
        return out, lse[:, None]

    assert_accurate(got, formula)


@pytest.mark.parametrize(("layout_kv", "listed"), [("TND", False), ("PA_BBND", True)])
def test_both_sources(device, layout_kv, listed):
    q_lens, ori_lens = [3, 1], [301, 42]
    q, sinks = randn(device, 4, HEADS, 512), randn(device, HEADS).float()
    sources = {
        "ori": [randn(device, n, 1, 512) for n in ori_lens],
        "cmp": [randn(device, n // 4, 1, 512) for n in ori_lens],
    }
    shared = {**WINDOW, "cmp_ratio": 4, "layout_q": "TND", "layout_kv": layout_kv}
    shared["cu_seqlens_q"] = ints(device, [0, 3, 4])
    shared["cmp_residual_kv"] = ints(device, [n % 4 for n in ori_lens])
    own = {"sinks": sinks, "softmax_scale": 0.05, "return_softmax_lse": True}
    for name, sequences in sources.items():
        lengths = [len(sequence) for sequence in sequences]
        if layout_kv == "TND":
            own[f"{name}_kv"] = torch.cat(sequences)
            shared[f"cu_seqlens_{name}_kv"] = ints(device, [0, *itertools.accumulate(lengths)])
        else:
            own[f"{name}_kv"], own[f"{name}_block_table"] = paginate(sequences, 16)
            shared[f"seqused_{name}_kv"] = ints(device, lengths)
    indices, counts = torch.randint(-1, 75, (4, 1, 16)).tolist(), [16, 5, 0, 12]
    if listed:
        own["cmp_sparse_indices"] = ints(device, indices)
        shared["cmp_topk_length"] = ints(device, counts)[:, None]

    metadata = sparse_flash_mla_metadata(HEADS, 1, 512, **shared, cmp_topk=16 * listed)
    assert (metadata.dtype, metadata.device) == (torch.int32, q.device)
    if device == "cuda":
        assert len(metadata) == torch.cuda.get_device_properties(device).multi_processor_count + 1

    def formula(dtype):
        results = []
        places = [(b, ori_lens[b] - n + t) for b, n in enumerate(q_lens) for t in range(n)]
        for token, (b, position) in enumerate(places):
            entries = range((position + 1) // 4)
            if listed:
                entries = [j for j in indices[token][0][: counts[token]] if j in entries]
            window = sources["ori"][b][max(position - 127, 0) : position + 1]
            latents = torch.cat((window, sources["cmp"][b][list(entries)]))[:, 0].to(dtype)
            scores = torch.cat((q[token].to(dtype) @ latents.T * 0.05, sinks.to(dtype)[:, None]), 1)
            results.append(weigh(scores, torch.cat((latents, latents.new_zeros(1, 512)))))
        out, lse = map(torch.stack, zip(*results, strict=True))
        return out, lse[None]

    assert_accurate(sparse_flash_mla(q, **shared, **own, metadata=metadata), formula)


def test_unused_queries_and_a_list_of_tokens(device):
    q, kv = randn(device, 1, 2, HEADS, 512) / 16, randn(device, 1, 20, 1, 512)
    out, lse = sparse_flash_mla(
        q,
        ori_kv=kv,
        ori_sparse_indices=ints(device, [[[[7, 3]], [[1, 2]]]]),
        ori_topk_length=ints(device, [[[1], [2]]]),
        seqused_q=ints(device, [1]),
        return_softmax_lse=True,
    )
    assert torch.equal(out[0, 0], kv[0, 7].expand(HEADS, -1))
    assert not out[0, 1].any()
    assert (lse[0, 0, 1] == -math.inf).all()


def test_refusals(device):
    q, kv = randn(device, 2, 3, HEADS, 512), randn(device, 2, 20, 1, 512)
    for message, change in [
        ("topk_value_mode", {"topk_value_mode": 0}),
        ("tensor 'metadata'", {"metadata": ints(device, [0] * 1024)}),
        ("ori_mask_mode", {"ori_mask_mode": 2}),
        ("layout_kv", {"layout_kv": 'BSND", "x": "'}),
        ("ori_block_table", {"ori_block_table": ints(device, [[0], [1]])}),
    ]:
        with pytest.raises(ValueError, match=message):
            sparse_flash_mla(q, ori_kv=kv, **change)
    with pytest.raises(ValueError, match="num_heads_kv"):
        sparse_flash_mla_metadata(HEADS, 2, 512)
    with pytest.raises(ValueError, match="head_dim"):
        sparse_flash_mla_metadata(HEADS, 1, 500)
