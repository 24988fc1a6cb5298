"""Which failing costs each system its wins, by its lost steps or by assisted play. See docs/causes.md."""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from typing import Any

import polars as pl

from symexp.analysis.aggregate import Scale, estimates
from symexp.analysis.compare import compare_pairs
from symexp.analysis.measures import ERROR_KINDS, SUCCESS
from symexp.analysis.pairs import Pair
from symexp.analysis.systems import ASSIST, Grouped, System
from symexp.core.metric import LOST, LOST_UNREADABLE
from symexp.core.protocols import Status

NEARLY_ALL = 0.95
_LEAST_LOSS = 0.02
"""A smaller share of the budget explains no failure."""
_FEWEST_ALIKE = 4
_LIMITS = [Status.CONTEXT_OVERFLOW.value, Status.OUTPUT_EXHAUSTED.value]
_ENDS = ("", "_low", "_high")
_GAINS = ("gain_exploration", "gain_exploitation", "gain_gap")
_GAIN_SCHEMA = {
    **{"system": pl.String, "assisted_worlds": pl.Int64, "gain_clusters": pl.Int64, "due_to_both": pl.Float64},
    **{gain + end: pl.Float64 for gain in _GAINS for end in _ENDS},
}


class Failing(StrEnum):
    """The values of `fails_mainly_by`."""

    EXPLORATION = "exploration"
    EXPLOITATION = "exploitation"
    BOTH = "both"
    FORMAT = "format"
    LIMITS = "limits"


def attribute(grouped: Grouped, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the systems' rows with where their budget went, the gains from assisted play, and `fails_mainly_by`."""
    exploring, exploiting = map(pl.col, LOST)
    episodes = grouped.episodes.with_columns(
        lost_gap=exploring - exploiting, useful=pl.col("steps") / pl.col("budget").clip(1) - exploring - exploiting
    )
    shares = estimates(episodes, ["system"], {"lost_gap": Scale.DIFFERENCE, "useful": None, LOST_UNREADABLE: None})
    endings = episodes.group_by("system").agg(
        clusters=pl.col("cluster").n_unique().cast(pl.Int64),
        ended_on_limits=pl.col("status").is_in(_LIMITS).sum().cast(pl.Int64),
        ended_early=(pl.col("status") == Status.FINISHED.value).sum().cast(pl.Int64),
        ended_unreadable=(pl.col("status") == Status.UNREADABLE_REPLIES.value).sum().cast(pl.Int64),
    )
    gains = pl.DataFrame([row for one in grouped.systems.values() if (row := _gains(grouped, one))], _GAIN_SCHEMA)
    for part in (shares, endings, gains):
        rows = rows.join(part, on="system", how="left", maintain_order="left")
    verdicts = [None if grouped.systems[row["system"]].assist else failing_of(row) for row in rows.to_dicts()]
    return rows.with_columns(pl.Series("fails_mainly_by", [one and one.value for one in verdicts], pl.String))


def failing_of(row: Mapping[str, Any]) -> Failing | None:
    """Return the verdict on one row of `attribute`, by assisted play if it has any, and else by its lost steps."""
    if not row["episodes"] or row["success"] >= NEARLY_ALL:
        return None
    if row["ended_on_limits"] > (row["episodes"] - row["solved"]) / 2:
        return Failing.LIMITS
    if row["lost_gap"] is None or mostly_ends_early(row):
        return None
    lost = [row[key] for key in LOST]
    if row[LOST_UNREADABLE] > sum(lost) / 2 and (sum(lost) >= _LEAST_LOSS or row["ended_unreadable"]):
        return Failing.FORMAT
    if row["assisted_worlds"]:
        return _larger(row, _GAINS, row["gain_clusters"], 0)
    return _larger(row, (*LOST, "lost_gap"), row["clusters"], _LEAST_LOSS) if max(lost) >= _LEAST_LOSS else None


def mostly_ends_early(row: Mapping[str, Any]) -> bool:
    """Whether most failures came before the budget ran out, as by a fatal choice. Lost steps do not explain those."""
    return bool(row["ended_early"] > (row["episodes"] - row["solved"]) / 2)


def _larger(row: Mapping[str, Any], keys: tuple[str, ...], clusters: int, least: float) -> Failing | None:
    """`keys` name the figure for exploration, that for exploitation, and their paired difference."""

    def ends(key: str) -> tuple[float, float]:
        if row[f"{key}_low"] is not None:
            return row[f"{key}_low"], row[f"{key}_high"]
        return (
            (row[key], row[key]) if clusters >= _FEWEST_ALIKE else (-1, 1)
        )  # all clusters agree, which few do by luck

    exploration, exploitation, gap = keys
    if ends(gap)[0] > 0 and ends(exploration)[0] > 0:
        return Failing.EXPLORATION
    if ends(gap)[1] < 0 and ends(exploitation)[0] > 0:
        return Failing.EXPLOITATION
    return Failing.BOTH if min(ends(exploration)[0], ends(exploitation)[0]) > least else None


def _gains(grouped: Grouped, plain: System) -> dict[str, Any] | None:
    """Return what a system gains by each kind of help, on the worlds that all three arms have finished."""
    assisted = (one for one in grouped.systems.values() if one.assist and one.part == plain.part)
    arms = {one.assist: one.label for one in assisted if not plain.assist and one.differences(plain) == {ASSIST}}
    if len(arms) < len(ERROR_KINDS):
        return None
    explored, exploited = (arms[kind] for kind in ERROR_KINDS)
    shared = replace(grouped, results=replace(grouped.results, episodes=grouped.shared([plain.label, *arms.values()])))
    pairs = [Pair(explored, plain.label), Pair(exploited, plain.label), Pair(explored, exploited)]
    tests = compare_pairs(shared, pairs, [SUCCESS]).to_dicts()
    if not all(test["worlds"] for test in tests):
        return None
    row = {gain + end: test[f"difference{end}"] for gain, test in zip(_GAINS, tests, strict=True) for end in _ENDS}
    rest = 1 - tests[0]["second_mean"] - sum(max(0, test["difference"]) for test in tests[:2])
    counts = {"assisted_worlds": tests[0]["worlds"], "gain_clusters": tests[0]["clusters"]}
    return {"system": plain.label, **row, **counts, "due_to_both": rest}
