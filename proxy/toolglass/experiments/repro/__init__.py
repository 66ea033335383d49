"""Turns a failing request into a small, neutral one that shows the same fault, and writes the bug report."""
