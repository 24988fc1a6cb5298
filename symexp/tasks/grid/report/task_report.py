"""Puts the analysis of grid worlds together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from symexp.analysis.attribution import Causes, advice_to_assist, attribute, attribution_section, lost_step_causes
from symexp.analysis.findings import Ranking, rank, sureness
from symexp.analysis.measures import SUCCESS, Measure
from symexp.analysis.options import AnalysisOptions, Key, find_key
from symexp.analysis.overview import Profile, overview_table, systems_json
from symexp.analysis.systems import SCRIPTED, Grouped, Units
from symexp.analysis.tables import Section, Table
from symexp.analysis.task_report import TaskReport
from symexp.io.terminal import counted
from symexp.store.episodes import StoredEpisode
from symexp.store.reader import Results
from symexp.tasks.grid.metric import Rule
from symexp.tasks.grid.report import paper, tables
from symexp.tasks.grid.report.baselines import ABOUT_NULL, NullModel, with_relative_steps
from symexp.tasks.grid.report.ladder import LadderReport
from symexp.tasks.grid.report.leaderboard import Leaderboard
from symexp.tasks.grid.report.tables import FIGURES, MEASURES, RELATIVE_STEPS, USAGE

if TYPE_CHECKING:
    from symexp.analysis.episode_view import EpisodeView

_TERMS = [
    "In each episode, the agent walks through a maze that it cannot see, to find tasks and do them in the right order.",
    "Success: the share of episodes in which it finished the last task within the step limit.",
    "Exploration error: of the steps at which it had to search, the share that were wasted. 0 is best.",
    "Exploitation error: of the steps at which it knew of a task that it could do, the share that were wasted.",
]
_NEARLY_AS_GOOD = 0.9


class GridReport(TaskReport):
    title = "grid"
    # A symbolic twin's graph has other names, and so another id.
    units = Units(pl.col("world_id"), pl.col("layout_id"), pl.col("graph_id").min().over("layout_id"))
    same_world_keys = ("env.names", "env.exploit_only", "env.alpha")
    goes_first = True

    def __init__(self, results: Results, options: AnalysisOptions) -> None:
        self._rule = Rule(options.rule)
        super().__init__(results, options)
        self._leaderboard = Leaderboard(self.grouped, is_comparable=self._rule is Rule.BENCHMARK)
        self._null = NullModel(self.grouped, self._rule)
        self._ladder = LadderReport(self.grouped)
        self._reasons = tables.reasons_table(self.grouped)

    def scored(self, results: Results) -> tuple[Results, Sequence[Measure]]:
        return tables.with_lost_steps(results), MEASURES

    def by_system(self, results: Results, by: Sequence[Key]) -> Grouped:
        """Also counts each episode's steps. The rates are the stored ones, unless the rule is another."""
        grouped, self._step_counts = tables.count_steps(super().by_system(results, by), self._rule)
        return grouped.with_episodes(tables.with_shares(with_relative_steps(grouped)))

    def system_rows(self) -> pl.DataFrame:
        return attribute(self.grouped, super().system_rows())

    def paired(self, key: Key | None) -> pl.DataFrame:
        keys = [key] if key else [None, find_key("env.names", self.grouped.results)]
        return pl.concat(map(super().paired, keys))

    def means_by(self, keys: list[str]) -> pl.DataFrame:
        return tables.means_by(self.grouped.episodes, keys)

    def cell_order(self, cell: str) -> tuple[object, ...]:
        return tables.cell_order(cell)

    @classmethod
    def view(cls, episode: StoredEpisode, options: AnalysisOptions) -> "EpisodeView":
        from symexp.tasks.grid.report.view import GridView

        return GridView(episode, Rule(options.rule))

    def overview(self) -> Table:
        return overview_table("the grid", self.rows, [measure.column for measure in MEASURES])

    def terms(self) -> list[str]:
        terms = list(_TERMS)
        if any(system.assist for system in self.grouped.systems.values()):
            terms.append(
                "Assisted: an error-free agent made one kind of move. The rates are of the player's own moves."
            )
        return terms + (["Errors are by the paper's rule."] if self._rule is Rule.PAPER else [])

    def notes(self) -> list[str]:
        return [*super().notes(), *self._ladder.notes()]

    def who_leads(self) -> list[str]:
        return [*self._leaderboard.places(), *self._ladder.headlines(), *super().who_leads(), *self._fewest_steps()]

    @cached_property
    def causes(self) -> Causes:
        endings = {row["system"]: tables.commonest_ending(row) for row in self._reasons.frame.to_dicts()}
        return lost_step_causes(self.grouped, self.rows, endings)

    def regression(self) -> list[str]:
        return [*super().regression(), *self._null.sentences(), *self._leaderboard.published_fit()]

    def next_steps(self) -> list[str]:
        return list(advice_to_assist(self.grouped, self.rows))

    def sections(self) -> list[Section]:
        from symexp.analysis.figures.regression import regression_section
        from symexp.tasks.grid.report import plots

        grouped, budgets = self.grouped, tables.budgets_table(self.grouped, self._step_counts)
        main = self.fits[0]
        null = None if main.family == SCRIPTED else self._null.curve(grouped.shared(main.systems))
        regression = regression_section(grouped, self.fits, null)
        attribution = attribution_section(grouped, self.rows, RELATIVE_STEPS.column)
        about_steps = "Relative steps: a solved episode's steps over those of the error-free agent on the same world."
        about_systems = (
            "Invalid: the share of steps that hit a wall or named no move. Coverage: the share of open cells visited. "
            f"A dash: nothing counts towards that figure. Errors are by the {self._rule} rule."
        )
        about_cells = (
            "A condition is one choice of the env settings. In low_easy, say, the first word is how much exploring the "
            "map takes, and the second is how hard the graph of tasks is."
        )
        about_budgets = (
            "Alpha is the step limit for each open cell. Agents never see the limit, so the start of an episode is "
            "what a smaller one would have given."
        )
        return [
            replace(attribution, paragraphs=[*attribution.paragraphs, about_steps]),
            replace(regression, paragraphs=[*regression.paragraphs, paper.PUBLISHED_FIT]),
            Section("Null model", [ABOUT_NULL], tables=[self._null.table]),
            self._leaderboard.section(),
            self.systems_section(about_systems, [*FIGURES, *USAGE]),
            *self._ladder.sections(),
            self.comparisons_section(),
            *paper.paper_sections(grouped, main.systems, self.options.published),
            Section("Conditions", [about_cells], plots.heat_maps(grouped, self.cell_rows), [self.cells_table(FIGURES)]),
            Section(
                "Error reasons", tables.REASONS_EXPLAINED, plots.reasons(grouped, self._reasons.frame), [self._reasons]
            ),
            plots.recall_section(grouped, self._rule),
            Section("Budget curves", [about_budgets], plots.budgets(grouped, budgets.frame), [budgets]),
        ]

    def warnings(self) -> list[str]:
        """A system's row weighs all its conditions alike, which misleads when they are one world played in two ways."""
        cells = self.grouped.episodes.select("system", "cell").unique()
        found = []
        for name in ("alpha", "names", "exploit_only"):
            values = cells.group_by("system").agg(pl.col("cell").str.extract(rf" {name}=(\S+)").n_unique())
            if (values["cell"] > 1).any():
                found.append(f"Some rows average conditions that differ in {name}. Add --by {name} to keep them apart.")
        return found

    def as_json(self) -> Mapping[str, Any]:
        return {
            "systems": [{"task": "grid", **row} for row in systems_json(self.grouped, self.rows)],
            "regressions": [fit.as_json() for fit in self.fits],
            "leaderboard": self._leaderboard.own.to_dicts(),
            "null_model": self._null.table.frame.to_dicts(),
            **self._ladder.as_json(),
            "cells": self.cell_rows.to_dicts(),
            "comparisons": self.comparisons.to_dicts(),
        }

    def profile(self) -> Profile:
        columns = [measure.column for measure in MEASURES]
        clauses = {}
        for row in self.rows.drop_nulls("success").to_dicts():
            success, error, _ = (column.value(row) for column in columns)
            clauses[row["system"]] = [f"on the grid, {success} success with exploration error {error}"]
        return Profile(self.rows.with_columns(cell=pl.lit("grid")), columns, clauses)

    def _fewest_steps(self) -> Iterator[str]:
        """Yield who needs the fewest steps, of the systems that lead in success and cannot be told apart by it."""
        rankings = rank(self.grouped, SUCCESS)
        if not rankings or rankings[0].has_clear_leader:
            return
        best = [label for label, success in rankings[0].scores if success >= _NEARLY_AS_GOOD]
        solved = self.grouped.with_episodes(self.grouped.episodes.drop_nulls(RELATIVE_STEPS.key))
        if len(best) < 2 or solved.episodes.is_empty():
            return
        ranking = Ranking(solved, best, RELATIVE_STEPS, None)
        if ranking.test is None:
            return
        leader, runner_up = (self.grouped.names[label] for label, _ in ranking.scores[:2])
        fewest, next_fewest = (RELATIVE_STEPS.form(steps) for _, steps in ranking.scores[:2])
        if fewest != next_fewest:
            yield (
                f"Of the {len(ranking.rivals)} systems that solve nearly everything, {leader} needs the fewest steps: "
                f"{fewest} times the error-free agent's, against {next_fewest} for {runner_up}, on the "
                f"{counted(ranking.worlds, 'world')} that all of them solved ({sureness(ranking.test)})."
            )
