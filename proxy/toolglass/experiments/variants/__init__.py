"""Sends variants of a request, and asks whether the same fault recurs. `explain` and `repro` run on it."""
