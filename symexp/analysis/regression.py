"""The regression of success on each error rate: what goes into it, its lines, and the tables and sentences on them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from symexp.analysis.aggregate import Numbers, estimates, means
from symexp.analysis.measures import ERROR_KINDS, ERROR_RATES, SUCCESS
from symexp.analysis.systems import SCRIPTED, SIMULATED, Grouped, families, natural_order
from symexp.analysis.tables import CONDITION, SYSTEM, Column, Row, Table, count, rate, signed
from symexp.io.terminal import counted, listed

_FEWEST_POINTS = 3
_FEWEST_FOR_INTERVAL = 5
_FEWEST_MODELS = 4
_ALL_SYSTEMS = "all systems"
_ALL_BUT_SIMULATED = "systems that are not simulated"
_MANY_INVALID = 0.1
_NO_SPREAD = 1e-12
_SAME_PLACE = 1e-9  # equal means can differ by rounding, and a line through that would be noise
_SAYS_NOTHING = 0.95
"""An interval for R² from 0 to beyond this is not given."""
_MOST_CORRELATION = 1 - 1e-9
_WIDEST_AGREEMENT = 0.25
_SCALES = {**{one.key: one.scale for one in (SUCCESS, *ERROR_RATES)}, "invalid_share": None}
_ENDS = [f"{one.key}_{end}" for one in (SUCCESS, *ERROR_RATES) for end in ("low", "high")]
_LINE_FIELDS = ("r2", "r2_low", "r2_high", "r2_left_out_low", "r2_left_out_high", "slope", "intercept")
ABOUT_REGRESSION = (
    "Does success follow an error rate? R² is the share of the variation in success that a straight line through the "
    "points accounts for, from 0 to 1. The papers' fit is on the logarithm of the rate."
)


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
    """The labels of the systems with more than `_MANY_INVALID` of their steps invalid."""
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
            **_line_fields(regression.logarithmic),
            "with_zeros": _line_fields(regression.with_zeros),
            "fits_disagree": regression.fits_disagree,
            "linear": _line_fields(regression.linear),
            "without_many_invalid": _line_fields(self.without_invalid(kind)) if self.many_invalid else None,
            "zero_rates": [point.name for point in regression.zeros],
            "null_rates": [point.name for point in regression.undefined],
        }


NO_FIT = Fit(_ALL_SYSTEMS)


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
        together = _fit_family(grouped, _ALL_BUT_SIMULATED if apart else _ALL_SYSTEMS, pooled)
        if together.has_enough_points:
            return [together, *apart]
    return sorted(fits, key=lambda fit: not fit.has_enough_points) or [NO_FIT]


def _fit_family(grouped: Grouped, family: str, members: Sequence[str]) -> Fit:
    labels = grouped.comparable(members, fewest=1) if grouped.fits_on_shared else members
    episodes = grouped.episodes_of(labels)
    shared = grouped.shared(labels) if grouped.fits_on_shared else episodes
    totals = grouped.in_order(means(shared, ["system"], ["invalid_share"]))
    per_cell = len(labels) < _FEWEST_POINTS
    rows = estimates(shared, ["system", "cell"] if per_cell else ["system"], _SCALES).drop_nulls("success").to_dicts()
    points = sorted(rows, key=lambda row: (labels.index(row["system"]), natural_order(row.get("cell", ""))))
    for point in points:
        system = grouped.systems[point["system"]]
        point["cluster"] = system.model or system.system_id
    many_invalid = totals.filter(pl.col("invalid_share") > _MANY_INVALID)["system"].to_list()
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
    if len(xs) < _FEWEST_FOR_INTERVAL or count < _FEWEST_MODELS:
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


def regression_table(fits: Sequence[Fit]) -> Table:
    schema = {
        **dict.fromkeys(("family", "error", "fit"), pl.String),
        **dict.fromkeys(_LINE_FIELDS, pl.Float64),
        **{"n": pl.Int64, "reason": pl.String, "direction": pl.String},
    }
    rows = [
        {"family": fit.family, "error": kind, "fit": name, **_line_fields(line)}
        for fit in fits
        for kind in ERROR_KINDS
        for name, line in _named_lines(fit, kind)
    ]
    columns = [
        *(Column("family", "systems"), Column("error", "error"), Column("fit", "fit"), Column("n", "n", count)),
        *(Column("r2", "R²", rate), Column("slope", "slope", signed), Column("intercept", "intercept", signed)),
        *(Column("r2_left_out_low", "least R², one out", rate), Column("r2_left_out_high", "most", rate)),
        *(Column("direction", "success clearly"), Column("reason", "no fit, since")),
    ]
    return Table("regression", "Least squares of success on the error rate", pl.DataFrame(rows, schema), columns)


def points_table(fits: Sequence[Fit]) -> Table:
    schema = {**dict.fromkeys(("family", "system", "cell"), pl.String), **dict.fromkeys((*_SCALES, *_ENDS), pl.Float64)}
    rows = pl.DataFrame([{"family": fit.family, **point} for fit in fits for point in fit.points], schema)
    columns = [SYSTEM, CONDITION, *(one.column for one in (SUCCESS, *ERROR_RATES))]
    return Table("points", "The points of the regression, on shared worlds", rows, columns, is_long=True)


def _named_lines(fit: Fit, kind: str) -> Iterator[tuple[str, Line | NoLine]]:
    yield "log10", fit.regressions[kind].logarithmic
    if fit.regressions[kind].zeros:
        yield "log10, with zeros", fit.regressions[kind].with_zeros
    yield "linear", fit.regressions[kind].linear
    if fit.many_invalid and isinstance(fit.regressions[kind].logarithmic, Line):
        yield "log10, without many invalid", fit.without_invalid(kind)


def _line_fields(line: Line | NoLine) -> dict[str, object]:
    if isinstance(line, NoLine):
        return {**dict.fromkeys(_LINE_FIELDS), "n": line.n, "reason": line.reason, "direction": None}
    values = [line.r2, *(line.r2_interval or [None] * 2), *(line.r2_left_out or [None] * 2), line.slope, line.intercept]
    return {**dict(zip(_LINE_FIELDS, values, strict=True)), "n": line.n, "reason": None, "direction": line.direction}


def fit_summary(fit: Fit, grouped: Grouped) -> list[str]:
    """Returns the lines that every analysis prints: a title, and what the fit shows for each kind of error."""
    if reason := _why_no_line(fit):
        scope = f" {fit_scope(fit, grouped)}" if fit.left_out else ""
        return [f"There is no regression of success on error, since {reason}.{scope}"]
    lines = [f"Regression of success on error. {fit_scope(fit, grouped)}"]
    for kind in ERROR_KINDS:
        lines.append(f"{kind.capitalize()}: {' '.join(_fit_sentences(fit, kind, grouped.names))}")
    return lines


def fit_scope(fit: Fit, grouped: Grouped) -> str:
    """Returns sentences on the points and the worlds of a fit, and on any system that it leaves out."""
    systems = [grouped.systems[label] for label in fit.systems]
    count, models = len({one.system_id for one in systems}), {one.model for one in systems}
    who = counted(count, "system")
    if systems and None not in models:
        who += f" of {counted(len(models), 'simulated model' if systems[0].is_simulated else 'model')}"
    elif fit.family == SCRIPTED:
        who = counted(count, "scripted agent")
    parts = [*fit.split_by, *(["condition"] if fit.per_cell else [])]
    each = ["system", *parts] if count > 1 else parts
    on = " on" if grouped.fits_on_shared else ", each on its own share of"
    text = f"{who}{on} {counted(fit.shared_worlds, 'world')}"
    text += f", with a point for each {listed(each)}." if parts else "."
    if fit.left_out:
        text += f" Left out, with too few of these worlds: {listed([grouped.names[one] for one in fit.left_out])}."
    return text


def other_fits(fits: Sequence[Fit], names: Mapping[str, str]) -> Iterator[str]:
    """Yields what each fit but the main one shows, for each kind of error."""
    for fit in fits[1:]:
        who = fit.family if fit.family == _ALL_SYSTEMS else f"the {fit.family}"
        role = ", which show what a fit looks like with no model involved" if fit.family == SCRIPTED else ""
        for kind in (kind for kind in ERROR_KINDS if isinstance(fit.regressions[kind].linear, Line)):
            yield " ".join([f"Among {who}{role}, success has", *_fit_sentences(fit, kind, names)])
        if reason := _why_no_line(fit):
            yield f"There is no regression for {who}, since {reason}."


def _why_no_line(fit: Fit) -> str | None:
    """Returns the reason, if no line at all can be fitted."""
    reasons = [one.linear.reason for one in fit.regressions.values() if isinstance(one.linear, NoLine)]
    return reasons[0] if len(reasons) == len(fit.regressions) else None


def _fit_sentences(fit: Fit, kind: str, names: Mapping[str, str]) -> Iterator[str]:
    regression = fit.regressions[kind]
    logarithmic, kept, linear = regression.logarithmic, regression.with_zeros, regression.linear
    if isinstance(logarithmic, Line):
        text = f"R² {r2_text(logarithmic)} against log {kind} error (n = {logarithmic.n})"
        if logarithmic.direction:
            yield f"{text}, and success clearly {logarithmic.direction} as the error rises."
        else:
            doubt = "no clear direction" if logarithmic.r2_interval else "too few independent points for an interval"
            yield f"{text}, with {doubt}."
            if logarithmic.slope > 0:
                yield "That line rises: more error goes with more success."
        key = f"{kind}_error"
        places = {(round(point[key], 9), point["success"]) for point in fit.points if point[key]}
        if len(places) <= logarithmic.n / 2:
            yield f"Those points lie in only {len(places)} places."
    else:
        yield f"no fit against log {kind} error, since {logarithmic.reason}."
    if regression.zeros:
        yield f"That leaves out {_point_names(regression.zeros, names)}, with no {kind} error."
    if regression.undefined:
        yield f"It leaves out {counted(len(regression.undefined), 'point')} with no {kind} step."
    if regression.zeros and isinstance(kept, Line) and isinstance(linear, Line):
        yield f"With all {kept.n} points, R² is {kept.r2:.3f} on the log scale and {linear.r2:.3f} on the linear one."
    if regression.fits_disagree and isinstance(linear, Line):
        also = "" if regression.zeros else f"The linear fit has R² {linear.r2:.3f}. "
        yield f"{also}The fits disagree, so no one of them should be quoted alone."


def fit_basis(fit: Fit, grouped: Grouped) -> Iterator[str]:
    """Yields sentences on which points and worlds a fit rests on, and which it leaves out."""
    names = grouped.names
    yield f"{fit.family.capitalize()}: {fit_scope(fit, grouped)}"
    if fit.shared_worlds < fit.all_worlds:
        yield f"Only the worlds that every system has finished count, of {fit.all_worlds:,} in all."
    if fit.has_enough_points and (len(fit.points) < _FEWEST_FOR_INTERVAL or fit.clusters < _FEWEST_MODELS):
        yield f"An interval for R² needs {_FEWEST_FOR_INTERVAL} points of at least {_FEWEST_MODELS} models."
    if fit.many_invalid:
        yield (
            "Invalid steps count as errors and can make a fit by themselves. "
            f"Over {_MANY_INVALID:.0%} of steps are invalid for {listed([names[one] for one in fit.many_invalid])}."
        )
    for kind, regression in fit.regressions.items():
        if regression.zeros:
            yield f"Not in the log fit, with an {kind} error of 0: {_point_names(regression.zeros, names)}."
        if regression.undefined:
            yield f"In no {kind} fit, with no such step: {_point_names(regression.undefined, names)}."


def r2_text(line: Line, digits: int = 3) -> str:
    return f"{line.r2:.{digits}f}" + (" [{:.2f}, {:.2f}]".format(*line.r2_interval) if line.r2_interval else "")


def _point_names(points: Sequence[Point], names: Mapping[str, str]) -> str:
    return listed([point._replace(system=names[point.system]).name for point in points], 2)
