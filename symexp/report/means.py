"""Means over repeats within a world, then worlds within a cell, then cells. Nulls are dropped at each level."""

import polars as pl

FIGURES = ("success", "steps", "solved_steps", "exploration_error", "exploitation_error", "invalid_share")


def cell_means(episodes: pl.DataFrame) -> pl.DataFrame:
    """One row for each system and cell."""
    per_episode = episodes.with_columns(
        pl.col("success").cast(pl.Float64),
        solved_steps=pl.when("success").then("steps"),
        invalid_share=pl.when(pl.col("steps") > 0).then(pl.col("invalid_actions") / pl.col("steps")),
        episodes=1,
    )
    return _mean_by(_mean_by(per_episode, "system_id", "cell", "world_id"), "system_id", "cell")


def system_means(cells: pl.DataFrame) -> pl.DataFrame:
    """One row for each system. Every cell has the same weight, however many episodes it holds."""
    return _mean_by(cells, "system_id")


def _mean_by(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rows.group_by(keys, maintain_order=True).agg(pl.col("episodes").sum(), pl.col(FIGURES).mean())
