"""Means over repeats within a world, then worlds within a cell, then cells. Nulls are dropped at each level."""

from collections.abc import Sequence

import polars as pl


def world_means(episodes: pl.DataFrame, keys: Sequence[str], figures: Sequence[str]) -> pl.DataFrame:
    """One row for each of the keys, cell and unit, with its cluster."""
    groups = episodes.group_by(_unique(*keys, "cell", "unit"), maintain_order=True)
    return groups.agg(pl.col(figures).cast(pl.Float64).mean(), pl.col("cluster").first())


def means(episodes: pl.DataFrame, keys: Sequence[str], figures: Sequence[str]) -> pl.DataFrame:
    """One row for each of the keys. Every cell has the same weight, however many episodes it holds."""
    rows = episodes
    for level in (("cell", "unit"), ("cell",), ()):
        rows = rows.group_by(_unique(*keys, *level), maintain_order=True).agg(pl.col(figures).cast(pl.Float64).mean())
    return rows


def _unique(*keys: str) -> list[str]:
    return list(dict.fromkeys(keys))
