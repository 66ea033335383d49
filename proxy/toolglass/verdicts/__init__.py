"""Gives a recorded exchange its outcome, flags and blame. Pure: the same bytes give the same verdict."""

from toolglass.verdicts.verdict import VERSION, RateFacts, Verdict, classify, unanalysed

__all__ = ["VERSION", "RateFacts", "Verdict", "classify", "unanalysed"]
