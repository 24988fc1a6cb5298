"""What every wire format does."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Any

from symexp.core.chat import Message, Request

Body = Mapping[str, Any]
Part = dict[str, Any]
UNFINISHED: Body = {"error": "the stream ended before the reply did"}
_AT_THE_LIMIT = ("length", "max_tokens", "max_output_tokens", "reasoning_deadline_exceeded")
_ORDINARY = ("stop", "end_turn", "stop_sequence", "complete", "completed", "tool_use", "tool_call", "tool_calls")


@dataclass(frozen=True)
class Traits:
    """What a wire format needs to know of a model."""

    provider: str
    streams: bool | None
    """None leaves it to the format."""
    thinks: bool = False
    marks_cache: bool = False
    """Claude caches only a marked prefix."""
    takes_breakpoints: bool = False
    """OpenAI's marks for its cache."""
    reads_all_turns: bool = False
    """Whether OpenAI can be asked to show the model the thinking of all earlier turns."""


@dataclass
class ParsedResponse:
    """What a model said, whatever the format."""

    text: str | None = None
    reasoning: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    state: dict[str, Any] = field(default_factory=dict)
    ending: str = ""
    """Why it stopped, in the provider's own terms and in lower case."""
    refusal: str | None = None
    error: object = None
    continuation: str | None = None

    @property
    def finish_reason(self) -> str | None:
        """The ending in OpenAI's terms, where it has one."""
        if self.ending in _AT_THE_LIMIT:
            return "length"
        if self.ending in _ORDINARY:
            return "tool_calls" if self.tool_calls else "stop"
        return self.ending or None


class WireFormat(ABC):
    @abstractmethod
    def adapt(self, url: str, body: dict[str, Any], request: Request, traits: Traits) -> str:
        """Edits a request's body in place, for signed thinking, the cache and streaming. Returns its address."""

    @abstractmethod
    def fold(self, events: Iterable[Body]) -> Body:
        """Returns the body that would have come in place of a stream."""

    @abstractmethod
    def read(self, body: Body, request: Request) -> ParsedResponse: ...


class SignedFormat(WireFormat):
    """A format whose replies are lists of parts, which must go back whole, in order and unedited."""

    def restore(self, turns: list[Part], messages: Sequence[Message]) -> list[Part]:
        """Returns litellm's `turns`, with the provider's own parts in place of each reply that has them."""
        replies = [message for message in messages if message["role"] == "assistant"]
        if not any("parts" in reply.get("thinking", ()) for reply in replies):
            return turns
        restored: list[Part] = []
        waiting = iter(replies)
        for is_reply, run in groupby(turns, self._is_of_a_reply):
            reply = next(waiting) if is_reply else None
            if reply and (parts := reply.get("thinking", {}).get("parts")):
                text = reply["thinking"].get("fields", {}).get("content", reply["content"])  # with any marked thinking
                restored += self._as_turns(self._as_remembered(parts, text))
            else:
                restored += run
        return restored

    def _as_remembered(self, parts: list[Part], content: str) -> list[Part]:
        """If the history holds less text than came, the parts from the first text on give way to that text."""
        if (self._text_in(parts) or "").strip() == content.strip():
            return parts
        last_text = next(part for part in reversed(parts) if self._is_text(part))
        calls = [part for part in parts if self._call_in(part)]
        before = takewhile(lambda part: not (self._is_text(part) or self._call_in(part)), parts)
        return [*before, *([self._with_text(last_text, content)] if content else []), *calls]

    def _text_in(self, parts: Sequence[Part]) -> str | None:
        return words([part for part in parts if self._is_text(part)])

    def _with_text(self, part: Part, text: str) -> Part:
        return {**part, "text": text}

    def _parsed(self, parts: list[Part], *, is_signed: bool) -> ParsedResponse:
        calls = [call for part in parts if (call := self._call_in(part))]
        return ParsedResponse(self._text_in(parts), tool_calls=calls, state={"parts": parts} if is_signed else {})

    @abstractmethod
    def _is_of_a_reply(self, turn: Part) -> bool: ...

    @abstractmethod
    def _as_turns(self, parts: list[Part]) -> list[Part]: ...

    @abstractmethod
    def _is_text(self, part: Part) -> bool: ...

    @abstractmethod
    def _call_in(self, part: Part) -> dict[str, Any] | None: ...


def tool_call(call_id: object, name: object, arguments: object) -> dict[str, Any]:
    """Returns a call in OpenAI's shape."""
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    function = {"name": str(name or ""), "arguments": written}
    return {**({"id": call_id} if call_id else {}), "type": "function", "function": function}


def words(value: object) -> str | None:
    """Returns the text in a value, which may be nested in lists of parts."""
    if isinstance(value, list):
        return "".join(filter(None, map(words, value))) or None
    if isinstance(value, Mapping):
        return next(filter(None, (words(value.get(name)) for name in ("text", "thinking", "summary"))), None)
    return value if isinstance(value, str) else None


def as_object(value: object) -> Body:
    """Returns a JSON object, the first of a list of them, or an empty one in place of anything else."""
    if isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, Mapping) else {}


def as_objects(value: object) -> list[Part]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
