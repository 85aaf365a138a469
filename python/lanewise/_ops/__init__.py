"""The functions that stand in for other libraries'."""
