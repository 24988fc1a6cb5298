"""The tables of the search report: rewards, commitment, scaling with the budget, and the paper's published rewards.

Conditions, and so budgets, are never averaged.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from symexp.analysis.aggregate import Scale, estimates, world_means
from symexp.analysis.compare import compare_pairs
from symexp.analysis.curve_fitting import PowerLaw, fit_power_law
from symexp.analysis.measures import SUCCESS, Measure, join_scores, whole_table
from symexp.analysis.overview import with_totals
from symexp.analysis.pairs import Pair
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import (
    CONDITION,
    COST,
    EPISODES,
    SYSTEM,
    Column,
    Section,
    Table,
    amount,
    count,
    percent,
    rate,
    signed,
)
from symexp.io.terminal import counted
from symexp.store.reader import LOSS

BASELINE = "explore_exploit"
MEASURE = Measure("reward", "reward", Scale.REWARD, rate)
REWARD, GAP = MEASURE.column, Column("gap", f"gap to {BASELINE}", signed)
COMMITMENT = [
    Column("last_departure", "last departure", amount),
    Column("refining_share", "refining", percent),
    Column("coverage", "coverage", percent),
]
FIGURES = [REWARD, GAP, SUCCESS.column, *COMMITMENT, Column("invalid_actions", "invalid", amount), COST]
_SCALES = {
    **{"reward": Scale.REWARD, "success": Scale.SHARE, "steps": None, "invalid_actions": None},
    **{"last_departure": Scale.AMOUNT, "refining_share": Scale.RATE, "coverage": Scale.RATE},
}

_UNTIL_MAXIMUM_SCALES = {
    "found_maximum": Scale.SHARE,
    "queries_to_maximum": Scale.AMOUNT,
    "last_departure_to_maximum": Scale.AMOUNT,
    "refining_share_to_maximum": Scale.RATE,
    "coverage_to_maximum": Scale.RATE,
}
_UNTIL_MAXIMUM_COLUMNS = [
    Column("found_maximum", "found it", percent),
    Column("queries_to_maximum", "at query", amount),
    Column("last_departure_to_maximum", "last departure", amount),
    Column("refining_share_to_maximum", "refining", percent),
    Column("coverage_to_maximum", "coverage", percent),
]
_ABOUT_UNTIL_MAXIMUM = (
    "A search goes on after it has found the maximum, and what it then asks is filler. Here each episode is cut at "
    "that query, or kept whole if it never came. On a hill, 99% of the maximum counts. Episodes that were stored "
    "without these measures are left out."
)

SPLITS = (2, 3, 4)
_NO_SEEDS = "no seed is finished at every budget"
BUDGET_IN_LABEL = r" queries=\d+"

# From Table 1 of JafariRaviz et al., arXiv:2601.22345. The baseline for hill at 48 is from Table 2.
_PUBLISHED_SYSTEMS = ("explore-exploit baseline", "lowest of their ten models", "highest of their ten models")
_REWARDS = {
    ("hill", 36): (0.94, 0.2, 0.85),
    ("hill", 48): (0.97, 0.27, 0.77),
    ("tree", 36): (0.94, 0.53, 0.75),
    ("tree", 48): (0.96, 0.54, 0.91),
    ("tree", 60): (0.97, 0.68, 0.95),
    ("maxsat", 36): (0.77, 0.38, 0.68),
    ("maxsat", 48): (0.84, 0.39, 0.78),
}
_OURS, _THEIRS = "these results", "JafariRaviz et al. (other prompts and instances)"
_ABOUT_PUBLISHED = (
    "The rows of JafariRaviz et al. are their published figures, from arXiv:2601.22345, for the budgets that they ran. "
    "They come from other prompts and instances, so a difference from ours need not be the model's."
)


def with_cell(cell: str, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.lit(cell).alias("cell"), pl.all())


def cell_rows(grouped: Grouped) -> pl.DataFrame:
    """Return a row for each system, from a `grouped` that holds one condition."""
    cell, env_id = grouped.results.planned("cell", "env_id").row(0)
    env = grouped.results.envs[env_id]
    figures = estimates(grouped.episodes, ["system"], _SCALES).join(_gaps(grouped), on="system", how="left")
    rows = grouped.in_order(with_totals(grouped, ["system"], figures))
    place = {"task": pl.lit(env["task"]), "cell": pl.lit(cell), "queries": pl.lit(env["queries"], pl.Int64)}
    return rows.with_columns(**place).select(*place, *rows.columns)


def gap_notes(rows: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield each system of one condition whose gap is not the difference of the rewards shown, and why."""
    most = rows.filter(pl.col("gap_worlds").is_null(), agent=BASELINE)["worlds"].max()
    for system, paired, own in rows.drop_nulls("gap").select("system", "gap_worlds", "worlds").rows():
        if paired != own or paired != most:
            yield system, f"Its gap is on the {counted(paired, 'seed')} that it shares with {BASELINE}."


