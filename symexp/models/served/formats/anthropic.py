"""Anthropic's Messages API, also on Vertex AI and Azure."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from symexp.core.chat import Request
from symexp.models.served.formats.base import (
    UNFINISHED,
    Body,
    ParsedResponse,
    Part,
    SignedFormat,
    Traits,
    as_objects,
    tool_call,
    words,
)

_THINKING = ("thinking", "redacted_thinking")


class AnthropicFormat(SignedFormat):
    def adapt(self, url: str, body: dict[str, Any], request: Request, traits: Traits) -> str:
        body["messages"] = self.restore(body["messages"], request.messages)
        if traits.marks_cache:
            # The last reply is marked too, since the last message may lose its note.
            body["messages"][-2:] = map(_marked, body["messages"][-2:])
        if traits.streams is False:
            return url
        body["stream"] = True
        return url.replace(":rawPredict", ":streamRawPredict")

    def fold(self, events: Iterable[Body]) -> Body:
        message: dict[str, Any] = {}
        blocks: dict[int, Part] = {}
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            match event["type"]:
                case "message_start":
                    message = event["message"]
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                case "content_block_delta":
                    for name in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                        pieces[event["index"], name].append(event["delta"][name])
                case "message_delta":
                    counts = {name: count for name, count in event.get("usage", {}).items() if count is not None}
                    message |= {**event["delta"], "usage": message.get("usage", {}) | counts}
                case "error":
                    return event
        for (index, name), parts in pieces.items():
            if name == "partial_json":
                with suppress(ValueError):  # cut off at the limit, and then never played
                    blocks[index]["input"] = json.loads("".join(parts))
            else:
                blocks[index][name] = (blocks[index].get(name) or "") + "".join(parts)
        return {**message, "content": list(blocks.values())} if message.get("stop_reason") else UNFINISHED

    def read(self, body: Body, request: Request) -> ParsedResponse:
        # Claude sometimes writes a blank text block, which it refuses to be sent.
        parts = [part for part in as_objects(body.get("content")) if not self._is_text(part) or _has_words(part)]
        thinking = [part for part in parts if part.get("type") in _THINKING]
        parsed = self._parsed(parts, is_signed=bool(thinking))
        parsed.reasoning, parsed.ending = words(thinking), str(body.get("stop_reason") or "")
        return parsed

    def _is_of_a_reply(self, turn: Part) -> bool:
        return bool(turn["role"] == "assistant")

    def _as_turns(self, parts: list[Part]) -> list[Part]:
        return [{"role": "assistant", "content": parts}]

    def _is_text(self, part: Part) -> bool:
        return part.get("type") == "text"

    def _call_in(self, part: Part) -> dict[str, Any] | None:
        is_call = part.get("type") == "tool_use"
        return tool_call(part.get("id"), part.get("name"), part.get("input")) if is_call else None


def _has_words(part: Part) -> bool:
    return bool((words(part) or "").strip())


def _marked(turn: Part) -> Part:
    """Returns the turn with a cache mark on the last block that can take one."""
    blocks = list(turn["content"]) if isinstance(turn["content"], list) else [{"type": "text", "text": turn["content"]}]
    for at in reversed(range(len(blocks))):
        if blocks[at]["type"] not in _THINKING:
            blocks[at] = {**blocks[at], "cache_control": {"type": "ephemeral"}}
            break
    return {**turn, "content": blocks}
