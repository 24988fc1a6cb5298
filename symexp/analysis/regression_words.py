"""The tables and sentences on the regression."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from symexp.analysis.measures import ERROR_KINDS, ERROR_RATES, SUCCESS
from symexp.analysis.regression import (
    ALL_SYSTEMS,
    FEWEST_FOR_INTERVAL,
    FEWEST_MODELS,
    LINE_FIELDS,
    MANY_INVALID,
    SCALES,
    Fit,
    Line,
    NoLine,
    Point,
    line_fields,
)
from symexp.analysis.systems import SCRIPTED, Grouped
from symexp.analysis.tables import CONDITION, SYSTEM, Column, Table, count, rate, signed
from symexp.io.terminal import counted, listed

_ENDS = [f"{one.key}_{end}" for one in (SUCCESS, *ERROR_RATES) for end in ("low", "high")]
ABOUT_REGRESSION = (
    "Does success follow an error rate? R² is the share of the variation in success that a straight line through the "
    "points accounts for, from 0 to 1. The papers' fit is on the logarithm of the rate."
)


def regression_table(fits: Sequence[Fit]) -> Table:
    schema = {
        **dict.fromkeys(("family", "error", "fit"), pl.String),
        **dict.fromkeys(LINE_FIELDS, pl.Float64),
        **{"n": pl.Int64, "reason": pl.String, "direction": pl.String},
    }
    rows = [
        {"family": fit.family, "error": kind, "fit": name, **line_fields(line)}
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
    schema = {**dict.fromkeys(("family", "system", "cell"), pl.String), **dict.fromkeys((*SCALES, *_ENDS), pl.Float64)}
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
        who = fit.family if fit.family == ALL_SYSTEMS else f"the {fit.family}"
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
    if fit.has_enough_points and (len(fit.points) < FEWEST_FOR_INTERVAL or fit.clusters < FEWEST_MODELS):
        yield f"An interval for R² needs {FEWEST_FOR_INTERVAL} points of at least {FEWEST_MODELS} models."
    if fit.many_invalid:
        yield (
            "Invalid steps count as errors and can make a fit by themselves. "
            f"Over {MANY_INVALID:.0%} of steps are invalid for {listed([names[one] for one in fit.many_invalid])}."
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
