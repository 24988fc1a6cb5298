"""What a task gives to the terminal, the page and the JSON line.

`TaskReport` makes all of it from a task's `metrics`. A task extends it to add to that, as the built-in ones do:

    class MazeReport(TaskReport):
        @classmethod
        def view(cls, episode, options):
            return MazeView(episode)  # an `EpisodeView` with a `verdict` of its own

        def sections(self):
            return [*super().sections(), Section("Dead ends", ["What they are."], plots, tables)]

        def why_they_fail(self):
            return ["One plain sentence.", *super().why_they_fail()]
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from symexp.analysis.aggregate import Scale, estimates
from symexp.analysis.attribution import Causes, Symptom, error_causes
from symexp.analysis.cautions import cautions_to_save
from symexp.analysis.compare import compare, comparison_table, judged, pooled
from symexp.analysis.diagnoses import Diagnoses
from symexp.analysis.findings import clear_differences, leaders, treatment_effects
from symexp.analysis.forks import Forks
from symexp.analysis.measures import ERROR_RATES, INVALID_SHARE, STEPS, SUCCESS, Measure, with_own_metrics, with_scores
from symexp.analysis.options import AnalysisOptions, Key, find_key, find_keys
from symexp.analysis.overview import (
    Profile,
    overview_table,
    pass_at_k,
    row_keys,
    system_notes,
    systems_json,
    with_totals,
)
from symexp.analysis.regression import fit_families
from symexp.analysis.regression_words import fit_summary, other_fits
from symexp.analysis.systems import Grouped, Units, group, natural_order
from symexp.analysis.tables import CONDITION, COST, EPISODES, PROGRESS, SYSTEM, Column, Row, Section, Table, percent
from symexp.store.episodes import StoredEpisode
from symexp.store.reader import Results, installed_task, why_absent

if TYPE_CHECKING:
    from symexp.analysis.episode_view import EpisodeView


_MOST_IN_OVERVIEW = 4
_FEWEST_TO_LEAD_WITH_POOLED = 3
_ABOUT_REPEATS = (
    "pass@k is the chance that at least one of k tries solves a world. It is estimated without bias from all the "
    "repeats of each world, for k up to the fewest that a system has finished of any."
)


class TaskReport:
    """The analysis of one kind of task. Tasks that name the same subclass are analysed by one instance of it.

    The report opens with `overview`, `terms` and five sentences. Those are taken in turns from `who_leads`,
    `what_helped`, `why_they_fail` and `more_headlines`, so each of these lists begins with what matters most, and each
    item is one sentence that can stand alone. What finds no room goes to the details, with `other_findings`.
    """

    units = Units()
    """Override this where seeds are not independent, or store the same `graph_id` for those that belong together."""
    same_world_keys: Sequence[str] = ()
    """Settings under which one world can be played in two ways, so that `--compare` can pair a system with itself."""
    goes_first = False
    """Whether it comes before other reports, so that none of them takes the names of its tables."""

    def __init__(self, results: Results, options: AnalysisOptions) -> None:
        """Computes the results. `results` hold this report's tasks alone, and some or all may be only planned."""
        self.options = options
        self.tasks = _task_names(results)
        results, measures = self.scored(results)
        results, self.own_measures = with_own_metrics(results, options.metrics)
        self.measures = [*measures, *self.own_measures]
        self.grouped = self.by_system(results, find_keys(options.by, results))
        compared = replace(find_key(options.compare, results), control=options.control) if options.compare else None
        self.comparisons = judged(self.paired(compared))
        self.rows = self._with_own_means(self.system_rows())
        self.fits = fit_families(self.grouped) if self._has_measures(SUCCESS, ERROR_RATES[0]) else []
        self.forks, self.diagnoses = Forks(self.grouped), Diagnoses(self.grouped)

    def scored(self, results: Results) -> tuple[Results, Sequence[Measure]]:
        """Returns the results with a column for each score, and the scores to rank, compare and draw.

        Systems are ranked by the first that has a direction. `success` and `exploration_error` bring the regression.
        """
        results, measures = with_scores(results, self.tasks)
        return results.with_scores(invalid_share=INVALID_SHARE), measures

    def by_system(self, results: Results, by: Sequence[Key]) -> Grouped:
        """Returns the results with each episode assigned to its system, as `--by` asks."""
        return group(results, by, self.units, self.options.labels, self.options.order)

    def paired(self, key: Key | None) -> pl.DataFrame:
        """Returns the tested pairs for `--compare KEY`, or for each treatment if there is no key."""
        return compare(self.grouped, key, self.measures, self.same_world_keys)

    @cached_property
    def pooled(self) -> pl.DataFrame:
        """The effect of each change over all the models that were tried with it."""
        return pooled(self.grouped, self.comparisons, self.measures)

    @cached_property
    def repeats(self) -> Table:
        return pass_at_k(self.grouped, row_keys(self.rows))

    def means_by(self, keys: list[str]) -> pl.DataFrame:
        """Returns the mean scores and their intervals, with a row for each value of the keys."""
        scales: dict[str, Scale | None] = {"steps": Scale.AMOUNT, "invalid_share": None}
        scales |= {measure.key: measure.scale for measure in self.measures}
        return estimates(self.grouped.episodes, keys, scales)

    def system_rows(self) -> pl.DataFrame:
        return self.grouped.in_order(with_totals(self.grouped, ["system"], self.means_by(["system"])))

    @cached_property
    def cell_rows(self) -> pl.DataFrame:
        """A row for each system in each condition."""
        keys = ["system", "cell"]
        rows = self._with_own_means(with_totals(self.grouped, keys, self.means_by(keys)))
        return self.grouped.in_order(self._by_cell(rows))

    def cell_order(self, cell: str) -> Any:
        """Returns the key by which conditions are sorted."""
        return natural_order(cell)

    @property
    def title(self) -> str:
        """The name of the task, or of the kind of task, as it stands inside a sentence."""
        return " and ".join(self.tasks)

    @property
    def world_count(self) -> int:
        return self.grouped.episodes["layout"].n_unique()

    @classmethod
    def view(cls, episode: StoredEpisode, options: AnalysisOptions) -> "EpisodeView":
        """Returns what the replay and the exports show of one episode."""
        from symexp.analysis.episode_view import EpisodeView

        return EpisodeView(episode)

    def overview(self) -> Table:
        """Returns a row for each system, with the few columns that matter most."""
        return overview_table(self.title, self.rows, [one.column for one in self.measures[:_MOST_IN_OVERVIEW]])

    def terms(self) -> list[str]:
        """Returns sentences that explain the overview's columns to a newcomer."""
        shown = self.measures[:_MOST_IN_OVERVIEW]
        by_side = {side: [one.title for one in shown if one.better == side] for side in ("higher", "lower")}
        sides = [f"{side.capitalize()} is better: {', '.join(titles)}." for side, titles in by_side.items() if titles]
        return [" ".join(sides)] if sides else []

    def notes(self) -> list[str]:
        """Returns what a reader must know beside the overview's figures, such as episodes that were cut short."""
        return system_notes(self.grouped, self.rows)

    @cached_property
    def rankings(self) -> list[list[str]]:
        """The sentences on each ranking of the systems. The first of each can be a headline."""
        return [leaders(self.grouped, self._ranked[0])] if self._ranked else []

    def who_leads(self) -> list[str]:
        return [sentences[0] for sentences in self.rankings if sentences]

    def what_helped(self) -> list[str]:
        return self.effects(pl.lit(True))

    def effects(self, wanted: pl.Expr) -> list[str]:
        """Returns the sentences on these comparisons. Where many models were tried, the pooled effect comes first."""
        parts = [self.pooled.filter(pl.col("models") >= _FEWEST_TO_LEAD_WITH_POOLED), self.comparisons]
        return [text for rows in parts for text in treatment_effects(self.grouped, rows.filter(wanted), self._ranked)]

    def why_they_fail(self) -> Sequence[str | Symptom]:
        """Returns sentences on why systems fail. A `Symptom` goes to the details if its system has a diagnosis."""
        return self.causes.headlines

    @cached_property
    def causes(self) -> Causes:
        """The sentences on each system that fails. By default they compare its two error rates."""
        if not self._has_measures(SUCCESS, *ERROR_RATES):
            return Causes([], [])
        return error_causes(self.grouped, self.rows, {})

    def more_headlines(self) -> list[str]:
        return []

    def regression(self) -> list[str]:
        """Returns the lines on the main fit. The first is its title."""
        return fit_summary(self.fits[0], self.grouped) if self.fits else []

    def next_steps(self) -> list[str]:
        """Returns what the user could run next."""
        return []

    def other_findings(self) -> list[str]:
        few = self.pooled.filter(pl.col("models") < _FEWEST_TO_LEAD_WITH_POOLED)
        return [
            *treatment_effects(self.grouped, few, self._ranked),
            *(sentence for sentences in self.rankings for sentence in sentences[1:]),
            *clear_differences(self.grouped, self.comparisons, self.measures),
            *self.causes.others,
            *other_fits(self.fits, self.grouped.names),
        ]

    def sections(self) -> list[Section]:
        """Returns the details. Import figures here: matplotlib takes most of a second, and --json needs none of it."""
        from symexp.analysis.figures.charts import measure_forests
        from symexp.analysis.figures.regression import regression_section

        columns = [one.column for one in self.measures]
        if all(column.key != "steps" for column in columns):
            columns.append(STEPS.column)
        columns += [Column("invalid_share", "invalid steps", percent), COST]
        about_means = "Means over the repeats of a world, then the worlds of a condition, then the conditions."
        by_condition = self._by_cell(self.cell_rows).with_columns(heading="cell")
        several = by_condition["cell"].n_unique() > 1
        return [
            self.systems_section(about_means, columns),
            *([regression_section(self.grouped, self.fits)] if self.fits else []),
            Section(
                "Conditions",
                ["A condition is one choice of the env settings."],
                measure_forests("cells", self.grouped, by_condition, self.measures) if several else [],
                [self.cells_table(columns)],
            ),
            self.comparisons_section(),
        ]

    def shared_sections(self) -> list[Section]:
        """Returns the details that every task has, whatever its `sections` are."""
        table = comparison_table("pooled", "Effects over all models: first minus second", self.pooled)
        about = "Every model weighs the same. The effect is that on these models, and may not hold for others."
        return [
            Section("Pooled over models", [about], tables=[table]),
            Section("Repeats", [_ABOUT_REPEATS], tables=[self.repeats]),
        ]

    def as_shown(self, table: Table) -> Table:
        """Returns the table with the systems' short names, and a column for each of the user's own metrics in it."""
        shown = {column.key for column in table.columns}
        own = [one.column for one in self.own_measures if one.key in table.frame.columns and one.key not in shown]
        return replace(table, columns=[*table.columns, *own], names=self.grouped.names)

    def systems_section(self, about: str, columns: Sequence[Column]) -> Section:
        from symexp.analysis.figures.charts import measure_forests

        table = Table("systems", "Systems", self.rows, [SYSTEM, *PROGRESS, *columns])
        return Section("Systems", [about], measure_forests("systems", self.grouped, self.rows, self.measures), [table])

    def cells_table(self, columns: Sequence[Column]) -> Table:
        return Table("cells", "Each system in each condition", self.cell_rows, [SYSTEM, CONDITION, EPISODES, *columns])

    def comparisons_section(self, name: str = "comparisons") -> Section:
        from symexp.analysis.figures.charts import comparison_section

        table = comparison_table(name, "Paired comparisons: first minus second", self.comparisons)
        return comparison_section(self.grouped, table, self.measures)

    @cached_property
    def cautions(self) -> dict[str, list[str]]:
        """The cautions on each system by its label, which go into every row of the saved tables and the JSON line."""
        return cautions_to_save(self.grouped)

    def warnings(self) -> list[str]:
        found = [
            f"{cause} Its scores are shown under their stored names, and it is not known which way is better."
            for cause in filter(None, map(why_absent, self.tasks))
        ]
        if _mixes_budgets(self.grouped):
            found.append(f"Some rows of {self.title} average different budgets. Add --by cell to keep them apart.")
        return found

    def as_json(self) -> Mapping[str, Sequence[Row]]:
        """Returns this report's rows for the JSON line. They are joined with other reports', fits in `regressions`."""
        own = {"systems": systems_json(self.grouped, self.rows), "cells": self.cell_rows.to_dicts()}
        own |= {"comparisons": self.comparisons.to_dicts(), "regressions": [fit.as_json() for fit in self.fits]}
        return {key: [{"task": self.title, **row} for row in rows] for key, rows in own.items()}

    def profile(self) -> Profile | None:
        """Returns this report's part of the table of models across tasks."""
        if not self._ranked:
            return None
        main = self._ranked[0]
        clauses = {
            row["system"]: [f"on {self.title}, {main.title} {main.column.value(row)}"]
            for row in self.rows.drop_nulls(main.key).to_dicts()
        }
        return Profile(self.rows.with_columns(cell=pl.lit(self.title)), [main.column], clauses)

    @property
    def _ranked(self) -> list[Measure]:
        return [measure for measure in self.measures if measure.better]

    def _with_own_means(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Adds the user's own metrics, which a task's `means_by` need not know of."""
        if scales := {one.key: one.scale for one in self.own_measures if one.key not in rows.columns}:
            keys, episodes = row_keys(rows), self.grouped.episodes
            counts = episodes.group_by(keys).agg(pl.col(list(scales)).count().cast(pl.Int64).name.suffix("_episodes"))
            own = estimates(episodes, keys, scales).join(counts, on=keys)
            return rows.join(own, on=keys, how="left", maintain_order="left")
        return rows

    def _has_measures(self, *wanted: Measure) -> bool:
        return {one.key for one in self.measures} >= {one.key for one in wanted}

    def _by_cell(self, rows: pl.DataFrame) -> pl.DataFrame:
        in_order = pl.Enum(sorted(rows["cell"].unique(), key=self.cell_order))
        return rows.sort(pl.col("cell").cast(in_order), maintain_order=True)


def make_reports(results: Results, options: AnalysisOptions) -> Iterator[TaskReport]:
    """Yields a report for each subclass that the tasks name, and one for each task that names none."""
    classes = {name: _report_class(name) for name in _task_names(results)}
    together: dict[tuple[type[TaskReport], str], list[str]] = {}
    for name in sorted(classes, key=lambda name: not classes[name].goes_first):
        together.setdefault((classes[name], name if classes[name] is TaskReport else ""), []).append(name)
    for (kind, _), names in together.items():
        yield kind(results.filter(pl.col("task").is_in(names)), options)


def view_of(episode: StoredEpisode, options: AnalysisOptions | None = None) -> "EpisodeView":
    """Returns the view of an episode that its task's report gives."""
    return _report_class(episode.row["task"]).view(episode, options or AnalysisOptions())


def _report_class(name: str) -> type[TaskReport]:
    task = installed_task(name)
    return (task and task.report()) or TaskReport


def _task_names(results: Results) -> list[str]:
    return sorted(results.planned("task")["task"].unique())


def _mixes_budgets(grouped: Grouped) -> bool:
    """Whether a row averages budgets within one option of `env`, where the budget is a setting and not a trait."""
    budgets = grouped.episodes.group_by("system", "env", "cell").agg(pl.col("budget").max())
    return bool((budgets.group_by("system", "env").agg(pl.col("budget").n_unique())["budget"] > 1).any())
