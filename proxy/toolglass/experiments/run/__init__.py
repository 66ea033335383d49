"""Sends suites and tasks to each set-up."""
