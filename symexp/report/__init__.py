"""Analysis of stored tables."""
