"""Training data and training. Only the modules of `fitting` need PyTorch."""
