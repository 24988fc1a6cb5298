"""Scripted agents that the analysis plays on the stored worlds: the error-free one, and those that slip at random."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from symexp.analysis.aggregate import Numbers, with_ends
from symexp.analysis.measures import ERROR_RATES, SUCCESS
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import SYSTEM, WORLDS, Column, Table, named_rows, percent, points
from symexp.core.ids import digest
from symexp.core.rollout import Rollout
from symexp.io.terminal import listed
from symexp.tasks.grid.agents import Lapse
from symexp.tasks.grid.env import GridEnv
from symexp.tasks.grid.metric import Rule, Scores
from symexp.tasks.grid.world import GridWorld, from_episode

SLIP_RATES = (0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1)
ABOUT_NULL = (
    "Success follows exploration error for any imperfect walker. So agents that play well, but slip into a random "
    "move at rates from 0 to 1, were played on the same worlds. A system's distance is its success less theirs at the "
    "same exploration error, in points. One that errs more often than a random walk is set against that walk."
)
_MOST_REPEATS = 3
_NULL_STEPS, _REFERENCE_STEPS = 300_000, 40_000
"""The budgets of all the episodes that are played add up to no more than these, which take a few seconds."""
_LOSS = "without relative steps or a null model"
_SCORES = ["success", "exploration_error"]
_DISTANCE = Column("distance", "distance", points)
_DISTANCE_SCHEMA = {
    **{"system": pl.String, "worlds": pl.Int64},
    **dict.fromkeys(("exploration_error", "success", "null_success", *with_ends("distance")), pl.Float64),
}


def with_relative_steps(grouped: Grouped) -> pl.DataFrame:
    """Return the episodes with each solved one's steps over those of the error-free agent on the same world.

    Of the worlds that only scripted agents have solved, which can be very many, a sample is played.
    """
    is_scripted = pl.col("system").is_in([label for label, one in grouped.systems.items() if one.is_scripted])
    solved = grouped.episodes.filter("success")
    ids = {*solved.filter(~is_scripted)["world_id"], *_sample(solved.filter(is_scripted), _REFERENCE_STEPS)}
    fewest = {}
    for world_id, world in _worlds(grouped, ids).items():
        # The agent never sees the budget, and may need more than the player had.
        unhurried = replace(world, budget=world.budget + len(world.open_cells) ** 2)
        fewest[world_id] = max(1, _play(unhurried, 0, 0, Rule.BENCHMARK).steps)
    reference = pl.col("world_id").replace_strict(fewest, default=None, return_dtype=pl.Float64)
    return grouped.episodes.with_columns(relative_steps=pl.when("success").then(pl.col("steps") / reference))


class NullModel:
    """What random slips alone give: `lapse` agents, each with one rate for both kinds, on the systems' own worlds."""

    def __init__(self, grouped: Grouped, rule: Rule) -> None:
        self._grouped, self._rule = grouped, rule
        labels = [label for label, one in grouped.systems.items() if one.plays_alone and not one.is_scripted]
        self._episodes = grouped.episodes_of(labels)

    def curve(self, episodes: pl.DataFrame) -> tuple[Numbers, Numbers] | None:
        """Return the agents' exploration errors and successes on the worlds of these episodes, if they have any."""
        worlds = self._worlds_of(episodes)
        if worlds.is_empty():
            return None
        played = np.stack([self._played[one] for one in worlds["world_id"]])
        rates, successes = _line(_mean(played, worlds["weight"].to_numpy()))
        return (rates, successes) if len(rates) else None

    @cached_property
    def table(self) -> Table:
        """A row for each system: its success, less the agents' at the same exploration error."""
        parts = self._grouped.in_order(self._episodes).partition_by("system")
        rows = pl.DataFrame([row for part in parts if (row := self._distance(part))], _DISTANCE_SCHEMA)
        columns = [SYSTEM, WORLDS, ERROR_RATES[0].column, SUCCESS.column]
        columns += [Column("null_success", "with random slips", percent), _DISTANCE]
        return Table("null_model", "Distance from agents that slip at random", rows, columns)

    def sentences(self) -> Iterator[str]:
        """Yield which systems lie clearly off the agents' line, if any has an interval."""
        rows = self.table.frame.drop_nulls("distance_low")
        off = rows.filter(pl.col("distance_low") * pl.col("distance_high") > 0)
        off = off.sort(pl.col("distance").abs(), descending=True, maintain_order=True)
        against = "agents that slip at random and have the same exploration error"
        if gaps := [f"{row['system']} {_DISTANCE.text(row)}" for row in named_rows(off, self._grouped.names)]:
            yield f"Null model: success differs clearly from that of {against}, in points, for {listed(gaps, 3)}."
        elif rows.height:
            yield f"Null model: no system's success differs clearly from that of {against}."

    @cached_property
    def _played(self) -> Mapping[str, Numbers]:
        """For each world, the mean of each score for each rate of slips."""
        ids = _sample(self._episodes, _NULL_STEPS // len(SLIP_RATES))
        worlds = _worlds(self._grouped, ids)
        steps = len(SLIP_RATES) * sum(world.budget for world in worlds.values())
        repeats = min(_MOST_REPEATS, max(1, _NULL_STEPS // max(1, steps)))
        found = {}
        for world_id, world in worlds.items():
            seeds = [int(digest(f"{world_id}/{repeat}")[:8], 16) for repeat in range(repeats)]
            runs = [[vars(_play(world, rate, seed, self._rule)) for rate in SLIP_RATES] for seed in seeds]
            scores = np.array([[[one[key] for key in _SCORES] for one in run] for run in runs], float)
            found[world_id] = _mean(scores, np.ones(repeats))
        return found

    def _worlds_of(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """Return the means on each world that the agents played, with weights that make the conditions equal."""
        own = episodes.filter(pl.col("world_id").is_in(list(self._played))).sort("world_id", "cell")
        worlds = own.group_by("world_id", maintain_order=True).agg(
            pl.col(_SCORES).cast(pl.Float64).mean(), pl.col("cell", "cluster").first()
        )
        return worlds.with_columns(weight=1 / pl.len().over("cell"))

    def _distance(self, episodes: pl.DataFrame) -> dict[str, Any] | None:
        worlds = self._worlds_of(episodes)
        if not worlds["exploration_error"].count():
            return None
        own, weights = worlds.select(_SCORES).to_numpy(), worlds["weight"].to_numpy()
        played, clusters = np.stack([self._played[one] for one in worlds["world_id"]]), worlds["cluster"].to_numpy()
        success, error, expected = _against_null(own, played, weights)
        row = {"system": episodes["system"][0], "worlds": worlds.height, "exploration_error": error}
        row |= {"success": success, "null_success": expected, "distance": success - expected}
        if len(names := np.unique(clusters)) > 1:
            parts = np.array([_against_null(own, played, weights * (clusters != name)) for name in names])
            variance = (len(names) - 1) * float(np.var(parts[:, 0] - parts[:, 2]))
            # A perfect record shows no spread, so allow for that of as many coins with the agents' chance.
            chance = np.clip(expected, 1 / (worlds.height + 2), 1 - 1 / (worlds.height + 2))
            reach = stdtrit(len(names) - 1, 0.975) * np.sqrt(np.fmax(variance, chance * (1 - chance) / worlds.height))
            row |= {"distance_low": max(-1, row["distance"] - reach), "distance_high": min(1, row["distance"] + reach)}
        return row


def _against_null(own: Numbers, played: Numbers, weights: Numbers) -> tuple[float, float, float]:
    """Return a system's success and exploration error, and the success of the agents at that error."""
    (success, error), means = _mean(own, weights), _mean(played, weights)
    rates, successes = _line(means)
    return float(success), float(error), float(np.interp(error, rates, successes) if len(rates) else means[0, 0])


def _line(means: Numbers) -> tuple[Numbers, Numbers]:
    """Return the errors in order, with their successes, from a row of scores for each agent."""
    successes, rates = means.T
    known = np.flatnonzero(~np.isnan(rates))
    in_order = known[np.argsort(rates[known], kind="stable")]
    return rates[in_order], successes[in_order]


def _mean(values: Numbers, weights: Numbers) -> Numbers:
    """Return the weighted mean over the first axis, which leaves out NaN."""
    with np.errstate(invalid="ignore"):
        mean: Numbers = np.tensordot(weights, np.nan_to_num(values), 1) / np.tensordot(weights, ~np.isnan(values), 1)
    return mean


def _sample(episodes: pl.DataFrame, steps: int) -> set[str]:
    """Return the ids of worlds whose budgets add up to about so many steps. Ids are hashes, so they are random."""
    worlds = episodes.select("world_id", "budget").unique("world_id").sort("world_id")
    return set(worlds.filter(pl.col("budget").cum_sum() - pl.col("budget") < steps)["world_id"])


def _worlds(grouped: Grouped, ids: set[str]) -> dict[str, GridWorld]:
    chosen = grouped.with_episodes(grouped.episodes.filter(pl.col("world_id").is_in(list(ids))))
    specs = chosen.results.world_specs(_LOSS)
    return {world_id: from_episode(json.loads(spec)) for world_id, spec in specs.items()}


def _play(world: GridWorld, slip_rate: float, seed: int, rule: Rule) -> Scores:
    env = GridEnv(world, rule)
    Rollout(env).play(Lapse(slip_rate, slip_rate), seed)
    return env.walk.scores()
