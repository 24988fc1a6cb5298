"""The charts that any task can use: forest plots of estimates with their intervals, stacked bars, and curves."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import blended_transform_factory

from symexp.analysis.aggregate import Scale
from symexp.analysis.compare import Certainty
from symexp.analysis.figures.style import (
    ERROR_COLOURS,
    GREY,
    INK,
    LINE,
    SMALL,
    WIDTH,
    Legend,
    Look,
    line_count,
    looks,
    numbered,
    pages,
    panel_grid,
    text_width,
    wrapped,
)
from symexp.analysis.measures import Measure
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import Plot, Section, Table, percent, shown_name

Row = Mapping[str, Any]
_PAGE_LINES, _MOST_PANELS, _MOST_CURVES, _MOST_MARKERS = 62, 3, 10, 8
_LEAST_LABELLED = 0.05
_LABEL_WIDTH, _TITLE_WIDTH, _NOTE_WIDTH = 38, 57, 115
_ABOUT_COMPARISONS = [
    "Each pair is compared on the worlds that both have finished. Worlds that are not independent, such as those drawn "
    "from one seed, form a cluster, and both the interval and the test count clusters.",
    "p is the chance of so large a gap if the two were equally good. Adjusted p allows for the pairs that test "
    "one treatment, by Holm's method. A gap is clear if adjusted p is below 0.05 and its interval leaves out 0.",
    "More seeds: how many more both systems need for the test to find a true gap of this size four times in five.",
]
_CAUSES_NOTE = "Wrong moves, as a share of the sampled steps. Lines are 95% intervals, and a solid bar is a main cause."


class Panel(NamedTuple):
    """One score's panel in a figure, with the limits of its axis."""

    key: str
    title: str
    limits: tuple[float, float]
    as_percent: bool = False

    @property
    def padded_limits(self) -> tuple[float, float]:
        least, most = self.limits
        return least - (most - least) * 0.06, most + (most - least) * 0.06

    def set_ticks(self, axis: Axis, most: int) -> None:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        if self.as_percent:
            axis.set_major_formatter(PercentFormatter(1, decimals=None if self.limits[1] < 0.05 else 0))


class BarPart(NamedTuple):
    """One part of a stacked bar. Its share is written on it if it has an `ink`."""

    key: str
    title: str
    colour: str
    ink: str | None = None


_BUDGET_PARTS = [
    BarPart("useful", "Useful", "#BDBDBD", "black"),
    BarPart("lost_exploring", "Lost exploring", ERROR_COLOURS["exploration"], "white"),
    BarPart("lost_exploiting", "Lost exploiting", ERROR_COLOURS["exploitation"], "white"),
    BarPart("unused", "Not used", "#F0F0F0"),
]


def forest(name: str, description: str, rows: Sequence[Row], panels: Sequence[Panel]) -> list[Plot]:
    """Returns the plots of these rows, with a dot and a bar for each row in each panel.

    A row has a `label`, and for each panel KEY, KEY_low and KEY_high. KEY_hollow leaves its dot unfilled. It may have a
    `look`. Rows with the same `heading` stand under it, on each page that they reach.
    """
    draws = [
        partial(_draw_forest, page, some, description)
        for some in pages(panels, _MOST_PANELS)
        for page in _row_pages(rows)
    ]
    return numbered(name, description, draws)


def measure_forests(name: str, grouped: Grouped, frame: pl.DataFrame, measures: Sequence[Measure]) -> list[Plot]:
    """Returns the plots of each system's mean in each measure."""
    rows = system_rows(grouped, frame)
    return forest(name, "Dots are means, and bars are 95% intervals.", rows, [panel_of(one, rows) for one in measures])


