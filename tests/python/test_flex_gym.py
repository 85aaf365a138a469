"""Every mask and score mod of the attn-gym package, against PyTorch's eager flex_attention."""

import importlib
import pkgutil
import re

import pytest
import torch
from flex_reference import assert_close, check, inputs, listed_blocks, reference

import lanewise
from benchmarks import gym

masks = pytest.importorskip("attn_gym.masks")
mods = pytest.importorskip("attn_gym.mods")
N = 64


def ints(device, high, *shape):
    return torch.randint(high, shape, device=device)


def normal(device, *shape):
    return torch.randn(shape, device=device)


def offsets(device):
    return torch.tensor([0, 9, 30, 41, N], device=device)


def top_tiles(device):
    return normal(device, 2, 2, 4, 4).topk(2).indices


def tile_sizes(device):
    return torch.tensor([16, 5, 16, 11], device=device)


# For each function that makes a mod, its arguments on a device.
MASKS = {
    "batchify_mask_mod": lambda d: (masks.causal_mask, 12),
    "generate_block_diffusion_mask": lambda d: (N // 2, 4),
    "generate_dilated_sliding_window": lambda d: (12, 3),
    "generate_doc_mask_mod": lambda d: (masks.causal_mask, offsets(d)),
    "generate_packed_causal_doc_mask_mod": lambda d: (offsets(d),),
    "generate_vision_cross_attention_mask_mod": lambda d: (offsets(d)[:4].view(2, 2), N // 2),
    "generate_global_sliding_window": lambda d: (5, ints(d, 8, N) == 0),
    "generate_jetspec_training_mask_mod": lambda d: (8, 7),
    "generate_jetspec_tree_causal_mask_mod": lambda d: (
        5,
        masks.build_tree_ancestor_matrix([-1] + [n // 2 for n in range(N - 1)], d),
    ),
    "generate_natten": lambda d: (8, 8, 3, 5),
    "generate_tiled_natten": lambda d: (8, 8, 3, 5, 4, 2),
    "generate_morton_natten": lambda d: (8, 8, 3, 5),
    "generate_prefix_lm_mask": lambda d: (11,),
    "generate_shared_prefix_mask_mod": lambda d: (offsets(d), torch.tensor([0, 0, 2, 2], device=d)),
    "generate_sliding_window": lambda d: (9,),
    "generate_sta_mask_mod_2d": lambda d: ((6, 8), (4, 6), (2, 2), 9),
    "generate_sta_mask_mod_3d": lambda d: ((3, 4, 4), (2, 2, 2), (1, 2, 1), 9),
    "generate_spatial_head_mask_mod": lambda d: (4, 6, 10, 2, True, 8),
    "generate_temporal_head_mask_mod": lambda d: (4, 6, 10, 2),
    "generate_vsa_mask_mod": lambda d: (top_tiles(d), 16, tile_sizes(d)),
    "generate_vsa_padding_mask_mod": lambda d: (tile_sizes(d), 16),
}
SCORES = {
    "generate_activation_score_mod": lambda d: (),
    "generate_alibi_bias": lambda d: (2,),
    "generate_graphormer_spatial_bias": lambda d: (normal(d, 2, 6), ints(d, 6, 2, N, N).int()),
    "generate_graphormer_edge_bias": lambda d: (
        normal(d, 2, 3, 5),
        ints(d, 5, 2, N, N, 3).int(),
        ints(d, 4, 2, N, N).int(),
    ),
    "generate_mla_rope_score_mod": lambda d: (normal(d, 2, 2, N, 8), normal(d, 2, 1, N, 8), 2, 0.3),
    "generate_sandwich_bias": lambda d: (2, N, 16, d),
    "generate_tanh_softcap": lambda d: (2,),
}
BLOCK_MASKS = {
    "create_causal_block_mask_fast": lambda d: (None, None, N, N, d, 16),
    "create_vsa_block_mask": lambda d: (top_tiles(d), 16, 4, tile_sizes(d)),
    "create_vsa_flash_block_mask": lambda d: (top_tiles(d), 16, 4, 8, tile_sizes(d)),
}
MAKERS = {
    name: function
    for package in (masks, mods)
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    for name, function in vars(importlib.import_module(module.name)).items()
    if name.startswith(("generate_", "create_", "batchify_")) and function.__module__ == module.name
}


def make(name, device):
    torch.manual_seed(0)
    return MAKERS[name](*(MASKS | SCORES | BLOCK_MASKS)[name](device))


def test_every_maker_is_listed():
    others = {"generate_random_lengths", "create_vsa_tile_metadata"}
    assert set(MAKERS) - others == {*MASKS, *SCORES, *BLOCK_MASKS}


@pytest.mark.parametrize("name", MASKS)
def test_mask(device, name):
    check(lanewise.flex_attention, *inputs(device, N, N), mask_mod=make(name, device))


@pytest.mark.parametrize("name", SCORES)
def test_score(device, name):
    check(lanewise.flex_attention, *inputs(device, N, N), make(name, device))


@pytest.mark.parametrize("name", BLOCK_MASKS)
def test_block_mask(device, name):
    tensors, mask = inputs(device, N, N), make(name, device)
    out = lanewise.flex_attention(*tensors, block_mask=mask)
    assert_close(out, reference(*tensors, mask_mod=listed_blocks(mask))[0])


def test_approximate_softcap_is_a_foreign_operator():
    softcap = mods.generate_tanh_softcap(2, approx=True)
    with pytest.raises(NotImplementedError, match=r"softcapping.py:\d+: cannot trace 'approx.tanh"):
        lanewise.flex_attention(*inputs("cpu"), softcap)


@pytest.mark.parametrize("name", [*gym.MASKS, *gym.SCORE_MODS])
def test_the_timed_variants_do_not_spill(name):
    if name in gym.MASKS:
        given = {"mask_mod": gym.MASKS[name](masks, gym.LENGTH)}
    else:
        given = {"score_mod": gym.SCORE_MODS[name](mods, 1024)}
    shape = 1, gym.HEADS, 1024, gym.HEAD_DIM
    text = repr(lanewise.explain(shape, target="sm_90a", **given))
    if not (spills := re.findall(r"(\d+) bytes spilled", text)):
        pytest.skip("no ptxas")
    assert set(spills) == {"0"}, text
