"""Protocols, the episode loop and the small values that every other package shares."""
