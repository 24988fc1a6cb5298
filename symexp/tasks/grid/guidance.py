"""The right moves at each step, given as hints for the diagnosis and as lessons for training. See docs/causes.md.

All of it is worked out from what the agent had seen.
"""

import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from symexp.core.metric import Case
from symexp.core.prompts import Prompt
from symexp.core.protocols import World
from symexp.core.rng import Stream
from symexp.core.task import Cause, HintedStep, Hints, Lesson, Remedy
from symexp.core.tools import ToolCall
from symexp.tasks.grid.board import Cell, CellSet
from symexp.tasks.grid.dialogue import GridDialogue, MemoryFields, summarize
from symexp.tasks.grid.env import GridEnv, GridInstance, GridObservation
from symexp.tasks.grid.knowledge import Knowledge
from symexp.tasks.grid.metric import Rule, Step, Walk
from symexp.tasks.grid.world import MOVES, GridWorld, Position, format_position, neighbours

_NEUTRAL = "It is your turn."
_FILLER = (
    "This note holds no information about the game. It is only here to take up room, as other notes do. "
    "Nothing in it needs an answer, and the rules are the same as before. "
)
_FACTS, _ALL = MemoryFields(ready=False), MemoryFields()
_SUMMARY = Remedy("agent=llm_memory", "gives it that reminder at every turn", "agent.memory.visited")
_READY = Remedy("agent=llm_memory", "lists the ready tasks at every turn", "agent.memory.ready")
_BALANCE = Remedy("prompt=default-balance", "says when to explore and when to go back", "prompt.strategy")
_REASON_FIRST = Remedy("prompt=reasoning", "lets it reason before each move", "prompt.reasoning")
# The first of each pair keeps what the prompt has already.
_STRATEGY = [_BALANCE._replace(override="prompt=reasoning-balance", only_with="prompt.reasoning"), _BALANCE]
_REASONING = [_REASON_FIRST._replace(override="prompt.reasoning=true", only_with="prompt.strategy"), _REASON_FIRST]


class Guidance(NamedTuple):
    """The target and the right moves before one step. There is no target only in a world that cannot be solved."""

    acceptable: tuple[str, ...]
    """The moves that are no error, or that shorten the way to the target or to another that is as near."""
    forced: bool
    """The metric calls every move an error."""
    target: Position | None
    """The goal if it is ready, else the nearest ready task, else the nearest frontier cell."""
    distance: int | None
    age: int | None
    """Steps since the target was last seen: a task from its own cell, a frontier cell from one beside it."""
    best: str | None
    """The first move of a shortest known path to the target."""


class GuidedWalk(Walk):
    """A walk that can say what its next move should be."""

    def __init__(self, world: GridWorld, rule: Rule = Rule.BENCHMARK) -> None:
        super().__init__(world, rule)
        self._last_at = {self.position: 0}

    def move(self, action: str | None) -> Step:
        step = super().move(action)
        self._last_at[step.position] = len(self.steps)
        return step

    def guidance(self) -> Guidance:
        """Return the target and the right moves, as they are before the next move."""
        board = self.board
        error_free = [move for move in MOVES if self.is_error_free(move)]
        nearest, distance = self._nearest_targets()
        if not nearest:
            return Guidance(tuple(error_free), not error_free, None, None, None, None)
        target = board.first(nearest)
        acceptable = tuple(move for move in MOVES if move in error_free or self._heads_for(nearest, move))
        best = next(move for move in (*error_free, *acceptable) if self._heads_for(board.only(target), move))
        return Guidance(acceptable, not error_free, board.positions[target], distance, self._age_of(target), best)

    def is_error_free(self, action: str | None) -> bool:
        """Return whether `move` would find no error in the action, without playing it."""
        board = self.board
        cell = self._cell + board.offsets[action] if action in MOVES else None
        if cell is None or cell not in board.positions:
            return False
        if board.contains(self._progress_cells, cell):
            return not self._strays_from_goal(cell)
        repeats = self._has_several_targets and self._segment.would_rise(cell)
        return not repeats and self._gains(cell)

    def target_age(self) -> int | None:
        """Return the `age` that `guidance` would give, in a fraction of its time."""
        nearest, _ = self._nearest_targets()
        return self._age_of(self.board.first(nearest)) if nearest else None

    def _age_of(self, target: Cell) -> int:
        position = self.board.positions[target]
        seen_from = (position,) if self._ready else neighbours(position)
        return len(self.steps) - max([self._last_at.get(cell, 0) for cell in seen_from])

    def _nearest_targets(self) -> tuple[CellSet, int]:
        """Return the nearest targets and their distance. Ready tasks come before frontier cells, however far."""
        targets = self._ready if self.case is Case.READY_AND_FRONTIER else self._targets
        return self.board.nearest(self._cell, targets, self._known)

    def _heads_for(self, targets: CellSet, move: str) -> bool:
        board = self.board
        cell = self._cell + board.offsets[move]
        return cell in board.positions and board.starts_shortest_path(self._cell, cell, targets, self._known)


