"""The figures that only the grid's report has: budgets, reasons, heat maps, the ladder, and errors over time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from symexp.analysis.aggregate import binned
from symexp.analysis.figures.charts import BarPart, Panel, curves, error_curves, panel_of, stacked_bars, system_rows
from symexp.analysis.figures.style import (
    GREY,
    LINE,
    MODEL_COLOURS,
    WIDTH,
    Legend,
    Look,
    line_count,
    looks,
    new_figure,
    numbered,
    pages,
    panel_grid,
    wrapped,
)
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import Column, Plot, Section, Table, amount, count, percent, rate
from symexp.store.reader import LOSS
from symexp.tasks.grid.guidance import GuidedWalk
from symexp.tasks.grid.metric import Rule
from symexp.tasks.grid.report.ladder import Ascent
from symexp.tasks.grid.report.tables import LEVELS, MEASURES, REASONS, cell_order
from symexp.tasks.grid.world import from_episode

# Dark to light, so that they stay apart in grey, and none is the colour of a model or of a kind of error.
_REASON_COLOURS = dict(zip(REASONS, ("#222222", "#6B4F2A", "#A68A5B", "#9AA5B1", "#DDD3B8"), strict=True))

_HEAT_PANELS = {
    "success": ("Success", "Greys", "{:.0%}"),
    "exploration_error": ("Exploration error", "Blues", "{:.2f}"),
    "exploitation_error": ("Exploitation error", "Oranges", "{:.2f}"),
}
_TILE_HEIGHT = 0.24
_PAGE_HEIGHT = 10.5
_MOST_LISTED = 36
_TITLE_WIDTH = 78

_MOST_LINES, _SURVIVAL_COLUMNS = 6, 4

_MOST_SAMPLED_STEPS = 100_000
_RECALL_SCHEMA = {"system": pl.String, "episode_id": pl.String, "history": pl.Int64, "age": pl.Int64}
_RECALL_FLAGS = dict.fromkeys(("forced", "error", "wrong"), pl.Boolean)
_RECALL_AXES = {"age": "Steps since the target was last seen", "history": "Steps played so far"}
_ABOUT_FORCED_STEPS = (
    "After long pacing, the metric calls every move an error. Such a step is forced. A move is wrong if it is an error "
    "and does not shorten the way to the target either: the goal if it is ready, else the nearest ready task, else the "
    "nearest unvisited cell. A system that forgets errs more as its target was seen longer ago. But far targets are "
    "also harder to reach, so only symexp diagnose can tell the two apart."
)


def budgets(grouped: Grouped, frame: pl.DataFrame) -> list[Plot]:
    description, x_title = "Success and error rates at each smaller budget.", "Budget, in steps for each open cell"
    panels = {panel_of(measure, frame.to_dicts()): frame.rename({"alpha": "x"}) for measure in MEASURES}
    return curves("budgets", description, grouped, panels, x_title)


def reasons(grouped: Grouped, frame: pl.DataFrame) -> list[Plot]:
    rows = system_rows(grouped, frame.fill_null(0))
    seen = [reason for reason in REASONS if any(row[reason] for row in rows)]
    parts = [BarPart(reason, reason.replace("_", " "), _REASON_COLOURS[reason]) for reason in seen]
    most = max([0.01, *(sum(row[reason] for reason in seen) for row in rows)])
    whole = Panel("", "Errors, as a share of steps", (0, most * 1.04), as_percent=True)
    return stacked_bars("reasons", "The share of steps that are errors, by reason.", rows, parts, whole)


@dataclass(frozen=True)
class _Block:
    """Conditions of one system, by row and column."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    tiles: Mapping[tuple[str, str], Mapping[str, Any]]

    @property
    def row_height(self) -> float:
        return max(_TILE_HEIGHT, LINE * max(line_count(wrapped(row, 34)) for row in self.rows) + 0.05)

    @property
    def height(self) -> float:
        return LINE * (line_count(self.title) + 2.6 + any(self.columns)) + self.row_height * len(self.rows)


