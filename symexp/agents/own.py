"""Lends the sweep's model to an agent of the user's own."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

from pydantic import Field

from symexp.agents.codec import Codec, reply_naming, whole_reply
from symexp.agents.flags import Flags
from symexp.core.chat import ContextOverflow, Dialogue, Message, Model, Turn
from symexp.core.protocols import Agent, EpisodeEnd, Status
from symexp.core.settings import Settings
from symexp.core.task import made_for_you

_ROLES = ("system", "user", "assistant")


class _Sampling(Settings):
    temperature: float | None = Field(ge=0)
    top_p: float | None = Field(gt=0, le=1)
    max_tokens: int | None = Field(ge=1, strict=True)


class Completion(NamedTuple):
    text: str
    """Without the model's thinking."""
    action: Any
    """The action that the reply names, or None."""


@runtime_checkable
class WantsModel(Protocol):
    def receive_model(self, model: "ModelHandle") -> None: ...


class ModelHandle:
    """`system`, `turn` and `complete` are supported for good. docs/own-code.md describes them."""

    def __init__(self, complete: Callable[[list[Message], bool, Mapping[str, float]], Completion]) -> None:
        self.system = ""
        self.turn = ""
        self._complete = complete

    def complete(
        self,
        messages: Iterable[Mapping[str, str]],
        *,
        free_text: bool = False,
        temperature: float | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
    ) -> Completion:
        """Asks the model. A sampling setting that is given here replaces the sweep's, for this call alone.

        Raises:
            ContextOverflow: If the messages do not fit.
        """
        sampling = _Sampling.read({"temperature": temperature, "top_p": top_p, "max_tokens": max_tokens}, "complete")
        copies = [dict(message) if isinstance(message, Mapping) else {} for message in messages]
        if not copies or any(
            one.get("role") not in _ROLES or not isinstance(one.get("content"), str) for one in copies
        ):
            raise ValueError('model.complete takes a list of messages, such as [{"role": "user", "content": "Hi"}].')
        return self._complete(cast(list[Message], copies), free_text, sampling.model_dump(exclude_none=True))


class CustomAgent:
    """Stands between a rollout and the user's agent, to keep the model handle's text up to date."""

    _dialogue: Dialogue[Any, Any]
    _turn: Turn
    _given: object
    """The move that a helper makes at this step, or None."""

    def __init__(
        self,
        agent: Agent[Any, Any],
        model: Model,
        new_dialogue: Callable[[], Dialogue[Any, Any]],
        warn: Callable[[str], None],
    ) -> None:
        self._agent, self._model, self._new_dialogue = agent, model, new_dialogue
        self._handle = ModelHandle(self._complete)
        self._one_call = threading.Lock()  # a journal has one request in flight
        self._failure: BaseException | None = None
        self._splits = 0
        self.flags = Flags(warn, new_dialogue().answer_field)
        self._begin(0)
        cast(WantsModel, agent).receive_model(self._handle)

    def reset(self, seed: int) -> None:
        self._begin(seed)
        self._splits += 1
        self._guarded(self._agent.reset, seed)

    def act(self, observation: object) -> object:
        return self._take_turn(observation, None)

    def watch(self, observation: object, action: object) -> None:
        """Shows the agent a move that is made for it. If it asks its model for one, it gets that move at no cost."""
        self._take_turn(observation, action)

    def _take_turn(self, observation: object, given: object) -> object:
        turn, self._given = self._dialogue.turn(observation), given
        if given is not None:
            turn = turn._replace(text=f"{turn.text}\n{made_for_you(given)}")
        if turn.t != self._turn.t:
            self._calls = 0
        self._turn = turn
        self._handle.system, self._handle.turn = turn.restart or self._handle.system, turn.text
        return self._guarded(self._agent.act, observation)

    def _begin(self, seed: int) -> None:
        self._seed, self._calls, self._turn = seed, 0, Turn("", 1, self._splits)
        self._dialogue, self._given = self._new_dialogue(), None
        self._handle.system, self._handle.turn = self._dialogue.system, ""

    def _guarded(self, method: Callable[[Any], object], argument: object) -> object:
        """An agent that catches a provider's failure and plays on would turn an outage into moves."""
        try:
            return method(argument)
        except ContextOverflow:
            raise EpisodeEnd(Status.CONTEXT_OVERFLOW) from None
        finally:
            failure = self._failure
            if isinstance(failure, EpisodeEnd):  # it ends only this split
                self._failure = None
            if failure is not None:
                raise failure

    def _complete(self, messages: list[Message], free_text: bool, sampling: Mapping[str, float]) -> Completion:
        codec, turn = Codec(self._dialogue, by_tools=False), self._turn
        if self._given is not None and not free_text:
            return Completion(reply_naming(self._given, self._dialogue, by_tools=False).text or "", self._given)
        with self._one_call:
            if self._failure is not None:
                raise self._failure
            self._calls += 1
            request = codec.request(
                messages, turn.t, self._seed, split=turn.split, attempt=self._calls, sampling=sampling
            )
            try:
                if free_text:
                    reply = whole_reply(self._model, replace(request, schema=None))
                    self.flags.note_reply(parsed := codec.read(reply, request, is_free_text=True))
                else:
                    parsed = codec.ask(self._model, request, self.flags.note_reply)
            except ContextOverflow:
                raise
            except BaseException as failure:
                self._failure = failure
                raise
        return Completion(parsed.text, self._dialogue.action(parsed.answers[0]))
