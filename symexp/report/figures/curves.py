"""A line for each system, in panels side by side."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from symexp.report.figures.forest import Panel
from symexp.report.figures.style import COLOURS, LINE, MARKERS, line_count, new_figure, paged, wrapped
from symexp.report.sections import Plot

LEGEND_WIDTH = 62
_MOST_MARKERS = 12


def curves(
    name: str, description: str, rows: pl.DataFrame, panels: Sequence[Panel], x_title: str, y_title: str = ""
) -> list[Plot]:
    """Each panel's KEY against the column `x`. With a column KEY_fit, that is drawn dashed and KEY as points."""
    ends = [max(rows.drop_nulls(panel.key)["x"], default=max(rows["x"], default=1)) for panel in panels]
    draw = partial(_draw, panels=panels, ends=ends, x_title=x_title, y_title=y_title)
    lines = rows.partition_by("system", maintain_order=True)
    return paged(name, description, lines, draw, len(COLOURS))


def add_legend(figure: Figure, handles: Sequence[Line2D], labels: Sequence[str]) -> None:
    """Below the panels, in two columns. The figure grows to hold it."""
    half = (len(labels) + 1) // 2
    lines = max(sum(line_count(label) + 0.3 for label in column) for column in (labels[:half], labels[half:]))
    figure.set_figheight(figure.get_figheight() + LINE * (lines + 1))
    figure.legend(handles, labels, loc="outside lower center", ncols=2)


def _draw(
    lines: Sequence[pl.DataFrame], panels: Sequence[Panel], ends: Sequence[float], x_title: str, y_title: str
) -> Figure:
    figure = new_figure(3.1)
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    has_fits = f"{panels[0].key}_fit" in lines[0].columns
    # Shares of a few seeds often coincide, and a filled marker would hide those under it.
    look: dict[str, Any] = (
        {"linestyle": "none", "fillstyle": "none", "markersize": 6} if has_fits else {"markersize": 4}
    )
    styles: list[dict[str, Any]] = [
        {"color": colour, "marker": marker, "linewidth": 1.3, **look}
        for colour, marker, _ in zip(COLOURS, MARKERS, lines, strict=False)
    ]
    for ax, (key, title, (least, most), as_percent), end in zip(axes, panels, ends, strict=True):
        for number, (line, style) in enumerate(zip(lines, styles, strict=True)):
            if has_fits:
                fit = line.drop_nulls(f"{key}_fit")
                ax.plot(fit["x"], fit[f"{key}_fit"], "--", color=style["color"], linewidth=1)
            points = line.drop_nulls(key)
            stride = 1 if has_fits else max(1, math.ceil(points.height / _MOST_MARKERS))
            # Markers take turns, so that lines which coincide can still be seen.
            ax.plot(points["x"], points[key], markevery=(number % stride, stride), **style)
        margin = (most - least) * 0.04
        ax.set(xlabel=x_title, xlim=(0, end * 1.03), ylim=(least - margin, most + margin), title=title)
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=lines[0]["x"].dtype.is_integer()))
        if as_percent:
            ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.grid()
    axes[0].set_ylabel(y_title)
    add_legend(
        figure,
        [Line2D([], [], **style) for style in styles],
        [wrapped(line["system"][0], LEGEND_WIDTH) for line in lines],
    )
    return figure
