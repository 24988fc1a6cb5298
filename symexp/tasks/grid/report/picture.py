"""Draws a grid world: the map with what the agent knew, beside the task graph with its state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from symexp.analysis.episode_view import MARK_OF_CASE
from symexp.analysis.figures.animation import move_marks
from symexp.analysis.figures.style import ERROR_COLOURS, LINE, ORANGE, PINK, add_panel, line_count, new_figure, wrapped
from symexp.tasks.grid.metric import Step, View
from symexp.tasks.grid.report.tables import REASONS
from symexp.tasks.grid.world import MOVES, GridWorld, Position, TaskNode, task_layers

_KIND_OF_CASE = {case: mark.name.lower() for case, mark in MARK_OF_CASE.items()}
# replay.css has the same colours.
_CELL_COLOURS = {"wall": "#4D4D4D", "unseen": "#BDBDBD", "frontier": "#CFE8F7", "visited": "#FFFFFF"}
_TASK_COLOURS = {"not found": "#D9D9D9", "waiting": "#FFFFFF", "ready": "#F7C65C", "activated": "#7FD1B9"}
_SHAPES = dict(zip(REASONS, "Xos^D", strict=True))
_DASHES = ("solid", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 2, 1, 2)))
_EARLY, _LATE = "#B8B8B8", "#111111"
_DARKENING = np.subtract(to_rgb(_LATE), to_rgb(_EARLY))
_ARROW = ((0.14, 0.05), (0.74, 0.05), (0.6, 0.14))
"""It keeps to the right, with half a head, so that the way back has room beside it."""
_NUMBERED_TILE = 0.4
"""A side in inches. A smaller cell has no room for a step number."""
_MARGIN, _AXIS, _LEGEND = 0.15, 0.4, 0.85
_NAME_WIDTH = 14
_CHARACTERS_AN_INCH = 14

_MOST_IN_A_ROW = 6
_LANE_WIDTH = 0.16
_GROUP_GAP = 0.2
_HALF_HEIGHT = 0.24
"""Half the height of a task's box. A task's slot is 1 wide, and rows are 1 apart."""

Spot = tuple[float, float]


class Moment(NamedTuple):
    view: View
    """What was known after the steps."""
    steps: Sequence[Step]
    move: Step | None
    """The step that is being made, if any."""


class WorldPicture:
    """A figure of one world, which is made once and then shown at any moment of a walk."""

    def __init__(self, world: GridWorld, title: str) -> None:
        self._world = world
        self._layout = layout = lay_out(world)
        longest = max(world.width, world.height)
        self._tile = tile = min(0.62, max(4.6, min(9, longest * 0.2)) / longest)
        names = {task.id: wrapped(f"{layout.marks[task.id]}: {task.name}", _NAME_WIDTH) for task in world.tasks}
        slot = 0.3 + 0.072 * max(len(line) for name in names.values() for line in name.split("\n"))
        box_height = max(0.08 + 0.125 * max(map(line_count, names.values())), 0.3 if layout.rows < 8 else 0)
        pitch = box_height / (2 * _HALF_HEIGHT)
        map_size, graph_size = (tile * world.width, tile * world.height), (slot * layout.width, pitch * layout.rows)
        used = _AXIS + map_size[0] + 0.3 + graph_size[0]
        width = max(8.0, used + 2 * _MARGIN)
        self._text_width = int((width - 2 * _MARGIN) * _CHARACTERS_AN_INCH)
        title = wrapped(title, self._text_width * 7 // 8)
        body = max(map_size[1] + _AXIS, graph_size[1])
        top = _LEGEND + body
        height = top + LINE * (line_count(title) + 3.6) + _MARGIN
        self.figure = new_figure(height, width)
        left = (width - used) / 2 + _AXIS
        self.map = add_panel(self.figure, left, top - map_size[1], *map_size)
        self._graph = add_panel(self.figure, left + map_size[0] + 0.3, top - graph_size[1], *graph_size)
        self.figure.text(_MARGIN / width, 1 - _MARGIN / height, title, va="top", fontweight="bold")
        self.caption = self.figure.text(_MARGIN / width, (top + LINE * 3.3) / height, "", va="top")
        self._has_numbers = False
        self._draw_map()
        self._draw_graph(names)

    def show(self, moment: Moment, caption: str) -> None:
        world, (view, steps, move) = self._world, moment
        pixels = np.full((world.height, world.width, 3), to_rgb(_CELL_COLOURS["wall"]))
        for name, cells in (("unseen", world.open_cells), ("frontier", view.frontier), ("visited", view.visited)):
            if cells:
                xs, ys = zip(*cells, strict=True)
                pixels[ys, xs] = to_rgb(_CELL_COLOURS[name])
        self._cells.set_array(pixels)
        colours = [_TASK_COLOURS[_task_state(task, view)] for task in world.tasks]
        self._task_marks.set_facecolor(colours)
        for box, colour in zip(self._boxes, colours, strict=True):
            box.set_facecolor(colour)
        move_marks(self._targets, view.targets if move else [])
        move_marks(self._agent, [view.position])
        (x, y), (dx, dy) = view.position, MOVES.get((move and move.action) or "", (0, 0))
        self._arrow.set_positions((x + dx * 0.3, y + dy * 0.3), (x + dx * 0.85, y + dy * 0.85))
        colour = ERROR_COLOURS[_KIND_OF_CASE[move.case]] if move and move.reason else "black"
        self._arrow.set(visible=bool(dx or dy), color=colour)
        self._show_path(steps)
        self._show_errors(steps)
        self.caption.set_text(wrapped(caption, self._text_width))

    def number_cells(self, steps: Sequence[Step]) -> None:
        """Write on each visited cell the step that first reached it."""
        if self._tile < _NUMBERED_TILE:
            return
        firsts = {step.position: t for t, step in reversed(list(enumerate(steps, 1)))}
        firsts.pop(self._world.start, None)
        for (x, y), t in firsts.items():
            self.map.text(x - 0.47, y - 0.47, str(t), va="bottom", fontsize=6, color="#555555", zorder=4)
        self._has_numbers = bool(firsts)

    def add_legend(self, moments: Iterable[Moment]) -> None:
        """Add a legend of what these moments show, and nothing else."""

        def mark(shape: str, colour: str, edge: str = "none", size: float = 7) -> Line2D:
            width = 1 if edge == "black" else 2
            return Line2D([], [], linestyle="none", marker=shape, ms=size, mfc=colour, mec=edge, mew=width)

        handles: dict[str, Artist] = {
            **{name: Patch(fc=colour, ec="#777777", lw=0.5) for name, colour in _CELL_COLOURS.items()},
            **{f"task {name}": mark("o", colour, "black", 8) for name, colour in _TASK_COLOURS.items()},
            "early move": Line2D([], [], color=_EARLY, linewidth=2),
            "late move": Line2D([], [], color=_LATE, linewidth=2),
            "S: start": mark("none", "none"),
            "number: first visit": mark("none", "none"),
            "agent": mark("o", "none", PINK, 10),
            "target": mark("s", "none", ORANGE, 9),
            **{name.replace("_", " "): mark(shape, "#777777", size=6) for name, shape in _SHAPES.items()},
            **{f"error: {name}": Patch(facecolor=colour) for name, colour in ERROR_COLOURS.items()},
        }
        drawn = {name for moment in moments for name in self._drawn(moment)}
        shown = {name: handle for name, handle in handles.items() if name in drawn}
        self.figure.legend(shown.values(), shown, loc="lower center", ncols=5, handlelength=1.3, borderaxespad=0.2)

    def _drawn(self, moment: Moment) -> list[str]:
        world, (view, steps, move) = self._world, moment
        errors = [step for step in steps if step.reason]
        is_drawn = {
            "wall": len(world.open_cells) < world.width * world.height,
            "unseen": len(view.visited | view.frontier) < len(world.open_cells),
            "frontier": view.frontier,
            **dict.fromkeys(("early move", "late move"), any(step.valid for step in steps)),
            "S: start": world.start not in world.task_at,
            "number: first visit": self._has_numbers,
            "target": move and view.targets,
        }
        return [
            *("visited", "agent", *(name for name, shown in is_drawn.items() if shown)),
            *(f"task {_task_state(task, view)}" for task in world.tasks),
            *(str(step.reason).replace("_", " ") for step in errors),
            *(f"error: {_KIND_OF_CASE[step.case]}" for step in (*errors, move) if step and step.reason),
        ]

    def _draw_map(self) -> None:
        world, ax, points = self._world, self.map, self._tile * 72
        corners = (np.arange(side + 1) - 0.5 for side in (world.width, world.height))
        lines: dict[str, Any] = {"edgecolors": "#00000022", "linewidth": 0.3} if self._tile > 0.15 else {}
        self._cells = ax.pcolormesh(*corners, np.zeros((world.height, world.width, 3)), **lines)
        self._path = LineCollection([], capstyle="round", joinstyle="round", zorder=2)
        ax.add_collection(self._path, autolim=False)
        ring: dict[str, Any] = {"linestyle": "none", "mfc": "none", "mew": min(2.5, max(1.2, points / 10))}
        (self._targets,) = ax.plot([], [], marker="s", ms=points * 0.86, color=ORANGE, zorder=3, **ring)
        size = max(points * 0.5, 10.5 if self._tile > 0.1 else 8)
        edges = [2 if task.id == world.goal_id else 0.7 for task in world.tasks]
        xs, ys = zip(*(task.position for task in world.tasks), strict=True)
        self._task_marks = ax.scatter(xs, ys, size**2, edgecolors="black", linewidths=edges, zorder=5, clip_on=False)
        text: dict[str, Any] = {"ha": "center", "va": "center_baseline", "fontsize": min(10, size * 0.58), "zorder": 6}
        for task in world.tasks:
            ax.text(*task.position, self._layout.marks[task.id], **text)
        if world.start not in world.task_at:
            ground = {"boxstyle": "square,pad=0.1", "fc": "white", "ec": "none"}
            ax.text(*world.start, "S", fontweight="bold", bbox=ground, **text)
        ring_size = max(size + 5, points * 0.68)
        (self._agent,) = ax.plot([], [], marker="o", ms=ring_size, color=PINK, zorder=7, clip_on=False, **ring)
        head: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": max(8, points * 0.4)}
        self._arrow = FancyArrowPatch((0, 0), (0, 0), shrinkA=0, shrinkB=0, lw=2, zorder=8, clip_on=False, **head)
        ax.add_artist(self._arrow)
        dot: dict[str, Any] = {"ms": max(3, points * 0.17), "mec": "white", "mew": 0.3, "zorder": 4}
        self._errors = {
            (reason, kind): ax.plot([], [], shape, color=colour, **dot)[0]
            for reason, shape in _SHAPES.items()
            for kind, colour in ERROR_COLOURS.items()
        }
        ax.set(xlim=(-0.5, world.width - 0.5), ylim=(-0.5, world.height - 0.5))
        for axis, side in ((ax.xaxis, world.width), (ax.yaxis, world.height)):
            axis.set_major_locator(MaxNLocator(max(1, int(side * self._tile / 0.3)), integer=True, min_n_ticks=1))
        ax.tick_params(length=0, labelsize=7, pad=5)
        ax.spines[:].set(visible=True, color=_CELL_COLOURS["wall"])

    def _draw_graph(self, names: dict[str, str]) -> None:
        ax, layout = self._graph, self._layout
        ax.set(
            xlim=(-layout.width / 2, layout.width / 2), ylim=(layout.rows - _HALF_HEIGHT - 0.02, -_HALF_HEIGHT - 0.02)
        )
        ax.set_axis_off()
        lanes = [edge.points[:-1] for edge in layout.edges if len(edge.points) > 2]
        ax.add_collection(LineCollection(lanes, colors="#555555", linewidths=0.8), autolim=False)
        dashes = [_DASHES[edge.group % len(_DASHES)] for edge in layout.edges] or ["solid"]
        ends = [edge.points[-2:] for edge in layout.edges]
        ax.add_collection(LineCollection(ends, colors="#555555", linewidths=0.8, linestyles=dashes), autolim=False)
        self._boxes = []
        for task in self._world.tasks:
            x, y = layout.spots[task.id]
            thickness = 2 if task.id == self._world.goal_id else 0.7
            box = Rectangle(
                (x - 0.44, y - _HALF_HEIGHT), 0.88, 2 * _HALF_HEIGHT, ec="black", lw=thickness, zorder=3, clip_on=False
            )
            self._boxes.append(ax.add_patch(box))
            ax.text(x, y, names[task.id], ha="center", va="center", fontsize=7.5, zorder=4)
        if any(edge.group for edge in layout.edges):
            ax.text(0, layout.rows - 0.55, "Dashed: another way", ha="center", va="center", fontsize=7, color="#555555")

    def _show_path(self, steps: Sequence[Step]) -> None:
        """An arrow is darker the later it was last walked, and thicker the more often."""
        uses: Counter[tuple[Position, str]] = Counter()
        shades = {}
        for t, (before, step) in enumerate(self._with_origins(steps), 1):
            if step.valid and step.action:
                uses[before, step.action] += 1
                shades[before, step.action] = t / len(steps)
        thinnest = max(0.7, self._tile * 72 * 0.028)
        self._path.set_segments([[_beside(*move, *corner) for corner in _ARROW] for move in uses])
        self._path.set_color([tuple(np.add(to_rgb(_EARLY), _DARKENING * shades[move])) for move in uses] or _LATE)
        self._path.set_linewidth([thinnest * min(count, 6) ** 0.5 for count in uses.values()] or [1])

    def _show_errors(self, steps: Sequence[Step]) -> None:
        """Mark each sort of error once for each move: right of its arrow, on the wall, or in the cell's corner."""
        sorts: dict[tuple[Position, str | None], list[tuple[str, str]]] = defaultdict(list)
        spots: dict[tuple[str, str], list[Spot]] = defaultdict(list)
        for before, step in self._with_origins(steps):
            earlier = sorts[before, step.action]
            if not step.reason or (sort := (step.reason, _KIND_OF_CASE[step.case])) in earlier:
                continue
            number = len(earlier)
            if step.action is None:
                spot = before[0] - 0.37 + 0.17 * number, before[1] + 0.37
            elif not step.valid:
                spot = _beside(before, step.action, 0.39, 0.17 * (number - 1))
            else:
                spot = _beside(before, step.action, 0.45 + 0.19 * ((number + 1) % 3 - 1), 0.24 + 0.17 * (number // 3))
            earlier.append(sort)
            spots[sort].append(spot)
        for drawn, line in self._errors.items():
            move_marks(line, spots[drawn])

    def _with_origins(self, steps: Sequence[Step]) -> Iterable[tuple[Position, Step]]:
        return zip([self._world.start, *(step.position for step in steps)], steps, strict=False)


def _beside(cell: Position, action: str, ahead: float, aside: float) -> Spot:
    """Return the spot that lies so far ahead of a move from this cell, and so far to its right."""
    (x, y), (dx, dy) = cell, MOVES[action]
    return x + dx * ahead + dy * aside, y + dy * ahead - dx * aside


def _task_state(task: TaskNode, view: View) -> str:
    if task.id in view.active:
        return "activated"
    return "ready" if task.position in view.ready else "waiting" if task.position in view.visited else "not found"


class Edge(NamedTuple):
    group: int
    """Edges into one task with the same number are needed together."""
    points: Sequence[Spot]


@dataclass(frozen=True)
class GraphLayout:
    spots: Mapping[str, Spot]
    marks: Mapping[str, str]
    """What stands for each task on the map: G for the goal, else a number."""
    edges: Sequence[Edge]
    width: float
    rows: int


def lay_out(world: GridWorld) -> GraphLayout:
    """Place a task graph in rows, with lanes for long edges so that none runs behind a task."""
    layers = task_layers({task.id: task.prerequisites for task in world.tasks})
    parents = {task.id: {member for group in task.prerequisites for member in group} for task in world.tasks}
    rows = [layer[at : at + _MOST_IN_A_ROW] for layer in layers for at in range(0, len(layer), _MOST_IN_A_ROW)]
    row_of = {task: number for number, row in enumerate(rows) for task in row}
    last_use = dict.fromkeys(row_of, 0) | {parent: row for task, row in row_of.items() for parent in parents[task]}
    # The x of each task, and of the lane that carries its edges on, in each row.
    xs: list[dict[str, float]] = []
    for number, row in enumerate(rows):
        above = xs[-1] if xs else {}
        wishes = {task: above[task] for task in above if last_use[task] > number}
        wishes |= {task: fmean([above[parent] for parent in parents[task]] or [0]) for task in row}
        widths = {
            task: 1 if task in row else _LANE_WIDTH for task in sorted(wishes, key=lambda task: (wishes[task], task))
        }
        left, placed = -sum(widths.values()) / 2, {}
        for task, width in widths.items():
            placed[task], left = left + width / 2, left + width
        xs.append(placed)
    spots = {task: (xs[number][task], number) for task, number in row_of.items()}
    edges = []
    for node in world.tasks:
        x, y = spots[node.id]
        for group, members in enumerate(node.prerequisites):
            shift = (group - (len(node.prerequisites) - 1) / 2) * min(_GROUP_GAP, 0.7 / len(node.prerequisites))
            for member in members:
                lane = [
                    (xs[at][member], at + side * _HALF_HEIGHT) for at in range(row_of[member], y) for side in (-1, 1)
                ]
                edges.append(Edge(group, [*lane[1:], (x + shift, y - _HALF_HEIGHT)]))
    in_order = sorted((task for task in spots if task != world.goal_id), key=lambda task: spots[task][::-1])
    marks = {task: str(number) for number, task in enumerate(in_order, 1)} | {world.goal_id: "G"}
    width = 2 * max(abs(x) for placed in xs for x in placed.values()) + 1
    return GraphLayout(spots, marks, edges, width, len(rows))
