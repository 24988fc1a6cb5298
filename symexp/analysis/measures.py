"""The scores that a report estimates, compares and draws: a task's `metrics`, and the user's own from `--metric`."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from symexp.analysis.aggregate import Scale, ratio
from symexp.analysis.tables import Column, amount, number, percent, rate
from symexp.core.errors import UsageError
from symexp.core.metric import LOST
from symexp.core.task import Metric
from symexp.store.reader import Results, installed_task, no_rows
from symexp.store.schemas import SCHEMAS, SCORE_COLUMNS

_RESERVED = set(SCHEMAS["episodes"].names) | {
    *("system", "label", "settings", "file", "planned", "episodes", "failed", "worlds", "unit", "layout", "cluster"),
    *("weight", "in_cell", "pair", "side", "runs", "owner", "overall", "residual", "fitted", "heading", "part"),
    *("difference", "first_mean", "second_mean", "invalid_share", "colour", "trials", "seeds", "is_fixed"),
    *("which_seeds", "solved", "gap", "row", "has_steps", "first_error", "last_case", "solved_steps", "relative_steps"),
}
"""The analysis has columns of these names, so a score that has one gets another."""
Function = Callable[[pl.DataFrame], object]
_TAKEN = re.compile(
    r"(gain|lost|pooled|ended)_\w+|useful|clusters|cautions|fails_mainly_by|first|second|assist(ed_worlds)?|due_to_both"
)
"""Columns that the tables of systems and of comparisons add."""
_PLACE = ["episode_id", "split", "t"]


class Measure(NamedTuple):
    """A score of each episode, with its kind of interval, its format and its better direction."""

    key: str
    """A column of the episodes."""
    title: str
    """The title as it stands inside a sentence."""
    scale: Scale
    form: Callable[[float], str]
    better: Literal["higher", "lower"] | None = "higher"

    @property
    def column(self) -> Column:
        return Column(self.key, self.title, self.form)


SUCCESS = Measure("success", "success", Scale.SHARE, percent)
ERROR_KINDS = ("exploration", "exploitation")
ERROR_RATES = [Measure(f"{kind}_error", f"{kind} error", Scale.RATE, rate, "lower") for kind in ERROR_KINDS]
LOST_STEPS = [Measure(key, key.replace("_", " "), Scale.PORTION, percent, "lower") for key in LOST]
STEPS = Measure("steps", "steps", Scale.AMOUNT, amount, "lower")
INVALID_SHARE = ratio(pl.col("invalid_actions"), pl.col("steps"))
_KNOWN = {one.key: one for one in (SUCCESS, *ERROR_RATES, Measure("reward", "reward", Scale.NUMBER, rate))}


def with_scores(results: Results, tasks: Iterable[str]) -> tuple[Results, list[Measure]]:
    """Returns the results with a column for each score of the metrics table, and the measures of those scores."""
    scores = whole_table(results, "metrics", "without the scores of the metrics table")
    stored = {name: results.episodes[name].max() for name in _KNOWN} | dict.fromkeys(scores["name"].unique(), 1)
    measures = measures_of(tasks, stored)
    keys = {name: measure.key for name, measure in measures.items() if name not in SCORE_COLUMNS}
    episodes = join_scores(results.episodes, scores, keys)
    refined = [_with_scale_of_values(one, episodes[one.key]) for one in measures.values()]
    return replace(results, episodes=episodes), refined


def join_scores(episodes: pl.DataFrame, scores: pl.DataFrame, columns: Mapping[str, str]) -> pl.DataFrame:
    """Returns the episodes with some scores of the metrics table. `columns` give the column for each stored name."""
    for name, column in columns.items():
        own = scores.filter(name=name).select("episode_id", pl.col("value").alias(column))
        episodes = episodes.join(own, on="episode_id", how="left", maintain_order="left")
    return episodes


def whole_table(results: Results, table: str, loss: str) -> pl.DataFrame:
    """Returns all these episodes' rows of a table. `loss` says what is lacking if a file is damaged."""
    return pl.concat([pl.DataFrame(no_rows(table)), *(rows for _, rows in results.parts(table, None, loss))])


