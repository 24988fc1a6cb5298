"""The regression of success on each error rate: what goes into it, and its lines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from symexp.analysis.aggregate import Numbers, estimates, means
from symexp.analysis.measures import ERROR_KINDS, ERROR_RATES, SUCCESS
from symexp.analysis.systems import SIMULATED, Grouped, families, natural_order
from symexp.analysis.tables import Row

_FEWEST_POINTS = 3
FEWEST_FOR_INTERVAL = 5
FEWEST_MODELS = 4
ALL_SYSTEMS = "all systems"
_ALL_BUT_SIMULATED = "systems that are not simulated"
MANY_INVALID = 0.1
_NO_SPREAD = 1e-12
_SAME_PLACE = 1e-9  # equal means can differ by rounding, and a line through that would be noise
_SAYS_NOTHING = 0.95
"""An interval for R² from 0 to beyond this is not given."""
_MOST_CORRELATION = 1 - 1e-9
_WIDEST_AGREEMENT = 0.25
SCALES = {**{one.key: one.scale for one in (SUCCESS, *ERROR_RATES)}, "invalid_share": None}
LINE_FIELDS = ("r2", "r2_low", "r2_high", "r2_left_out_low", "r2_left_out_high", "slope", "intercept")


class Point(NamedTuple):
    system: str
    cell: str | None
    error: float | None
    success: float
    cluster: str | None = None
    """Points of one model are not independent, and share this. By default a system's points do."""

    @property
    def name(self) -> str:
        return f"{self.system} on {self.cell}" if self.cell else self.system


@dataclass(frozen=True)
class Line:
    slope: float
    intercept: float
    r2: float
    n: int
    r2_left_out: tuple[float, float] | None
    """The least and the most R² with one point left out."""
    r2_interval: tuple[float, float] | None = None
    direction: Literal["falls", "rises"] | None = None
    """How success goes as the error rises, if the interval for the correlation leaves out 0."""


@dataclass(frozen=True)
class NoLine:
    """Stands for a line that cannot be fitted, and says why."""

    reason: str
    n: int


class Regression:
    """The three lines of success on one error rate."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.undefined = [point for point in points if point.error is None]
        """The points at which no step counted towards the rate. They are in no fit."""
        self.zeros = [point for point in points if point.error == 0]
        known = [point for point in points if point.error is not None]
        places = np.array([(point.error, point.success) for point in known], float).reshape(-1, 2)
        clusters = np.array([point.cluster or point.system for point in known])
        errors, successes = places.T
        is_seen = errors > 0
        # Half the smallest rate that was seen, as is usual for a value below a limit of detection.
        place_of_zeros = errors[is_seen].min() / 2 if is_seen.any() else 1
        logs = np.column_stack([np.log10(np.where(is_seen, errors, place_of_zeros)), successes])
        self.logarithmic = least_squares(logs[is_seen], clusters[is_seen])
        """The papers' fit. It leaves out rates of 0, which have no logarithm."""
        self.with_zeros = least_squares(logs, clusters) if self.zeros else self.logarithmic
        self.linear = least_squares(places, clusters)

    @property
    def fits_disagree(self) -> bool:
        """Whether the lines differ much in how much they explain, or in its direction."""
        lines = [line for line in (self.logarithmic, self.with_zeros, self.linear) if isinstance(line, Line)]
        signed_r2 = [np.copysign(line.r2, line.slope) for line in lines]
        return bool(lines) and bool(np.ptp(signed_r2) > _WIDEST_AGREEMENT)


