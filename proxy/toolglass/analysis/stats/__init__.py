"""Intervals, differences, sequential tests and samples."""
