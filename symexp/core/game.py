"""One episode in words, for a player that takes its own turns: an MCP client, a person or a Gymnasium loop."""

from typing import Any

from symexp.core.chat import Dialogue
from symexp.core.protocols import World
from symexp.core.status import Status

_ASKED_AGAIN = "That was not valid, and it cost nothing. Try again."


class Game:
    """It has the words and the rules that the chat agent has."""

    def __init__(self, world: World, dialogue: Dialogue[Any, Any]) -> None:
        self.world = world
        self.env = world.make_env()
        self.observations = [self.env.reset()]
        self._dialogue = dialogue
        self._unreadable_run = 0
        self._gave_up = False
        first = dialogue.turn(self.observations[0])
        self._t = first.t
        self.opening = (first.restart or dialogue.system).strip()
        """The prompt, and what this world shows before the first turn."""
        self.turns = [first.text]

    @property
    def status(self) -> Status | None:
        if self.env.status is None and self._unreadable_run == self._dialogue.unreadable_limit:
            return Status.UNREADABLE_REPLIES
        return self.env.status or (Status.ABANDONED if self._gave_up else None)

    def step(self, answer: object) -> str:
        """Plays an unchecked answer, and gives the next turn."""
        if self.status is not None:
            raise RuntimeError("The episode is over. Call reset() to play again.")
        action = self._dialogue.action(answer)
        self._unreadable_run = self._unreadable_run + 1 if action is None else 0
        self.observations.append(self.env.step(action))
        turn = self._dialogue.turn(self.observations[-1])
        # A model would get the same prompt again. A player that keeps its own history must be told.
        is_silent_retry = turn.t == self._t and (turn.retry or turn.restart is not None)
        self._t = turn.t
        self.turns.append(_ASKED_AGAIN if is_silent_retry else turn.text)
        return self.turns[-1]

    def give_up(self) -> None:
        self._gave_up = True
