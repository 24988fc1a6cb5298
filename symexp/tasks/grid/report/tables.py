"""The tables of the grid's report, from one pass over the steps table, with the paper's published rows beside ours."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from symexp.analysis.aggregate import Scale, estimates, means
from symexp.analysis.measures import ERROR_KINDS, ERROR_RATES, LOST_STEPS, SUCCESS, Measure
from symexp.analysis.overview import SYSTEM
from symexp.analysis.systems import Grouped, natural_order
from symexp.analysis.tables import Column, Table, amount, count, percent
from symexp.core.errors import UsageError
from symexp.core.metric import EXPLOITATION_CASES, EXPLORATION_CASES, LOST, LOST_UNREADABLE, Case, Reason
from symexp.io.terminal import counted, dollars
from symexp.store.reader import LOSS, Results
from symexp.tasks.grid.lost_steps import lost_scores
from symexp.tasks.grid.metric import ASSISTED_CASES, Rule, replay
from symexp.tasks.grid.world import from_episode

REASONS = [reason.value for reason in Reason]
_ALPHA_STEP = 0.25
_MOST_ALPHAS = 20
_SHARES = (*LOST, LOST_UNREADABLE)
_CASES_OF_KIND = dict(zip(ERROR_KINDS, (EXPLORATION_CASES, EXPLOITATION_CASES), strict=True))
_COUNTS = [f"{kind}_{part}" for kind in ERROR_KINDS for part in ("steps", "error_count")]
_STEP_SCHEMA = {"episode_id": pl.String, "t": pl.Int32, "metric_case": pl.Int8, "error_reason": pl.String}

LEVELS = {
    "exploration": ("lower", "low", "medium", "high", "higher"),
    "dag": ("easier", "easy", "medium", "hard", "harder"),
}
MEASURES = [SUCCESS, *ERROR_RATES]
RELATIVE_STEPS = Measure("relative_steps", "relative steps", Scale.AMOUNT, "{:.2f}".format, "lower")
RATES = [measure.column for measure in ERROR_RATES]
FIGURES = [
    *(SUCCESS.column, Column("steps", "steps", amount), Column("solved_steps", "steps if solved", amount), *RATES),
    *(Column("invalid_share", "invalid", percent), Column("coverage", "coverage", percent)),
]
USAGE = [
    Column("input_tokens", "tokens in", count),
    Column("output_tokens", "tokens out", count),
    Column("cost", "cost", dollars),
]
_SCALES = {
    **{"success": SUCCESS.scale, "steps": Scale.AMOUNT, "solved_steps": None},
    **{measure.key: measure.scale for measure in ERROR_RATES},
    **{measure.key: measure.scale for measure in (*LOST_STEPS, RELATIVE_STEPS)},
    **dict.fromkeys(("union_error", "invalid_share", "coverage")),
}
_SETTINGS = [f"{exploration}_{dag}" for exploration in LEVELS["exploration"] for dag in LEVELS["dag"]]

REASON_WORDS = {
    "invalid": "walked into a wall or named no move",
    "no_gain": "came no nearer to any target",
    "loop": "closed a loop while there were several targets",
    "edge_reuse": "used an edge more than twice since its last progress",
    "cell_reuse": "entered a cell more than twice since its last progress",
}
REASONS_EXPLAINED = [
    "A target is a cell worth walking to: a task that is ready to be done, or an unvisited cell next to a visited one.",
    " ".join(f"{name.replace('_', ' ').capitalize()}: the step {text}." for name, text in REASON_WORDS.items()),
]


@dataclass(frozen=True)
class StepCounts:
    grouped: Grouped
    """Scored by the chosen rule. Episodes have each reason's count, `first_error`, `last_case` and `has_steps`."""
    spans: pl.DataFrame
    """Counts for each episode's `row` and each `span` of a quarter of its open cells."""

    def budget_curves(self) -> pl.DataFrame:
        """Return the results at each smaller budget. Agents never see the budget, so an episode's start gives those."""
        alphas = {env_id: float(env["alpha"]) for env_id, env in self.grouped.results.envs.items() if "alpha" in env}
        alpha = (
            pl.col("env_id")
            .replace_strict(alphas, default=None, return_dtype=pl.Float64)
            .fill_null(pl.col("budget") / pl.col("open_cells"))
        )
        episodes = self.grouped.episodes.filter("has_steps").select(
            *("row", "system", "cell", "unit", "success", "steps", "open_cells"),
            spans=(alpha.min().over("system") / _ALPHA_STEP).floor().cast(pl.Int64),
        )
        most = max(episodes["spans"].unique(), default=0)
        stride = math.ceil(max(most, 1) / _MOST_ALPHAS)
        # The stride suits the longest curve, and could step over the end of any, or the whole of a short one.
        spans = {*range(stride, max(most, 1) + 1, stride), *episodes["spans"].unique()} - {0}
        curves = [self._cut_at(episodes, span) for span in sorted(spans)]
        return self.grouped.in_order(pl.concat(curves))

    def _cut_at(self, episodes: pl.DataFrame, span: int) -> pl.DataFrame:
        alpha = span * _ALPHA_STEP
        counts = self.spans.lazy().filter(pl.col("span") <= span).group_by("row").agg(pl.col(_COUNTS).sum()).collect()
        budget = (pl.col("open_cells") * alpha).floor()
        rows = (
            episodes.filter(pl.col("spans") >= span)
            .join(counts, on="row", how="left", maintain_order="left")
            .with_columns(
                *_rates(),
                success=pl.col("success") & (pl.col("steps") <= budget),
                steps=pl.min_horizontal("steps", budget),
            )
        )
        figures = ["success", "steps", *(f"{kind}_error" for kind in ERROR_KINDS)]
        return means(rows, ["system"], figures).select("system", pl.lit(alpha).alias("alpha"), *figures)


