"""PyTorch's eager flex_attention, as the reference for ours."""

from unittest import mock

import torch
from torch.nn.attention import flex_attention as peer


def inputs(device, q_len=48, kv_len=48, *, batch=2, heads=2, kv_heads=2):
    generator = torch.Generator().manual_seed(q_len + kv_len)
    dtype = torch.float32 if device == "cpu" else torch.float16
    shapes = [(batch, heads, q_len, 64)] + [(batch, kv_heads, kv_len, 64)] * 2
    return [torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes]


def reference(q, k, v, score_mod=None, mask_mod=None, **options):
    """The output and log-sum-exp in float32."""
    mask = mask_mod and peer.create_block_mask(mask_mod, *q.shape[:3], k.shape[2], q.device)
    q, k, v = (x.float().expand(q.shape[0], -1, -1, -1) for x in (q, k, v))
    # The flag skips a pass through Dynamo that costs seconds; the arithmetic is the same.
    with mock.patch.object(peer, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True):
        request = peer.AuxRequest(lse=True)
        out, aux = peer.flex_attention(q, k, v, score_mod, mask, return_aux=request, **options)
    return out, aux.lse


def assert_close(out, expected):
    # In float16, the weights and the output, which is below 5, are each rounded by 2 ** -11.
    tolerance = 2e-5 if out.dtype == torch.float32 else 4e-3
    torch.testing.assert_close(out.float(), expected, atol=tolerance, rtol=0)


def check(function, q, k, v, score_mod=None, mask_mod=None, **options):
    out, lse = function(q, k, v, score_mod, mask_mod=mask_mod, return_lse=True, **options)
    expected, expected_lse = reference(q, k, v, score_mod, mask_mod, **options)
    assert_close(out, expected)
    torch.testing.assert_close(lse, expected_lse, atol=1e-4, rtol=1e-5)


def listed_blocks(block_mask):
    """What compiled FlexAttention makes of a BlockMask; the eager one reads only its mask_mod."""
    rows, columns = block_mask.BLOCK_SIZE
    device = block_mask.kv_indices.device

    def dense(counts, indices):
        shape = block_mask.kv_num_blocks.shape
        table = torch.zeros(*shape, -(-block_mask.seq_lengths[1] // columns), dtype=torch.bool)
        if counts is not None:
            lists = zip(counts.flatten().tolist(), indices.flatten(0, -2).tolist(), strict=True)
            for row, (count, listed) in zip(table.flatten(0, -2), lists, strict=True):
                row[listed[:count]] = True
        return table.to(device)

    partial = dense(block_mask.kv_num_blocks, block_mask.kv_indices)
    full = dense(block_mask.full_kv_num_blocks, block_mask.full_kv_indices)

    def mask_mod(b, h, q, kv):
        at = b % full.shape[0], h % full.shape[1], q // rows, kv // columns
        return full[at] | partial[at] & block_mask.mask_mod(b, h, q, kv)

    return mask_mod
