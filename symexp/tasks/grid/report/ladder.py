"""The report's part on the ladder of sizes: where each system breaks, and how long it goes without an error."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from symexp.analysis.aggregate import with_ends
from symexp.analysis.curve_fitting import BreakingPoint, Survival, breaking_point, survival
from symexp.analysis.measures import SUCCESS
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import SYSTEM, WORLDS, Column, Row, Section, Table, amount, count, percent
from symexp.io.terminal import listed, some_of
from symexp.tasks.grid.config import ladder_of
from symexp.tasks.grid.generator import RUNGS

_TASKS_ON_TOP_RUNG = RUNGS[max(RUNGS)]["tasks"]
_MOST_NAMED = 5
_POINTS_SCHEMA = {
    **dict.fromkeys(("system", "ladder", "lies"), pl.String),
    **dict.fromkeys(with_ends("breaking_point"), pl.Float64),
    **{"smallest_played": pl.Int64, "largest_played": pl.Int64, "in_words": pl.String},
}
_PLACE = {"system": pl.String, "cell": pl.String}
_RUNGS_SCHEMA = {
    **_PLACE,
    **dict.fromkeys(("tasks", "worlds"), pl.Int64),
    **dict.fromkeys(("success", "error_free", *with_ends("first_error")), pl.Float64),
    "in_words": pl.String,
}
_CURVES_SCHEMA = {**_PLACE, "t": pl.Int64, **dict.fromkeys(with_ends("error_free"), pl.Float64)}
_ABOUT_POINTS = (
    "The breaking point is the number of tasks at which success falls to 50%, on a logistic curve through the rungs "
    "that a system has finished. Nothing is claimed beyond those rungs. A world has about ten open cells for each task."
)
_ABOUT_ERRORS = (
    "The curves show the share of episodes that have had no error so far. An episode that ends without one counts "
    "until its end. Each rung stands apart, since systems that stop at different rungs have not met the same worlds."
)


@dataclass(frozen=True)
class RungResult:
    cell: str
    tasks: int
    episodes: pl.DataFrame
    """Each episode has a `weight`, so that a world counts once however often it was played."""

    @cached_property
    def worlds(self) -> int:
        return self.episodes["unit"].n_unique()

    @cached_property
    def solved(self) -> float:
        return float((self.episodes["success"] * self.episodes["weight"]).sum())

    @cached_property
    def error_free(self) -> Survival | None:
        """The share of episodes without an error by each step, or None if a file of steps is damaged.

        Rungs are never pooled, since which ones a system played depends on the system.
        """
        episodes = self.episodes
        if not episodes["has_steps"].all():
            return None
        times = episodes["first_error"].fill_null(episodes["steps"]).cast(pl.Float64)
        has_erred = episodes["first_error"].is_not_null()
        return survival(times.to_numpy(), has_erred.to_numpy(), episodes["weight"].to_numpy())

    def row(self) -> tuple[object, ...]:
        """Return its row of the table of rungs, without the system."""
        clean = float(self.episodes.filter(pl.col("union_error_count") == 0)["weight"].sum()) / self.worlds
        median, low, high = self.error_free.median if self.error_free else (None, None, None)
        in_words = "not reached" if clean else "-"
        if median is not None:
            in_words = f"{median:,.0f} [{low:,.0f}, {'later' if high is None else count(high)}]"
        return self.cell, self.tasks, self.worlds, self.solved / self.worlds, clean, median, low, high, in_words


@dataclass(frozen=True)
class Ascent:
    """One system on one ladder."""

    system: str
    ladder: str
    rungs: list[RungResult]

    @cached_property
    def breaks_at(self) -> BreakingPoint | None:
        """The breaking point. A single rung shows no fall, so it gives None, unless a climb would have ended there."""
        point = breaking_point(*zip(*((one.tasks, one.solved, one.worlds) for one in self.rungs), strict=True))
        fails_lowest = self.rungs[0].tasks == RUNGS[1]["tasks"] and point.high == 0
        return point if len(self.rungs) > 1 or fails_lowest else None


def ascents(grouped: Grouped) -> Iterator[Ascent]:
    """Yield each system's finished rungs. Solved episodes end first, so part of a rung would flatter its system."""
    sizes = {env_id: env["tasks"] for env_id, env in grouped.results.envs.items() if "rung" in env}
    on_ladder = grouped.episodes.filter(pl.col("env_id").is_in(list(sizes)))
    episodes = on_ladder.join(grouped.results.missing, on=["system", "env_id"], how="anti", maintain_order="left")
    episodes = episodes.with_columns(weight=1 / pl.len().over("system", "env_id", "unit"))
    found: dict[tuple[str, str], list[RungResult]] = {}
    for own in grouped.in_order(episodes).partition_by("system", "env_id", maintain_order=True):
        system, cell, env_id = own.select("system", "cell", "env_id").row(0)
        found.setdefault((system, ladder_of(cell)), []).append(RungResult(cell, sizes[env_id], own))
    for (system, ladder), rungs in found.items():
        yield Ascent(system, ladder, sorted(rungs, key=lambda rung: rung.tasks))