def comparison_section(grouped: Grouped, table: Table, measures: Sequence[Measure]) -> Section:
    """Returns the section of paired comparisons, with a plot of their differences."""
    by_label = looks(grouped)
    pairs: dict[tuple[str | None, str, str], dict[str, Any]] = {}
    for row in table.frame.filter(pl.col("worlds") > 0).to_dicts():
        first, second = (shown_name(grouped.names, row[side]) for side in ("first", "second"))
        label = f"{wrapped(first, _LABEL_WIDTH)}\n{wrapped(f'minus {second}', _LABEL_WIDTH)}"
        look = by_label.get(row["first"]) or by_label.get(row["first"].rpartition(" ")[0])
        pair = pairs.setdefault(
            (row.get("cell"), first, second), {"heading": row.get("cell"), "label": label, "look": look}
        )
        pair |= {row["metric"] + end: row[f"difference{end}"] for end in ("", "_low", "_high")}
        pair[f"{row['metric']}_hollow"] = row["verdict"] != Certainty.CLEAR
    rows = list(pairs.values())
    panels = [difference_panel(one.key, f"Difference in {one.title}", rows, one.form is percent) for one in measures]
    description = "Differences on shared worlds, with 95% intervals. A filled marker is a clear difference."
    return Section("Paired comparisons", _ABOUT_COMPARISONS, forest(table.name, description, rows, panels), [table])


def cause_plots(grouped: Grouped, frame: pl.DataFrame, causes: Sequence[str]) -> list[Plot]:
    """Returns the plots of each system's wrong moves, split by cause."""
    rows = system_rows(grouped, frame.drop_nulls("wrong"))
    lows, highs = ([row[f"{cause}_{end}"] for row in rows for cause in causes] for end in ("low", "high"))
    limits = min([0, *lows]), max([0.05, *highs])
    panels = [Panel(cause, cause.capitalize(), limits, as_percent=True) for cause in causes]
    draws = [partial(_draw_causes, page, panels) for page in _row_pages(rows)]
    return numbered("diagnosis", "Each system's wrong moves, split by cause.", draws)


def stacked_bars(
    name: str, description: str, rows: Sequence[Row], parts: Sequence[BarPart], whole: Panel
) -> list[Plot]:
    """Returns the plots of a bar for each row, on an axis with the title and limits of `whole`."""
    return numbered(name, description, [partial(_draw_bars, page, parts, whole) for page in _row_pages(rows)])


def budget_bars(grouped: Grouped, frame: pl.DataFrame) -> list[Plot]:
    """Returns the plots of where each system's step budget went."""
    used = pl.col("useful", "lost_exploring", "lost_exploiting").clip(0)
    frame = frame.drop_nulls("lost_exploring").with_columns(used, unused=(1 - pl.sum_horizontal(used)).clip(0))
    description = "Where each system's step budget went, on average. The rest of a bar was not used."
    whole = Panel("", "Share of the step budget", (0, 1), as_percent=True)
    return stacked_bars("attribution", description, system_rows(grouped, frame), _BUDGET_PARTS, whole)


def curves(
    name: str, description: str, grouped: Grouped, panels: Mapping[Panel, pl.DataFrame], x_title: str, y_title: str = ""
) -> list[Plot]:
    """Returns the plots of each panel's column KEY against its column `x`, with a line for each system.

    A column `fit` is drawn dashed, and KEY then as points.
    """
    by_label, draws = looks(grouped), []
    for some in pages(list(panels.items()), _MOST_PANELS):
        systems = dict.fromkeys(system for _, frame in some for system in frame["system"])
        for page in pages(list(systems), _MOST_CURVES):
            draws.append(partial(_draw_curves, dict(some), {one: by_label[one] for one in page}, x_title, y_title))
    return numbered(name, description, draws)


def error_curves(name: str, grouped: Grouped, bins: pl.DataFrame, x_title: str, **titles: str) -> list[Plot]:
    """Returns the curves of the share of steps in error, and of each further column that `titles` names."""
    limits = (0, max([0.05, *bins["error"]]))
    panels = {Panel(key, title, limits, as_percent=True): bins for key, title in {"error": "Errors", **titles}.items()}
    description = f"The share of steps in error, against the {x_title.lower()}."
    return curves(name, description, grouped, panels, x_title, "Share of steps")


def system_rows(grouped: Grouped, frame: pl.DataFrame) -> Sequence[Row]:
    """Returns the frame's rows with a `label` and a `look`. The label says so if the system's sweep is unfinished."""
    by_label, rows = looks(grouped), []
    for row in frame.to_dicts():
        look = by_label[row["system"]]
        name = f"{look.name} (unfinished)" if row.get("episodes", 0) < row.get("planned", 0) else look.name
        rows.append({**row, "label": wrapped(name, _LABEL_WIDTH), "look": look})
    return rows


