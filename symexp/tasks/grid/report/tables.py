"""The grid's scores and tables that come from the steps: lost steps, errors by reason, and smaller budgets."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

import polars as pl

from symexp.analysis.aggregate import Scale, estimates, means, ratio
from symexp.analysis.measures import (
    ERROR_KINDS,
    ERROR_RATES,
    INVALID_SHARE,
    LOST_STEPS,
    STEPS,
    SUCCESS,
    Measure,
    join_scores,
    whole_table,
)
from symexp.analysis.systems import Grouped, natural_order
from symexp.analysis.tables import COST, SYSTEM, Column, Row, Table, amount, count, percent
from symexp.core.errors import UsageError
from symexp.core.metric import EXPLOITATION_CASES, EXPLORATION_CASES, LOST, LOST_UNREADABLE, Case, Reason
from symexp.io.terminal import counted
from symexp.store.reader import LOSS, Results
from symexp.tasks.grid.metric import ASSISTED_CASES, Rule, Walk, lost_scores, replay
from symexp.tasks.grid.world import from_episode

REASONS = [reason.value for reason in Reason]
_ALPHA_STEP = 0.25
_MOST_ALPHAS = 20
_SHARES = (*LOST, LOST_UNREADABLE)
_CASES_OF_KIND = dict(zip(ERROR_KINDS, (EXPLORATION_CASES, EXPLOITATION_CASES), strict=True))
_COUNTS = [f"{kind}_{part}" for kind in ERROR_KINDS for part in ("steps", "error_count")]
_MOVE_COLUMNS = ["episode_id", "t", "action"]
_STEP_SCHEMA = {"episode_id": pl.String, "t": pl.Int32, "metric_case": pl.Int8, "error_reason": pl.String}

LEVELS = {
    "exploration": ("lower", "low", "medium", "high", "higher"),
    "dag": ("easier", "easy", "medium", "hard", "harder"),
}
MEASURES = [SUCCESS, *ERROR_RATES]
RELATIVE_STEPS = Measure("relative_steps", "relative steps", Scale.AMOUNT, "{:.2f}".format, "lower")
SOLVED_STEPS = Measure("solved_steps", "steps if solved", Scale.AMOUNT, amount, "lower")
FIGURES = [
    *(one.column for one in (SUCCESS, STEPS, SOLVED_STEPS, *ERROR_RATES)),
    Column("invalid_share", "invalid", percent),
    Column("coverage", "coverage", percent),
]
USAGE = [Column("input_tokens", "tokens in", count), Column("output_tokens", "tokens out", count), COST]
_SCALES = {
    **{"success": SUCCESS.scale, "steps": Scale.AMOUNT, "solved_steps": None},
    **{measure.key: measure.scale for measure in (*ERROR_RATES, *LOST_STEPS, RELATIVE_STEPS)},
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


def count_steps(grouped: Grouped, rule: Rule) -> tuple[Grouped, pl.DataFrame]:
    """Count steps and errors in one pass over the steps table, which is rescored if the rule is the paper's.

    The episodes gain each reason's count, `first_error`, `last_case` and `has_steps`. The frame has the counts for
    each episode's `row` and each `span` of a quarter of its open cells.
    """
    assists = {label: system.assist for label, system in grouped.systems.items()}
    assist = pl.col("system").replace_strict(assists, return_dtype=pl.String)
    results = replace(grouped.results, episodes=grouped.episodes.with_row_index("row").with_columns(assist=assist))
    parts = [_count_by_span(results.episodes.clear(), pl.DataFrame(schema=_STEP_SCHEMA))]
    files: list[str] = []
    for episodes, steps in _rescored(results) if rule is Rule.PAPER else results.parts("steps", [*_STEP_SCHEMA], LOSS):
        parts.append(_count_by_span(episodes, steps))
        files += episodes["file"].unique().to_list()
    spans = pl.concat(parts)
    sums = spans.group_by("row").agg(
        pl.col(*REASONS, *_COUNTS).sum(), pl.min("first_error"), pl.col("last_case").sort_by("span").last()
    )
    episodes = results.episodes.with_columns(has_steps=pl.col("file").is_in(files))
    if rule is Rule.BENCHMARK:  # the stored scores stand
        episodes = episodes.join(sums.drop(_COUNTS), on="row", how="left", maintain_order="left")
    else:
        errors = pl.sum_horizontal(REASONS).cast(pl.Int64)
        episodes = (
            episodes.drop(_COUNTS)
            .join(sums, on="row", how="left", maintain_order="left")
            .with_columns(pl.col(_COUNTS).fill_null(0).cast(pl.Int64), union_error_count=errors)
            .with_columns(*_rates(), union_error=ratio(errors, pl.col("steps")))
        )
    return grouped.with_episodes(episodes), spans.select("row", "span", *_COUNTS)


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


def _rescored(results: Results) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield episodes and their steps as the paper's rule judges them. If any cannot be read, refuse at the end."""
    known_damage = len(results.damage)
    specs = results.world_specs("cannot be rescored")
    for episodes, moves in results.parts("steps", _MOVE_COLUMNS, "cannot be rescored"):
        rows = (
            (episode_id, t, int(step.case), step.reason and step.reason.value)
            for episode_id, walk in _replays(episodes, moves, specs, Rule.PAPER)
            for t, step in enumerate(walk.steps, 1)
        )
        yield episodes, pl.DataFrame(list(rows), _STEP_SCHEMA, orient="row")
    if len(results.damage) > known_damage:
        raise UsageError(f"{results.damage[known_damage]} Without --rule paper, the stored scores can be shown.")


