"""Sends recorded requests again."""
