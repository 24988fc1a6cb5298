"""A grid world, which is a map with a graph of tasks hidden on it, and its form as an episode file.

Up is y+1 and right is x+1. The episode format is that of (EXPLO)²-Bench, and the worlds table stores it too.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, cached_property
from graphlib import TopologicalSorter
from typing import Any

from symexp.core.ids import digest

Position = tuple[int, int]

MOVES: dict[str, Position] = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}

MOST_ALPHA = 1000

Prerequisites = tuple[tuple[str, ...], ...]
"""An OR of AND-groups. One empty group means that there are none."""

DEFAULT_ALPHA = 3
_ORIGIN_FIELDS = ("episode_id", "exploration_level", "task_dag_difficulty", "seed", "knobs", "metadata")


@dataclass(frozen=True)
class TaskNode:
    id: str
    name: str
    """All that an agent learns. Ids give away the order of the graph."""
    position: Position
    prerequisites: Prerequisites
    depth: int
    """Its layer in the graph."""


@dataclass(frozen=True)
class GridWorld:
    width: int
    height: int
    open_cells: frozenset[Position]
    start: Position
    tasks: tuple[TaskNode, ...]
    goal_id: str
    budget: int
    origin: Mapping[str, object] = field(default_factory=dict, compare=False)
    """Where the world came from, as fields of an episode file. It has no effect on play."""
    exploit_only: bool = False
    """The agent is shown everything at the start."""

    @cached_property
    def task_by_id(self) -> Mapping[str, TaskNode]:
        return {task.id: task for task in self.tasks}

    @cached_property
    def task_at(self) -> Mapping[Position, TaskNode]:
        return {task.position: task for task in self.tasks}

    @cached_property
    def successors(self) -> Mapping[str, tuple[TaskNode, ...]]:
        found: dict[str, list[TaskNode]] = {task.id: [] for task in self.tasks}
        for task in self.tasks:
            for parent in {member for group in task.prerequisites for member in group}:
                found[parent].append(task)
        return {task_id: tuple(tasks) for task_id, tasks in found.items()}

    @property
    def goal(self) -> TaskNode:
        return self.task_by_id[self.goal_id]

    @cached_property
    def required(self) -> frozenset[str]:
        """The ids of the goal, and of every task that leads to it."""
        found = [self.goal_id]
        for task_id in found:
            found += {member for group in self.task_by_id[task_id].prerequisites for member in group}.difference(found)
        return frozenset(found)

    @cached_property
    def graph_id(self) -> str:
        """An id that is the same for worlds that lay one task graph out on different maps."""
        tasks = sorted((task.id, task.name, task.prerequisites) for task in self.tasks)
        return digest(json.dumps([self.goal_id, tasks]))

    @cached_property
    def layout_id(self) -> str:
        """An id that is the same for one map under other names, budgets or modes."""
        tasks = sorted((task.id, task.position, task.prerequisites) for task in self.tasks)
        return digest(json.dumps([self.goal_id, tasks, sorted(self.open_cells), self.start]))

    @cached_property
    def world_id(self) -> str:
        """An id that depends on all that affects play, budget included, and not on where the world came from."""
        places = sorted((task.id, task.position) for task in self.tasks)
        layout = [self.width, self.height, sorted(self.open_cells), self.start, places]
        mode = ["exploit_only"] if self.exploit_only else []
        return digest(json.dumps([self.graph_id, layout, self.budget, *mode]))


def satisfied(prerequisites: Prerequisites, active: set[str] | frozenset[str]) -> bool:
    """Return whether all the members of some group are active."""
    return any(map(active.issuperset, prerequisites))


@cache
def budget_for(alpha: float, open_cells: int) -> int:
    """Return the step limit, which is `alpha` steps for each open cell, rounded down."""
    # By the decimal that the user wrote: as floats, 1.15 × 100 is just under 115.
    return math.floor(Fraction(str(alpha)) * open_cells)


def neighbours(position: Position) -> tuple[Position, Position, Position, Position]:
    """Return the four cells next to a position, in the order of `MOVES`."""
    x, y = position
    return (x, y + 1), (x, y - 1), (x - 1, y), (x + 1, y)


def format_position(position: Position) -> str:
    return f"({position[0]},{position[1]})"


def to_episode(world: GridWorld) -> dict[str, object]:
    """Return a world as an episode file has it."""
    nodes = {
        task.id: {
            "indicator_id": task.id,
            "visible_name": task.name,
            "prerequisites": [list(group) for group in task.prerequisites],
            "depth": task.depth,
        }
        for task in world.tasks
    }
    cells = ((x, y) for x in range(world.width) for y in range(world.height))
    origin: dict[str, Any] = dict(world.origin)
    if world.exploit_only:
        origin["metadata"] = {**origin.get("metadata", {}), "exploit_only": True}
    return {
        **origin,
        "grid": {
            "width": world.width,
            "height": world.height,
            "blocked": [list(cell) for cell in cells if cell not in world.open_cells],
            "start": list(world.start),
        },
        "task_graph": {"goal_id": world.goal_id, "nodes": nodes},
        "discovery_map": {"{},{}".format(*task.position): [task.id] for task in world.tasks},
        "hidden_budget": world.budget,
        "required_nodes": sorted(world.required),
    }


def from_episode(episode: Mapping[str, Any]) -> GridWorld:
    """Rebuild a world from a well-formed episode, such as a row of the worlds table."""
    grid, graph = episode["grid"], episode["task_graph"]
    cells = frozenset((x, y) for x in range(grid["width"]) for y in range(grid["height"]))
    open_cells = cells - {(x, y) for x, y in grid["blocked"]}
    positions = {}
    for place, task_ids in episode["discovery_map"].items():
        x, y = place.split(",")
        positions.update(dict.fromkeys(task_ids, (int(x), int(y))))
    nodes = graph["nodes"]
    needs = {task: tuple(tuple(group) for group in node["prerequisites"]) for task, node in nodes.items()}
    depths = {task: node.get("depth") for task, node in nodes.items()}
    if None in depths.values():
        depths = {task: depth for depth, layer in enumerate(task_layers(needs)) for task in layer}
    origin = {name: episode[name] for name in _ORIGIN_FIELDS if name in episode}
    metadata = origin.get("metadata", {})
    if "exploit_only" in metadata:
        origin["metadata"] = {key: value for key, value in metadata.items() if key != "exploit_only"}
    tasks = tuple(
        TaskNode(task, node.get("visible_name", task), positions[task], needs[task], depths[task])
        for task, node in sorted(nodes.items())
    )
    return GridWorld(
        width=grid["width"],
        height=grid["height"],
        open_cells=open_cells,
        start=(grid["start"][0], grid["start"][1]),
        tasks=tasks,
        goal_id=graph["goal_id"],
        budget=episode.get("hidden_budget", budget_for(DEFAULT_ALPHA, len(open_cells))),
        origin=origin,
        exploit_only=metadata.get("exploit_only") is True,
    )


def task_layers(needs: Mapping[str, Sequence[Sequence[str]]]) -> list[list[str]]:
    """Return the tasks in layers, each one below the deepest of those that it names, or raise `CycleError`."""
    order = TopologicalSorter({task: [one for group in groups for one in group] for task, groups in needs.items()})
    order.prepare()
    layers = []
    while layer := order.get_ready():
        layers.append(sorted(layer))
        order.done(*layer)
    return layers
