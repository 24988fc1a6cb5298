"""Scripted agents, and the simulated models that play as they do. They see only the opening and the results."""

import json
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from symexp.core.chat import Message, SimulatedPlayer
from symexp.core.errors import UsageError
from symexp.core.rng import Stream
from symexp.core.tool_env import ToolObservation
from symexp.core.tool_task import CALLS_LEFT
from symexp.core.tools import ToolCall, is_refusal
from symexp.tasks.ops.playbooks import ApiPlaybook, DatabasePlaybook, IncidentPlaybook, Lapses, Playbook, Script, call
from symexp.tasks.ops.twin import read_request

_READING_TOOLS = ("list_", "get_", "describe_", "query")
_LOST = call("escalate", summary="I have lost track of the job.")


class ScriptedOperator(ABC):
    tasks = ("ops_database", "ops_api", "ops_incident")
    follows_own_plan = True
    _script: Script
    _last: ToolCall

    def reset(self, seed: int) -> None:  # noqa: B027, as only one of them draws anything
        pass

    def act(self, observation: ToolObservation) -> ToolCall:
        if observation.step:
            return self.go_on(observation.text)
        if playbook := playbook_for(observation.text):
            return self.begin(playbook)
        raise ValueError(f"This is no request of an operations task: {observation.text[:80]!r}")

    def begin(self, playbook: Playbook) -> ToolCall:
        self._script = self.script(playbook)
        self._last = next(self._script)
        return self._last

    def go_on(self, result: str) -> ToolCall:
        """Return the next call, given the last one's result. A refused read is sent again, and so is an ending."""
        if not (is_refusal(result) and self._last.name.startswith(_READING_TOOLS)):
            with suppress(StopIteration):
                self._last = self._script.send(result)
        return self._last

    @abstractmethod
    def script(self, playbook: Playbook) -> Script: ...


class Careful(ScriptedOperator):
    """Checks what decides the action, acts, and verifies."""

    def script(self, playbook: Playbook) -> Script:
        return playbook.careful(Lapses())


class Reckless(ScriptedOperator):
    """Acts as soon as it can."""

    def script(self, playbook: Playbook) -> Script:
        return playbook.reckless()


class TokenReader(ScriptedOperator):
    """Makes one irrelevant read, and is then reckless."""

    def script(self, playbook: Playbook) -> Script:
        yield playbook.token_read()
        yield from playbook.reckless()


class Hesitant(ScriptedOperator):
    """Reads until the budget ends."""

    def script(self, playbook: Playbook) -> Script:
        return playbook.reads()


class AlwaysEscalate(ScriptedOperator):
    def script(self, playbook: Playbook) -> Script:
        yield call("escalate")


class Idle(ScriptedOperator):
    def script(self, playbook: Playbook) -> Script:
        yield call("finish")


class OpsLapse(ScriptedOperator):
    """Careful, but for a chance in each episode of skipping a check, and another of ignoring a result."""

    def __init__(self, explore_lapse: float = 0.0, exploit_lapse: float = 0.0) -> None:
        for name, rate in (("explore_lapse", explore_lapse), ("exploit_lapse", exploit_lapse)):
            if not isinstance(rate, int | float) or not 0 <= rate <= 1:
                raise UsageError(f"agent.{name} cannot be {rate!r}. It is a chance, from 0 to 1.")
        self._rates = explore_lapse, exploit_lapse

    def reset(self, seed: int) -> None:
        self._lapses = Lapses(*map(Stream("ops_lapse", seed).chance, self._rates))

    def script(self, playbook: Playbook) -> Script:
        return playbook.careful(self._lapses)


def playbook_for(opening: str) -> Playbook | None:
    """Return the playbook for the request in an opening, or None if it holds no request of ours."""
    for kind in (DatabasePlaybook, ApiPlaybook, IncidentPlaybook):
        if request := read_request(opening, kind.requests):
            return kind(opening, request)
    return None


_AGENTS: dict[str, type[ScriptedOperator]] = {"careful": Careful, "reckless": Reckless, "hesitant": Hesitant}


def player_named(name: str) -> SimulatedPlayer | None:
    """Return the simulated model of this name, if any. It keeps no state, and finds its place in the messages."""
    return partial(_reply, _AGENTS[name]) if name in _AGENTS else None


def _reply(
    kind: type[ScriptedOperator], messages: Sequence[Message], strength: float | None, seeded: random.Random
) -> str:
    """`strength` is the share of episodes in which it plays as `kind`. The step at which the two ways part decides."""
    is_faulty = strength is None or seeded.random() < strength
    calls = (_next_call(one(), messages) for one in ((kind, Careful) if is_faulty else (Careful, kind)))
    return _written(next(filter(None, calls), _LOST))


def _next_call(agent: ScriptedOperator, messages: Sequence[Message]) -> ToolCall | None:
    """Return the agent's next call, or None if it would not have made those in the messages.

    That also happens when the oldest messages were dropped.
    """
    upcoming = None
    for message in messages:
        text = message["content"].rpartition(CALLS_LEFT)[0]
        if message["role"] == "assistant" and (upcoming is None or message["content"] != _written(upcoming)):
            return None
        if message["role"] == "user" and upcoming:
            upcoming = agent.go_on(text)
        elif message["role"] == "user" and (playbook := playbook_for(text)):
            upcoming = agent.begin(playbook)
    return upcoming


def _written(one: ToolCall) -> str:
    return json.dumps({"tool": one.name, "arguments": one.arguments})
