"""Google's generateContent, also on Vertex AI."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from symexp.core.chat import CONTINUED, Request
from symexp.models.served.formats.base import (
    UNFINISHED,
    Body,
    ParsedResponse,
    Part,
    SignedFormat,
    Traits,
    as_object,
    as_objects,
    tool_call,
    words,
)


class GeminiFormat(SignedFormat):
    def adapt(self, url: str, body: dict[str, Any], request: Request, traits: Traits) -> str:
        body["contents"] = self.restore(body["contents"], request.messages)
        if request.continues:
            body["continuationToken"] = request.continues.continuation
            url = url.replace("/v1/projects/", "/v1beta1/projects/")  # Vertex AI takes the token only there
        if traits.streams is False:
            return url
        return (
            url.replace(":generateContent", ":streamGenerateContent")
            + ("&" if urlsplit(url).query else "?")
            + "alt=sse"
        )

    def fold(self, events: Iterable[Body]) -> Body:
        body: dict[str, Any] = {}
        candidate: dict[str, Any] = {}
        parts: list[Part] = []
        for event in events:
            if "error" in event:
                return event
            body |= event
            candidate |= as_object(event.get("candidates"))
            parts += _parts_of(event)
        if "finishReason" not in candidate and "blockReason" not in as_object(body.get("promptFeedback")):
            return UNFINISHED
        return {**body, "candidates": [{**candidate, "content": {"parts": parts}}]}

    def read(self, body: Body, request: Request) -> ParsedResponse:
        candidate = as_object(body.get("candidates"))
        parts = _joined([*(request.continues.state.get("parts", ()) if request.continues else ()), *_parts_of(body)])
        ending = candidate.get("finishReason") or as_object(body.get("promptFeedback")).get("blockReason") or ""
        token = candidate.get("continuationToken") if str(ending).lower() == CONTINUED else None
        parsed = self._parsed(parts, is_signed=bool(token) or any("thoughtSignature" in part for part in parts))
        parsed.reasoning = words([part for part in parts if part.get("thought")])
        parsed.ending, parsed.continuation = str(ending).lower(), token
        return parsed

    def _is_of_a_reply(self, turn: Part) -> bool:
        return turn.get("role") == "model"

    def _as_turns(self, parts: list[Part]) -> list[Part]:
        return [{"role": "model", "parts": parts}]

    def _is_text(self, part: Part) -> bool:
        return "text" in part and not part.get("thought")

    def _call_in(self, part: Part) -> dict[str, Any] | None:
        call = as_object(part.get("functionCall"))
        return tool_call(call.get("id"), call.get("name"), call.get("args")) if call else None


def _parts_of(body: Body) -> list[Part]:
    return as_objects(as_object(as_object(body.get("candidates")).get("content")).get("parts"))


def _joined(parts: Iterable[Part]) -> list[Part]:
    """Joins the pieces of text that a stream brings. A part with a signature stays as it came."""

    def kind(part: Part) -> bool | None:
        is_plain = isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"}
        return bool(part.get("thought")) if is_plain else None

    joined: list[Part] = []
    for is_thought, run in groupby(parts, kind):
        if is_thought is None:
            joined += run
        elif text := "".join(part["text"] for part in run):
            joined.append({"text": text, "thought": True} if is_thought else {"text": text})
    return joined
