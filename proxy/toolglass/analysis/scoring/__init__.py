"""Whether calls equal their gold, and which exchanges the gold belongs to."""
