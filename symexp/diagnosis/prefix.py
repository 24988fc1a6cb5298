"""Takes a fork's player through the steps that its parent played, so that it has that history."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

from symexp.agents.codec import reply_naming
from symexp.core.chat import CONTINUED, ContextOverflow, Dialogue, Reply, Request
from symexp.core.protocols import Agent, Env, EpisodeEnd, Status
from symexp.models.journalled import JournalledModel
from symexp.store.episodes import StoredEpisode
from symexp.store.migrations import readers_of_calls
from symexp.store.reader import Config

_OVERFLOW = "context_overflow"

Place = tuple[int, int]
"""A split, and a step within it."""


class StoredReply(NamedTuple):
    place: Place
    reply: Reply | None
    """None for a prompt that did not fit."""


@dataclass(frozen=True)
class Prefix:
    start: Place
    """The first step that the fork plays itself."""
    actions: Mapping[Place, object]
    """Of the steps before that."""
    moves: Sequence[object]
    """The same, as `moves_in` gives them."""
    replies: Sequence[StoredReply] | None
    """None if the fork's agent could not have given the parent's. They are then written from the actions."""


def moves_in(steps: Mapping[str, Sequence[Any]]) -> list[object]:
    """What each step did, from the columns of an episode's steps."""
    columns = (steps.get(name, ()) for name in ("t", "action", "query", "details"))
    return [
        [t, action, query, *((details or {}).get(key) for key in ("call", "result"))]
        for t, action, query, details in zip_longest(*columns)
    ]


def stored_moves(episode: StoredEpisode) -> list[object]:
    return moves_in({**episode.steps.to_dict(as_series=False), "details": episode.details})


def stored_replies(episode: StoredEpisode, start: Place, *, is_same_model: bool) -> Iterator[StoredReply]:
    """A provider's own fields, such as signed thinking, go back only to the model that wrote them."""
    calls = episode.calls.to_dicts()
    for call, following, reader in zip_longest(calls, calls[1:], readers_of_calls(episode)):
        place = call["split"], call["t"]
        if place >= start:
            return
        if call["finish_reason"] == _OVERFLOW:
            yield StoredReply(place, None)
            continue
        if call["finish_reason"] == CONTINUED:  # the next row has the whole reply
            continue
        # The table has a reply's text and calls. Their ids and its state show in the next prompt, if it was kept.
        added = json.loads(following["prompt_tail"]) if following else []
        sent_back: dict[str, Any] = next((one for one in reversed(added) if one["role"] == "assistant"), {})
        text, tool_calls = _text_and_calls(call["reply"], sent_back, episode.config)
        state = {key: value for key, value in sent_back.items() if key not in ("role", "content", "tool_calls")}
        if "thinking" in state:
            state = {key: value for key, value in state["thinking"].items() if key not in ("tokens", "is_wanted")}
        if not is_same_model:
            state, tool_calls = {}, [{key: one[key] for key in ("type", "function")} for one in tool_calls]
        stored = {name: call[name] for name in ("finish_reason", "reasoning", "output_tokens", "reasoning_tokens")}
        reply = Reply(text, **stored, tool_calls=tool_calls, state=state, is_borrowed=True, legacy_version=reader)
        yield StoredReply(place, reply)


def _text_and_calls(
    stored: str | None, sent_back: Mapping[str, Any], config: Config
) -> tuple[str | None, list[dict[str, Any]]]:
    """A stored reply ends with a line of JSON for each call, as it came. Those that were sent back were tidied."""
    lines, by_tools = (stored or "").split("\n"), config["agent"].get("tool_calls")
    if by_tools and sent_back:
        calls = sent_back.get("tool_calls", [])
    elif by_tools or "tools" in config["model"]["sampling"]:
        calls = [{"type": "function"} for _ in takewhile(_is_call, reversed(lines))]
    else:
        calls = []
    if not calls:
        return stored, []
    text, written = lines[: -len(calls)], map(json.loads, lines[-len(calls) :])
    return "\n".join(text), [{**call, "function": function} for call, function in zip(calls, written, strict=True)]


def _is_call(line: str) -> bool:
    try:
        function = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(function, dict) and "name" in function and isinstance(function.get("arguments"), str)


class PrefixModel:
    """Answers for the parent until the fork, at no cost, and then lets the live model speak."""

    def __init__(self, prefix: Prefix, live: JournalledModel, env: Env[Any, Any], dialogue: Dialogue[Any, Any]) -> None:
        self._prefix, self._live, self._env, self._dialogue = prefix, live, env, dialogue
        self._waiting: dict[Place, deque[Reply | None]] = defaultdict(deque)
        for place, reply in prefix.replies or ():
            self._waiting[place].append(reply)
        self._is_checked = False

    def complete(self, request: Request) -> Reply:
        place = request.split, request.t
        if place >= self._prefix.start:
            self._check()
            return self._live.complete(request)
        if self._waiting[place]:
            if (reply := self._waiting[place].popleft()) is None:
                raise ContextOverflow
            return reply
        if place not in self._prefix.actions:
            raise EpisodeEnd(Status.ABANDONED)  # as the parent's split ended here
        reply = reply_naming(self._prefix.actions[place], self._dialogue, by_tools=bool(request.tools))
        # The prompts in its journal rest on that version's reading.
        return replace(reply, legacy_version=self._live.begun_by)

    def _check(self) -> None:
        """Makes sure that the parent's steps were repeated, before anything is paid for."""
        if not self._is_checked and moves_in(self._env.step_columns())[: len(self._prefix.moves)] != self._prefix.moves:
            raise RuntimeError("its parent's replies no longer lead to its parent's steps, so it cannot be forked")
        self._is_checked = True


class PrefixAgent:
    """Until the fork, the agent sees every observation, and the parent's action is played in place of its own."""

    def __init__(self, prefix: Prefix, agent: Agent[Any, Any]) -> None:
        self._prefix, self._agent = prefix, agent
        self._split = -1

    def reset(self, seed: int) -> None:
        self._split, self._t = self._split + 1, 0
        self._agent.reset(seed)

    def act(self, observation: object) -> object:
        self._t += 1
        place = self._split, self._t
        if place >= self._prefix.start:
            return self._agent.act(observation)
        if place not in self._prefix.actions:
            raise EpisodeEnd(Status.ABANDONED)
        self._agent.act(observation)
        return self._prefix.actions[place]