def guide(world: GridWorld, actions: Iterable[str | None], rule: Rule = Rule.BENCHMARK) -> Iterator[Guidance]:
    """Yield the guidance that held before each action of an episode."""
    walk = GuidedWalk(world, rule)
    for action in actions:
        yield walk.guidance()
        walk.move(action)


class GridHints(Hints):
    """The notes that the diagnosis adds to a prompt, and the cause of error that each points to."""

    rungs = ("a neutral sentence", "the map and the tasks", "and what is ready", "and the target", "and the next cell")
    causes = (
        Cause(
            "memory",
            "it lost track of the map or the tasks",
            "go away when it is reminded of the map and the tasks",
            [_SUMMARY],
        ),
        Cause(
            "rules",
            "it had the facts, and missed which tasks were ready",
            "go away when it is told which tasks are ready",
            [_READY, *_REASONING],
        ),
        Cause(
            "choice",
            "it knew what could be done, and headed elsewhere or dithered",
            "go away when it is told which cell to head for",
            [*_STRATEGY, *_REASONING],
        ),
        Cause(
            "routing",
            "it knew where to go, and not the way",
            "go away when it is told the way to its target",
            _REASONING,
        ),
        Cause(
            "execution",
            "it slipped, mixed up the axes or broke the reply format",
            "remain even when it is told which cell to step to",
            _REASONING,
        ),
    )

    def probes(
        self, world: World, actions: Sequence[Any], steps: Collection[int], memory: Mapping[str, Any] | None
    ) -> Iterator[HintedStep]:
        env, known = world.make_env(), Knowledge()
        assert isinstance(env, GridEnv)
        own = None if memory is None else MemoryFields.read(memory, "agent.memory")
        observation, played = env.reset(), actions[: max(steps)]
        for t, (action, guidance) in enumerate(zip(played, guide(env.world, played), strict=True), 1):
            known.learn(observation)
            if t in steps:
                notes = _notes(known, observation, guidance, own)
                summary = max(filter(None, notes[1:3]), key=len, default=None)
                yield HintedStep(t, notes, guidance.acceptable, summary and _placebo(len(summary)))
            observation = env.step(action)


def _notes(known: Knowledge, now: GridObservation, guidance: Guidance, own: MemoryFields | None) -> list[str | None]:
    """Return the note for each rung of hints, or no notes if there is nowhere left to go."""
    if guidance.target is None or guidance.best is None:
        return []
    has_facts = own is not None and all(getattr(own, name) for name, wanted in _FACTS if wanted)
    has_ready = own is not None and own.ready
    facts = None if has_facts else summarize(known, now.goal, _FACTS)
    summary = None if has_ready else summarize(known, now.goal, _ALL)
    (x, y), (dx, dy) = now.position, MOVES[guidance.best]
    target = "\n".join(
        filter(None, [summary or facts, f"Target: {format_position(guidance.target)} is the cell to head for."])
    )
    way = f"{target}\nNext cell: {format_position((x + dx, y + dy))} is on a shortest way there, so step to it."
    return [_NEUTRAL, facts, summary, target, way]


def _placebo(length: int) -> str:
    """Return a note of about this many characters that says nothing about the game."""
    return textwrap.shorten(_FILLER * (length // len(_FILLER) + 2), length, placeholder=".")


class GridTeacher:
    """Gives a right and a wrong move at each step, for training data."""

    def lessons(self, world: GridInstance, actions: Sequence[str | None], seed: int) -> Iterator[Lesson]:
        walk, stream = GuidedWalk(world.world), Stream("lessons", world.world_id, seed)
        for action in actions:
            guidance = walk.guidance()
            ahead = dict(zip(MOVES, neighbours(walk.position), strict=True))
            errors = [move for move in MOVES if move not in guidance.acceptable]
            # A legal move that is wrong teaches more than a wall does.
            errors = [move for move in errors if ahead[move] in world.world.open_cells] or errors
            aim = "a task that is ready" if walk.ready_tasks else "a cell that I have not visited"
            reason = f"I head for {format_position(guidance.target)}, {aim}." if guidance.target else ""
            wrong = _as_tool_call(stream.choice(errors)) if errors else None
            yield Lesson(
                _as_tool_call(action), action in guidance.acceptable, _as_tool_call(guidance.best), reason, wrong
            )
            walk.move(action)

    def dialogue(self, prompt: Prompt) -> GridDialogue:
        return GridDialogue(prompt, None)

    def first_seed(self, spec: Mapping[str, Any], seed: int) -> int:
        return seed


def _as_tool_call(move: str | None) -> ToolCall | None:
    return None if move is None else ToolCall("move", {"direction": move})
