"""Bytes, headers and JSON as they occur on the wire."""
