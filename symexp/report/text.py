"""The analysis as plain text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from symexp.core.status import Status
from symexp.report.fits import MANY_INVALID, Fit
from symexp.report.means import cell_means, system_means
from symexp.report.regression import Line, NoLine, Point
from symexp.report.results import Results

_COLUMNS = {
    "episodes": ("episodes", "{:,}"),
    "success": ("success", "{:.1%}"),
    "steps": ("steps", "{:.1f}"),
    "solved_steps": ("if solved", "{:.1f}"),
    "exploration_error": ("explore", "{:.3f}"),
    "exploitation_error": ("exploit", "{:.3f}"),
    "invalid_share": ("invalid", "{:.1%}"),
}
_KEY = "explore, exploit: the exploration and exploitation error rates. -: nothing counts towards it."
_LEVELS = ("low", "medium", "high"), ("easy", "medium", "hard")
_CELL_ORDER = [f"{exploration}_{dag}" for exploration in _LEVELS[0] for dag in _LEVELS[1]]
_CAVEATS = {
    "outgrew the context and count as unsolved": pl.col("status") == Status.CONTEXT_OVERFLOW.value,
    "ended on unreadable replies and count as unsolved": pl.col("status") == Status.UNREADABLE_REPLIES.value,
    "had replies cut off at the token limit": pl.col("truncated_replies") > 0,
    "dropped their oldest turns to fit the context": pl.col("dropped_turns") > 0,
    "were silently truncated by the server": pl.col("server_truncated"),
}
_MOST_NAMED = 6


def matrix_text(results: Results, labels: Mapping[str, str]) -> Iterator[str]:
    cells = cell_means(results.episodes)
    totals = {row["system_id"]: row for row in system_means(cells).to_dicts()}
    width = max([len("all cells"), *map(len, cells["cell"])])
    yield _KEY
    for system_id in sorted(labels, key=labels.__getitem__):
        own = pl.col("system_id") == system_id
        yield ""
        yield labels[system_id]
        if system_id in totals:
            yield _row("cell", width, [title for title, _ in _COLUMNS.values()])
            for row in sorted(cells.filter(own).to_dicts(), key=lambda row: _cell_order(row["cell"])):
                yield _row(row["cell"], width, _figures(row))
            yield _row("all cells", width, _figures(totals[system_id]))
        yield from _caveats(results.episodes.filter(own), results.missing.filter(own))


def fit_text(fit: Fit) -> Iterator[str]:
    yield f"Regression of success on the error rate: {fit.family}"
    unit = "system and cell, since there are fewer than three systems" if fit.per_cell else "system"
    yield f"  One point for each {unit}."
    yield f"  Worlds that every system has finished: {fit.shared_worlds:,} of {fit.all_worlds:,}. Only those count."
    for kind, regression in fit.regressions.items():
        yield f"  {kind}"
        yield f"    on log10(error): {_line(regression.logarithmic)}"
        yield f"    on error:        {_line(regression.linear)}"
        if regression.zeros:
            yield f"    Not in the log fit, with a rate of 0: {_names(regression.zeros)}"
        if regression.undefined:
            yield f"    In neither fit, with no {kind} step: {_names(regression.undefined)}"
    if fit.many_invalid:
        yield (
            f"  Invalid steps count as errors and can make a fit by themselves. "
            f"Over {MANY_INVALID:.0%} of steps are invalid for: {'; '.join(fit.many_invalid)}"
        )


def unfinished_text(results: Results) -> str:
    done, missing = results.episodes.height, results.missing.height
    return (
        f"only {done:,} of {done + missing:,} planned episodes are done. Solved episodes end first, "
        "so these figures may flatter. Run the sweep again to finish it, or delete its file in plans/ to give it up."
    )


def _caveats(episodes: pl.DataFrame, missing: pl.DataFrame) -> Iterator[str]:
    if missing.height:
        failed = missing.filter(pl.col("failed_tries") > 0).height
        yield (
            f"  {episodes.height:,} of {episodes.height + missing.height:,} planned episodes are done; "
            f"{failed:,} failed and {missing.height - failed:,} are not yet finished."
        )
    for caveat, applies in _CAVEATS.items():
        if count := episodes.filter(applies).height:
            yield f"  {count:,} of {episodes.height:,} episodes {caveat}."


def _figures(row: Mapping[str, Any]) -> list[str]:
    return [_figure(row[column], form) for column, (_, form) in _COLUMNS.items()]


def _figure(value: float | None, form: str) -> str:
    if value is None:
        return "-"
    # A rare error must not read as none.
    return "<0.001" if form == "{:.3f}" and 0 < value < 0.0005 else form.format(value)


def _row(name: str, width: int, texts: Sequence[str]) -> str:
    widths = (max(len(title), 6) for title, _ in _COLUMNS.values())
    return "  ".join(["", name.ljust(width), *map(str.rjust, texts, widths)])


def _cell_order(cell: str) -> tuple[str, int, str]:
    name, _, settings = cell.partition(" ")
    return settings, _CELL_ORDER.index(name) if name in _CELL_ORDER else len(_CELL_ORDER), name


def _line(line: Line | NoLine) -> str:
    if isinstance(line, NoLine):
        return f"no fit, since {line.reason}"
    return f"R² {line.r2:.3f}, slope {line.slope:.3f}, intercept {line.intercept:.3f}, n {line.n}"


def _names(points: Sequence[Point]) -> str:
    more = f"; and {len(points) - _MOST_NAMED} more" if len(points) > _MOST_NAMED else ""
    return "; ".join(point.name for point in points[:_MOST_NAMED]) + more
