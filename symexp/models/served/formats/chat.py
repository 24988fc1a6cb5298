"""OpenAI's Chat Completions, as most providers and servers speak it. litellm translates any other format into it."""

from collections.abc import Iterable
from typing import Any

from symexp.core.chat import Request
from symexp.models.served.formats.base import (
    UNFINISHED,
    Body,
    ParsedResponse,
    Part,
    Traits,
    WireFormat,
    as_object,
    as_objects,
    tool_call,
    words,
)

_THINKING_FIELDS = ("thinking_blocks", "reasoning_details", "reasoning_content", "reasoning", "extra_content")
_THINKING_PARTS = ("thinking", "reasoning", "reasoning.text", "reasoning.summary")
_KEPT_IN_A_CALL = ("extra_content", "provider_specific_fields")  # where Gemini's signatures travel
_STREAMED_PROVIDERS = ("moonshot", "dashscope", "qwencloud", "zai")  # they advise it, or cut a long reply short
# What makes a provider show the model its earlier thinking, which it would otherwise drop.
_KEEP_THINKING: dict[str, Part] = {
    "zai": {"thinking": {"type": "enabled", "clear_thinking": False}},
    "dashscope": {"preserve_thinking": True},
    "qwencloud": {"preserve_thinking": True},
}
_GATEWAYS_TO_CLAUDE = ("openrouter", "vercel_ai_gateway", "litellm_proxy")  # others may refuse its cache marks
_KEEP_IN_TEMPLATE = {"chat_template_kwargs": {"preserve_thinking": True, "clear_thinking": False}}
_OWN_FIELDS_OF_SERVERS = ("prompt_logprobs", "timings", "matched_stop")  # of vLLM, llama.cpp and SGLang
_WHOLE_IN_A_DELTA = ("role", "id", "type", "format", "name")
_BREAKPOINTS = 2  # a request reads only at a breakpoint of its own, so the last request's is repeated


class ChatFormat(WireFormat):
    def adapt(self, url: str, body: dict[str, Any], request: Request, traits: Traits) -> str:
        if thinking := [message["thinking"] for message in request.messages if "thinking" in message]:
            in_template = _KEEP_IN_TEMPLATE if thinking[-1].get("template_options") else {}
            for name, value in _KEEP_THINKING.get(traits.provider, in_template).items():
                body[name] = value | body.get(name, {}) if isinstance(value, dict) else body.get(name, value)
        if traits.provider in ("dashscope", "qwencloud") and traits.thinks and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")  # there, the other leaves thinking out
        if traits.takes_breakpoints and request.ends_with_note:
            mark_breakpoints(body["messages"], "text")
        if traits.marks_cache and traits.provider in _GATEWAYS_TO_CLAUDE:
            with_text = [at for at, message in enumerate(body["messages"]) if message.get("content")]
            _mark(body["messages"], with_text[-_BREAKPOINTS:], "text", {"cache_control": {"type": "ephemeral"}})
        if traits.streams or (traits.streams is None and traits.provider in _STREAMED_PROVIDERS):
            body["stream"] = True
            if traits.provider != "zai":  # which always sends its usage
                body["stream_options"] = {"include_usage": True}
        return url

    def fold(self, events: Iterable[Body]) -> Body:
        body: dict[str, Any] = {}
        choice: dict[str, Any] = {}
        deltas: list[Body] = []
        for event in events:
            if event.get("error"):
                return event
            first = as_object(event.get("choices"))
            body |= {name: value for name, value in event.items() if value is not None}
            choice |= {name: value for name, value in first.items() if value is not None}
            deltas.append(as_object(first.get("delta")))
        if "finish_reason" not in choice:
            return UNFINISHED
        return {"usage": choice.get("usage"), **body, "choices": [{**choice, "message": _merged(deltas)}]}

    def read(self, body: Body, request: Request) -> ParsedResponse:
        choice = as_object(body.get("choices"))
        message = as_object(choice.get("message"))
        content = message.get("content", choice.get("text"))
        parts = [as_object(part) or {"text": part} for part in content] if isinstance(content, list) else []
        thinking = [part for part in parts if part.get("type") in _THINKING_PARTS]
        thoughts = [*(message.get(name) for name in ("reasoning_content", "reasoning", "reasoning_details")), thinking]
        calls = as_objects(message.get("tool_calls")) or [
            {"function": one} for one in [message.get("function_call")] if one
        ]
        ending = words(choice.get("finish_reason")) or ""
        if ending in ("", "stop", "tool_calls"):  # a gateway calls every ending that it does not know "stop"
            ending = words(choice.get("native_finish_reason")) or ending
        parsed = ParsedResponse(
            text=words([part for part in parts if part not in thinking] if parts else content),
            reasoning=next(filter(None, map(words, thoughts)), None),
            tool_calls=[_call(call) for call in calls],
            ending=ending.lower(),
            refusal=words(message.get("refusal")) or words([part.get("refusal") for part in parts]),
            error=choice.get("error"),
        )
        if fields := _thinking_fields(message, parsed.reasoning if thinking else None):
            parsed.state["fields"] = fields
        if any(name in body or name in choice for name in _OWN_FIELDS_OF_SERVERS):
            parsed.state["template_options"] = True
        return parsed


