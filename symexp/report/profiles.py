"""One profile for each model that has played both the grid and a search task."""

from collections.abc import Iterator

import polars as pl

from symexp.report.grid.matrix import RATES, SUCCESS
from symexp.report.search.rewards import COMMITMENT, GAP, REWARD
from symexp.report.tables import Column, Table, count

_MOST_TOLD = 4


def profile_table(grid: pl.DataFrame, search: pl.DataFrame) -> Table:
    def part(rows: pl.DataFrame, columns: list[Column]) -> pl.DataFrame:
        ends = [column.key + end for column in columns for end in ("", "_low", "_high")]
        return rows.filter(pl.col("episodes") > 0).select("model", "cell", "system", "episodes", *ends)

    on_grid, on_search = [SUCCESS, *RATES], [REWARD, GAP, *COMMITMENT[:2]]
    parts = [part(grid.with_columns(cell=pl.lit("grid")), on_grid), part(search, on_search)]
    rows = pl.concat(parts, how="diagonal")
    for one in parts:
        rows = rows.join(one, on="model", how="semi", maintain_order="left")
    who = [
        Column("model", "model"),
        Column("cell", "task"),
        Column("system", "system"),
        Column("episodes", "episodes", count),
    ]
    return Table(
        "profiles", "Each model across tasks", rows.sort("model", maintain_order=True), [*who, *on_grid, *on_search]
    )


def profile_findings(profiles: pl.DataFrame) -> Iterator[str]:
    """Of each model's first system on the grid, and its first on each search task."""
    for own in profiles.partition_by("model")[:_MOST_TOLD]:
        firsts = own.filter(pl.col("cell").str.extract(r"^(\S+)").is_first_distinct())
        grid, *searches = firsts.head(_MOST_TOLD).to_dicts()
        parts = [f"on the grid, {SUCCESS.value(grid)} success with exploration error {RATES[0].value(grid)}"]
        parts += (
            f"on {row['cell']}, reward {REWARD.value(row)} with {COMMITMENT[1].value(row)} of queries refining"
            for row in searches
        )
        yield f"Profile of {grid['model']}: {'; '.join(parts)}."