def panel_of(measure: Measure, rows: Sequence[Row]) -> Panel:
    title = measure.title[:1].upper() + measure.title[1:]
    if all(row[measure.key] is None for row in rows):
        return Panel(measure.key, f"{title} (no such step)" if measure.scale is Scale.RATE else title, (0, 1))
    if measure.scale in (Scale.SHARE, Scale.REWARD):
        return Panel(measure.key, title, (0, 1), as_percent=measure.form is percent)
    values = _values(rows, measure.key)
    return Panel(measure.key, title, (min(0, *values), max(0.02, *values)))


def difference_panel(key: str, title: str, rows: Sequence[Row], as_percent: bool = False) -> Panel:
    """Returns a panel with 0 in the middle."""
    return Panel(key, title, (-upper_limit(rows, key), upper_limit(rows, key)), as_percent)


def upper_limit(rows: Sequence[Row], key: str) -> float:
    """Returns one limit for the axis on all pages, so that they can be read side by side."""
    return max([0.02, *map(abs, _values(rows, key))])


def _draw_forest(rows: Sequence[Row], panels: Sequence[Panel], note: str) -> Figure:
    rows = list(_with_headings(rows))
    figure, axes, middles = _titled_panels(rows, panels, note)
    for ax, panel in zip(axes, panels, strict=True):
        key, bars, colours = panel.key, [], []
        for row, y in zip(rows, middles, strict=True):
            colour, marker = (row["look"].colour, row["look"].marker) if row.get("look") else (INK, "o")
            if "is_heading" in row:
                ax.axhspan(y - _row_lines(row) / 2 + 0.2, y + _row_lines(row) / 2 - 0.2, color="#E8E8E8", linewidth=0)
            if row.get(f"{key}_low") is not None:
                bars.append([(row[f"{key}_low"], y), (row[f"{key}_high"], y)])
                colours.append(colour)
            if row.get(key) is not None:
                ax.plot(
                    [row[key]], [y], marker, color=colour, mfc="white" if row.get(f"{key}_hollow") else colour, ms=5
                )
        ax.add_collection(LineCollection(bars, colors=colours, linewidths=1.3, zorder=1.8), autolim=False)
        if panel.limits[0] < 0:
            ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    return figure


def _draw_causes(rows: Sequence[Row], panels: Sequence[Panel]) -> Figure:
    figure, axes, middles = _titled_panels(rows, panels, _CAUSES_NOTE)
    for ax, (cause, *_) in zip(axes, panels, strict=True):
        for row, y in zip(rows, middles, strict=True):
            strength = 0.7 if row["main_cause"] == cause else 0.25
            ax.barh(y, row[cause], 1, color=row["look"].colour, alpha=strength, linewidth=0)
            ax.plot([row[f"{cause}_low"], row[f"{cause}_high"]], [y, y], color=INK, linewidth=0.9)
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        ax.spines["left"].set_visible(False)
    return figure


def _draw_bars(rows: Sequence[Row], parts: Sequence[BarPart], whole: Panel) -> Figure:
    legend = Legend({"": {part.title: Patch(color=part.colour) for part in parts}})
    figure, (ax,), middles = _labelled_panels(rows, 1, above=0.12, below=0.5, legend=legend)
    starts = np.zeros(len(rows))
    for key, _, colour, ink in parts:
        shares = np.array([row[key] for row in rows])
        ax.barh(middles, shares, 1.05, starts, color=colour)
        for start, share, y in zip(starts, shares, middles, strict=True):
            if ink and share >= _LEAST_LABELLED:
                ax.text(start + share / 2, y, f"{share:.0%}", ha="center", va="center_baseline", fontsize=7, color=ink)
        starts += shares
    ax.set(xlim=whole.limits, xlabel=whole.title)
    whole.set_ticks(ax.xaxis, 6)
    ax.grid(axis="x")
    return figure