def best_so_far(grouped: Grouped) -> pl.DataFrame:
    """Return the mean reward after each query, with splits end to end. An episode that ended early keeps its best."""
    keys = ["cell", "system"]
    weight = 1 / (pl.len().over(*keys, "unit") * pl.col("unit").n_unique().over(keys))
    results = replace(grouped.results, episodes=grouped.episodes.with_columns(weight=weight))
    best = pl.col("value").cum_max().over("episode_id")
    gain = (best - best.shift(fill_value=0).over("episode_id")) / pl.col("value").max().over("episode_id")
    gains = [pl.DataFrame(schema={"cell": pl.String, "system": pl.String, "query": pl.Int64, "gain": pl.Float64})]
    read = [results.episodes.clear()]
    for episodes, steps in results.parts("steps", ["episode_id", "split", "t", "value"], LOSS):
        read.append(episodes)
        gains.append(
            steps.sort("split", "t", maintain_order=True)
            .with_columns(query=pl.int_range(1, pl.len() + 1).over("episode_id"), gain=gain.fill_nan(0))
            .join(episodes.select("episode_id", *keys, "weight", "reward"), on="episode_id", maintain_order="left")
            .group_by(*keys, "query")
            .agg((pl.col("gain") * pl.col("weight") * pl.col("reward")).sum())
        )
    totals = pl.concat(read).group_by(keys).agg(pl.col("weight").sum(), pl.col("budget").first())
    return (
        totals.with_columns(query=pl.int_ranges(1, pl.col("budget") + 1))
        .explode("query", empty_as_null=False)
        .join(pl.concat(gains).group_by(*keys, "query").sum(), on=[*keys, "query"], how="left")
        .sort(*keys, "query")
        .select(*keys, "query", reward=pl.col("gain").fill_null(0).cum_sum().over(keys) / pl.col("weight"))
    )


def _gaps(grouped: Grouped) -> pl.DataFrame:
    """Return each system's gap to the baseline without splits, on the instances that both have finished."""
    systems = grouped.played
    baselines = [one for one in systems if one.agent == BASELINE and one.all_settings["agent.splits"] == 1]
    pairs = [Pair(system.label, baselines[0].label) for system in systems if baselines and system is not baselines[0]]
    gaps = compare_pairs(grouped, pairs, [MEASURE])
    return gaps.select(
        system="first", gap="difference", gap_low="difference_low", gap_high="difference_high", gap_worlds="worlds"
    )


def until_maximum_section(whole: Grouped, cells: Mapping[str, Grouped]) -> Section:
    """Return the section on commitment without the queries that follow the maximum."""
    names = {name: name for name in _UNTIL_MAXIMUM_SCALES}
    scores = whole_table(whole.results, "metrics", "not in the measures up to the maximum")
    scored = scores.filter(pl.col("name").is_in(list(names))).select("episode_id").unique()
    found = pl.col("queries_to_maximum").is_not_null().cast(pl.Float64)
    measures = join_scores(scored, scores, names).with_columns(found_maximum=found)
    tables = []
    for cell, grouped in cells.items():
        episodes = grouped.episodes.join(measures, on="episode_id", maintain_order="left")
        figures = estimates(episodes, ["system"], _UNTIL_MAXIMUM_SCALES)
        rows = episodes.group_by("system").len("episodes").join(figures, on="system")
        tables.append(with_cell(cell, grouped.in_order(rows)))
    columns = [CONDITION, SYSTEM, EPISODES, *_UNTIL_MAXIMUM_COLUMNS]
    table = Table("until_maximum", "Commitment until the maximum was found", pl.concat(tables), columns)
    return Section("Until the maximum", [_ABOUT_UNTIL_MAXIMUM], tables=[table])


@dataclass(frozen=True)
class Scaling:
    """One system's chance of success against its budget, and the law fitted to it."""

    cell: str
    """The condition's label, without its budget."""
    system: str
    points: pl.DataFrame
    """`queries`, `success` and `seeds`, by rising budget."""
    law: PowerLaw | str

    @property
    def largest(self) -> int:
        return int(max(self.points["queries"], default=0))

    def splits_help_below(self, splits: int) -> float | None:
        """Return the number of queries below which so many splits should help, if there is one."""
        share = None if isinstance(self.law, str) else self.law.splits_help_below(splits)
        return None if share is None else share * self.largest

    @property
    def reading(self) -> str:
        if isinstance(self.law, str):
            return f"no fit, since {self.law}"
        below = self.splits_help_below(2)
        if below is None and self.law.alpha <= 0.5:
            return "success does not grow with the budget, so splits should help"
        if below is None or below < 2:
            return "splits should not help"
        when = "at every budget tried" if below >= self.largest else f"below {below:.0f} queries"
        return f"two splits should help {when}"


