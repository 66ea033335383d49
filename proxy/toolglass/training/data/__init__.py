"""Cases to train on, and their split."""
