"""Figures that any task can use."""
