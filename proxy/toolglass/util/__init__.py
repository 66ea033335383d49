"""Time, safe text, JSON output and typed-in values."""