def _draw_curves(panels: Mapping[Panel, pl.DataFrame], shown: Mapping[str, Look], x_title: str, y_title: str) -> Figure:
    has_fits = any("fit" in frame.columns for frame in panels.values())
    # Shares of a few seeds often coincide, and a filled marker would hide those under it.
    common: dict[str, Any] = {"linestyle": "none", "fillstyle": "none", "ms": 6} if has_fits else {"ms": 3.5}
    styles = {system: {**look.style, "linewidth": 1.2, **common} for system, look in shown.items()}
    legend = Legend({"": {look.name: Line2D([], [], **styles[system]) for system, look in shown.items()}})
    titles = [wrapped(panel.title, 78 // len(panels)) for panel in panels]
    above, left = _room_for(titles), 0.68 if y_title else 0.5
    figure, axes = panel_grid(len(panels), 1.8, above=above, left=left, gap=0.52, legend=legend, x_title=x_title)
    for ax, (panel, frame), title in zip(axes, panels.items(), titles, strict=True):
        for number, (system, style) in enumerate(styles.items()):
            line = frame.filter(system=system)
            if has_fits:
                ax.plot(line["x"].to_numpy(), line["fit"].to_numpy(), "--", color=style["color"], linewidth=1)
            points = line.drop_nulls(panel.key)
            stride = 1 if has_fits else max(1, math.ceil(points.height / _MOST_MARKERS))
            # Markers take turns, so that lines which coincide can still be seen.
            ax.plot(points["x"].to_numpy(), points[panel.key].to_numpy(), markevery=(number % stride, stride), **style)
        end = max(frame.drop_nulls(panel.key)["x"], default=max(frame["x"], default=1))
        ax.set(xlim=(0, (end or 1) * 1.03), ylim=panel.padded_limits, title=title)
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=frame["x"].dtype.is_integer()))
        panel.set_ticks(ax.yaxis, 4)
        ax.grid()
    axes[0].set_ylabel(y_title)
    return figure


def _titled_panels(rows: Sequence[Row], panels: Sequence[Panel], note: str) -> tuple[Figure, list[Axes], list[float]]:
    """Returns `_labelled_panels` with their titles and axes. The note is in the figure, since a file has no caption."""
    titles, note = [wrapped(panel.title, _TITLE_WIDTH // len(panels)) for panel in panels], wrapped(note, _NOTE_WIDTH)
    figure, axes, middles = _labelled_panels(rows, len(panels), _room_for(titles), 0.4 + LINE * line_count(note))
    figure.text(0.5, 0.06 / figure.get_figheight(), note, ha="center", va="bottom", fontsize=SMALL)
    for ax, panel, title in zip(axes, panels, titles, strict=True):
        ax.set(xlim=panel.padded_limits, title=title)
        panel.set_ticks(ax.xaxis, 3 if len(panels) > 1 else 6)
        ax.grid(axis="x")
    return figure, axes, middles


def _labelled_panels(
    rows: Sequence[Row], count: int, above: float, below: float, legend: Legend | None = None
) -> tuple[Figure, list[Axes], list[float]]:
    """Returns a figure with the rows' labels, its panels, and the middle of each row. The margins are in inches."""
    middles, lines = [], 0.0
    for row in rows:
        middles.append(lines + _row_lines(row) / 2)
        lines += _row_lines(row)
    left = 0.2 + max(text_width(row["label"], bold="is_heading" in row) for row in rows)
    figure, axes = panel_grid(count, LINE * max(lines, 2), above=above, below=below, left=left, gap=0.3, legend=legend)
    for ax in axes:
        ax.set(ylim=(lines, 0), yticks=[])
    x, beside_rows = (left - 0.08) / WIDTH, blended_transform_factory(figure.transFigure, axes[0].transData)
    for row, y in zip(rows, middles, strict=True):
        font: dict[str, Any] = {"fontsize": SMALL, "fontweight": "bold" if "is_heading" in row else "normal"}
        figure.text(x, y, row["label"], ha="right", va="center", transform=beside_rows, **font)
    return figure, axes, middles


def _room_for(titles: Sequence[str]) -> float:
    return 0.17 + LINE * max(map(line_count, titles))


def _row_pages(rows: Sequence[Row]) -> list[list[Row]]:
    return pages(rows, _PAGE_LINES, lambda some: sum(map(_row_lines, _with_headings(some))))


def _with_headings(rows: Sequence[Row]) -> Iterator[Row]:
    for heading, own in groupby(rows, lambda row: row.get("heading")):
        if heading:
            yield {"label": wrapped(heading, _LABEL_WIDTH - 4), "is_heading": True}
        yield from own


def _row_lines(row: Row) -> float:
    return line_count(row["label"]) + 0.5


def _values(rows: Sequence[Row], key: str) -> list[float]:
    return [row[key + end] for row in rows for end in ("", "_low", "_high") if row.get(key + end) is not None]
