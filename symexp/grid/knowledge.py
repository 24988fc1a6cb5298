"""What an agent can work out from its observations alone."""

from symexp.grid.geometry import MOVES, Position, neighbours
from symexp.grid.observation import Observation, Sighting
from symexp.grid.world import satisfied

# Neighbours by rising (x, y), which is how the benchmark's agents break ties.
_WAYS = sorted(MOVES.items(), key=lambda way: way[1])


class Knowledge:
    def __init__(self) -> None:
        self.visited: set[Position] = set()
        self.frontier: set[Position] = set()
        self.walls: set[Position] = set()
        self.tasks: dict[Position, Sighting] = {}
        self.active: set[str] = set()
        self.ready: dict[str, Position] = {}
        """Discovered tasks that the next visit will activate."""

    def learn(self, observation: Observation) -> None:
        position, task = observation.position, observation.task
        if position not in self.visited:
            self.visited.add(position)
            self.frontier.discard(position)
            for move, cell in zip(MOVES, neighbours(position), strict=True):
                if move not in observation.legal_moves:
                    self.walls.add(cell)
                elif cell not in self.visited:
                    self.frontier.add(cell)
        if task is not None and self.tasks.get(position) != task:
            self.tasks[position] = task
            if task.active:
                self.active.add(task.name)
            self.ready = {
                known.name: place
                for place, known in self.tasks.items()
                if not known.active and satisfied(known.prerequisites, self.active)
            }

    def first_move(self, origin: Position, targets: set[Position], *, cross_frontier: bool) -> str | None:
        """The first move of a shortest known route to the nearest target, the smallest (x, y) on ties.

        Without `cross_frontier`, every edge of the route has a visited end.
        """
        first_moves: dict[Position, str | None] = {origin: None}
        wave = [origin]
        while wave:
            reached = []
            for cell in wave:
                may_enter_frontier = cross_frontier or cell in self.visited
                for move, (dx, dy) in _WAYS:
                    ahead = (cell[0] + dx, cell[1] + dy)
                    known = ahead in self.visited or (may_enter_frontier and ahead in self.frontier)
                    if known and ahead not in first_moves:
                        first_moves[ahead] = first_moves[cell] or move
                        reached.append(ahead)
            if found := targets.intersection(reached):
                return first_moves[min(found)]
            wave = reached
        return None
