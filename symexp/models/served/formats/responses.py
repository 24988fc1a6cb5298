"""OpenAI's Responses API, also on Azure. It is the only way to give OpenAI's models their thinking back."""

from collections.abc import Iterable, Sequence
from typing import Any

from symexp.core.chat import Request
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
from symexp.models.served.formats.chat import mark_breakpoints


class ResponsesFormat(SignedFormat):
    def adapt(self, url: str, body: dict[str, Any], request: Request, traits: Traits) -> str:
        body["input"] = self.restore(body["input"], request.messages)
        body.setdefault("store", False)
        body["include"] = sorted({*body.get("include", ()), "reasoning.encrypted_content"})
        if traits.reads_all_turns and any(item.get("type") == "reasoning" for item in body["input"]):
            body["reasoning"] = {"context": "all_turns", **body.get("reasoning", {})}
        if traits.takes_breakpoints and request.ends_with_note:
            mark_breakpoints(body["input"], "input_text")
        if traits.streams is not False:
            body["stream"] = True
        return url

    def fold(self, events: Iterable[Body]) -> Body:
        items = []
        for event in events:
            match event["type"]:
                case "response.output_item.done":
                    items.append(event["item"])
                case "response.completed" | "response.incomplete" | "response.failed":
                    return {**event["response"], "output": event["response"].get("output") or items}
                case "error":
                    return {"error": event.get("error") or event}
        return UNFINISHED

    def read(self, body: Body, request: Request) -> ParsedResponse:
        # Without its content, a reasoning item names something that the provider has not stored.
        items = [
            one for one in as_objects(body.get("output")) if not _is_reasoning(one) or one.get("encrypted_content")
        ]
        while items and _is_reasoning(items[-1]):  # the provider refuses one that nothing follows
            items.pop()
        parsed = self._parsed(items, is_signed=any(map(_is_reasoning, items)))
        parsed.reasoning = words(list(filter(_is_reasoning, as_objects(body.get("output")))))
        parsed.refusal = words([part.get("refusal") for item in items for part in as_objects(item.get("content"))])
        parsed.ending = str(as_object(body.get("incomplete_details")).get("reason") or body.get("status") or "")
        return parsed

    def _text_in(self, parts: Sequence[Part]) -> str | None:
        messages = list(filter(self._is_text, parts))
        final = [message for message in messages if message.get("phase") == "final_answer"]
        return "\n".join(filter(None, (words(message.get("content")) for message in final or messages))) or None

    def _with_text(self, part: Part, text: str) -> Part:
        return {**part, "content": [{"type": "output_text", "text": text, "annotations": []}]}

    def _is_of_a_reply(self, turn: Part) -> bool:
        return turn.get("role") == "assistant" or turn.get("type") in ("function_call", "reasoning")

    def _as_turns(self, parts: list[Part]) -> list[Part]:
        return parts

    def _is_text(self, part: Part) -> bool:
        return part.get("type") == "message"

    def _call_in(self, part: Part) -> dict[str, Any] | None:
        is_call = part.get("type") == "function_call"
        return tool_call(part.get("call_id"), part.get("name"), part.get("arguments")) if is_call else None


def _is_reasoning(item: Part) -> bool:
    return item.get("type") == "reasoning"
