"""Draws a world from a seed and the knobs: a layered task graph, and a map of corridors that joins its tasks."""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import filterfalse, pairwise, product
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from symexp.core.rng import Stream
from symexp.core.settings import Settings
from symexp.tasks.grid.world import GridWorld, Position, Prerequisites, TaskNode, budget_for

MAX_SIDE = 256
MAX_TASKS = 256

DAG_LEVELS: dict[str, dict[str, Any]] = {
    "easy": {"tasks": 4, "layer_cap": 3, "or_probability": 0.0, "group_size": (1, 2), "goal_arity": (1, 2)},
    "medium": {"tasks": 6, "layer_cap": 3, "or_probability": 0.2, "group_size": (1, 2), "goal_arity": (1, 2)},
    "hard": {"tasks": 8, "layer_cap": 3, "or_probability": 0.4, "group_size": (1, 3), "goal_arity": (1, 3)},
}
EXPLORATION_LEVELS: dict[str, dict[str, Any]] = {
    "low": {"density": 0.40, "corridor_width": (1, 1)},
    "medium": {"density": 0.25, "corridor_width": (1, 3)},
    "high": {"density": 0.10, "corridor_width": (2, 3)},
}
_SIZES = [(4, 3), (6, 3), (9, 4), (13, 5), (18, 6), (25, 8), (35, 10), (48, 12)]
RUNGS = {rung: {"tasks": tasks, "layer_cap": layer_cap} for rung, (tasks, layer_cap) in enumerate(_SIZES, 1)}
"""The ladder of sizes. Each rung is about 1.4 times the one below."""

_Count = Annotated[int, Field(ge=1, le=MAX_SIDE, strict=True)]
_Span = Annotated[
    tuple[_Count, _Count], BeforeValidator(lambda value: (value, value) if isinstance(value, int) else value)
]

GENERATOR_VERSION = 1
"""Part of every episode id. Raise it with any change to the world that a seed gives."""

GOAL_ID = "G_00"
NAME_LENGTH = 4
NAME_CHARACTERS = "ACDEFHJKLMNPRTUVWXY3479"  # none of 0OQ, 1I, 2Z, 5S, 6G or 8B, which look alike
_SECOND_GROUP_TRIES = 20

_PLACEMENT_TRIES = 20
_RETRACE_WEIGHT = 4.0


class Knobs(Settings):
    """The generator's settings. docs/worlds.md explains each."""

    tasks: int = Field(ge=2, le=MAX_TASKS, strict=True)
    layer_cap: _Count
    or_probability: float = Field(ge=0, le=1)
    group_size: _Span
    goal_arity: _Span
    depth_bias: float = Field(default=1.0, ge=0, le=100)
    density: float = Field(gt=0, le=1)
    corridor_width: _Span
    aspect_ratio: float = Field(default=1.0, ge=1 / MAX_SIDE, le=MAX_SIDE)
    width: _Count | None = None
    height: _Count | None = None
    spacing: _Count | None = None

    @property
    def gap(self) -> int:
        """The least Chebyshev distance between any two of the start and the tasks."""
        return self.spacing or max(2, self.corridor_width[1])

    @property
    def first_size(self) -> tuple[int, int]:
        """The width and height to try first. Sides that the user did not fix may grow until everything fits."""
        area = math.ceil(round(self.tasks / self.density, 9))
        if self.height:
            return self.width or math.ceil(area / self.height), self.height
        width = self.width or max(1, round(math.sqrt(area * self.aspect_ratio)))
        return width, math.ceil(area / width)

    def room(self, width: int, height: int) -> int:
        """Return how many places fit on a grid of this size when they are `gap` apart."""
        return math.ceil(width / self.gap) * math.ceil(height / self.gap)

    @model_validator(mode="after")
    def _refuse_impossible_worlds(self) -> Self:
        for name in ("group_size", "goal_arity", "corridor_width"):
            low, high = getattr(self, name)
            if low > high:
                raise ValueError(f"env.{name} is [least,most], so [{low},{high}] is empty. Swap the two.")
        if self.tasks > self.density * MAX_SIDE**2 or max(self.first_size) > MAX_SIDE:
            raise ValueError(
                f"These settings need a grid with a side of more than {MAX_SIDE} cells. "
                "Raise env.density, lower env.tasks, or choose a squarer shape."
            )
        width, height = self.width or MAX_SIDE, self.height or MAX_SIDE
        if (room := self.room(width, height)) <= self.tasks:
            raise ValueError(
                f"{self.tasks} tasks and the start do not fit on a {width}×{height} grid, which has room for "
                f"{room} when they are {self.gap} apart. "
                "Raise env.width and env.height, or lower env.tasks or env.spacing."
            )
        return self