def with_lost_steps(results: Results) -> Results:
    """Return the results with each episode's lost shares. Those that were stored without any are replayed."""
    scores = whole_table(results, "metrics", "their lost steps come from their moves")
    shares = join_scores(results.episodes.select("episode_id"), scores, {name: name for name in _SHARES}).drop_nulls()
    lacking = replace(results, episodes=results.episodes.join(shares, on="episode_id", how="anti"))
    specs = lacking.world_specs("without lost steps")
    replayed = [
        {"episode_id": episode_id, **lost_scores(walk)}
        for episodes, moves in lacking.parts("steps", _MOVE_COLUMNS, LOSS)
        for episode_id, walk in _replays(episodes, moves, specs, Rule.BENCHMARK)
    ]
    shares = pl.concat([shares, pl.DataFrame(replayed, shares.schema)])
    return replace(results, episodes=results.episodes.join(shares, on="episode_id", how="left", maintain_order="left"))


def _replays(
    episodes: pl.DataFrame, moves: pl.DataFrame, specs: Mapping[str, str], rule: Rule
) -> Iterator[tuple[str, Walk]]:
    """Yield the id and the walk of each episode whose world is in `specs`."""
    actions = moves.group_by("episode_id").agg(pl.col("action").sort_by("t"))
    walks = episodes.select("world_id", "episode_id").join(actions, on="episode_id", how="left").sort("world_id")
    for world_id, rows in groupby(walks.iter_rows(), lambda row: row[0]):
        if world_id in specs:
            world = from_episode(json.loads(specs[world_id]))
            yield from ((episode_id, replay(world, own or [], rule)) for _, episode_id, own in rows)


def _rates(prefix: str = "") -> Iterator[pl.Expr]:
    for kind in ERROR_KINDS:
        yield ratio(pl.col(f"{kind}_error_count"), pl.col(f"{kind}_steps")).alias(f"{prefix}{kind}_error")


def with_shares(episodes: pl.DataFrame) -> pl.DataFrame:
    return episodes.with_columns(solved_steps=pl.when("success").then("steps"), invalid_share=INVALID_SHARE)


def reasons_table(grouped: Grouped) -> Table:
    episodes = grouped.episodes.filter("has_steps")
    shares = means(episodes.with_columns(ratio(pl.col(REASONS), pl.col("steps"))), ["system"], REASONS)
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


def budgets_table(grouped: Grouped, counts: pl.DataFrame) -> Table:
    """Return the results at each smaller budget, from the frame of `count_steps`.

    Agents never see the budget, so an episode's start gives those results.
    """
    alphas = {env_id: float(env["alpha"]) for env_id, env in grouped.results.envs.items() if "alpha" in env}
    alpha = pl.col("env_id").replace_strict(alphas, default=None, return_dtype=pl.Float64)
    alpha = alpha.fill_null(pl.col("budget") / pl.col("open_cells"))
    episodes = grouped.episodes.filter("has_steps").select(
        *("row", "system", "cell", "unit", "success", "steps", "open_cells"),
        spans=(alpha.min().over("system") / _ALPHA_STEP).floor().cast(pl.Int64),
    )
    most = max([1, *episodes["spans"].unique()])
    stride = math.ceil(most / _MOST_ALPHAS)
    # The stride suits the longest curve, and could step over the end of any, or the whole of a short one.
    spans = {*range(stride, most + 1, stride), *episodes["spans"].unique()} - {0}
    curves = grouped.in_order(pl.concat(_cut_at(episodes, counts, span) for span in sorted(spans)))
    columns = [SYSTEM, Column("alpha", "alpha", "{:g}".format), *(one.column for one in (SUCCESS, STEPS, *ERROR_RATES))]
    return Table("budgets", "Results at smaller budgets", curves, columns, is_long=True)


def _cut_at(episodes: pl.DataFrame, counts: pl.DataFrame, span: int) -> pl.DataFrame:
    alpha = span * _ALPHA_STEP
    sums = counts.lazy().filter(pl.col("span") <= span).group_by("row").agg(pl.col(_COUNTS).sum()).collect()
    budget = (pl.col("open_cells") * alpha).floor()
    rows = episodes.filter(pl.col("spans") >= span).join(sums, on="row", how="left", maintain_order="left")
    rows = rows.with_columns(
        *_rates(), success=pl.col("success") & (pl.col("steps") <= budget), steps=pl.min_horizontal("steps", budget)
    )
    figures = ["success", "steps", *(f"{kind}_error" for kind in ERROR_KINDS)]
    return means(rows, ["system"], figures).select("system", pl.lit(alpha).alias("alpha"), *figures)


def cell_order(cell: str) -> tuple[object, ...]:
    name, _, settings = cell.partition(" ")
    source, _, setting = name.rpartition("/")
    return natural_order(settings), source, _SETTINGS.index(setting) if setting in _SETTINGS else len(_SETTINGS), name


def means_by(episodes: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return the means, and the error rates pooled over all steps."""
    pooled = episodes.group_by(keys).agg(pl.col(_COUNTS).sum()).select(*keys, *_rates("pooled_"))
    return estimates(episodes, keys, _SCALES).join(pooled, on=keys)


def commonest_ending(reasons: Row) -> str:
    """Return how most of a system's unsolved episodes ended, from its row of the table of reasons."""
    unsolved, searching, ready = (reasons[key] for key in ("unsolved", "nothing_ready", "task_ready"))
    count, how = max(
        (searching, "ended while it was still exploring"),
        (ready, "ended with a task found and ready, but not done"),
        (unsolved - searching - ready, "ended before the first step"),
        key=lambda option: option[0],
    )
    return f"{count:,} of its {counted(unsolved, 'unsolved episode')} {how}" if count else ""
