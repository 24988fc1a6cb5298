"""The report on imported walks: systems, lost steps, the regression, and errors by the age of the target."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from symexp.analysis.aggregate import binned, estimates
from symexp.analysis.attribution import Causes, attribute, attribution_section, lost_step_causes
from symexp.analysis.measures import ERROR_RATES, LOST_STEPS, SUCCESS, Measure, steps_with_details
from symexp.analysis.options import AnalysisOptions, Key
from symexp.analysis.systems import Grouped, Units
from symexp.analysis.tables import SYSTEM, Column, Section, Table, amount, count, rate
from symexp.analysis.task_report import TaskReport
from symexp.io.terminal import counted
from symexp.store.episodes import StoredEpisode
from symexp.store.reader import LOSS, Results
from symexp.tasks.walks.records import NAMELESS

if TYPE_CHECKING:
    from symexp.analysis.episode_view import EpisodeView

_UNRECOGNISED = "unrecognised"
_AGE = "Steps since the target was last seen"
_ABOUT_AGE = (
    "The target is the nearest ready task, or else the nearest exit that has not been taken. A system that forgets "
    "errs more as its target was seen longer ago. But far targets are also harder to reach."
)


class WalksReport(TaskReport):
    title = "imported walks"
    units = Units(pl.format("{}/{}", "layout_id", "budget"), pl.col("layout_id"), pl.col("graph_id"))

    def scored(self, results: Results) -> tuple[Results, Sequence[Measure]]:
        results, _ = super().scored(results)
        return _with_recognised_worlds(results), [SUCCESS, *ERROR_RATES]

    def by_system(self, results: Results, by: Sequence[Key]) -> Grouped:
        """Where the logs do not name their worlds, nobody chose those, and few are shared."""
        return replace(super().by_system(results, by), fits_on_shared=NAMELESS not in results.episodes["map_id"])

    def means_by(self, keys: list[str]) -> pl.DataFrame:
        lost = estimates(self.grouped.episodes, keys, {one.key: one.scale for one in LOST_STEPS})
        return super().means_by(keys).join(lost, on=keys, maintain_order="left")

    def system_rows(self) -> pl.DataFrame:
        return attribute(self.grouped, super().system_rows())

    @cached_property
    def causes(self) -> Causes:
        return lost_step_causes(self.grouped, self.rows, {})

    @classmethod
    def view(cls, episode: StoredEpisode, options: AnalysisOptions) -> "EpisodeView":
        from symexp.tasks.walks.view import WalkView

        return WalkView(episode)

    def terms(self) -> list[str]:
        return [
            "Exploration error: of the steps at which the agent had to search, the share that were wasted. 0 is best.",
            "Exploitation error: of the steps at which it knew of a task that it could do, the share that were wasted.",
            "A step that only looks counts in neither rate. It uses up the budget, and so is a lost step.",
        ]

    def sections(self) -> list[Section]:
        from symexp.analysis.figures.charts import error_curves

        plots = error_curves("errors_by_age", self.grouped, self._by_age.frame, _AGE)
        ages = Section("Errors by the target's age", [_ABOUT_AGE], plots, [self._by_age])
        return [attribution_section(self.grouped, self.rows), *super().sections(), ages]

    def warnings(self) -> list[str]:
        found, episodes = super().warnings(), self.grouped.episodes
        if self.options.rule != AnalysisOptions.rule:
            found.append(
                f"--rule {self.options.rule} applies only to the grid. Imported walks keep their stored scores."
            )
        if episodes["cell"].n_unique() > 1:
            found.append("Rows of imported walks average several conditions. Choose one with --where env=NAME.")
        if not self.grouped.fits_on_shared:
            games = episodes.filter(pl.col("cluster") != _UNRECOGNISED)["cluster"].value_counts()["count"]
            unknown = episodes.height - sum(games)
            rest = f" Those that showed no room ({unknown:,}) count as one more." if unknown else ""
            found.append(
                f"This evidence is weak: the {episodes.height:,} walks are of {counted(len(games), 'distinct world')}, "
                f"as told by their rooms, and {max(games, default=0):,} are of one.{rest} Each world counts once in "
                "means and intervals. Systems played different worlds, and the regression has each on its own."
            )
        return found

    def as_json(self) -> Mapping[str, Any]:
        return {**super().as_json(), "errors_by_age": self._by_age.frame.to_dicts()}

    @cached_property
    def _by_age(self) -> Table:
        parts = [pl.DataFrame(schema={"system": pl.String, "age": pl.Int64, "error": pl.Boolean})]
        age = pl.col("details").str.json_path_match("$.target_age").cast(pl.Int64)
        for episodes, steps in steps_with_details(self.grouped.results, ["episode_id", "split", "t", "error"], LOSS):
            rows = steps.drop_nulls("error").join(episodes.select("episode_id", "system"), on="episode_id")
            parts.append(rows.select("system", age.alias("age"), "error"))
        bins = self.grouped.in_order(binned(pl.concat(parts), "age", ["error"]))
        columns = [SYSTEM, Column("x", "mean age", amount), Column("steps", "steps", count)]
        columns.append(Column("error", "errors", rate))
        return Table("errors_by_age", "Errors by the target's age", bins, columns, is_long=True)


def _with_recognised_worlds(results: Results) -> Results:
    """Gives the walks that name no world the ids of the one that their landmarks show.

    Two walks are in one world if they have landmarks in common and differ in none.
    """
    nameless = results.filter(pl.col("map_id") == NAMELESS)
    cells = dict(nameless.episodes.select("world_id", "cell").rows())
    seen = {
        key: json.loads(spec).get("landmarks", {}) for key, spec in nameless.world_specs("of no known world").items()
    }
    worlds: dict[str, dict[str, str]] = {}
    found = {}
    for world_id, own in sorted(seen.items(), key=lambda item: (-len(item[1]), item[0])):
        shared = {key: own.keys() & known.keys() for key, known in worlds.items() if cells[key] == cells[world_id]}
        fitting = [key for key, names in shared.items() if names and all(own[one] == worlds[key][one] for one in names)]
        if own:
            found[world_id] = max(fitting, key=lambda key: len(shared[key]), default=world_id)
            worlds.setdefault(found[world_id], {}).update(own)
    recognised = pl.col("world_id").replace_strict(found, default=_UNRECOGNISED, return_dtype=pl.String)
    return results.with_scores(
        layout_id=pl.coalesce("layout_id", recognised), graph_id=pl.coalesce("graph_id", recognised)
    )