class LadderReport:
    """The ladder's sentences, tables and JSON. It says nothing where no rung was played."""

    def __init__(self, grouped: Grouped) -> None:
        self._grouped = grouped
        self._ascents = list(ascents(grouped))
        self._fitted = [(one, one.breaks_at) for one in self._ascents if one.breaks_at]
        self._points = pl.DataFrame(
            [_point_row(one, point) for one, point in self._fitted], _POINTS_SCHEMA, orient="row"
        )
        rungs = [(one.system, *rung.row()) for one in self._ascents for rung in one.rungs]
        self._rungs = pl.DataFrame(rungs, _RUNGS_SCHEMA, orient="row")

    def headlines(self) -> list[str]:
        return [*self._breaking_points(), *self._first_errors()]

    def notes(self) -> Iterator[str]:
        top = max((one.rungs[-1].tasks for one in self._ascents), default=0)
        short = [f"{self._name(one)} to {one.rungs[-1].cell}" for one in self._ascents if one.rungs[-1].tasks < top]
        if short:
            yield (
                f"Some rows cover only the smaller worlds ({some_of(short)}), which flatters them. "
                "Compare systems by their breaking points."
            )

    def as_json(self) -> Mapping[str, Any]:
        if not self._ascents:
            return {}
        frames = {"breaking_points": self._points, "rungs": self._rungs}
        return {name: frame.drop("in_words").to_dicts() for name, frame in frames.items()}

    def sections(self) -> list[Section]:
        if not self._ascents:
            return []
        from symexp.tasks.grid.report.plots import success_by_size, survival_curves

        rung = Column("cell", "rung")
        columns = [SYSTEM, Column("ladder", "ladder"), Column("in_words", "breaking point")]
        points = Table("breaking_points", "Where success falls to 50%", self._points, columns)
        columns = [SYSTEM, rung, Column("tasks", "tasks", count), WORLDS, SUCCESS.column]
        columns += [Column("error_free", "no error at all", percent), Column("in_words", "first error (median step)")]
        rungs = Table("rungs", "Each system on each rung", self._rungs, columns)
        columns = [SYSTEM, rung, Column("t", "step", count), Column("error_free", "no error so far", percent)]
        curves = Table("survival", "Episodes without an error after each step", self._curves, columns, is_long=True)
        by_size = success_by_size(self._grouped, [one for one, _ in self._fitted])
        by_step = survival_curves(self._grouped, self._ascents)
        return [
            Section("Breaking point", [_ABOUT_POINTS], by_size, [points]),
            Section("Steps to the first error", [_ABOUT_ERRORS], by_step, [rungs, curves]),
        ]

    def _name(self, ascent: Ascent) -> str:
        settings = ascent.ladder.partition(" ")[2]
        is_needed = settings and len({one.ladder for one in self._ascents}) > 1
        return self._grouped.names[ascent.system] + (f" ({settings})" if is_needed else "")

    def _breaking_points(self) -> Iterator[str]:
        names: dict[str, list[str]] = {}
        for one, point in sorted(self._fitted, key=lambda pair: -pair[1].size)[:_MOST_NAMED]:
            names.setdefault(_point_in_words(one, point), []).append(self._name(one))
        if names:
            places = "; ".join(f"{place} for {listed(own)}" for place, own in names.items())
            more = " The details have the others." if len(self._fitted) > _MOST_NAMED else ""
            yield f"Success falls to 50% {places}.{more}"

    def _first_errors(self) -> Iterator[str]:
        """Tells apart the systems that did not break, on the highest rung that they share."""
        unbroken = [one for one, point in self._fitted if math.isinf(point.size)]
        shared = [
            rung.cell
            for rung in (unbroken[0].rungs if unbroken else [])
            if all(any(own.cell == rung.cell and own.error_free for own in one.rungs) for one in unbroken)
        ]
        if shared:
            rows = {row["system"]: row for row in self._rungs.filter(cell=shared[-1]).to_dicts()}
            ranked = sorted(unbroken, key=lambda one: -(rows[one.system]["first_error"] or math.inf))
            clauses = "; ".join(f"{self._name(one)} {_first_error(rows[one.system])}" for one in ranked[:_MOST_NAMED])
            yield f"On {shared[-1]}, {clauses}."

    @property
    def _curves(self) -> pl.DataFrame:
        rows = [
            (one.system, rung.cell, int(t), *map(float, shares))
            for one in self._ascents
            for rung in one.rungs
            for t, *shares in zip(*rung.error_free or (), strict=True)
        ]
        return pl.DataFrame(rows, _CURVES_SCHEMA, orient="row")


def _point_row(ascent: Ascent, point: BreakingPoint) -> tuple[object, ...]:
    smallest, largest = ascent.rungs[0].tasks, ascent.rungs[-1].tasks
    lies = "beyond" if math.isinf(point.size) else "within" if point.size else "below"
    figures = (point.size, min(point.low, largest), max(point.high, smallest))
    known = (figure if 0 < figure < math.inf else None for figure in figures)
    return ascent.system, ascent.ladder, lies, *known, smallest, largest, _point_in_words(ascent, point)


def _point_in_words(ascent: Ascent, point: BreakingPoint) -> str:
    size, low, high = point[:3]
    smallest, largest = ascent.rungs[0].tasks, ascent.rungs[-1].tasks

    def end(value: float) -> str:
        return f"over {largest}" if math.isinf(value) else amount(value) if value else f"under {smallest}"

    interval = "" if low == high else f" [{end(low)}, {end(high)}]"
    if math.isinf(size):
        reach = "the ladder" if largest == _TASKS_ON_TOP_RUNG else "the rungs that it has finished"
        return f"beyond {reach} (over {largest} tasks){interval}"
    return f"at {end(size)} tasks{interval}"


def _first_error(row: Row) -> str:
    if row["first_error"] is None:
        return f"made no error at all in {row['error_free']:.0%} of its episodes"
    return f"made its first error at a median of step {row['in_words']}"
