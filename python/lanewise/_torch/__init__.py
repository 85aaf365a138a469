"""How an op meets PyTorch's dispatcher, autograd and private API."""
