"""A grid world: a map, and a graph of tasks hidden on it."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from symexp.grid.geometry import Position

Prerequisites = tuple[tuple[str, ...], ...]
"""An OR of AND-groups. One empty group means that there are none."""


def satisfied(prerequisites: Prerequisites, active: Set[str]) -> bool:
    return any(all(member in active for member in group) for group in prerequisites)


def budget_for(alpha: float, open_cells: int) -> int:
    # By the decimal that the user wrote: as floats, 1.15 × 100 is just under 115.
    return math.floor(Fraction(str(alpha)) * open_cells)


@dataclass(frozen=True)
class Task:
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
    tasks: tuple[Task, ...]
    goal_id: str
    budget: int
    origin: Mapping[str, object] = field(default_factory=dict, compare=False)
    """Where the world came from, as fields of an episode file. It has no effect on play."""

    @cached_property
    def task_by_id(self) -> Mapping[str, Task]:
        return {task.id: task for task in self.tasks}

    @cached_property
    def task_at(self) -> Mapping[Position, Task]:
        return {task.position: task for task in self.tasks}

    @cached_property
    def successors(self) -> Mapping[str, tuple[Task, ...]]:
        found: dict[str, list[Task]] = {task.id: [] for task in self.tasks}
        for task in self.tasks:
            for parent in {member for group in task.prerequisites for member in group}:
                found[parent].append(task)
        return {task_id: tuple(tasks) for task_id, tasks in found.items()}

    @property
    def goal(self) -> Task:
        return self.task_by_id[self.goal_id]
