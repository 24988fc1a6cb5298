"""The error metric and lost steps, on any world of places, exits and tasks. See docs/metric.md and causes.md.

What the agent knows decides the `Case`, and the case decides the targets. A step is an error if it is invalid, if it
comes no nearer to any target, or if it repeats the walk since the last progress while there are several targets.
`GraphWalk.step` holds that rule. A task may score by a faster twin, in a metric.py of its own.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar

LOST = ("lost_exploring", "lost_exploiting")
LOST_UNREADABLE = "lost_unreadable"
Spot = TypeVar("Spot", int, str)
Kind = Literal["invalid", "unreadable", "look"]
"""A step that the world refused, a reply that named no action, or one that only asked to see something."""
Exits = Mapping[str, str | None]
"""The far end of each exit by its name, or None where that is not known."""


class Case(IntEnum):
    """The situation before a move, which decides its targets. The number is the stored `metric_case`."""

    NOTHING_READY = 1
    """The targets are the frontier: the places that are known and not yet visited, and the exits with no known end."""
    GOAL_READY = 2
    """The goal is the only target."""
    NO_FRONTIER = 3
    """The targets are the ready tasks: those that have been found, and could be done now."""
    READY_AND_FRONTIER = 4
    """The targets are the ready tasks and the frontier."""


EXPLORATION_CASES = (Case.NOTHING_READY, Case.READY_AND_FRONTIER)
"""Exploration error is the share of the steps in these cases that are errors."""
EXPLOITATION_CASES = (Case.GOAL_READY, Case.NO_FRONTIER, Case.READY_AND_FRONTIER)
"""Exploitation error is that share in these cases. `READY_AND_FRONTIER` counts towards both rates."""


class Reason(StrEnum):
    """Why a step is an error. The first that applies is given."""

    INVALID = "invalid"
    NO_GAIN = "no_gain"
    LOOP = "loop"
    EDGE_REUSE = "edge_reuse"
    CELL_REUSE = "cell_reuse"


class Contradiction(Exception):
    """A step does not fit what the walk has shown so far."""


@dataclass(frozen=True)
class Sight:
    """What the agent learns at the start, or from one step."""

    place: str
    exits: Mapping[str, Exits] = field(default_factory=dict)
    """For some places, all the exits that can be taken."""
    ready: Mapping[str, str] | None = None
    """The place of each task that could be done now. None means that they have not changed."""


class Judged(NamedTuple):
    """The verdict on one step."""

    case: Case
    is_judged: bool
    """False for a look, and where no known way led to a target. Such a step counts in no error rate."""
    reason: Reason | None
    targets: frozenset[str]
    age: int | None
    """The steps since the agent last saw its nearest target."""


class LostLeg(NamedTuple):
    first: int
    last: int
    lost: int
    is_exploring: bool


class KnownWorld:
    """What the agent knows. The far end of an exit that it has yet to take stands as a place of its own."""

    def __init__(self, goal: str | None) -> None:
        self.goal = goal
        self.visited: set[str] = set()
        self.exits: dict[str, dict[str, str]] = {}
        self.ready: Mapping[str, str] = {}
        self._distances: dict[str, dict[str, int]] = {}

    def after(self, sight: Sight, came_by: tuple[str, str] | None = None) -> "KnownWorld":
        """Returns what is known after a sight, which is this object if it held nothing new."""
        exits = dict(self.exits)
        if came_by:
            exits[came_by[0]] = {**exits[came_by[0]], came_by[1]: sight.place}
        for place, own in sight.exits.items():
            exits[place] = {name: self._far_end(exits, place, name, end) for name, end in own.items()}
        ready = self.ready if sight.ready is None else sight.ready
        if sight.place in self.visited and (exits, ready) == (self.exits, self.ready):
            return self
        known = KnownWorld(self.goal)
        known.visited, known.exits, known.ready = self.visited | {sight.place}, exits, ready
        return known

    @cached_property
    def frontier(self) -> frozenset[str]:
        return frozenset(end for place in self.visited for end in self.exits.get(place, {}).values()) - self.visited

    @cached_property
    def case(self) -> Case:
        if not self.ready:
            return Case.NOTHING_READY
        if self.goal in self.ready:
            return Case.GOAL_READY
        return Case.READY_AND_FRONTIER if self.frontier else Case.NO_FRONTIER

    @cached_property
    def targets(self) -> frozenset[str]:
        if self.goal is not None and self.goal in self.ready:
            return frozenset([self.ready[self.goal]])
        return self.frontier.union(self.ready.values())

    def distances(self, origin: str) -> Mapping[str, int]:
        """Returns the steps to each place that can be reached by known exits."""
        if origin not in self._distances:
            found, queue = {origin: 0}, [origin]
            for place in queue:
                for end in self._ways.get(place, ()):
                    if end not in found:
                        found[end] = found[place] + 1
                        queue.append(end)
            self._distances[origin] = found
        return self._distances[origin]

    def most_gained(self, start: str, end: str) -> int:
        """Returns the most by which `end` is nearer than `start` to some target, or 0 if both reach none."""
        before, after = self.distances(start), self.distances(end)
        return max((before[one] - after[one] for one in self.targets if one in before and one in after), default=0)

    @cached_property
    def _ways(self) -> Mapping[str, list[str]]:
        """The known exits, and a way back from each place that has not been visited."""
        ways = {place: list(own.values()) for place, own in self.exits.items()}
        for place in self.visited:
            for end in set(self.exits.get(place, {}).values()) - self.visited:
                ways.setdefault(end, []).append(place)
        return ways

    @staticmethod
    def _far_end(exits: Mapping[str, Mapping[str, str]], place: str, name: str, end: str | None) -> str:
        known = exits.get(place, {}).get(name, unknown_end(place, name))
        if end is not None and known not in (end, unknown_end(place, name)):
            raise Contradiction(f"the exit {name} of {place} leads to {end}, though it led to {known}")
        return end or known


def unknown_end(place: str, exit_name: str) -> str:
    """Returns the name that stands for the far end of an exit until it is known. No place may hold a line feed."""
    return f"{place}\n{exit_name}"


class GraphWalk:
    """Judges each step of a walk on what was known before it. Progress is anything that changes what is known."""

    def __init__(self, start: Sight, goal: str | None) -> None:
        self.known, self.place = KnownWorld(goal).after(start), start.place
        self.steps: list[Judged] = []
        self._closed: list[LostLeg] = []
        self._done: set[str | None] = set()
        self._last_at = {self.place: 0}
        self._begin_leg()

    def step(self, action: str | None, sight: Sight, *, done: str | None = None, kind: Kind | None = None) -> Judged:
        """Judges a step that led to `sight`, and in which the task `done` was finished, if any.

        Raises:
            Contradiction: If no known exit leads there.
        """
        known = self.known
        if done in self._done and done not in known.ready:
            done = None  # to finish a task again is no progress
        self._done.add(done)
        if sight.ready is None and done in known.ready:
            sight = replace(sight, ready={task: place for task, place in known.ready.items() if task != done})
        is_move = sight.place != self.place or (kind is None and action in known.exits.get(self.place, {}))
        if is_move:
            exit_name = self._exit_to(sight.place, action)
            end, after = known.exits[self.place][exit_name], known.after(sight, (self.place, exit_name))
        else:
            end, after = self.place, known.after(sight)
        is_progress = after is not known or done is not None

        reason: Reason | None
        if kind in ("invalid", "unreadable"):
            reason = Reason.INVALID
        elif is_move:
            repetition = self._segment.extend(end) if not is_progress and len(known.targets) > 1 else None
            reason = repetition if known.most_gained(self.place, end) > 0 else Reason.NO_GAIN
        else:  # to stay is useful only to finish a task, which must be the goal once that is ready
            is_useful = done == known.goal if known.case is Case.GOAL_READY else done is not None
            reason = None if is_useful else Reason.NO_GAIN
        is_judged = reason is Reason.INVALID or (kind != "look" and self._reaches_a_target(self.place))
        self.steps.append(Judged(known.case, is_judged, reason if is_judged else None, known.targets, self._age()))

        if is_progress:
            self._closed.append(self._leg(self._useful_up_to(end, is_task=not is_move and done is not None, done=done)))
        self.known, self.place = after, sight.place
        self._last_at[self.place] = len(self.steps)
        if is_progress:
            self._begin_leg()
        return self.steps[-1]

    def losses(self) -> list[LostLeg]:
        """Returns the legs that lost steps. The last may end with the walk, and not with progress."""
        unfinished = self._leg(max(0, self.known.most_gained(self._leg_start, self.place)))
        return [leg for leg in (*self._closed, unfinished) if leg.lost]

    def scores(self) -> dict[str, Any]:
        """Returns the counts and rates of errors."""
        judged = [step for step in self.steps if step.is_judged]
        return error_rates(Counter(step.case for step in judged), Counter(step.case for step in judged if step.reason))

    def _exit_to(self, place: str, action: str | None) -> str:
        exits = self.known.exits.get(self.place, {})
        if action is not None and action in exits:
            if exits[action] not in (place, unknown_end(self.place, action)):
                raise Contradiction(
                    f"the exit {action} of {self.place} leads to {place}, though it led to {exits[action]}"
                )
            return action
        for name, end in exits.items():
            if end == place:
                return name
        raise Contradiction(f"it goes from {self.place} to {place}, and {action} is no exit there")

    def _useful_up_to(self, end: str, *, is_task: bool, done: str | None) -> int:
        """Returns the useful steps of a leg that ends with progress. A task that is done on the spot takes one."""
        known = self.known
        if known.case is Case.GOAL_READY and self._reaches_a_target(self._leg_start):
            return known.most_gained(self._leg_start, end) + (is_task and done == known.goal)
        return known.distances(self._leg_start)[end] + is_task

    def _reaches_a_target(self, place: str) -> bool:
        return not self.known.targets.isdisjoint(self.known.distances(place))

    def _leg(self, useful: int) -> LostLeg:
        first, last = self._steps_before_leg + 1, len(self.steps)
        return LostLeg(first, last, last - first + 1 - useful, self.known.case is Case.NOTHING_READY)

    def _begin_leg(self) -> None:
        self._leg_start, self._steps_before_leg, self._segment = self.place, len(self.steps), Segment[str]()

    def _age(self) -> int | None:
        """The nearest target is a task if any is ready. It is seen from its place, and a new place from beside it."""
        known, away = self.known, self.known.distances(self.place)
        wanted = known.targets if known.case is Case.GOAL_READY else set(known.ready.values()) or known.frontier
        least = min((away[one] for one in wanted if one in away), default=None)
        nearest = {one for one in wanted if least is not None and away.get(one) == least}
        if not known.ready:
            nearest = {place for place in known.visited if not nearest.isdisjoint(known.exits.get(place, {}).values())}
        seen = [self._last_at[place] for place in nearest if place in self._last_at]
        return len(self.steps) - max(seen) if seen else None


class Segment(Generic[Spot]):
    """The walk since the last progress, and its stale score: loops closed, plus uses of an edge or cell beyond two."""

    __slots__ = ("_edge_uses", "_last", "_visits", "score")

    def __init__(self, first: Spot | None = None) -> None:
        self.score = 0
        self._last: Spot | None = first
        self._visits: dict[Spot, int] = {} if first is None else {first: 1}
        self._edge_uses: dict[tuple[Spot, Spot], int] = {}

    def extend(self, cell: Spot) -> Reason | None:
        """Walk on to `cell`, and return why the score rose, or None if it did not."""
        last, self._last = self._last, cell
        visits = self._visits[cell] = self._visits.get(cell, 0) + 1
        if last is None:
            return None
        edge = (last, cell) if last < cell else (cell, last)
        uses = self._edge_uses[edge] = self._edge_uses.get(edge, 0) + 1
        if visits == 1:
            return None
        closes_loop = uses == 1  # a new edge into an old cell
        self.score += closes_loop + (uses > 2) + (visits > 2)
        if closes_loop:
            return Reason.LOOP
        if uses > 2:
            return Reason.EDGE_REUSE
        return Reason.CELL_REUSE if visits > 2 else None

    def would_rise(self, cell: Spot) -> bool:
        """Return whether walking on to `cell` would raise the score."""
        last, visits = self._last, self._visits.get(cell, 0)
        if last is None or not visits:
            return False
        edge = (last, cell) if last < cell else (cell, last)
        return visits > 1 or self._edge_uses.get(edge) != 1


def error_rates(steps: Mapping[Case, int], errors: Mapping[Case, int]) -> dict[str, Any]:
    """Returns the stored counts and rates, from the judged steps and the errors in each case."""
    found: dict[str, Any] = {}
    for kind, cases in (("exploration", EXPLORATION_CASES), ("exploitation", EXPLOITATION_CASES), ("union", Case)):
        total, wrong = (sum(counts.get(case, 0) for case in cases) for counts in (steps, errors))
        found |= {
            f"{kind}_steps": total,
            f"{kind}_error_count": wrong,
            f"{kind}_error": wrong / total if total else None,
        }
    del found["union_steps"]
    return found


def lost_shares(legs: Iterable[LostLeg], unreadable: int, budget: int) -> dict[str, float]:
    """Returns the shares of the budget that were lost while exploring, while exploiting, and to replies with no move.

    The last is part of the other two.
    """
    counts = {**dict.fromkeys(LOST, 0), LOST_UNREADABLE: unreadable}
    for leg in legs:
        counts[LOST[0] if leg.is_exploring else LOST[1]] += leg.lost
    return {name: count / max(1, budget) for name, count in counts.items()}