def generate(knobs: Knobs, alpha: float, seed: int, origin: Mapping[str, object], exploit_only: bool) -> GridWorld:
    """Return the world that these knobs and this seed give."""
    rng = Stream("layout", knobs.tasks, knobs.density, seed)
    width, height, (start, *places) = _draw_places(knobs, rng)
    open_cells = _draw_corridors(start, places, width, height, knobs, rng)
    # The graph's stream knows nothing of the map, so a seed has one graph at every exploration level.
    tasks = _draw_tasks(places, knobs, Stream("graph", knobs.tasks, seed))
    budget = budget_for(alpha, len(open_cells))
    return GridWorld(width, height, open_cells, start, tasks, GOAL_ID, budget, origin, exploit_only)


def _draw_tasks(places: list[Position], knobs: Knobs, rng: Stream) -> tuple[TaskNode, ...]:
    """Return a layered task graph on these places, with the goal below its deepest layer."""
    depths = _draw_depths(knobs, rng)
    prerequisites = {task: _draw_groups(depth, depths, knobs, rng) for task, depth in depths.items()}
    needed = {member for groups in prerequisites.values() for group in groups for member in group}
    deepest = sorted(rng.shuffled(depths), key=lambda task: -depths[task])[: rng.between(*knobs.goal_arity)]
    prerequisites[GOAL_ID] = (tuple(sorted({*deepest, *(depths.keys() - needed)})),)
    depths[GOAL_ID] = max(depths.values()) + 1
    names = dict(zip(depths, draw_names(len(depths), rng), strict=True))
    return tuple(
        TaskNode(task, names[task], place, prerequisites[task], depths[task])
        for task, place in zip(sorted(depths), places, strict=True)
    )


def _draw_depths(knobs: Knobs, rng: Stream) -> dict[str, int]:
    """Return the layer of every task but the goal."""
    roots = min(knobs.layer_cap, knobs.tasks - 1)
    inner = knobs.tasks - 1 - roots
    feasible = range(math.ceil(inner / roots), inner + 1)
    widths = [1] * rng.weighted(feasible, [1 / rank**2 for rank in range(1, len(feasible) + 1)])
    for _ in range(inner - len(widths)):
        widths[rng.choice([layer for layer, width in enumerate(widths) if width < roots])] += 1
    layers = [depth for depth, width in enumerate(sorted(widths, reverse=True), 1) for _ in range(width)]
    return {
        **{f"R_{number:02}": 0 for number in range(1, roots + 1)},
        **{f"U_{number:02}": depth for number, depth in enumerate(layers, 1)},
    }


def _draw_groups(depth: int, depths: dict[str, int], knobs: Knobs, rng: Stream) -> Prerequisites:
    if depth == 0:
        return ((),)
    weights = {
        task: math.exp(-knobs.depth_bias * (depth - 1 - layer)) for task, layer in depths.items() if layer < depth
    }
    first = _draw_group(weights, knobs, rng)
    if rng.chance(knobs.or_probability):
        # Bounded, since the shallower layers may allow no second group at all.
        for _ in range(_SECOND_GROUP_TRIES):
            if (second := _draw_group(weights, knobs, rng)) != first:
                return first, second
    return (first,)


