"""What an agent can work out from its observations alone: the map, the tasks, and the shortest routes."""

from collections.abc import Collection, Iterable, Iterator, Set
from itertools import pairwise
from typing import Self, TypeVar

from symexp.tasks.grid.env import Chart, GridObservation, Sighting
from symexp.tasks.grid.world import MOVES, Position, neighbours, satisfied

State = TypeVar("State")
_MOVE_BY = {offset: move for move, offset in MOVES.items()}


class Knowledge:
    """The map and the tasks, as far as the observations have shown them."""

    def __init__(self) -> None:
        self.visited: set[Position] = set()
        self.frontier: set[Position] = set()
        self.walls: set[Position] = set()
        self.tasks: dict[Position, Sighting] = {}
        self.active: set[str] = set()
        self.ready: dict[str, Position] = {}
        """Discovered tasks that the next visit will activate."""

    @classmethod
    def of(cls, observations: Iterable[GridObservation]) -> Self:
        known = cls()
        for observation in observations:
            known.learn(observation)
        return known

    def learn(self, observation: GridObservation) -> bool:
        """Take in an observation, and return whether it held anything new."""
        position, task = observation.position, observation.task
        if observation.chart is not None:
            self._study(observation.chart)
            return True
        is_new = position not in self.visited
        if is_new:
            self.visited.add(position)
            self.frontier.discard(position)
            for move, cell in zip(MOVES, neighbours(position), strict=True):
                if move not in observation.legal_moves:
                    self.walls.add(cell)
                elif cell not in self.visited:
                    self.frontier.add(cell)
        if task is None or self.tasks.get(position) == task:
            return is_new
        self.tasks[position] = task
        self.update_tasks()
        return True

    def update_tasks(self, also_active: Iterable[str] = ()) -> None:
        """Work out from `tasks` which are active and which are ready."""
        self.active = {task.name for task in self.tasks.values() if task.active}
        self.active.update(also_active)
        self.ready = {
            task.name: place
            for place, task in self.tasks.items()
            if task.name not in self.active and satisfied(task.prerequisites, self.active)
        }

    def readied_by(self, name: str) -> int:
        """Return how many discovered tasks would become ready if this one were activated."""
        then_active = self.active | {name}
        waiting = (task for task in self.tasks.values() if not task.active and task.name not in self.ready)
        return sum(satisfied(task.prerequisites, then_active) for task in waiting)

    def unknown_neighbours(self, cell: Position) -> int:
        return sum(
            not (near in self.visited or near in self.frontier or near in self.walls) for near in neighbours(cell)
        )

    def can_activate(self, name: str) -> bool:
        """Return whether the discovered tasks suffice to activate this one."""
        active = set(self.active)
        while name not in active:
            more = {task.name for task in self.tasks.values() if satisfied(task.prerequisites, active)} - active
            if not more:
                return False
            active |= more
        return True

    def _study(self, chart: Chart) -> None:
        self.visited = set(chart.open_cells)
        self.walls = {near for cell in chart.open_cells for near in neighbours(cell)} - chart.open_cells
        self.tasks = dict(chart.tasks)
        self.update_tasks()


class Routes:
    """A breadth-first search from one cell, which goes only as far as it is asked to.

    Without `cross_frontier`, every edge of a route has a visited end.
    """

    def __init__(
        self, origin: Position, visited: Set[Position], frontier: Set[Position], *, cross_frontier: bool = False
    ) -> None:
        self._visited, self._frontier, self._cross_frontier = visited, frontier, cross_frontier
        self._came_from: dict[Position, Position | None] = {origin: None}
        self._waves = [[origin]]

    def nearest(self, targets: Collection[Position]) -> list[Position]:
        """Return all the targets at the least distance, in the order in which the search meets them."""
        for wave in self._spread():
            if found := [cell for cell in wave if cell in targets]:
                return found
        return []

    def distances(self) -> dict[Position, int]:
        return {cell: distance for distance, wave in enumerate(self._spread()) for cell in wave}

    def to(self, targets: Collection[Position]) -> list[str]:
        """Return the moves to the nearest target, or no moves if there is no way to any."""
        found = self.nearest(targets)
        return _moves_along(_trace(self._came_from, found[0])) if found else []

    def _spread(self) -> Iterator[list[Position]]:
        waves, came_from, visited, frontier = self._waves, self._came_from, self._visited, self._frontier
        yield from waves
        while waves[-1]:
            wave = []
            for cell in waves[-1]:
                may_enter_frontier = self._cross_frontier or cell in visited
                for ahead in _in_order(cell):
                    if ahead not in came_from and (ahead in visited or (may_enter_frontier and ahead in frontier)):
                        came_from[ahead] = cell
                        wave.append(ahead)
            waves.append(wave)
            yield wave


def shortest_plan(known: Knowledge, origin: Position, goal: str, most_states: int) -> list[str]:
    """Return the fewest moves that activate the goal, or no moves if the search passes `most_states` states."""
    start = (origin, frozenset(known.active))
    came_from: dict[tuple[Position, frozenset[str]], tuple[Position, frozenset[str]] | None] = {start: None}
    queue = [start]
    for state in queue:
        cell, active = state
        for ahead in _in_order(cell):
            if ahead not in known.visited and not (cell in known.visited and ahead in known.frontier):
                continue
            task = known.tasks.get(ahead)
            activates = task is not None and task.name not in active and satisfied(task.prerequisites, active)
            reached = (ahead, active | {task.name} if task and activates else active)
            if reached in came_from:
                continue
            if len(came_from) >= most_states:
                return []
            came_from[reached] = state
            if goal in reached[1]:
                return _moves_along([place for place, _ in _trace(came_from, reached)])
            queue.append(reached)
    return []


def _in_order(cell: Position) -> tuple[Position, Position, Position, Position]:
    """Return a cell's neighbours by rising (x, y), which is how the benchmark's agents break ties."""
    x, y = cell
    return (x - 1, y), (x, y - 1), (x, y + 1), (x + 1, y)


def _trace(came_from: dict[State, State | None], end: State) -> list[State]:
    path = [end]
    while (before := came_from[path[-1]]) is not None:
        path.append(before)
    return path[::-1]


def _moves_along(path: list[Position]) -> list[str]:
    return [_MOVE_BY[ahead[0] - cell[0], ahead[1] - cell[1]] for cell, ahead in pairwise(path)]
