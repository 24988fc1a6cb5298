"""The values that pass between a task's text, the chat agent and a model."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NotRequired, Protocol, TypedDict, TypeVar, runtime_checkable

from symexp.core.tools import ToolCall, ToolSpec

Observed_contra = TypeVar("Observed_contra", contravariant=True)
Action_co = TypeVar("Action_co", covariant=True)


WITHHELD = "withheld"
CONTINUED = "continuation"
ASKED_AGAIN = "That was not valid, and it cost nothing. Try again."
_TOKENS_TO_END = 8


class Thinking(TypedDict):
    """What a reply's provider needs in order to show the model that reply's thinking again."""

    tokens: int
    """The most tokens that it can add to a prompt."""
    is_wanted: bool
    """If false, it is sent only to a provider that refuses a tool call without it."""
    parts: NotRequired[list[dict[str, Any]]]
    """The whole reply in the provider's own format, in order and with its signatures."""
    fields: NotRequired[dict[str, Any]]
    """Fields of a message in OpenAI's chat format, such as `reasoning_content`."""
    template_options: NotRequired[bool]
    """Whether the server is of a kind that takes options for its chat template."""


class Message(TypedDict):
    """A message in OpenAI's chat format, with the thinking of a reply beside it."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: NotRequired[list[dict[str, Any]]]
    tool_call_id: NotRequired[str]
    thinking: NotRequired[Thinking]


SimulatedPlayer = Callable[[Sequence[Message], float | None, random.Random], str]
"""The text of a reply, from the messages that a model would get, `model.strength` and a seeded stream."""


@runtime_checkable
class HasSimulatedPlayers(Protocol):
    def simulated_player(self, name: str) -> SimulatedPlayer | None:
        """Returns what plays this task as `model=simulated/NAME`, if anything does."""


class Turn(NamedTuple):
    text: str
    """Stays in the history."""
    t: int
    """The step that the reply is for, from 1."""
    split: int = 0
    note: str = ""
    """Shown with this turn only."""
    restart: str | None = None
    """The history is replaced by this system message."""
    retry: bool = False
    """The last turn and its reply are taken out of the history."""
    pinned: bool = False
    """It says what the job is, so it stays when the oldest turns are dropped."""

    def is_silent_retry(self, last_t: int) -> bool:
        """Whether a model would just get the same prompt again. A player that made a call must be told instead."""
        return self.t == last_t and (self.retry or self.restart is not None)


class Dialogue(Protocol[Observed_contra, Action_co]):
    """A task's side of one conversation: its text, reply schema and memory."""

    system: str
    schema: Mapping[str, Any]
    """Of a reply in text."""
    answer_field: str | None
    """The field of that reply which holds the answer. None: the whole object is the answer."""
    tools: Sequence[ToolSpec]
    spare_calls: int
    """The most calls of a split that cost no step."""

    @property
    def unreadable_limit(self) -> int | None:
        """So many unreadable replies in a row end the episode. None leaves that to the env."""

    def turn(self, observation: Observed_contra) -> Turn: ...

    def answer(self, call: ToolCall) -> object:
        """The answer that a tool call amounts to, in JSON values. None if it gives none."""

    def action(self, answer: object) -> Action_co | None:
        """The action that a reply's answer names, if it names one."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    schema: Mapping[str, Any] | None
    """Of the reply, for a model that can be held to one. None asks for free text."""
    t: int
    seed: int
    """For a model that samples here and not at a provider."""
    characters: int = 0
    """The length of all the messages, by which a cost is estimated."""
    split: int = 0
    attempt: int = 1
    """Counts the replies that were asked for at this step."""
    tools: Sequence[ToolSpec] = ()
    """Offered as native function calls."""
    final_answer: Callable[[str], str | None] = lambda _: None
    """The answer that a text ends with, if it ends with one. It saves a reply that came in the wrong field."""
    is_optional: bool = False
    """If a content filter withholds its reply, one with the `finish_reason` WITHHELD comes in place of an error."""
    ends_with_note: bool = False
    """The last message may change before the next request, so a cache should not end on it."""
    earlier_counts: Sequence[int] = ()
    """The prompt tokens of the last requests that this one extends. Unless history is dropped, it has more."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """A harness's `temperature`, `top_p` or `max_tokens`, in place of the model's own."""
    max_tokens: int | None = None
    """An output limit to send in place of the model's usual one."""
    continues: "Reply | None" = None
    """The reply so far, if the provider has paused it."""


@dataclass(frozen=True)
class Reply:
    """What a model said to one request. A count or a cost of None is unknown, which is not 0."""

    text: str | None
    finish_reason: str | None = None
    reasoning: str | None = None
    served_by: str | None = None
    params: str = "{}"
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    latency: float = 0.0
    tool_calls: Sequence[dict[str, Any]] = ()
    """In OpenAI's shape."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """The provider's part of `Thinking`. Empty if there is nothing to send back."""
    continuation: str | None = None
    """A token with which a further request gets the rest of this reply."""
    is_borrowed: bool = False
    """It was given to another prompt, as a fork's parent's was, so its thinking does not belong in this history."""
    legacy_version: str | None = None
    """The earlier version that journalled it. Later prompts rest on how that version read it, so it is read so."""

    @property
    def is_silence(self) -> bool:
        """Whether an empty reply is the model's own. It then spent only the few tokens that end a turn."""
        has_thought = self.reasoning or self.reasoning_tokens
        return self.finish_reason == "stop" and not has_thought and 0 < (self.output_tokens or 0) <= _TOKENS_TO_END


class ContextOverflow(Exception):
    """The conversation no longer fits the model's context."""


class Model(Protocol):
    def complete(self, request: Request) -> Reply:
        """Raises when there is no reply: a failure must never look like one."""