def mark_breakpoints(turns: list[Part], text_type: str) -> None:
    """Has OpenAI cache up to the last messages that will stay as they are. Unasked, it caches only the whole prompt."""
    told = [at for at, turn in enumerate(turns[:-1]) if turn.get("role") in ("user", "tool") or "output" in turn]
    _mark(turns, told[-_BREAKPOINTS:], text_type, {"prompt_cache_breakpoint": {"mode": "explicit"}})


def _mark(turns: list[Part], places: list[int], text_type: str, mark: Part) -> None:
    for at in places:
        name = "output" if "output" in turns[at] else "content"
        value = turns[at][name]
        *blocks, last = value if isinstance(value, list) else [{"type": text_type, "text": value}]
        turns[at] = {**turns[at], name: [*blocks, last | mark]}


def _thinking_fields(message: Body, thinking_in_content: str | None) -> Part:
    fields = {name: message[name] for name in _THINKING_FIELDS if message.get(name)}
    if "reasoning_details" in fields:  # OpenRouter's `reasoning` only repeats them
        fields.pop("reasoning", None)
    if signatures := as_object(message.get("provider_specific_fields")).get("thought_signatures"):
        fields["provider_specific_fields"] = {"thought_signatures": signatures}
    if message.get("tool_calls") and len(as_objects(fields.get("thinking_blocks"))) > 1:
        return {}  # litellm would put them all before the calls, and Claude refuses that order
    return fields or ({"reasoning_content": thinking_in_content} if thinking_in_content else {})


def _call(call: Body) -> dict[str, Any]:
    function = as_object(call.get("function"))
    kept = {name: call[name] for name in _KEPT_IN_A_CALL if call.get(name)}
    return {**kept, **tool_call(call.get("id"), function.get("name"), function.get("arguments"))}


def _merged(deltas: list[Body]) -> Part:
    """Returns the object whose pieces these are. Text is joined, and the items of lists are matched by their index."""
    merged: Part = {}
    for name in dict.fromkeys(name for delta in deltas for name in delta):
        values = [delta[name] for delta in deltas if delta.get(name) is not None]
        if not values:
            continue
        if isinstance(values[0], list):
            by_index: dict[object, list[Body]] = {}
            for item in (item for value in values for item in value):
                by_index.setdefault(item.get("index", len(by_index)), []).append(item)
            merged[name] = [_merged(items) for items in by_index.values()]
        elif isinstance(values[0], dict):
            merged[name] = _merged(values)
        else:
            merged[name] = (
                "".join(values) if isinstance(values[0], str) and name not in _WHOLE_IN_A_DELTA else values[0]
            )
    return merged
