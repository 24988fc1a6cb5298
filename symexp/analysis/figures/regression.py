"""The section on the regression, with its scatter plot of success against each error rate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator, PercentFormatter

from symexp.analysis.aggregate import Numbers
from symexp.analysis.figures.style import (
    GREY,
    INK,
    LINE,
    MODEL_COLOURS,
    SMALL,
    Legend,
    line_count,
    looks,
    panel_grid,
    wrapped,
)
from symexp.analysis.measures import ERROR_KINDS
from symexp.analysis.regression import NO_FIT, Fit, Line, NoLine
from symexp.analysis.regression_words import (
    ABOUT_REGRESSION,
    fit_basis,
    fit_scope,
    points_table,
    r2_text,
    regression_table,
)
from symexp.analysis.systems import SCRIPTED, SIMULATED, Grouped
from symexp.analysis.tables import Plot, Section

Style = dict[str, Any]
Curve = tuple[Numbers, Numbers]
"""The exploration errors, in order, and the successes of agents that slip at random."""
_BEHIND: Style = {"color": "#C0C0C0", "marker": "o", "ms": 3.5, "zorder": 2, "linestyle": "none"}
_PUBLISHED: Style = {**_BEHIND, "color": "#808080", "marker": "x", "ms": 4, "mew": 1}
_FITTED: Style = {"color": INK, "linewidth": 1.1, "zorder": 3}
_NULL: Style = {"color": GREY, "linewidth": 1.1, "linestyle": "--", "zorder": 2}
_RING: Style = {"color": INK, "marker": "o", "ms": 11, "mew": 0.6, "fillstyle": "none", "linestyle": "none"}
_BODY = 2.6
_MOST_LISTED, _MOST_WAYS, _MOST_WITH_BARS = 6, 8, 8
_NOTE_WIDTH = 125
_LONGEST_BAR = 0.5
"""The most room that the axis makes for a bar, in powers of ten."""


class Backdrop(NamedTuple):
    """Others' published points with their lines, which are drawn in place of a fit of ours."""

    credit: str
    points: Sequence[Mapping[str, Any]]
    lines: Mapping[str, Line]


class _Scatter(NamedTuple):
    """What one figure shows."""

    fit: Fit
    behind: Sequence[Mapping[str, Any]]
    """The points of the scripted agents, if they are not the ones fitted."""
    null: Curve | None
    backdrop: Backdrop | None = None

    def line(self, kind: str) -> Line | NoLine:
        return self.backdrop.lines[kind] if self.backdrop else self.fit.regressions[kind].logarithmic


def regression_section(grouped: Grouped, fits: Sequence[Fit], null: Curve | None = None) -> Section:
    """Each family of systems has a figure of its own. Scripted agents stand behind the main one, as does `null`."""
    main, *others = fits
    behind = [point for fit in others if fit.family == SCRIPTED for point in fit.points]
    scatters = {"regression": _Scatter(main, behind, null)}
    for fit in others:
        if fit.family != SCRIPTED and fit.has_enough_points:
            scatters[f"regression_{fit.family.replace(' ', '_')}"] = _Scatter(fit, [], None)
    plots = [Plot(name, _caption(grouped, one), partial(_draw, grouped, one)) for name, one in scatters.items()]
    bases = [" ".join(fit_basis(fit, grouped)) for fit in fits]
    tables = [regression_table(fits), points_table(fits)]
    return Section("Regression", [ABOUT_REGRESSION, *bases], plots, tables, is_open=main.has_enough_points)


def beside_published(grouped: Grouped, points: Sequence[Mapping[str, Any]], backdrop: Backdrop) -> Figure:
    """Draws these systems, each with its success and error rates, among the published points."""
    is_simulated = all(grouped.systems[point["system"]].is_simulated for point in points)
    fit = replace(NO_FIT, family=SIMULATED if is_simulated else "", points=points)
    return _draw(grouped, _Scatter(fit, backdrop.points, None, backdrop))


def _caption(grouped: Grouped, scatter: _Scatter) -> str:
    fit = scatter.fit
    notes = ["Success against each error rate.", fit_scope(fit, grouped) if fit.points else ""]
    notes.append(
        "Bars and brackets are 95% intervals." if len(fit.points) <= _MOST_WITH_BARS else "Brackets are 95% intervals."
    )
    if any(one.zeros for one in fit.regressions.values()):
        notes.append("Rates of 0 stand in the grey band, and are not fitted.")
    for kind, one in fit.regressions.items():
        if isinstance(one.logarithmic, NoLine):
            notes.append(f"No line is fitted for {kind}, since {one.logarithmic.reason}.")
    return " ".join(filter(None, notes))


