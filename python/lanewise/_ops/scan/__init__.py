"""Scans, and the causal convolution that comes before them."""