def heat_maps(grouped: Grouped, cells: pl.DataFrame) -> list[Plot]:
    """Return each system's success and error rates over its conditions, by exploration level and task graph."""
    envs = grouped.results.envs
    levels = {
        cell: (envs[env_id].get("exploration"), envs[env_id].get("dag"))
        for cell, env_id in grouped.episodes.select("cell", "env_id").unique("cell").iter_rows()
    }
    played = cells.filter(pl.col("episodes") > 0)
    blocks = [
        block
        for own in played.partition_by("system")
        for block in _blocks_of(grouped.names[own["system"][0]], own.to_dicts(), levels)
    ]
    tops = {key: max([0.1, *played[key].drop_nulls()]) for key in _HEAT_PANELS} | {"success": 1.0}
    description = (
        "Rows are exploration levels and columns are task graphs, where the conditions have those. Darker is higher."
    )
    draws = [partial(_draw_heat_maps, page, tops) for page in pages(blocks, _PAGE_HEIGHT, _total_height)]
    return numbered("heat_maps", description, draws)


def _blocks_of(system: str, rows: Sequence[Mapping[str, Any]], levels: Mapping[str, tuple[Any, Any]]) -> list[_Block]:
    """Return a grid for each set of conditions that share their other settings, and a list of those without levels."""
    grids: dict[str, dict[tuple[str, str], Mapping[str, Any]]] = {}
    listed = []
    for row in rows:
        exploration, dag = levels[row["cell"]]
        setting = f"{exploration}_{dag}"
        if exploration in LEVELS["exploration"] and dag in LEVELS["dag"] and setting in row["cell"]:
            rest = row["cell"].replace(setting, "", 1).strip("/ ").replace("/ ", " ")
            grids.setdefault(rest, {})[exploration, dag] = row
        else:
            listed.append(row)
    blocks = []
    for rest, tiles in grids.items():
        explorations, dags = zip(*tiles, strict=True)
        down = [level for level in LEVELS["exploration"] if level in explorations]
        across = [level for level in LEVELS["dag"] if level in dags]
        title = f"{system} ({rest})" if rest and rest not in system else system
        blocks.append(_Block(wrapped(title, _TITLE_WIDTH), down, across, tiles))
    listed.sort(key=lambda row: cell_order(row["cell"]))
    for some in pages(listed, _MOST_LISTED):
        tiles = {(row["cell"], ""): row for row in some}
        blocks.append(_Block(wrapped(system, _TITLE_WIDTH), [cell for cell, _ in tiles], [""], tiles))
    return blocks


def _total_height(blocks: Sequence[_Block]) -> float:
    return sum(block.height for block in blocks)


def _draw_heat_maps(blocks: Sequence[_Block], tops: Mapping[str, float]) -> Figure:
    """Draw the blocks on one pair of axes, in inches. A pair for each small map would take ten times as long."""
    height = _total_height(blocks) + 0.1 + LINE
    figure = new_figure(height)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
    ax.set_axis_off()
    left = 0.8 if all(any(block.columns) for block in blocks) else 2.3
    top = 0.1
    for block in blocks:
        ax.text(0.1, top, block.title, va="top", fontweight="bold")
        first_row = top + block.height - block.row_height * len(block.rows) - LINE
        for number, name in enumerate(block.rows):
            y = first_row + (number + 0.5) * block.row_height
            ax.text(left - 0.07, y, wrapped(name, 34), ha="right", va="center", fontsize=8)
        span = (WIDTH - left) / len(_HEAT_PANELS)
        for number, key in enumerate(_HEAT_PANELS):
            _draw_tiles(ax, block, key, tops[key], (left + number * span, first_row), span - 0.15)
        top += block.height
    if any(any(block.columns) for block in blocks):
        ax.text(WIDTH / 2, top, "Rows: exploration level. Columns: task graph.", ha="center", va="center", fontsize=8)
    return figure


