"""Finds the causes of failure that have become more frequent, and says where and since when."""
