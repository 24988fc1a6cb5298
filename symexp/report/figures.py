"""The regression plot."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter, PercentFormatter

from symexp.core.errors import StorageError
from symexp.report.fits import ERROR_KINDS, SCRIPTED, Fit
from symexp.report.regression import Line, Point

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX*"
_BEHIND = {"color": "#999999", "marker": "o", "markersize": 5, "zorder": 2}
_MOST_IN_LEGEND = len(_COLOURS) * len(_MARKERS)
_LABEL_WIDTH = 62
_LEGEND_LINE_INCHES = 0.19
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42}  # names are text, never formulas


def save_regression_plot(fits: Sequence[Fit], stem: Path) -> list[Path]:
    files = [stem.with_suffix(suffix) for suffix in (".png", ".pdf")]
    with matplotlib.rc_context(_STYLE), StorageError.guard(stem.parent):
        figure = _draw(fits)
        stem.parent.mkdir(exist_ok=True)
        for file in files:
            figure.savefig(file, dpi=200)
    return files


def _draw(fits: Sequence[Fit]) -> Figure:
    styles: dict[str, dict[str, Any]] = {}
    legend: dict[str, dict[str, Any]] = {}
    for fit in fits:
        systems = list(dict.fromkeys(point.system for point in fit.regressions[ERROR_KINDS[0]].points))
        if _is_behind(fit, fits) or len(systems) > _MOST_IN_LEGEND:
            styles |= dict.fromkeys(systems, _BEHIND)
            legend[fit.family] = _BEHIND
            continue
        for number, system in enumerate(systems):
            colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
            style = {"color": colour, "marker": marker, "markersize": 7, "zorder": 4}
            styles[system] = legend[textwrap.fill(system, _LABEL_WIDTH)] = style
    lines = sum(label.count("\n") + 1 for label in legend)
    figure = Figure(figsize=(9.5, 4.2 + _LEGEND_LINE_INCHES * (lines + 1) / 2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, kind in zip(panels, ERROR_KINDS, strict=True):
        _draw_panel(panel, kind, fits, styles)
    panels[0].set(ylabel="Success rate", ylim=(-0.05, 1.05))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    if legend:
        handles = [Line2D([], [], linestyle="none", **style) for style in legend.values()]
        figure.legend(handles, list(legend), loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    return figure


def _draw_panel(panel: Axes, kind: str, fits: Sequence[Fit], styles: dict[str, dict[str, Any]]) -> None:
    captions = []
    drawn: list[Point] = []
    for fit in fits:
        regression = fit.regressions[kind]
        points = [point for point in regression.points if point.error]
        drawn += points
        for point in points:
            panel.plot([point.error or 0], [point.success], linestyle="none", alpha=0.85, **styles[point.system])
        line = regression.logarithmic
        if isinstance(line, Line):
            ends = np.array([extreme(point.error or 0 for point in points) for extreme in (min, max)])
            colour, dashes = ("#999999", "--") if _is_behind(fit, fits) else ("#333333", "-")
            panel.plot(ends, line.intercept + line.slope * np.log10(ends), dashes, color=colour, zorder=3)
            captions.append(f"{fit.family.capitalize()}: R² = {line.r2:.3f}, n = {line.n}")
        else:
            captions.append(f"{fit.family.capitalize()}: no fit, since {line.reason}")
    left_out = sum(len(fit.regressions[kind].points) for fit in fits) - len(drawn)
    note = f"\nNot shown: {left_out} with a rate of 0 or none" if left_out else ""
    lowest = min([0.15, *(point.error or 1 for point in drawn)]) / 1.5
    panel.set(xscale="log", xlim=(lowest, 1.15), xlabel=f"{kind.capitalize()} error (log scale){note}")
    panel.set_title("\n".join(textwrap.fill(caption, _LABEL_WIDTH + 8) for caption in captions), loc="left", fontsize=9)
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if lowest > 0.003 else (1,)))
    panel.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="#EEEEEE")


def _is_behind(fit: Fit, fits: Sequence[Fit]) -> bool:
    """Beside language models, scripted agents are the null model and stay in the background."""
    return fit.family == SCRIPTED and len(fits) > 1