def fit_scalings(grouped: Grouped) -> list[Scaling]:
    """Return a fit for each system without splits that has run at several budgets.

    It uses the seeds that the system has finished at all of them. A budget with no episode yet narrows nothing.
    """
    unsplit = [label for label, system in grouped.systems.items() if system.all_settings["agent.splits"] == 1]
    results = grouped.results.filter(pl.col("system").is_in(unsplit))
    results = results.with_columns(base=pl.col("cell").str.replace(BUDGET_IN_LABEL, ""))
    keys = ["base", "system"]
    played = grouped.in_order(results.episodes).sort("base", maintain_order=True)
    scalings = []
    for (base, system), episodes in played.group_by(keys, maintain_order=True):
        if (budgets := episodes["budget"].n_unique()) > 1:
            lacking = results.missing.join(episodes, on=["system", "cell"], how="semi")
            finished = episodes.join(lacking, on=[*keys, "seed", "repeat"], how="anti")
            shared = finished.filter(pl.col("budget").n_unique().over("seed") == budgets)
            points = (
                world_means(shared, ["budget"], ["success"])
                .group_by(queries="budget")
                .agg(pl.col("success").mean(), seeds=pl.len())
                .sort("queries")
            )
            queries, successes, seeds = (np.asarray(column, float) for column in points)
            law = fit_power_law(queries / queries[-1], successes, seeds) if points.height else _NO_SEEDS
            scalings.append(Scaling(str(base), str(system), points, law))
    return scalings


def scaling_table(scalings: Sequence[Scaling]) -> Table:
    below = [f"splits_{splits}_help_below" for splits in SPLITS]
    schema = {
        **{"cell": pl.String, "system": pl.String, "budgets": pl.Int64, "largest": pl.Int64, "seeds": pl.Int64},
        **dict.fromkeys(("c", "alpha", *below), pl.Float64),
        "reading": pl.String,
    }
    rows = [
        (
            *(one.cell, one.system, one.points.height, one.largest, max(one.points["seeds"], default=0)),
            *((None, None) if isinstance(one.law, str) else one.law),
            *map(one.splits_help_below, SPLITS),
            one.reading,
        )
        for one in scalings
    ]
    columns = [
        *(CONDITION, SYSTEM, Column("budgets", "budgets", count)),
        *(Column("seeds", "seeds", count), Column("c", "c", rate), Column("alpha", "α", "{:z.3f}".format)),
        *(Column(key, f"{splits} splits help below", _queries) for key, splits in zip(below, SPLITS, strict=True)),
        Column("reading", "reading"),
    ]
    return Table("scaling", "The fit of q(x) = c·x^α", pl.DataFrame(rows, schema, orient="row"), columns)


def scaling_findings(scalings: Sequence[Scaling], names: Mapping[str, str]) -> Iterator[str]:
    for one in scalings:
        if not isinstance(one.law, str):
            law = f"{one.law.c:.2f}·x^{one.law.alpha:z.2f}"
            yield f"For {names[one.system]} on {one.cell}, the fit of success is {law}: {one.reading}."


def _queries(value: float) -> str:
    return amount(value) if value < 10_000 else ">10,000"


def published_section(grouped: Grouped, rows: pl.DataFrame) -> Section:
    """Return the paper's rewards beside ours, for the conditions that leave a task as the paper has it."""
    envs = {cell: grouped.results.envs[env] for cell, env in grouped.episodes.select("cell", "env_id").unique().rows()}
    ours = rows.filter(pl.col("episodes") > 0).select(
        "cell", pl.lit(_OURS).alias("source"), "system", "reward", "reward_low", "reward_high"
    )
    parts = [ours.clear()]
    for (cell,), own in ours.group_by("cell", maintain_order=True):
        task, queries = envs[cell]["task"], envs[cell]["queries"]
        if (task, queries) in _REWARDS and cell.removesuffix(f" queries={queries}") == f"search/{task}":
            theirs = {"cell": cell, "source": _THEIRS, "system": _PUBLISHED_SYSTEMS, "reward": _REWARDS[task, queries]}
            parts += [own, pl.DataFrame(theirs)]
    columns = [CONDITION, Column("source", "source"), SYSTEM, REWARD]
    table = Table("published", "Our rewards and the paper's", pl.concat(parts, how="diagonal"), columns)
    return Section("Beside the paper", [_ABOUT_PUBLISHED], tables=[table])
