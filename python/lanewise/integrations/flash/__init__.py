"""Lanewise as the kernels behind PyTorch's own flash attention ops."""