def _draw_tiles(ax: Axes, block: _Block, key: str, most: float, corner: tuple[float, float], width: float) -> None:
    (left, top), (title, colours, form) = corner, _HEAT_PANELS[key]
    wide, high = width / len(block.columns), block.row_height
    write = partial(ax.text, ha="center", va="center_baseline")
    write(left + width / 2, top - 0.1 - LINE * any(block.columns), title, fontsize=8.5)
    shapes, shades = [], []
    for across, column in enumerate(block.columns):
        x = left + across * wide
        write(x + wide / 2, top - 0.08, column, fontsize=7)
        for down, row in enumerate(block.rows):
            y, value = top + down * high, block.tiles.get((row, column), {}).get(key)
            shade = np.nan if value is None else 0.08 + 0.87 * value / most
            shapes.append([(x, y), (x + wide, y), (x + wide, y + high), (x, y + high)])
            shades.append(shade)
            text = "-" if value is None else "<0.01" if key != "success" and 0 < value < 0.005 else form.format(value)
            write(x + wide / 2, y + high / 2, text, fontsize=8, color="white" if shade > 0.6 else "black")
    fills = colormaps[colours].with_extremes(bad="0.95")(shades)
    ax.add_collection(PolyCollection(shapes, facecolors=fills, edgecolors="white"), autolim=False)


def success_by_size(grouped: Grouped, ascents: Sequence[Ascent]) -> list[Plot]:
    description = "Success on each rung with its fitted curve. Bars at 50% are the breaking points' 95% intervals."
    draws = [partial(_draw_success, page, _told_apart(page, grouped)) for page in _ladder_pages(ascents)]
    return numbered("breaking_point", description, draws)


def survival_curves(grouped: Grouped, ascents: Sequence[Ascent]) -> list[Plot]:
    description = "The share of episodes with no error so far. A line stops at about the median length of an episode."
    draws = [partial(_draw_survival, page, _told_apart(page, grouped)) for page in _ladder_pages(ascents)]
    return numbered("survival", description, draws)


def _ladder_pages(ascents: Sequence[Ascent]) -> Iterator[list[Ascent]]:
    for ladder in dict.fromkeys(one.ladder for one in ascents):
        yield from pages([one for one in ascents if one.ladder == ladder], _MOST_LINES)


def _told_apart(ascents: Sequence[Ascent], grouped: Grouped) -> list[Look]:
    """Return the look of each line. A model keeps its colour, unless every line is of that one model."""
    by_label = looks(grouped)
    own = [by_label[one.system] for one in ascents]
    if len(own) == 1 or len({look.colour for look in own}) > 1:
        return own
    return [look._replace(colour=colour, dashes="-") for look, colour in zip(own, MODEL_COLOURS, strict=False)]


def _ladder_legend(own: Sequence[Look]) -> Legend:
    return Legend({"": {look.name: Line2D([], [], **look.style, linewidth=1.2, ms=4) for look in own}})


def _draw_success(ascents: Sequence[Ascent], own: Sequence[Look]) -> Figure:
    figure, (ax,) = panel_grid(1, 2.3, above=0.3, legend=_ladder_legend(own))
    ax.axhline(0.5, color=GREY, linewidth=0.6)
    for number, (ascent, look) in enumerate(zip(ascents, own, strict=True)):
        point, sizes = ascent.breaks_at, [rung.tasks for rung in ascent.rungs]
        assert point is not None
        shares = [rung.solved / rung.worlds for rung in ascent.rungs]
        ax.plot(sizes, shares, look.marker, color=look.colour, fillstyle="none", ms=6)
        smooth = np.geomspace(sizes[0], sizes[-1], 100)
        ax.plot(smooth, point.success_at(smooth), color=look.colour, linestyle=look.dashes, linewidth=1.2)
        level = 0.5 + 0.022 * (number - (len(ascents) - 1) / 2)  # apart, so that bars which overlap can be seen
        ends = np.clip([point.low, point.high], sizes[0], sizes[-1])
        ax.plot(ends, [level] * 2, color=look.colour, linewidth=3, alpha=0.5, solid_capstyle="butt")
    ticks = sorted({rung.tasks for one in ascents for rung in one.rungs})
    title = wrapped(ascents[0].ladder.partition(" ")[2], 90)
    ax.set(xscale="log", ylim=(-0.04, 1.04), xlabel="Tasks in the world", ylabel="Success", title=title)
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid()
    return figure