def count_steps(grouped: Grouped, rule: Rule) -> StepCounts:
    """Return the counts of steps and errors from one pass over the steps table, rescored if the rule is the paper's."""
    assists = {label: system.assist for label, system in grouped.systems.items()}
    assist = pl.col("system").replace_strict(assists, return_dtype=pl.String)
    results = replace(grouped.results, episodes=grouped.episodes.with_row_index("row").with_columns(assist=assist))
    known_damage = len(results.damage)
    specs = results.world_specs("cannot be rescored") if rule is Rule.PAPER else {}
    parts = [_count_by_span(results.episodes.clear(), pl.DataFrame(schema=_STEP_SCHEMA))]
    files: list[str] = []
    columns = ["episode_id", "t", "action"] if rule is Rule.PAPER else list(_STEP_SCHEMA)
    for episodes, steps in results.parts("steps", columns, "cannot be rescored" if rule is Rule.PAPER else LOSS):
        if rule is Rule.BENCHMARK:
            parts.append(_count_by_span(episodes, steps))
        elif len(results.damage) == known_damage:
            parts.append(_count_by_span(episodes, _rescored(episodes, steps, specs)))
        files += episodes["file"].unique().to_list()
    if rule is Rule.PAPER and len(results.damage) > known_damage:
        raise UsageError(f"{results.damage[known_damage]} Without --rule paper, the stored scores can be shown.")
    spans = pl.concat(parts)
    sums = spans.group_by("row").agg(
        pl.col(*REASONS, *_COUNTS).sum(), pl.min("first_error"), pl.col("last_case").sort_by("span").last()
    )
    episodes = results.episodes.join(sums.drop(_COUNTS), on="row", how="left", maintain_order="left")
    episodes = episodes.with_columns(has_steps=pl.col("file").is_in(files))
    if rule is Rule.PAPER:
        errors = pl.sum_horizontal(REASONS)
        episodes = episodes.drop(_COUNTS).join(
            sums.select("row", *_COUNTS), on="row", how="left", maintain_order="left"
        )
        episodes = episodes.with_columns(
            pl.col(_COUNTS).fill_null(0).cast(pl.Int64), union_error_count=errors.cast(pl.Int64)
        )
        episodes = episodes.with_columns(
            *_rates(), union_error=pl.when(pl.col("steps") > 0).then(errors / pl.col("steps"))
        )
    return StepCounts(
        replace(grouped, results=replace(results, episodes=episodes)), spans.select("row", "span", *_COUNTS)
    )


def _count_by_span(episodes: pl.DataFrame, steps: pl.DataFrame) -> pl.DataFrame:
    case = pl.col("metric_case")
    is_assisted = pl.any_horizontal(
        pl.col("assist").eq_missing(name) & case.is_in([one.value for one in cases])
        for name, cases in ASSISTED_CASES.items()
    )
    is_own = ~is_assisted if episodes["assist"].count() else pl.lit(True)
    reason = pl.when(is_own).then("error_reason")
    flags = {name: reason.eq_missing(name) for name in REASONS}
    for kind, cases in _CASES_OF_KIND.items():
        counts = case.is_in([one.value for one in cases]) & is_own
        flags[f"{kind}_steps"] = counts
        flags[f"{kind}_error_count"] = counts & reason.is_not_null()
    span = (pl.col("t") / (pl.col("open_cells") * _ALPHA_STEP)).ceil().cast(pl.Int32)
    return (
        steps.join(episodes.select("episode_id", "row", "open_cells", "assist"), on="episode_id")
        .select("row", "t", case, span=span, first_error=pl.when(reason.is_not_null()).then("t"), **flags)
        .group_by("row", "span")
        .agg(pl.col(list(flags)).sum(), pl.min("first_error"), last_case=case.get(pl.col("t").arg_max()))
    )


def _rescored(episodes: pl.DataFrame, steps: pl.DataFrame, specs: Mapping[str, str]) -> pl.DataFrame:
    walks = steps.group_by("episode_id").agg(pl.col("action").sort_by("t"))
    walks = walks.join(episodes.select("episode_id", "world_id"), on="episode_id")
    rows = []
    for (world_id,), own in walks.group_by("world_id"):
        world = from_episode(json.loads(specs[str(world_id)]))
        for episode_id, actions, _ in own.iter_rows():
            judged = enumerate(replay(world, actions, Rule.PAPER).steps, 1)
            rows += [(episode_id, t, int(step.case), step.reason and step.reason.value) for t, step in judged]
    return pl.DataFrame(rows, _STEP_SCHEMA, orient="row")


