"""The neutral model: exchanges, turns, observations, gaps, and the codes of a verdict."""