def _draw(grouped: Grouped, scatter: _Scatter) -> Figure:
    fit = scatter.fit
    styles, groups = _styles(grouped, fit)
    has_line = any(isinstance(scatter.line(kind), Line) for kind in ERROR_KINDS)
    others = [
        (_FITTED, "Least-squares fit", has_line),
        (_NULL, "Random slips", scatter.null),
        (_BEHIND, "Scripted agents", scatter.behind),
        (_RING, "Over 10% invalid steps", fit.many_invalid),
    ]
    if scatter.backdrop:
        groups["Published"] = {f"{len(scatter.behind)} models": _PUBLISHED, "Least-squares fit": _FITTED}
    else:
        groups["Reference"] = {name: style for style, name, is_drawn in others if is_drawn}
    # The caption has all else, but nobody may take the file for a fit of all systems.
    scope = fit_scope(fit, grouped) if fit.left_out else ""
    note = wrapped(scatter.backdrop.credit if scatter.backdrop else scope, _NOTE_WIDTH)
    note_height = 0.06 + LINE * 0.85 * line_count(note) if note else 0
    handles = {title: {name: Line2D([], [], **style) for name, style in own.items()} for title, own in groups.items()}
    legend = Legend(handles, bottom=note_height)
    figure, panels = panel_grid(2, _BODY, above=0.3 if has_line else 0.12, below=0.52, gap=0.25, legend=legend)
    for panel, kind in zip(panels, ERROR_KINDS, strict=True):
        panel.set_ylim(-0.04, 1.05)
        panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        _draw_panel(panel, kind, scatter, styles, has_bars=len(fit.points) <= _MOST_WITH_BARS)
    panels[0].set_ylabel("Success")
    panels[1].tick_params(labelleft=False)
    figure.text(0.5, 0.06 / figure.get_figheight(), note, ha="center", va="bottom", fontsize=SMALL - 1, color="#555555")
    return figure


def _styles(grouped: Grouped, fit: Fit) -> tuple[dict[str, Style], dict[str, dict[str, Style]]]:
    """Returns each system's style, and the legend's groups: the systems, or else their models and their settings."""
    by_label, systems = looks(grouped), [grouped.systems[label] for label in fit.systems]
    styles = {one.label: {**by_label[one.label].style, "linestyle": "none", "ms": 6, "zorder": 5} for one in systems}
    players = {one.label: one.player_name(grouped.chosen_names) for one in systems}
    title = "Agent" if any(one.model is None for one in systems) else "Model"
    if fit.family == SIMULATED:
        title, players = "Simulated model", {label: name.removeprefix("simulated/") for label, name in players.items()}
    if len(set(players.values())) == len(systems) and not any(one.extras for one in systems):
        return styles, {title: {players[label]: style for label, style in styles.items()}}
    if title == "Agent" and len(systems) <= _MOST_LISTED:
        return styles, {title: {grouped.names[label]: style for label, style in styles.items()}}
    ways = {one.label: " ".join(filter(None, [one.extras, one.part])) or "plain" for one in systems if one.model}
    is_by_way = len(set(ways.values())) <= _MOST_WAYS
    agents = list(dict.fromkeys(players.values()))
    # Where one model's systems coincide, every further setting is a larger outline, which fits round the others.
    is_nested = (
        is_by_way and len(fit.points) <= _MOST_WITH_BARS and len(_by_place(fit.points, "success")) < len(fit.points)
    )
    for one in systems:
        if is_nested and one.model and (number := list(dict.fromkeys(ways.values())).index(ways[one.label])):
            styles[one.label] |= {"ms": 6 + 3.5 * min(number, 2), "fillstyle": "none", "mew": 1.3}
        if not (one.model and is_by_way):
            styles[one.label]["marker"] = "o"
        if not one.model:
            styles[one.label]["color"] = MODEL_COLOURS[agents.index(one.agent) % len(MODEL_COLOURS)]
    colours = {
        players[label]: {**style, "marker": "o", "ms": 6, "fillstyle": by_label[label].fill}
        for label, style in styles.items()
    }
    shapes = {
        way.replace("=", " "): {**styles[label], "color": GREY} | ({} if is_nested else {"fillstyle": "full"})
        for label, way in ways.items()
    }
    return styles, {title: colours, "Setting": shapes if is_by_way else {}}


