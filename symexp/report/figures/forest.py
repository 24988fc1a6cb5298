"""Rows of estimates with their intervals, in panels side by side."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from symexp.report.figures.style import BLUE, GREY, LINE, label_rows, new_figure, paged, row_lines, wrapped
from symexp.report.sections import Plot

LABEL_WIDTH = 52
PAGE_LINES = 62
_HEADING_WIDTH = 45

Row = Mapping[str, Any]


class Panel(NamedTuple):
    key: str
    title: str
    limits: tuple[float, float]
    as_percent: bool = False


def forest(name: str, description: str, rows: Sequence[Row], panels: Sequence[Panel]) -> list[Plot]:
    """A row has a `label`, and for each panel KEY, KEY_low and KEY_high. KEY_hollow leaves its dot unfilled.

    Rows with the same `heading` stand under it, on each page that they reach.
    """
    return paged(name, description, rows, partial(_draw, panels=panels, note=description), PAGE_LINES, height_in_lines)


def labelled(row: Row, name: str) -> Row:
    """For a system's row, which says so if its sweep is unfinished."""
    return {**row, "label": wrapped(name + " (unfinished)" * (row["episodes"] < row["planned"]), LABEL_WIDTH)}


def upper_limit(rows: Sequence[Row], key: str) -> float:
    """The same for all pages, so that they can be read side by side."""
    values = [abs(row[key + end]) for row in rows for end in ("", "_low", "_high") if row.get(key + end) is not None]
    return max([0.02, *values])


def height_in_lines(rows: Sequence[Row]) -> float:
    return sum(row_lines(row["label"]) for row in _with_headings(rows))


def _with_headings(rows: Sequence[Row]) -> Iterator[Row]:
    for heading, own in groupby(rows, lambda row: row.get("heading")):
        if heading:
            yield {"label": wrapped(heading, _HEADING_WIDTH), "is_heading": True}
        yield from own


def _draw(rows: Sequence[Row], panels: Sequence[Panel], note: str) -> Figure:
    figure = new_figure(1.1 + LINE * height_in_lines(rows))
    figure.supxlabel(note, fontsize=8)  # the saved file has no caption
    rows = list(_with_headings(rows))
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    middles = label_rows(axes[0], [row["label"] for row in rows])
    for row, y, text in zip(rows, middles, axes[0].get_yticklabels(), strict=True):
        if row.get("is_heading"):
            text.set_fontweight("bold")
            reach = row_lines(row["label"]) / 2 - 0.2
            for ax in axes:
                ax.axhspan(y - reach, y + reach, color="#E8E8E8", linewidth=0)
    for ax, (key, title, (least, most), as_percent) in zip(axes, panels, strict=True):
        for row, y in zip(rows, middles, strict=True):
            if row.get(f"{key}_low") is not None:
                ax.plot([row[f"{key}_low"], row[f"{key}_high"]], [y, y], color=BLUE, linewidth=1.3)
            if row.get(key) is not None:
                fill = "white" if row.get(f"{key}_hollow") else BLUE
                ax.plot([row[key]], [y], "o", color=BLUE, markerfacecolor=fill, markersize=5)
        if least < 0:
            ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        margin = (most - least) * 0.06
        ax.set(xlim=(least - margin, most + margin), title=title)
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if as_percent:
            ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.tick_params(axis="y", length=0)
        ax.tick_params(axis="x", labelsize=8)
        ax.grid()
    figure.get_layout_engine().set(wspace=0.06)  # type: ignore[union-attr, call-arg]
    return figure
