"""A grid world in play: what the agent observes at each step, and the scores that the metric gives it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from symexp.core.metric import Case
from symexp.core.protocols import Status
from symexp.tasks.grid.metric import Rule, Walk, lost_scores
from symexp.tasks.grid.world import MOVES, GridWorld, Position, Prerequisites, TaskNode, neighbours, to_episode


class Sighting(NamedTuple):
    """A task as it is seen from its cell. Other tasks appear by name only."""

    name: str
    active: bool
    prerequisites: Prerequisites
    leads_to: tuple[str, ...]


class Chart(NamedTuple):
    """The whole world, which exploit-only mode shows at the start."""

    open_cells: frozenset[Position]
    tasks: Mapping[Position, Sighting]


class GridObservation(NamedTuple):
    """All that an agent sees at one step."""

    step: int
    position: Position
    legal_moves: tuple[str, ...]
    goal: str
    task: Sighting | None
    last_action: str | None
    last_valid: bool
    chart: Chart | None = None


class GridEnv:
    """Plays one world, and scores each move as it is made."""

    def __init__(self, world: GridWorld, rule: Rule = Rule.BENCHMARK) -> None:
        self.world = world
        self._rule = rule
        self._legal_moves: dict[Position, tuple[str, ...]] = {}
        self.walk = Walk(world, rule)
        self.assisted: Collection[Case] = ()
        """The cases in which the moves are not the player's, and so are not judged."""

    @property
    def status(self) -> Status | None:
        if self.walk.solved:
            return Status.SOLVED
        return Status.BUDGET_EXHAUSTED if len(self.walk.steps) >= self.world.budget else None

    def reset(self) -> GridObservation:
        if self.walk.steps:
            self.walk = Walk(self.world, self._rule)
        observation = self._observe(None, True)
        if not self.world.exploit_only:
            return observation
        tasks = {place: self._sighting(task) for place, task in sorted(self.world.task_at.items())}
        return observation._replace(chart=Chart(self.world.open_cells, tasks))

    def next_split(self) -> None:
        return None

    def step(self, action: str | None) -> GridObservation:
        if self.status is not None:
            raise RuntimeError("The episode is over. Call reset() to play again.")
        if action is not None and action not in MOVES:
            raise ValueError(f"{action!r} is not a move. An agent returns {', '.join(MOVES)} or None.")
        return self._observe(action, self.walk.move(action).valid)

    def scores(self) -> Mapping[str, object]:
        world = self.world
        about = {"graph_id": world.graph_id, "layout_id": world.layout_id, "open_cells": len(world.open_cells)}
        return {**vars(self.walk.scores(self.assisted)), **lost_scores(self.walk, self.assisted), **about}

    def step_columns(self) -> Mapping[str, Sequence[object]]:
        steps, assisted = self.walk.steps, self.assisted
        return {
            "split": [0] * len(steps),
            "t": range(1, len(steps) + 1),
            "action": [step.action for step in steps],
            "valid": [step.valid for step in steps],
            "x": [step.position[0] for step in steps],
            "y": [step.position[1] for step in steps],
            "metric_case": [int(step.case) for step in steps],
            "error": [None if step.case in assisted else step.reason is not None for step in steps],
            "error_reason": [None if step.case in assisted else step.reason for step in steps],
        }

    def _observe(self, action: str | None, valid: bool) -> GridObservation:
        world, position = self.world, self.walk.position
        legal_moves = self._legal_moves.get(position)
        if legal_moves is None:
            ways = zip(MOVES, neighbours(position), strict=True)
            legal_moves = tuple([move for move, cell in ways if cell in world.open_cells])
            self._legal_moves[position] = legal_moves
        task = world.task_at.get(position)
        sighting = None if task is None else self._sighting(task)
        return GridObservation(len(self.walk.steps), position, legal_moves, world.goal.name, sighting, action, valid)

    def _sighting(self, task: TaskNode) -> Sighting:
        # Sorted by name, since the order of ids would tell which task is shallower.
        tasks = self.world.task_by_id
        groups = (tuple(sorted(tasks[member].name for member in group)) for group in task.prerequisites)
        leads_to = sorted(successor.name for successor in self.world.successors[task.id])
        return Sighting(task.name, task.id in self.walk.active, tuple(sorted(groups)), tuple(leads_to))


@dataclass(frozen=True)
class GridInstance:
    """A grid world as a sweep handles it."""

    world: GridWorld

    @property
    def world_id(self) -> str:
        return self.world.world_id

    @property
    def budget(self) -> int:
        return self.world.budget

    @property
    def spec(self) -> Mapping[str, object]:
        return to_episode(self.world)

    def make_env(self, splits: int = 1) -> GridEnv:
        return GridEnv(self.world)
