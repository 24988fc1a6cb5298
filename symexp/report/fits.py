"""Chooses the systems, worlds and points that go into each regression."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from symexp.report.means import cell_means, system_means
from symexp.report.regression import FEWEST_POINTS, Point, Regression
from symexp.report.results import Results

ERROR_KINDS = ("exploration", "exploitation")
LANGUAGE_MODELS = "language models"
SCRIPTED = "scripted agents"
ALL_SYSTEMS = "all systems"
MANY_INVALID = 0.1


@dataclass(frozen=True)
class Fit:
    family: str
    systems: int
    shared_worlds: int
    all_worlds: int
    per_cell: bool
    """There are too few systems, so each point is a system in one cell."""
    regressions: Mapping[str, Regression]
    many_invalid: list[str]

    @property
    def has_enough_points(self) -> bool:
        return len(self.regressions[ERROR_KINDS[0]].points) >= FEWEST_POINTS


def fit_families(results: Results, labels: Mapping[str, str]) -> list[Fit]:
    """Language models and scripted agents are fitted apart, unless only together do they have enough points."""
    uses_model = pl.col("model").is_not_null()
    families = {LANGUAGE_MODELS: uses_model, SCRIPTED: ~uses_model}
    fits = [
        _fit(family, results.episodes.filter(member), results.missing, labels)
        for family, member in families.items()
        if not results.episodes.filter(member).is_empty()
    ]
    if len(fits) > 1 and not any(fit.has_enough_points for fit in fits):
        together = _fit(ALL_SYSTEMS, results.episodes, results.missing, labels)
        if together.has_enough_points:
            return [together]
    return fits


def _fit(family: str, episodes: pl.DataFrame, missing: pl.DataFrame, labels: Mapping[str, str]) -> Fit:
    systems = episodes["system_id"].n_unique()
    # A repeat that one system lacks is left out for all: those that are there tend to be the ones solved early.
    lacking = missing.join(episodes, on="system_id", how="semi")
    finished = episodes.join(lacking, on=["cell", "seed", "repeat"], how="anti", maintain_order="left")
    shared = finished.filter(pl.col("system_id").n_unique().over("world_id") == systems)
    cells = cell_means(shared)
    totals = system_means(cells)
    per_cell = systems < FEWEST_POINTS
    rows = sorted(
        (cells if per_cell else totals).to_dicts(), key=lambda row: (labels[row["system_id"]], row.get("cell"))
    )
    regressions = {
        kind: Regression(
            [Point(labels[row["system_id"]], row.get("cell"), row[f"{kind}_error"], row["success"]) for row in rows]
        )
        for kind in ERROR_KINDS
    }
    many_invalid = sorted(
        labels[system] for system in totals.filter(pl.col("invalid_share") > MANY_INVALID)["system_id"]
    )
    worlds = shared["world_id"].n_unique(), episodes["world_id"].n_unique()
    return Fit(family, systems, *worlds, per_cell, regressions, many_invalid)
