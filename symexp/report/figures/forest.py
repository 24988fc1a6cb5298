"""Rows of estimates with their intervals, in panels side by side."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from symexp.report.figures.style import BLUE, GREY, LINE, label_rows, new_figure, paged, row_lines, wrapped
from symexp.report.ranking import SIGNIFICANT
from symexp.report.sections import Plot, Section
from symexp.report.tables import Table

LABEL_WIDTH = 52
PAGE_LINES = 62

Row = Mapping[str, Any]


class Panel(NamedTuple):
    key: str
    title: str
    limits: tuple[float, float]
    as_percent: bool = False


def forest(name: str, description: str, rows: Sequence[Row], panels: Sequence[Panel]) -> list[Plot]:
    """A row has a `label`, and for each panel KEY, KEY_low and KEY_high. KEY_hollow leaves its dot unfilled."""
    draw = partial(_draw, panels=panels)
    return paged(name, description, rows, draw, PAGE_LINES, lambda row: row_lines(row["label"]))


def labelled(row: Row, name: str) -> Row:
    """For a system's row, which says so if its sweep is unfinished."""
    return {**row, "label": wrapped(name + " (unfinished)" * (row["episodes"] < row["planned"]), LABEL_WIDTH)}


def upper_limit(rows: Sequence[Row], key: str) -> float:
    """The same for all pages, so that they can be read side by side."""
    values = [abs(row[key + end]) for row in rows for end in ("", "_low", "_high") if row.get(key + end) is not None]
    return max([0.02, *values])


def comparison_sections(table: Table, title: str = "Paired comparisons") -> list[Section]:
    if table.frame.is_empty():
        return []
    pairs: dict[str, dict[str, Any]] = {}
    for row in table.frame.filter(pl.col("worlds") > 0).to_dicts():
        label = f"{wrapped(row['first'], LABEL_WIDTH)}\n{wrapped('minus ' + row['second'], LABEL_WIDTH)}"
        label = f"{wrapped(row['cell'], LABEL_WIDTH - 1)}:\n{label}" if "cell" in row else label
        pair = pairs.setdefault(label, {"label": label})
        pair |= {row["metric"] + end: row[f"difference{end}"] for end in ("", "_low", "_high")}
        pair[f"{row['metric']}_hollow"] = row["p_holm"] >= SIGNIFICANT
    rows = list(pairs.values())
    panels = [
        Panel(
            metric,
            f"Difference in\n{metric.replace('_', ' ')}",
            (-upper_limit(rows, metric), upper_limit(rows, metric)),
        )
        for metric in table.frame["metric"].unique(maintain_order=True)
    ]
    description = f"Differences on shared worlds, with 95% intervals. A filled dot has Holm's p below {SIGNIFICANT}."
    return [Section(title, [], forest(table.name, description, rows, panels), [table])]


def _draw(rows: Sequence[Row], panels: Sequence[Panel]) -> Figure:
    labels = [row["label"] for row in rows]
    figure = new_figure(0.85 + LINE * sum(map(row_lines, labels)))
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    middles = label_rows(axes[0], labels)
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