def _draw_survival(ascents: Sequence[Ascent], own: Sequence[Look]) -> Figure:
    rungs = sorted({(rung.tasks, rung.cell) for one in ascents for rung in one.rungs})
    columns, legend = _SURVIVAL_COLUMNS, _ladder_legend(own)
    figure, axes = panel_grid(len(rungs), 1.15, above=0.4, gap=0.22, columns=columns, legend=legend, x_title="Step")
    for at, (ax, (tasks, cell)) in enumerate(zip(axes, rungs, strict=True)):
        for ascent, look in zip(ascents, own, strict=True):
            for curve in (rung.error_free for rung in ascent.rungs if rung.cell == cell and rung.error_free):
                style = {**look.style, "linewidth": 1.2, "ms": 3.5, "markevery": [-1]}
                ax.step(curve.times, curve.share, where="post", **style)
        ax.set(xlim=(0, None), ylim=(-0.05, 1.05), title=wrapped(f"{cell}: {tasks} tasks", 26))
        ax.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        ax.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"] if at % columns == 0 else [""] * 3)
        ax.set_ylabel("" if at % columns else "No error so far")
        ax.grid()
    return figure


def recall_section(grouped: Grouped, rule: Rule) -> Section:
    """Return the section on forced steps, and on whether errors grow with the target's age or the history."""
    steps = grouped.in_order(
        pl.DataFrame(list(_judged_steps(grouped, rule)), _RECALL_SCHEMA | _RECALL_FLAGS, orient="row")
    )
    shares = [pl.len().alias("steps"), pl.col(*_RECALL_FLAGS).mean()]
    totals = steps.group_by("system", maintain_order=True).agg(
        pl.col("episode_id").n_unique().alias("episodes"), *shares
    )
    bins = grouped.in_order(pl.concat(binned(steps, axis, list(_RECALL_FLAGS)) for axis in _RECALL_AXES))
    system, counted = Column("system", "system"), Column("steps", "steps", count)
    rates = [Column("forced", "forced", percent), Column("error", "errors", rate), Column("wrong", "wrong moves", rate)]
    places = [Column("against", "against"), Column("x", "mean", amount)]
    tables = [
        Table("forced_steps", "Forced steps", totals, [system, Column("episodes", "episodes", count), counted, *rates]),
        Table("errors_by_age", "Errors by age and history", bins, [system, *places, counted, *rates], is_long=True),
    ]
    used = int(totals["episodes"].sum())
    about = [_ABOUT_FORCED_STEPS]
    if used < grouped.episodes["assist"].null_count():
        about.append(f"These figures come from a random {used:,} of the episodes.")
    plots = []
    for axis, title in _RECALL_AXES.items():
        plots += error_curves(f"errors_by_{axis}", grouped, bins.filter(against=axis), title, wrong="Wrong moves")
    return Section("Forced steps, and errors over time", about, plots, tables)


def _judged_steps(grouped: Grouped, rule: Rule) -> Iterator[tuple[object, ...]]:
    """Yield a row for each step of each system's first episodes by id. Ids are hashes, so the sample is random."""
    earlier = (pl.col("steps").cum_sum() - pl.col("steps")).over("system")
    chosen = grouped.episodes.sort("episode_id").filter(
        earlier < _MOST_SAMPLED_STEPS / len(grouped.systems), "has_steps", pl.col("assist").is_null()
    )
    results = replace(grouped.results, episodes=chosen)
    specs = results.world_specs("not in the replays or exports")
    for episodes, steps in results.parts("steps", ["episode_id", "t", "action"], LOSS):
        walks = steps.group_by("episode_id").agg(pl.col("action").sort_by("t")).join(episodes, on="episode_id")
        for (world_id,), own in walks.filter(pl.col("world_id").is_in(list(specs))).group_by("world_id"):
            world = from_episode(json.loads(specs[str(world_id)]))
            for system, episode_id, actions in own.select("system", "episode_id", "action").iter_rows():
                walk = GuidedWalk(world, rule)
                for history, action in enumerate(actions):
                    if walk.is_error_free(action):  # most are, and such a move is neither forced nor wrong
                        age, is_forced, is_wrong = walk.target_age(), False, False
                    else:
                        right = walk.guidance()
                        age, is_forced, is_wrong = right.age, right.forced, action not in right.acceptable
                    yield system, episode_id, history, age, is_forced, walk.move(action).reason is not None, is_wrong