def _draw_group(weights: dict[str, float], knobs: Knobs, rng: Stream) -> tuple[str, ...]:
    left = dict(weights)
    for _ in range(min(rng.between(*knobs.group_size), len(weights))):
        del left[rng.weighted(list(left), list(left.values()))]
    return tuple(task for task in weights if task not in left)


def draw_names(count: int, rng: Stream) -> list[str]:
    """Return so many different codes, which tell nothing about their tasks."""
    names: dict[str, None] = {}
    while len(names) < count:
        names["".join([rng.choice(NAME_CHARACTERS) for _ in range(NAME_LENGTH)])] = None
    return list(names)


def _draw_corridors(
    start: Position, places: list[Position], width: int, height: int, knobs: Knobs, rng: Stream
) -> frozenset[Position]:
    """Return the open cells: a closed tour of the tasks' places, and a way from the start to the nearest."""
    tour = rng.shuffled(places)
    nearest = min(tour, key=lambda place: abs(place[0] - start[0]) + abs(place[1] - start[1]))
    open_cells: set[Position] = set()
    leg: list[Position] = []
    for origin, target in [*pairwise([*tour, tour[0]]), (start, nearest)]:
        leg = _draw_staircase(origin, target, set(leg), rng)
        open_cells.update(_thicken(leg, rng.between(*knobs.corridor_width), width, height))
    return frozenset(open_cells)


def _draw_places(knobs: Knobs, rng: Stream) -> tuple[int, int, list[Position]]:
    """Return the grid's width and height, and the places of the start and the tasks."""
    count, gap = knobs.tasks + 1, knobs.gap
    width, height = knobs.first_size
    while True:
        fits = knobs.room(width, height) >= count
        for _ in range(_PLACEMENT_TRIES if fits else 0):
            if places := _scatter(count, gap, width, height, rng):
                return width, height, places
        may_widen = knobs.width is None and width < MAX_SIDE
        may_heighten = knobs.height is None and height < MAX_SIDE
        if may_widen and (width <= height or not may_heighten):
            width += 1
        elif may_heighten:
            height += 1
        else:
            # A grid that cannot grow is too tight for chance, but `Knobs` saw that a lattice fits.
            lattice = [(x, y) for x in range(0, width, gap) for y in range(0, height, gap)]
            return width, height, rng.shuffled(lattice)[:count]


def _scatter(count: int, gap: int, width: int, height: int, rng: Stream) -> list[Position] | None:
    """Return `count` random places that are `gap` apart, or None if this try ran out of room."""
    free = list(product(range(width), range(height)))
    places: list[Position] = []
    while free:
        x, y = rng.choice(free)
        places.append((x, y))
        if len(places) == count:
            return rng.shuffled(places)
        free = list(filterfalse(_too_near(x, y, gap).__contains__, free))
    return None


@lru_cache(maxsize=1024)
def _too_near(x: int, y: int, gap: int) -> frozenset[Position]:
    return frozenset(product(range(max(0, x - gap + 1), x + gap), range(max(0, y - gap + 1), y + gap)))


def _draw_staircase(origin: Position, target: Position, last_leg: set[Position], rng: Stream) -> list[Position]:
    """Return a random shortest path, which tends to retrace the last leg."""
    path = [origin]
    while path[-1] != target:
        x, y = path[-1]
        ways = []
        if x != target[0]:
            ways.append((x + (1 if target[0] > x else -1), y))
        if y != target[1]:
            ways.append((x, y + (1 if target[1] > y else -1)))
        path.append(rng.weighted(ways, [_RETRACE_WEIGHT if way in last_leg else 1.0 for way in ways]))
    return path


def _thicken(path: list[Position], thickness: int, width: int, height: int) -> list[Position]:
    """Widen each step across its direction. What would fall outside the grid is cut off."""
    offsets = range(-((thickness - 1) // 2), thickness // 2 + 1)
    cells = [
        (x, y + offset) if first[1] == second[1] else (x + offset, y)
        for first, second in pairwise(path)
        for x, y in (first, second)
        for offset in offsets
    ]
    return [(x, y) for x, y in cells if 0 <= x < width and 0 <= y < height]
