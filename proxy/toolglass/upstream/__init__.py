"""Toolglass's own questions to a stack, and what it has learned from them. None of these is an exchange."""