def steps_with_details(
    results: Results, columns: Sequence[str] | None, loss: str
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yields episodes and their steps as `Results.parts` does, each step with its `details`."""
    for episodes, steps in results.parts("steps", columns, loss):
        details = whole_table(replace(results, episodes=episodes), "step_details", loss)
        yield episodes, steps.join(details, on=_PLACE, how="left")


def measures_of(tasks: Iterable[str], stored: Mapping[str, Any]) -> dict[str, Measure]:
    """Returns the tasks' measures by the name that each is stored under.

    For a task that is not installed, they are the scores in `stored` that have a value.
    """
    measures: dict[str, Measure] = {}
    for task in map(installed_task, tasks):
        if task is not None:
            measures |= {name: _measure(name, metric) for name, metric in task.metrics.items()}
            continue
        measures |= {name: measure for name, measure in _KNOWN.items() if stored.get(name) is not None}
        others = sorted(stored.keys() - _RESERVED)
        measures |= {name: _measure(name, Metric(name.replace("_", " "), better=None)) for name in others}
    return measures


def _is_free_name(name: str) -> bool:
    """Whether a score can have a column of this name without meeting one of the analysis."""
    return name not in _RESERVED and bool(re.fullmatch(r"\w+(?<!_low)(?<!_high)(?<!_second)(?<!_episodes)", name))


def _measure(name: str, metric: Metric) -> Measure:
    key = name if _is_free_name(name) or name in SCORE_COLUMNS else "score_" + re.sub(r"\W", "_", name) + "_"
    # Within a sentence "Regret" becomes "regret", and "SQL calls" stays.
    title = metric.title[:1].lower() + metric.title[1:] if metric.title[1:2].islower() else metric.title
    if metric.scale != "share":
        return Measure(key, title, Scale.NUMBER, number, metric.better)
    if name in _KNOWN and name != "reward":
        return _KNOWN[name]._replace(title=title)
    return Measure(key, title, Scale.REWARD, percent, metric.better)


def _with_scale_of_values(measure: Measure, values: pl.Series) -> Measure:
    """Refines the scale by what a `Metric` does not tell: that a share is 0 or 1, or a number never negative."""
    values = values.drop_nulls().cast(pl.Float64)
    if measure.scale not in (Scale.NUMBER, Scale.SHARE) and not values.is_between(0, 1).all():
        return measure._replace(scale=Scale.NUMBER)
    if measure.scale is Scale.REWARD and values.is_in([0.0, 1.0]).all():
        return measure._replace(scale=Scale.SHARE)
    if measure.scale is Scale.NUMBER and (values >= 0).all():
        return measure._replace(scale=Scale.AMOUNT)
    return measure


def with_own_metrics(results: Results, functions: Mapping[str, Function]) -> tuple[Results, list[Measure]]:
    """Returns the results with a column for each of these scores, and their measures."""
    if not functions:
        return results, []
    for name in functions:
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise UsageError(f"A metric cannot be called {name!r}. Use letters, digits and _.")
        if name in results.episodes.columns or not _is_free_name(name) or _TAKEN.fullmatch(name):
            raise UsageError(f"The analysis has a column called {name} already. Give your metric another name.")
    ids, values = [], {name: list[object]() for name in functions}
    for episode_id, steps in _steps_of_each(results):
        ids.append(episode_id)
        for name, function in functions.items():
            values[name].append(_score(name, function, episode_id, steps))
    columns = [pl.Series(name, own, pl.Float64, strict=False).fill_nan(None) for name, own in values.items()]
    scores = pl.DataFrame([pl.Series("episode_id", ids, pl.String), *columns])
    episodes = results.episodes.join(scores, on="episode_id", how="left", maintain_order="left")
    return replace(results, episodes=episodes), [_own_measure(name, own) for name, own in values.items()]


def _steps_of_each(results: Results) -> Iterator[tuple[str, pl.DataFrame]]:
    for episodes, steps in steps_with_details(results, None, "without your own metrics"):
        by_id = steps.sort(_PLACE).partition_by("episode_id", as_dict=True)
        for episode_id in episodes["episode_id"]:
            yield episode_id, by_id.get((episode_id,), steps.clear())


def _score(name: str, function: Function, episode_id: str, steps: pl.DataFrame) -> object:
    try:
        value = function(steps.clone())
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"The metric {name} raised {type(error).__name__} on episode {episode_id[:8]} ({cause}). It gets a polars "
            f"frame of {steps.height:,} steps, with the columns {', '.join(steps.columns)}."
        ) from error
    value = value.item() if isinstance(value, np.generic) else value
    if value is not None and not (isinstance(value, Real) and not math.isinf(value)):
        shown = " ".join(repr(value).split())[:40]
        raise UsageError(
            f"The metric {name} gave {shown} for episode {episode_id[:8]}. Return a finite number, True, "
            "False, or None to leave the episode out."
        )
    return value


def _own_measure(name: str, values: list[object]) -> Measure:
    title, known = name.replace("_", " "), [value for value in values if isinstance(value, Real)]
    if known and all(isinstance(value, bool) for value in known):
        return Measure(name, title, Scale.SHARE, percent, None)
    return Measure(name, title, Scale.NUMBER if any(value < 0 for value in known) else Scale.AMOUNT, number, None)
