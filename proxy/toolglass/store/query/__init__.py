"""Statements that read the store."""