def _rates() -> list[pl.Expr]:
    return [
        pl.when(pl.col(f"{kind}_steps") > 0)
        .then(pl.col(f"{kind}_error_count") / pl.col(f"{kind}_steps"))
        .alias(f"{kind}_error")
        for kind in ERROR_KINDS
    ]


def with_lost_steps(results: Results) -> Results:
    """Return the results with each episode's lost shares. Those that were stored without any are replayed."""
    parts = [pl.DataFrame(schema={"episode_id": pl.String, **dict.fromkeys(_SHARES, pl.Float64)})]
    for _, rows in results.parts("metrics", None, "their lost steps come from their moves"):
        shares = [pl.col("value").filter(pl.col("name") == name).first().alias(name) for name in _SHARES]
        parts.append(rows.group_by("episode_id").agg(shares).drop_nulls())
    lacking = results.episodes.join(pl.concat(parts), on="episode_id", how="anti")
    if lacking.height:
        parts.append(pl.DataFrame(_replayed(replace(results, episodes=lacking)), parts[0].schema))
    episodes = results.episodes.join(pl.concat(parts), on="episode_id", how="left", maintain_order="left")
    return replace(results, episodes=episodes)


def _replayed(results: Results) -> list[dict[str, Any]]:
    specs, found = results.world_specs("without lost steps"), []
    for episodes, steps in results.parts("steps", ["episode_id", "t", "action"], LOSS):
        moves = steps.group_by("episode_id").agg(pl.col("action").sort_by("t"))
        walks = episodes.select("episode_id", "world_id").join(moves, on="episode_id", how="left").sort("world_id")
        last_id, world = None, None
        for episode_id, world_id, actions in walks.filter(pl.col("world_id").is_in(list(specs))).iter_rows():
            if world is None or world_id != last_id:
                last_id, world = world_id, from_episode(json.loads(specs[world_id]))
            found.append({"episode_id": episode_id, **lost_scores(replay(world, actions or []))})
    return found


def with_shares(episodes: pl.DataFrame) -> pl.DataFrame:
    return episodes.with_columns(
        solved_steps=pl.when("success").then("steps"), invalid_share=_per_step("invalid_actions")
    )


def reasons_table(grouped: Grouped) -> Table:
    episodes = grouped.episodes.filter("has_steps")
    shares = means(episodes.with_columns(map(_per_step, REASONS)), ["system"], REASONS)
    unsolved, searching = ~pl.col("success"), pl.col("last_case") == Case.NOTHING_READY.value
    endings = episodes.group_by("system").agg(
        unsolved=unsolved.sum(), nothing_ready=(unsolved & searching).sum(), task_ready=(unsolved & ~searching).sum()
    )
    columns = [
        *(SYSTEM, *(Column(reason, reason.replace("_", " "), percent) for reason in REASONS)),
        Column("unsolved", "unsolved", count),
        *(Column("nothing_ready", "still exploring", count), Column("task_ready", "with a task ready", count)),
    ]
    rows = grouped.in_order(shares.join(endings, on="system"))
    return Table("reasons", "Errors as a share of steps, and how unsolved episodes ended", rows, columns)


def budgets_table(curves: pl.DataFrame) -> Table:
    columns = [
        SYSTEM,
        Column("alpha", "alpha", "{:g}".format),
        SUCCESS.column,
        Column("steps", "steps", amount),
        *RATES,
    ]
    return Table("budgets", "Results at smaller budgets", curves, columns, is_long=True)


def cell_order(cell: str) -> tuple[object, ...]:
    name, _, settings = cell.partition(" ")
    source, _, setting = name.rpartition("/")
    return natural_order(settings), source, _SETTINGS.index(setting) if setting in _SETTINGS else len(_SETTINGS), name


def means_by(episodes: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    pooled = episodes.group_by(keys).agg(
        pl.when(pl.col(f"{kind}_steps").sum() > 0)
        .then(pl.col(f"{kind}_error_count").sum() / pl.col(f"{kind}_steps").sum())
        .alias(f"pooled_{kind}_error")
        for kind in ERROR_KINDS
    )
    return estimates(episodes, keys, _SCALES).join(pooled, on=keys)


def _per_step(name: str) -> pl.Expr:
    return pl.when(pl.col("steps") > 0).then(pl.col(name) / pl.col("steps")).alias(name)


def commonest_ending(reasons: Mapping[str, Any]) -> str:
    """Return how most of a system's unsolved episodes ended, from its row of the table of reasons."""
    unsolved, searching, ready = (reasons[key] for key in ("unsolved", "nothing_ready", "task_ready"))
    count, how = max(
        (searching, "ended while it was still exploring"),
        (ready, "ended with a task found and ready, but not done"),
        (unsolved - searching - ready, "ended before the first step"),
        key=lambda option: option[0],
    )
    return f"{count:,} of its {counted(unsolved, 'unsolved episode')} {how}" if count else ""
