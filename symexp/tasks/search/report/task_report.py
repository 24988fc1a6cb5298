"""Puts the analysis of the search tasks together."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import polars as pl

from symexp.analysis.compare import compare, pooled
from symexp.analysis.findings import leaders
from symexp.analysis.measures import Measure
from symexp.analysis.options import AnalysisOptions, Key
from symexp.analysis.overview import Profile, overview_table, systems_json
from symexp.analysis.systems import Grouped, Units, natural_order
from symexp.analysis.tables import CONDITION, PROGRESS, SYSTEM, Column, Section, Table, count
from symexp.analysis.task_report import TaskReport
from symexp.store.episodes import StoredEpisode
from symexp.store.reader import Results
from symexp.tasks.search.report import tables
from symexp.tasks.search.report.tables import BASELINE, BUDGET_IN_LABEL, COMMITMENT, GAP, MEASURE, REWARD, with_cell

if TYPE_CHECKING:
    from symexp.analysis.episode_view import EpisodeView

_MOST_FINDINGS = 6
_NO_RATES = dict.fromkeys(("exploration_error", "exploitation_error", "union_error"))
_ROW_KEYS = ("task", "env", "cell", "env.queries")


class SearchReport(TaskReport):
    """Budgets are never averaged, so its `rows` are by condition as well as by system."""

    title = "search"
    units = Units(layout=pl.col("seed").cast(pl.String))  # one seed is one world at every budget
    same_world_keys = ("env.queries",)
    goes_first = True

    def scored(self, results: Results) -> tuple[Results, Sequence[Measure]]:
        return results.with_scores(success=pl.col("reward") >= self.options.success_at - 1e-12), [MEASURE]

    def by_system(self, results: Results, by: Sequence[Key]) -> Grouped:
        """Groups task by task, since a system's prompt differs between them and must not show in its label."""
        self._idle_keys = [key.short for key in by if not key.of_system and key.name not in _ROW_KEYS]
        naming = [key for key in by if key.of_system]
        self._by_task: dict[str, Grouped] = {}
        self._cells: dict[str, Grouped] = {}
        for task in self.tasks:
            self._by_task[task] = own = super().by_system(results.filter(pl.col("task") == task), naming)
            for cell in _cells_in_order(own.results):
                self._cells[cell] = replace(own, results=own.results.filter(pl.col("cell") == cell))
        parts = self._by_task.values()
        episodes, missing = pl.concat(one.episodes for one in parts), pl.concat(one.results.missing for one in parts)
        systems = {label: system for one in parts for label, system in one.systems.items()}
        return Grouped(replace(results, episodes=episodes, missing=missing), systems, self.options.labels)

    def paired(self, key: Key | None) -> pl.DataFrame:
        places = self._by_task if key and not key.of_system else self._cells
        return pl.concat(
            with_cell(name, compare(one, key, self.measures, self.same_world_keys)) for name, one in places.items()
        )

    @cached_property
    def pooled(self) -> pl.DataFrame:
        return pl.concat(
            with_cell(cell, pooled(one, self.comparisons.filter(cell=cell), self.measures))
            for cell, one in self._cells.items()
        )

    def system_rows(self) -> pl.DataFrame:
        return pl.concat(map(tables.cell_rows, self._cells.values()))

    @classmethod
    def view(cls, episode: StoredEpisode, options: AnalysisOptions) -> "EpisodeView":
        from symexp.tasks.search.report.view import SearchView

        return SearchView(episode)

    def overview(self) -> Table:
        gap = [GAP] if self._main_rows["gap"].is_not_null().any() else []
        columns = [REWARD, *gap, COMMITMENT[1]]
        return overview_table("the search tasks", self._main_rows, columns, Column("cell", "task"))

    def terms(self) -> list[str]:
        terms = [
            "In each episode, the agent has a few queries in which to find the highest value of a hidden function.",
            "Reward: the best value that it found, as a share of the true maximum.",
            "Refining: the share of its queries that stayed near its best one so far, and tried nothing new.",
        ]
        if self._main_rows["gap"].is_not_null().any():
            terms.append(f"Gap: its reward minus that of {BASELINE}, a simple script, on the same worlds.")
        if self._main_rows.height < self.rows.filter(pl.col("episodes") > 0).height:
            terms.append("Each task is shown at its largest budget. The details have the others.")
        return terms

    def notes(self) -> list[str]:
        return super().notes() + [
            f"On {cell}, {self.grouped.names[system]}: {note}"
            for cell in self._cells
            for system, note in tables.gap_notes(self.rows.filter(cell=cell))
        ]

    @cached_property
    def rankings(self) -> list[list[str]]:
        cells = self._main_cells[:_MOST_FINDINGS]
        return [leaders(self._cells[cell], MEASURE, cell, scripts_compete=True) for cell in cells]

    def why_they_fail(self) -> list[str]:
        return list(islice(self._commitment_findings(), _MOST_FINDINGS))

    def other_findings(self) -> list[str]:
        found = super().other_findings()
        found += islice(tables.scaling_findings(self._scalings, self.grouped.names), _MOST_FINDINGS)
        if BASELINE not in self.rows["agent"]:
            found.append(f"There is no baseline here. To get one, run agent={BASELINE} into the same folder.")
        return found

    def sections(self) -> list[Section]:
        from symexp.tasks.search.report import plots

        grouped, curves, scaling = self.grouped, self._best_so_far(), tables.scaling_table(self._scalings)
        about = (
            f"Success is a reward of at least {self.options.success_at:g}. Last departure: the last query outside the "
            "region of the best one so far; from there on the agent is committed. Coverage: how much of the space it "
            "tried."
        )
        law = (
            "x is the budget as a share of the largest, and q the chance of success. A split is an independent try "
            "with an equal part of the budget. Limits for splits are in queries."
        )
        about_curves = "The splits of an episode are laid end to end."
        columns = [CONDITION, SYSTEM, *PROGRESS, *tables.FIGURES]
        systems = Table("search", "Each system on each search task", self.rows, columns)
        overall = [*plots.rewards(grouped, self.rows), *plots.commitment(grouped, self.rows)]
        return [
            Section("Systems", [about], overall, [systems]),
            self.comparisons_section("search_comparisons"),
            tables.until_maximum_section(grouped, self._cells),
            tables.published_section(grouped, self.rows),
            Section("Best so far", [about_curves], plots.best_so_far(grouped, curves.frame), [curves]),
            Section("Scaling with the budget", [law], plots.scaling(grouped, self._scalings), [scaling]),
        ]

    def warnings(self) -> list[str]:
        return [
            f"--by {key} does not split the search tasks, which have a row for each condition."
            for key in self._idle_keys
        ]

    def as_json(self) -> Mapping[str, Any]:
        systems = [
            {**row, **_NO_RATES}
            for cell, one in self._cells.items()
            for row in systems_json(one, self.rows.filter(cell=cell))
        ]
        return {
            "systems": systems,
            "comparisons": self.comparisons.to_dicts(),
            "scaling": tables.scaling_table(self._scalings).frame.to_dicts(),
        }

    def profile(self) -> Profile:
        clauses: dict[str, list[str]] = {}
        for row in self._main_rows.drop_nulls("reward").to_dicts():
            refining = "" if row["refining_share"] is None else f" with {COMMITMENT[1].value(row)} of queries refining"
            clauses.setdefault(row["system"], []).append(f"on {row['cell']}, reward {REWARD.value(row)}{refining}")
        return Profile(self.rows, [REWARD, GAP, *COMMITMENT[:2]], clauses)

    @property
    def world_count(self) -> int:
        return self.grouped.episodes.select(pl.col("cell").str.replace(BUDGET_IN_LABEL, ""), "seed").n_unique()

    @cached_property
    def _main_cells(self) -> list[str]:
        """The conditions, each at its largest budget that has episodes."""
        played = (cell for cell, one in self._cells.items() if one.episodes.height)
        return list({re.sub(BUDGET_IN_LABEL, "", cell): cell for cell in played}.values()) or list(self._cells)

    @cached_property
    def _main_rows(self) -> pl.DataFrame:
        return self.rows.filter(pl.col("cell").is_in(self._main_cells))

    @cached_property
    def _scalings(self) -> list[tables.Scaling]:
        return [scaling for task in self._by_task.values() for scaling in tables.fit_scalings(task)]

    def _best_so_far(self) -> Table:
        rows = self.grouped.in_order(tables.best_so_far(self.grouped))
        rows = rows.sort(pl.col("cell").cast(pl.Enum(list(self._cells))), maintain_order=True)
        columns = [CONDITION, SYSTEM, Column("query", "query", count), REWARD]
        return Table("best_so_far", "Reward after each query", rows, columns, is_long=True)

    def _commitment_findings(self) -> Iterator[str]:
        """Yield a sentence on each model's plainest system on each task, those furthest from the maximum first."""
        rows = self._main_rows.drop_nulls(["model", "last_departure"])
        rows = rows.unique(["model", "cell"], keep="first", maintain_order=True)
        for row in rows.sort("reward", maintain_order=True).to_dicts():
            so_far = " so far" if row["episodes"] < row["planned"] else ""
            gap = ""
            if row["gap"] is not None:
                gap = f", {abs(row['gap']):.3f} {'below' if row['gap'] < 0 else 'above'} {BASELINE}"
            commitment = "it kept trying new regions to the end"
            if (last := round(row["last_departure"])) < row["queries"]:
                commitment = f"on average it stopped trying new regions after query {last} of {row['queries']}"
            yield (
                f"On {row['cell']}, {row['label']} has reward {REWARD.value(row)}{so_far}{gap}; {commitment}, and "
                f"{row['refining_share']:.0%} of its queries only refined its best one."
            )


def _cells_in_order(results: Results) -> list[str]:
    cells = results.planned("cell", "env_id").unique("cell").rows()
    budgets = {cell: results.envs[env_id]["queries"] for cell, env_id in cells}
    return sorted(budgets, key=lambda cell: (natural_order(re.sub(BUDGET_IN_LABEL, "", cell)), budgets[cell]))
