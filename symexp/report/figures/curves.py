"""A line for each system, in panels side by side."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from symexp.report.figures.forest import Panel
from symexp.report.figures.style import COLOURS, LINE, MARKERS, line_count, new_figure, paged, wrapped
from symexp.report.sections import Plot

LEGEND_WIDTH = 62
_MOST_MARKERS = 12


def curves(name: str, description: str, rows: pl.DataFrame, x: Panel, panels: Sequence[Panel]) -> list[Plot]:
    """With a column KEY_fit, that is drawn dashed and KEY as points."""
    lines = rows.partition_by("system", maintain_order=True)
    return paged(name, description, lines, partial(_draw, x=x, panels=panels), len(COLOURS))


def add_legend(figure: Figure, handles: Sequence[Line2D], labels: Sequence[str]) -> None:
    """Below the panels, in two columns. The figure grows to hold it."""
    half = (len(labels) + 1) // 2
    lines = max(sum(line_count(label) + 0.3 for label in column) for column in (labels[:half], labels[half:]))
    figure.set_figheight(figure.get_figheight() + LINE * (lines + 1))
    figure.legend(handles, labels, loc="outside lower center", ncols=2)


def _draw(lines: Sequence[pl.DataFrame], x: Panel, panels: Sequence[Panel]) -> Figure:
    figure = new_figure(3.1)
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    styles: list[dict[str, Any]] = [
        {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.3}
        for colour, marker, _ in zip(COLOURS, MARKERS, lines, strict=False)
    ]
    for ax, (key, title, (least, most), as_percent) in zip(axes, panels, strict=True):
        for line, style in zip(lines, styles, strict=True):
            points = line.drop_nulls(key)
            joined: dict[str, Any] = {"markevery": max(1, -(-points.height // _MOST_MARKERS))}
            if f"{key}_fit" in line.columns:
                ax.plot(points[x.key], points[f"{key}_fit"], "--", color=style["color"], linewidth=1)
            ax.plot(
                points[x.key],
                points[key],
                **style,
                **({"linestyle": "none"} if f"{key}_fit" in line.columns else joined),
            )
        margin = (most - least) * 0.04
        ax.set(
            xlabel=x.title, xlim=(x.limits[0], x.limits[1] * 1.03), ylim=(least - margin, most + margin), title=title
        )
        if as_percent:
            ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.grid()
    add_legend(
        figure,
        [Line2D([], [], **style) for style in styles],
        [wrapped(line["system"][0], LEGEND_WIDTH) for line in lines],
    )
    return figure
