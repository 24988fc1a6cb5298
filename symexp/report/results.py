"""The stored rows that an analysis starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from symexp.core.errors import UsageError
from symexp.store.folder import Folder
from symexp.store.loader import load

_PLAN_COLUMNS = ["episode_id", "system_id", "cell", "seed", "repeat", "agent", "prompt", "model", "config"]


@dataclass(frozen=True)
class Results:
    episodes: pl.DataFrame
    missing: pl.DataFrame
    """Planned episodes that are not finished, with the number of `failed_tries` of each."""


def load_results(paths: Sequence[Path]) -> Results:
    """An episode that is in several folders counts once, as the first has it."""
    folders = [_results_folder(path) for path in paths]

    def table(name: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return pl.concat([load(folder, name, columns) for folder in folders])

    # Sorted, so that sums do not depend on the order in which workers finished.
    episodes = table("episodes").unique("episode_id", keep="first").sort("episode_id")
    tries = table("attempts", ["episode_id"]).group_by("episode_id").len("failed_tries")
    missing = (
        table("plans", _PLAN_COLUMNS)
        .unique("episode_id")
        .join(episodes, on="episode_id", how="anti")
        .join(tries, on="episode_id", how="left")
        .with_columns(pl.col("failed_tries").fill_null(0))
    )
    return Results(episodes, missing)


def _results_folder(path: Path) -> Folder:
    if (path / "episodes").is_dir():
        return Folder(path)
    nearby = sorted({str(found.parent) for root in (path, path.parent) for found in root.glob("*/episodes")})
    hint = f"These hold results: {', '.join(nearby)}." if nearby else "Run a sweep first: python -m symexp.run --help."
    raise UsageError(f"{path} {'holds no results' if path.exists() else 'does not exist'}. {hint}")
