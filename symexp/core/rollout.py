"""The one way in which an episode is played, for every task and every kind of player."""

from collections.abc import Iterable, Iterator
from typing import Any

from symexp.core.chat import ASKED_AGAIN, Dialogue
from symexp.core.protocols import Agent, Env, EpisodeEnd, Status, World
from symexp.core.several_moves import MoveQueue

_SEEDS_APART = 2**32


class Rollout:
    """Step it yourself, or let an agent play. An episode has one split, unless its budget is shared out."""

    observation: Any
    status: Status | None
    """Why this split is over, or None while it runs."""
    _unreadable_run: int

    def __init__(self, env: Env[Any, Any], unreadable_limit: int | None = None) -> None:
        """`unreadable_limit` actions of None in a row end the split."""
        self.env = env
        self._unreadable_limit = unreadable_limit
        self._earlier: list[Status] = []
        self._begin(env.reset())

    @property
    def split(self) -> int:
        return len(self._earlier)

    @property
    def outcome(self) -> Status:
        """The status of an episode that is over. If a split ended early, that is the episode's status."""
        assert self.status is not None
        early = (status for status in (*self._earlier, self.status) if status is not Status.BUDGET_EXHAUSTED)
        return next(early, Status.BUDGET_EXHAUSTED)

    def step(self, action: object) -> None:
        """None stands for a reply that could not be read."""
        if self.status is not None:
            raise RuntimeError("The episode is over. Call reset() to play again.")
        self.observation = self.env.step(action)
        self.status = self.env.status
        self._unreadable_run = self._unreadable_run + 1 if action is None else 0
        if self._unreadable_run == self._unreadable_limit:
            self.end(Status.UNREADABLE_REPLIES)

    def end(self, status: Status) -> None:
        """Ends this split, unless it is over."""
        self.status = self.status or status

    def next_split(self) -> bool:
        """Begins the next split, and returns False if none is left."""
        assert self.status is not None
        if (observation := self.env.next_split()) is None:
            return False
        self._earlier.append(self.status)
        self._begin(observation)
        return True

    def play(self, agent: Agent[Any, Any], seed: int) -> Status:
        """Plays to the end, with a fresh agent for each split. Any error passes through, so it never becomes a move."""
        while True:
            agent.reset(seed + _SEEDS_APART * self.split)
            try:
                while self.status is None:
                    self.step(agent.act(self.observation))
            except EpisodeEnd as end:
                self.end(end.status)
            if not self.next_split():
                return self.outcome

    def replay(self, actions: Iterable[tuple[int, object]]) -> Iterator[object]:
        """Plays stored actions, each with its split. Each is yielded first, while `observation` is what it answered.

        So stop iterating to have the episode as it was before any step.
        """
        for split, action in actions:
            while self.split < split:
                self.end(Status.ABANDONED)
                self.next_split()
            yield action
            self.step(action)

    def _begin(self, observation: object) -> None:
        self.observation, self.status, self._unreadable_run = observation, self.env.status, 0


class TextRollout(Rollout):
    """A rollout in the chat agent's words, for a player that takes its own turns, such as an MCP client or a person."""

    def __init__(self, world: World, dialogue: Dialogue[Any, Any]) -> None:
        super().__init__(world.make_env(), dialogue.unreadable_limit)
        self.world = world
        self.dialogue = dialogue
        self.observations = [self.observation]
        first = dialogue.turn(self.observation)
        self._t = first.t
        self.opening = (first.restart or dialogue.system).strip()
        """The prompt, and what this world shows before the first turn."""
        self.turns = [first.text]

    def answer(self, answer: object) -> str:
        """Plays an unchecked answer, and gives the next turn."""
        moves = MoveQueue(self.dialogue)
        self._play(moves.first(answer))
        while self.status is None and moves.has_next(self.observation):
            self._play(moves.next())
        turn = moves.told(self.dialogue.turn(self.observation))
        self.turns.append(ASKED_AGAIN if turn.is_silent_retry(self._t) else turn.text)
        self._t = turn.t
        return self.turns[-1]

    def _play(self, move: object) -> None:
        self.step(self.dialogue.action(move))
        self.observations.append(self.observation)
