"""FlashAttention's functions."""
