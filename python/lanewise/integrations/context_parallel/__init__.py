"""Attention over a sequence that is shared out among processes."""