@dataclass(frozen=True)
class Fit:
    """The regressions of one family of systems, by kind of error, on the worlds that all of them have finished."""

    family: str
    points: Sequence[Row] = ()
    shared_worlds: int = 0
    all_worlds: int = 0
    per_cell: bool = False
    """Whether each point is a system in one cell, because there are too few systems."""
    split_by: Sequence[str] = ()
    many_invalid: Sequence[str] = ()
    """The labels of the systems with more than `MANY_INVALID` of their steps invalid."""
    left_out: Sequence[str] = ()
    """The labels of the systems that have finished too few of the others' worlds."""

    @cached_property
    def regressions(self) -> dict[str, Regression]:
        return {kind: _regression(self.points, kind) for kind in ERROR_KINDS}

    def without_invalid(self, kind: str) -> Line | NoLine:
        """Returns the log fit without the systems that have many invalid steps."""
        return _regression([row for row in self.points if row["system"] not in self.many_invalid], kind).logarithmic

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(point["system"] for point in self.points))

    @property
    def clusters(self) -> int:
        return len({point["cluster"] for point in self.points})

    @property
    def has_enough_points(self) -> bool:
        return len(self.points) >= _FEWEST_POINTS

    def as_json(self) -> dict[str, object]:
        keys = ["system", *self.split_by, "cell"] if self.per_cell else ["system", *self.split_by]
        return {
            **{kind: self._kind_json(kind) for kind in ERROR_KINDS},
            "family": self.family,
            "point": " and ".join(dict.fromkeys(keys)),
            "clusters": self.clusters,
            "left_out": self.left_out,
            "shared_worlds": self.shared_worlds,
            "all_worlds": self.all_worlds,
            "many_invalid": self.many_invalid,
        }

    def _kind_json(self, kind: str) -> dict[str, object]:
        regression = self.regressions[kind]
        return {
            **line_fields(regression.logarithmic),
            "with_zeros": line_fields(regression.with_zeros),
            "fits_disagree": regression.fits_disagree,
            "linear": line_fields(regression.linear),
            "without_many_invalid": line_fields(self.without_invalid(kind)) if self.many_invalid else None,
            "zero_rates": [point.name for point in regression.zeros],
            "null_rates": [point.name for point in regression.undefined],
        }


NO_FIT = Fit(ALL_SYSTEMS)


def fit_families(grouped: Grouped) -> list[Fit]:
    """Returns a fit for each family of systems. There is always one, and the first is the main one.

    Language models and scripted agents are fitted apart, unless only together do they have enough points. Simulated
    models never share a fit. The episodes need the column `invalid_share`.
    """
    members = families(grouped)
    fits = [_fit_family(grouped, family, labels) for family, labels in members.items()]
    if len(fits) > 1 and not any(fit.has_enough_points for fit in fits):
        apart = [fit for fit in fits if fit.family == SIMULATED]
        pooled = [label for fit in fits if fit not in apart for label in members[fit.family]]
        together = _fit_family(grouped, _ALL_BUT_SIMULATED if apart else ALL_SYSTEMS, pooled)
        if together.has_enough_points:
            return [together, *apart]
    return sorted(fits, key=lambda fit: not fit.has_enough_points) or [NO_FIT]


def _fit_family(grouped: Grouped, family: str, members: Sequence[str]) -> Fit:
    labels = grouped.comparable(members, fewest=1) if grouped.fits_on_shared else members
    episodes = grouped.episodes_of(labels)
    shared = grouped.shared(labels) if grouped.fits_on_shared else episodes
    totals = grouped.in_order(means(shared, ["system"], ["invalid_share"]))
    per_cell = len(labels) < _FEWEST_POINTS
    rows = estimates(shared, ["system", "cell"] if per_cell else ["system"], SCALES).drop_nulls("success").to_dicts()
    points = sorted(rows, key=lambda row: (labels.index(row["system"]), natural_order(row.get("cell", ""))))
    for point in points:
        system = grouped.systems[point["system"]]
        point["cluster"] = system.model or system.system_id
    many_invalid = totals.filter(pl.col("invalid_share") > MANY_INVALID)["system"].to_list()
    worlds = shared["layout"].n_unique(), episodes["layout"].n_unique()
    split_by = [key.rpartition(".")[2] for key in grouped.systems[labels[0]].worlds]
    left_out = [label for label in members if label not in labels]
    return Fit(family, points, *worlds, per_cell, split_by, many_invalid, left_out)


