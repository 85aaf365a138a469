import itertools
import math

import numpy as np
import pytest
import torch
from op_checks import assert_accurate, ints, paginate, randn, weigh

from _lanewise import native
from lanewise import sparse_flash_mla, sparse_flash_mla_metadata

HEADS = 8
WINDOW = {"ori_mask_mode": 4, "cmp_mask_mode": 3, "ori_win_left": 127, "ori_win_right": 0}


def test_defaults(device):
    """The scale is 1, and the window is open on both sides."""
    q, kv = randn(device, 2, 3, HEADS, 512) / 16, randn(device, 2, 150, 1, 512)
    out, lse = sparse_flash_mla(q, ori_kv=kv)
    latents = kv.transpose(1, 2)
    assert_accurate(out, lambda t: weigh(q.to(t) @ latents.to(t).mT, latents.to(t))[0])
    assert (lse.dtype, lse.tolist()) == (torch.float32, [0])


@pytest.mark.parametrize("q_len", [1, 6])
def test_a_mode_is_asked_for_where_it_matters(device, q_len):
    q, ori = randn(device, 1, q_len, HEADS, 128) / 8, randn(device, 1, 12, 1, 128)
    compressed = {"cmp_kv": randn(device, 1, 5, 1, 128), "cmp_ratio": 4}
    stated = compressed | {"seqused_cmp_kv": ints(device, [5])}
    for name, causal, keys in [
        ("ori_mask_mode", 4, {}),
        ("ori_mask_mode", 4, {"ori_win_left": 3}),
        ("ori_mask_mode", 4, {"ori_win_right": 0}),
        ("cmp_mask_mode", 3, {}),
        ("cmp_mask_mode", 3, compressed),
        ("cmp_mask_mode", 3, stated),
        ("cmp_mask_mode", 3, stated | {"cmp_residual_kv": ints(device, [1])}),
    ]:
        masked, whole = (sparse_flash_mla(q, ori_kv=ori, **keys, **{name: m}) for m in (causal, 0))
        if torch.equal(masked[0], whole[0]):
            assert torch.equal(sparse_flash_mla(q, ori_kv=ori, **keys)[0], whole[0])
        else:
            with pytest.raises(ValueError, match=f"^{name} must be given"):
                sparse_flash_mla(q, ori_kv=ori, **keys)


def test_none_in_a_plan_is_the_default(device):
    lengths = {"cu_seqlens_q": ints(device, [0, 4]), "cu_seqlens_ori_kv": ints(device, [0, 900])}
    given = lengths | {"layout_q": "TND", "layout_kv": "TND", "has_cmp_kv": False}
    zeros = "batch_size", "max_seqlen_q", "max_seqlen_ori_kv", "max_seqlen_cmp_kv", "ori_topk"
    defaults = dict.fromkeys((*zeros, "cmp_topk", "ori_mask_mode", "cmp_mask_mode"), 0)
    defaults |= {"cmp_ratio": 1, "ori_win_left": -1, "ori_win_right": -1, "has_ori_kv": True}
    assert torch.equal(
        sparse_flash_mla_metadata(HEADS, 1, 512, **given, **dict.fromkeys(defaults)),
        sparse_flash_mla_metadata(HEADS, 1, 512, **given, **defaults),
    )


@pytest.mark.parametrize(("whole", "real"), [(np.int32, np.float32), (torch.tensor, torch.tensor)])
def test_numbers_in_any_form(device, whole, real):
    q, ori, cmp = (randn(device, 1, n, h, 128) for n, h in ((3, HEADS), (200, 1), (50, 1)))

    def run(whole, real):
        masks = {name: whole(value) for name, value in (WINDOW | {"cmp_ratio": 4}).items()}
        sizes = {"batch_size": 1, "max_seqlen_q": 3, "max_seqlen_ori_kv": 200, "has_ori_kv": 1}
        sizes = {name: whole(value) for name, value in sizes.items()}
        plan = sparse_flash_mla_metadata(*map(whole, (HEADS, 1, 128)), **sizes, **masks)
        return plan, *sparse_flash_mla(
            q,
            ori_kv=ori,
            cmp_kv=cmp,
            **masks,
            softmax_scale=real(0.125),
            topk_value_mode=whole(1),
            return_softmax_lse=whole(1),
        )

    assert all(map(torch.equal, run(whole, real), run(int, float)))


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