def _draw_panel(panel: Axes, kind: str, scatter: _Scatter, styles: Mapping[str, Style], *, has_bars: bool) -> None:
    """Draws success against the logarithm of one rate. Rates of 0 stand in a band of their own on the left."""
    key = f"{kind}_error"
    points = [point for point in scatter.fit.points if point[key] is not None]
    theirs = [float(np.log10(point[key])) for point in scatter.behind] if scatter.backdrop else []
    logs = [*theirs, *(float(np.log10(point[key])) for point in points if point[key])] or [-2, 0]
    ends = [float(np.log10(end)) for point in points if point[key] for end in _ends(point, key, has_bars) if end]
    margin = max(0.1, 0.06 * np.ptp(logs))
    left = max(min([*logs, *ends]), min(logs) - _LONGEST_BAR) - margin
    right = min(max([*logs, *ends]), max(logs) + _LONGEST_BAR) + margin
    band = 0.05 * (right - left)
    zero = left - band
    bars, colours = [], []
    for place, here in _by_place(points, key).items():
        for number, point in enumerate(here):
            x, y, style = np.log10(point[key]) if point[key] else zero, place[1], styles[point["system"]]
            # A point that would hide another is a ring round it.
            hides = has_bars and any(styles[other["system"]]["ms"] == style["ms"] for other in here[:number])
            ring = {"ms": style["ms"] + 5 * number, "fillstyle": "none"} if hides else {}
            # A square would hide any other marker.
            panel.plot([x], [y], **{**style, "alpha": 0.85, "zorder": 4 if style["marker"] == "s" else 5, **ring})
            if point["system"] in scatter.fit.many_invalid:
                panel.plot([x], [y], **_RING)
            across = [(np.log10(max(end, 10**left)), y) for end in _ends(point, key, has_bars)]
            bars += [across if point[key] else [(x, y)], [(x, end) for end in _ends(point, "success", has_bars)]]
            colours += [style["color"]] * 2
    panel.add_collection(LineCollection(bars, colors=colours, linewidths=1.1, alpha=0.8, zorder=2.5), autolim=False)
    others = [(np.log10(point[key]), point["success"]) for point in scatter.behind if (point[key] or 0) > 10**left]
    panel.plot(*(zip(*others, strict=True) if others else ([], [])), **(_PUBLISHED if theirs else _BEHIND))
    if kind == "exploration" and scatter.null and points:
        rates, successes = scatter.null
        xs = np.linspace(left, min(right, np.log10(max(*rates, 10**left))), 100)
        panel.plot(xs, np.interp(10**xs, rates, successes), **_NULL)
    if isinstance(line := scatter.line(kind), Line):
        xs = np.linspace(min(theirs or logs), max(theirs or logs), 200)
        ys = line.intercept + line.slope * xs
        panel.plot(xs, np.where((ys >= 0) & (ys <= 1), ys, np.nan), **_FITTED)
        panel.set_title(f"{'Published: ' if theirs else ''}R² = {r2_text(line, 2)}, n = {line.n}")
    panel.set_xlabel(f"{kind.capitalize()} error ({'pooled, ' if theirs else ''}log scale)")
    _set_log_ticks(panel, left, right, zero if any(point[key] == 0 for point in points) else None)
    panel.grid()


def _by_place(points: Sequence[Mapping[str, Any]], key: str) -> dict[tuple[float, float], list[Mapping[str, Any]]]:
    places: dict[tuple[float, float], list[Mapping[str, Any]]] = {}
    for point in points:
        places.setdefault((round(point[key], 6), round(point["success"], 6)), []).append(point)
    return places


def _set_log_ticks(panel: Axes, left: float, right: float, zero: float | None) -> None:
    clear = left if zero is None else left + 0.5 * (left - zero)
    for leading in ((1, 1.5, 2, 3, 4, 5, 7), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
        rates = [first * 10.0**power for power in range(-9, 1) for first in leading]
        rates = [rate for rate in rates if clear <= np.log10(rate) <= min(right, 0)]
        if len(rates) <= 6:
            break
    ticks = {float(np.log10(rate)): f"{rate:g}" for rate in rates}
    if zero is not None:
        panel.axvspan(2 * zero - left, left, color="#F0F0F0", linewidth=0, zorder=0)
        ticks, left = {zero: "0", **ticks}, 2 * zero - left
    panel.set_xticks(list(ticks), list(ticks.values()))
    panel.set_xlim(left, right)
    panel.xaxis.set_minor_locator(NullLocator())


def _ends(point: Mapping[str, Any], key: str, has_bars: bool) -> list[float]:
    """Returns the ends of a point's bar. Without one, both are the point itself."""
    ends: list[Any] = [point.get(f"{key}_low"), point.get(f"{key}_high")]
    return ends if has_bars and None not in ends else [point[key]] * 2