def _regression(rows: Sequence[Row], kind: str) -> Regression:
    key = f"{kind}_error"
    return Regression([Point(row["system"], row.get("cell"), row[key], row["success"], row["cluster"]) for row in rows])


def least_squares(pairs: ArrayLike, clusters: ArrayLike | None = None) -> Line | NoLine:
    """Returns the line through these pairs of error and success, or the reason why there is none.

    Without `clusters`, the pairs count as independent.
    """
    places = np.array(pairs)
    if (n := len(places)) < _FEWEST_POINTS:
        return NoLine(f"it needs {_FEWEST_POINTS} points and has {n}", n)
    errors, successes = places.T
    if np.ptp(successes) < _SAME_PLACE:
        return NoLine(f"success is {successes[0]:.0%} at every point", n)
    if np.ptp(errors) < _SAME_PLACE:
        return NoLine("the error rate is the same at every point", n)
    elsewhere = places[np.abs(places - places[0]).max(axis=1) >= _SAME_PLACE]
    if np.ptp(elsewhere, axis=0).max() < _SAME_PLACE:
        return NoLine(f"its {n} points lie in two places, which any line would join", n)
    slope, intercept = np.polyfit(errors, successes, 1)
    r = _correlation(errors, successes)
    line = Line(float(slope), float(intercept), r**2, n, _r2_left_out(errors, successes))
    groups = np.unique(np.array(clusters), return_inverse=True)[1] if clusters is not None else np.arange(n)
    if (ends := _correlation_interval(errors, successes, groups)) is None:
        return line
    least, most = sorted(end**2 for end in ends)
    if ends[0] <= 0 <= ends[1]:
        return line if most > _SAYS_NOTHING else replace(line, r2_interval=(0.0, most))
    return replace(line, r2_interval=(least, most), direction="rises" if r > 0 else "falls")


def _correlation_interval(xs: Numbers, ys: Numbers, groups: NDArray[np.intp]) -> tuple[float, float] | None:
    """Returns a 95% interval for the correlation, from a jackknife on Fisher's z that leaves out a group at a time."""
    count = int(groups.max()) + 1
    if len(xs) < FEWEST_FOR_INTERVAL or count < FEWEST_MODELS:
        return None
    parts = [_correlation(xs[groups != one], ys[groups != one]) for one in range(count)]
    z, *others = np.arctanh(np.clip([_correlation(xs, ys), *parts], -_MOST_CORRELATION, _MOST_CORRELATION))
    reach = stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * np.var(others))
    return float(np.tanh(z - reach)), float(np.tanh(z + reach))


def _r2_left_out(xs: Numbers, ys: Numbers) -> tuple[float, float] | None:
    """Returns the least and the most R² with one point left out. It counts as 0 where no spread is left."""
    n = len(xs)
    if n <= _FEWEST_POINTS:
        return None
    dx, dy = xs - xs.mean(), ys - ys.mean()
    xx, yy, xy = (products.sum() - products * n / (n - 1) for products in (dx * dx, dy * dy, dx * dy))
    varies = (xx > _NO_SPREAD * dx @ dx) & (yy > _NO_SPREAD * dy @ dy)
    squares = np.minimum(1, np.divide(xy**2, xx * yy, out=np.zeros(n), where=varies))
    return float(squares.min()), float(squares.max())


def _correlation(xs: Numbers, ys: Numbers) -> float:
    """Returns Pearson's r, or 0 where there is no spread."""
    return float(np.corrcoef(xs, ys)[0, 1]) if min(np.ptp(xs), np.ptp(ys)) >= _SAME_PLACE else 0.0


def line_fields(line: Line | NoLine) -> dict[str, object]:
    if isinstance(line, NoLine):
        return {**dict.fromkeys(LINE_FIELDS), "n": line.n, "reason": line.reason, "direction": None}
    values = [line.r2, *(line.r2_interval or [None] * 2), *(line.r2_left_out or [None] * 2), line.slope, line.intercept]
    return {**dict(zip(LINE_FIELDS, values, strict=True)), "n": line.n, "reason": None, "direction": line.direction}
