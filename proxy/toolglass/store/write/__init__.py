"""Statements that add to the store or change it."""
