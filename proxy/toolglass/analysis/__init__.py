"""Scores, rates, comparisons, and one exchange laid out. Pure, over rows that `store` supplies."""