@pytest.mark.parametrize(
    "change",
    [
        {"ori_block_table": [[0, -1, 9], [-1, 1, 4]]},
        {"seqused_ori_kv": [7, 49]},
        {"seqused_q": [2, 3]},
    ],
    ids="".join,
)
def test_a_mistake_in_the_second_row(device, change):
    q, kv = randn(device, 2, 2, HEADS, 128) / 8, randn(device, 4, 16, 1, 128)
    # The entries that are out of range lie behind the window or past the length.
    sound = {"ori_block_table": [[0, -1, 9], [-1, 1, 2]], "seqused_ori_kv": [7, 40]}

    def run(lists):
        keys = {name: ints(device, values) for name, values in lists.items()}
        keys |= WINDOW | {"ori_win_left": 20, "layout_kv": "PA_BBND"}
        return sparse_flash_mla(q, ori_kv=kv, **keys)[0]

    right = run(sound)
    assert right.isfinite().all()
    if device == "cpu":
        with pytest.raises(ValueError, match="^" + "".join(change)):
            run(sound | change)
    else:
        out = run(sound | change)
        assert torch.equal(out[0], right[0])
        assert out[1].isnan().all()


def test_new_scales_and_windows_compile_nothing(device, monkeypatch):
    q, kv = randn(device, 1, 3, HEADS, 128), randn(device, 1, 40, 1, 128)
    ahead = torch.arange(40, device=device) - torch.arange(37, 40, device=device)[:, None, None]
    specs, run = set(), native.launch

    def launch(spec, *arguments):
        specs.add(spec)
        run(spec, *arguments)

    monkeypatch.setattr(native, "launch", launch)
    for scale, left, right in [(0.03, 0, 0), (0.11, 5, 1), (0.2, 1000, 2)]:
        window = {"ori_mask_mode": 4, "ori_win_left": left, "ori_win_right": right}
        plan = sparse_flash_mla_metadata(HEADS, 1, 128, batch_size=1, max_seqlen_q=3, **window)
        out, _ = sparse_flash_mla(q, ori_kv=kv, metadata=plan, softmax_scale=scale, **window)

        def formula(dtype, scale=scale, hidden=(ahead < -left) | (ahead > right)):
            latents = kv.to(dtype).transpose(1, 2)
            scores = q.to(dtype) @ latents.mT * scale
            return weigh(scores.masked_fill(hidden, -math.inf), latents)[0]

        assert_accurate(out, formula)
    assert len(specs) == 2


@pytest.mark.parametrize("scale", [0.0, -0.125])
def test_a_scale_that_is_not_positive(device, scale):
    q, kv = randn(device, 1, 1, HEADS, 128), randn(device, 1, 40, 1, 128)
    latents = kv.transpose(1, 2)
    out, _ = sparse_flash_mla(q, ori_kv=kv, softmax_scale=scale)
    assert_accurate(out, lambda t: weigh(q.to(t) @ latents.to(t).mT * scale, latents.to(t))[0])


def test_refusals(device):
    q, kv = randn(device, 2, 3, HEADS, 512), randn(device, 2, 20, 1, 512)
    for message, change in [
        ("topk_value_mode", {"topk_value_mode": 0}),
        ("metadata'? must have", {"metadata": ints(device, [0] * 1024)}),
        ("ori_mask_mode", {"ori_mask_mode": 2}),
        ("layout_kv", {"layout_kv": 'BSND", "x": "'}),
        ("ori_block_table", {"ori_block_table": ints(device, [[0], [1]])}),
    ]:
        with pytest.raises(ValueError, match=message):
            sparse_flash_mla(q, ori_kv=kv, **change)
    fnuz = torch.float8_e4m3fnuz
    for message, tensors in [
        ("^q must.*fnuz", {"q": q.to(fnuz), "ori_kv": kv.to(fnuz)}),
        ("^ori_kv must.*fnuz", {"q": q, "ori_kv": kv.to(fnuz)}),
        ("^cmp_kv must.*fnuz", {"q": q, "cmp_kv": kv.to(fnuz), "cmp_mask_mode": 0}),
        ("^the last size of q must", {"q": q[..., :96], "ori_kv": kv[..., :96]}),
        ("^softmax_scale must", {"q": q, "ori_kv": kv, "softmax_scale": math.nan}),
        ("^cmp_ratio must", {"q": q, "ori_kv": kv, "cmp_ratio": 0}),
    ]:
        with pytest.raises(ValueError, match=message):
            sparse_flash_mla(**tensors)
    with pytest.raises(ValueError, match="num_heads_kv"):
        sparse_flash_mla_metadata(HEADS, 2, 512)
    with pytest.raises(ValueError, match="head_dim"):
        sparse_flash_mla_metadata(HEADS, 1, 500)
