"""Estimates and tests. They know nothing of files or figures."""
