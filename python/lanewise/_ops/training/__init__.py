"""Attention with gradients and dropout, which the drop-in functions share."""
