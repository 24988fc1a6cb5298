"""The error metric and lost steps on a grid. `Walk.move` holds the rule. See docs/metric.md.

`core/metric.py` defines both on any graph, and this gives the same verdicts much faster. It also has the paper's rule,
beside the benchmark's.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from symexp.core.metric import EXPLOITATION_CASES, Case, LostLeg, Reason, Segment, error_rates, lost_shares
from symexp.tasks.grid.board import Board, Cell, CellSet, board_of
from symexp.tasks.grid.world import MOVES, GridWorld, Position, TaskNode, satisfied

ASSISTED_CASES = {"exploration": (Case.NOTHING_READY,), "exploitation": EXPLOITATION_CASES}
"""For each value of `agent.assist`, the cases in which the reference agent moves for the player."""


class Rule(StrEnum):
    """Whether to score as the benchmark's published results do, or by the letter of the paper's equation."""

    BENCHMARK = "benchmark"
    PAPER = "paper"


@dataclass(slots=True)
class Step:
    """A move and its verdict."""

    action: str | None
    valid: bool
    position: Position
    """Where the agent is after the step."""
    case: Case
    reason: Reason | None
    """None unless the step is an error."""


class View(NamedTuple):
    """What the next move will be judged on."""

    position: Position
    visited: frozenset[Position]
    frontier: frozenset[Position]
    ready: frozenset[Position]
    targets: frozenset[Position]
    active: frozenset[str]


class Leg(NamedTuple):
    """The steps from one progress to the next, or to the end of the walk. What is known stays the same in it."""

    first: int
    last: int
    """The numbers of its first and its last step, from 1."""
    start: Cell
    end: Cell
    case: Case
    known: CellSet
    targets: CellSet
    ends_with_progress: bool

    def useful_steps(self, board: Board) -> int:
        """Return what the leg achieved, in steps. That is negative if it led away from a goal that was ready."""
        start, end, targets, known = self.start, self.end, self.targets, self.known
        if not self.ends_with_progress:
            return board.most_gained(start, end, targets, known)
        if self.case is Case.GOAL_READY:
            return board.distance(start, targets, known) - board.distance(end, targets, known)
        return board.distance(start, board.only(end), known)


@dataclass(frozen=True)
class Scores:
    """The totals of a walk. A rate is None when no step counts towards it."""

    success: bool
    steps: int
    invalid_actions: int
    coverage: float
    exploration_steps: int
    exploration_error_count: int
    exploration_error: float | None
    exploitation_steps: int
    exploitation_error_count: int
    exploitation_error: float | None
    union_error_count: int
    union_error: float | None


class Walk:
    """Moves through a world and judges each move as it is made.

    A move makes progress if it enters a frontier cell or a ready task. No other move changes what is known, so the
    case and the targets are worked out only then.
    """

    def __init__(self, world: GridWorld, rule: Rule = Rule.BENCHMARK) -> None:
        self.world = world
        self.position = world.start
        self.steps: list[Step] = []
        self.active: set[str] = set()
        self.solved = False
        self._by_paper = rule is Rule.PAPER
        self._legs: list[Leg] = []
        self._steps_before_leg = 0
        self.board = board = board_of(world.width, world.open_cells)
        self._task_at = {board.cell_at(task.position): task for task in world.tasks}
        self._cell = board.cell_at(world.start)
        self._goal = board.set_of([world.goal.position])
        self._visited: CellSet = 0
        self._known: CellSet = 0
        """The visited cells and the frontier. Distances are measured through these."""
        self._ready: CellSet = 0
        if world.exploit_only:
            self._visited = self._known = board.open_cells
            self._ready = board.set_of(task.position for task in world.tasks if () in task.prerequisites)
        self._make_progress(self._cell)

    def move(self, action: str | None) -> Step:
        """Play one move, and return it with its verdict. An invalid one leaves the position as it is."""
        case, board = self.case, self.board
        cell = self._cell + board.offsets[action] if action in MOVES else None
        if cell is None or cell not in board.positions:
            step = Step(action if action in MOVES else None, False, self.position, case, Reason.INVALID)
            self.steps.append(step)
            return step

        if board.contains(self._progress_cells, cell):
            reason = Reason.NO_GAIN if self._strays_from_goal(cell) else None
            done = len(self.steps) + 1
            if done - self._steps_before_leg > 1 or case is Case.GOAL_READY:
                self._legs.append(self._leg(done, cell, ends_with_progress=True))
            self._steps_before_leg = done
            self._make_progress(cell)
        else:
            repetition = self._segment.extend(cell) if self._has_several_targets else None
            reason = repetition if self._gains(cell) else Reason.NO_GAIN

        self._cell = cell
        self.position = board.positions[cell]
        step = Step(action, True, self.position, case, reason)
        self.steps.append(step)
        return step

    def scores(self, assisted: Collection[Case] = ()) -> Scores:
        """Return the counts and the error rates so far. The steps in the `assisted` cases count in no rate."""
        steps = Counter(step.case for step in self.steps)
        errors = Counter(step.case for step in self.steps if step.reason)
        for case in assisted:
            steps[case] = errors[case] = 0
        return Scores(
            success=self.solved,
            steps=len(self.steps),
            invalid_actions=sum(not step.valid for step in self.steps),
            coverage=self._visited.bit_count() / len(self.world.open_cells),
            **error_rates(steps, errors),
        )

    def legs(self) -> list[Leg]:
        """Return the legs in which a step may have been lost. A single step into a target cannot be."""
        if len(self.steps) == self._steps_before_leg:
            return self._legs
        return [*self._legs, self._leg(len(self.steps), self._cell, ends_with_progress=False)]

    def view(self) -> View:
        """Return what is known now, as sets of positions."""
        positions_in = self.board.positions_in
        return View(
            position=self.position,
            visited=positions_in(self._visited),
            frontier=positions_in(self._known ^ self._visited),
            ready=positions_in(self._ready),
            targets=positions_in(self._targets),
            active=frozenset(self.active),
        )

    @property
    def ready_tasks(self) -> list[str]:
        """The ids of the tasks that have been found, and that a visit would activate."""
        return [task.id for cell, task in self._task_at.items() if self.board.contains(self._ready, cell)]

    def _leg(self, last: int, end: Cell, *, ends_with_progress: bool) -> Leg:
        first = self._steps_before_leg + 1
        return Leg(first, last, self._leg_start, end, self.case, self._known, self._targets, ends_with_progress)

    def _gains(self, cell: Cell) -> bool:
        """Return whether the move to `cell` shortens the distance to any target."""
        origin = self._cell
        gains = self._gain_of_move.get((origin, cell))
        if gains is None:
            gains = self.board.starts_shortest_path(origin, cell, self._targets, self._known)
            self._gain_of_move[origin, cell] = gains
            if not gains and self._targets:  # on a grid every move changes every distance, so the way back gains
                self._gain_of_move[cell, origin] = True
        return gains

    def _strays_from_goal(self, cell: Cell) -> bool:
        """Return whether progress to `cell` leads away from a ready goal, which only the paper's rule excuses.

        In every other case progress enters a target, and so it gains.
        """
        return self.case is Case.GOAL_READY and not self._by_paper and not self._gains(cell)

    def _make_progress(self, cell: Cell) -> None:
        """Enter a frontier cell or a ready task, and work out the case and the targets of the moves that follow."""
        self._visited |= self.board.only(cell)
        self._known |= self.board.around(cell)
        task = self._task_at.get(cell)
        if task is not None and satisfied(task.prerequisites, self.active):
            self._activate(task)

        frontier, ready = self._known ^ self._visited, self._ready
        if not ready:
            self.case, self._targets = Case.NOTHING_READY, frontier
        elif ready & self._goal:
            self.case, self._targets = Case.GOAL_READY, self._goal
        elif not frontier:
            self.case, self._targets = Case.NO_FRONTIER, ready
        else:
            self.case, self._targets = Case.READY_AND_FRONTIER, frontier | ready

        self._has_several_targets = self._targets.bit_count() > 1
        self._progress_cells = frontier | ready
        self._leg_start = cell
        self._gain_of_move: dict[tuple[Cell, Cell], bool] = {}
        self._segment: Segment[Cell] = Segment(cell if self._by_paper else None)

    def _activate(self, task: TaskNode) -> None:
        """Activate a task, and make ready those of its successors that have been found and now lack nothing."""
        self.active.add(task.id)
        self.solved = self.solved or task.id == self.world.goal_id
        self._ready &= ~self.board.set_of([task.position])
        for successor in self.world.successors[task.id]:
            if successor.id not in self.active and satisfied(successor.prerequisites, self.active):
                self._ready |= self._visited & self.board.set_of([successor.position])


def replay(world: GridWorld, actions: Iterable[str | None], rule: Rule = Rule.BENCHMARK) -> Walk:
    """Judge the actions in order. Any that come after the goal or beyond the budget are not played."""
    walk = Walk(world, rule)
    for _, action in zip(range(world.budget), actions, strict=False):
        if walk.solved:
            break
        walk.move(action)
    return walk


def losses(walk: Walk, assisted: Collection[Case] = ()) -> list[LostLeg]:
    """Return the player's own legs that lost steps."""
    found = []
    for leg in walk.legs():
        if leg.case not in assisted and (lost := leg.last - leg.first + 1 - leg.useful_steps(walk.board)):
            found.append(LostLeg(leg.first, leg.last, lost, leg.case is Case.NOTHING_READY))
    return found


def lost_scores(walk: Walk, assisted: Collection[Case] = ()) -> dict[str, float]:
    """Return the lost shares of the budget, under their stored names."""
    legs = losses(walk, assisted)
    unreadable = sum(step.action is None for leg in legs for step in walk.steps[leg.first - 1 : leg.last])
    return lost_shares(legs, unreadable, walk.world.budget)
