"""Reads results folders, and picks and groups their episodes."""
