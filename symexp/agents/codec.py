"""The one place where a request is built and a reply is read, for the chat agent, users' harnesses and diagnoses."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from symexp.agents.history import length
from symexp.agents.legacy import read_as
from symexp.agents.parsing import Reading, final_answer, first_turn, read_reply, written_call
from symexp.core.chat import Dialogue, Message, Model, Reply, Request
from symexp.core.protocols import EpisodeEnd, Status
from symexp.core.several_moves import MoveQueue, SeveralMoves
from symexp.core.tools import ToolCall

TRIES_AT_THE_LIMIT = 3
_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
_LONGEST_NAME = 64
_WORD = re.compile(r"\w+")


class OutputExhausted(EpisodeEnd):
    """Several replies in a row reached the output limit without an answer."""

    def __init__(self) -> None:
        super().__init__(Status.OUTPUT_EXHAUSTED)


class ParsedReply(NamedTuple):
    """What a reply amounts to, in a task's terms."""

    reply: Reply
    answers: list[object]
    """One for each step that it asks for, and at least one. The task decides whether each names an action."""
    text: str
    """What the history keeps: the visible text, less any turn that the model made up."""
    text_with_thinking: str | None
    """The same after its thinking, if the model wrote that into the text."""
    calls: list[dict[str, Any]]
    """Native calls, as they go into the history. Providers refuse a history whose calls are malformed."""
    is_cut_off: bool


@dataclass(frozen=True)
class Codec:
    dialogue: Dialogue[Any, Any]
    by_tools: bool
    """Whether the task's tools are offered as native function calls."""

    def request(self, messages: Sequence[Message], t: int, seed: int, **fields: Any) -> Request:
        """Returns the request for step `t`. `fields` are further fields of `Request`."""
        usual: dict[str, Any] = {
            "schema": self.dialogue.schema or None,
            "characters": fields.get("characters") or length(messages),
            "tools": self.dialogue.tools if self.by_tools else (),
            "final_answer": partial(final_answer, field=self.dialogue.answer_field),
        }
        return Request(messages, t=t, seed=seed, **usual | fields)

    def ask(self, model: Model, request: Request, on_reply: Callable[[ParsedReply], None]) -> ParsedReply:
        """Returns the model's reply. One that is cut off before it answers is no move, so the model is asked again.

        Args:
            on_reply: Called with each `ParsedReply`, played or not.

        Raises:
            OutputExhausted: If that keeps happening.
        """
        for tries in range(TRIES_AT_THE_LIMIT):
            reply = whole_reply(model, replace(request, attempt=request.attempt + tries) if tries else request)
            parsed = self.read(reply, request)
            on_reply(parsed)
            if reply.legacy_version or not self.is_unfinished(parsed):
                return parsed
        raise OutputExhausted

    def read(self, reply: Reply, request: Request, *, is_free_text: bool = False) -> ParsedReply:
        text = reply.text or ""
        if not (reply.legacy_version or reply.tool_calls or is_free_text):
            text = first_turn(
                text, self.dialogue.answer_field, request.messages[-1]["content"] if request.messages else ""
            )
        reading = self._read_text(text, reply, was_shortened=text != (reply.text or ""))
        thought = text.strip() if reading.thought_first else None
        is_cut_off = reading.cut_off or reply.finish_reason == "length"
        parsed = ParsedReply(reply, [reading.answer], reading.spoken, thought, [], is_cut_off)
        if reply.tool_calls and self.by_tools:
            calls = _tidied_calls(reply, f"call_{request.t}_{request.attempt}")
            decoded = map(_decoded, reply.tool_calls)
            return parsed._replace(answers=[call and self.dialogue.answer(call) for call in decoded], calls=calls)
        for call in filter(None, map(_decoded, reply.tool_calls)):  # of a tool that came with `model.params`
            answer, field = self._answer_in(call), self.dialogue.answer_field
            if self.first_action([answer]) is not None:
                written = json.dumps({field: answer} if field else answer)
                return parsed._replace(answers=[answer], text=written, text_with_thinking=None)
        if reading.answer is not None and (self.by_tools or reply.legacy_version is None):
            in_text = written_call(reading.spoken, self.dialogue.tools, knows_xml=reply.legacy_version is None)
            if in_text and (answer := self.dialogue.answer(in_text)) is not None:
                return parsed._replace(answers=[answer])
        return parsed

    def first_action(self, answers: Sequence[object]) -> Any:
        return self.dialogue.action(MoveQueue(self.dialogue).first(answers[0]))

    def is_unfinished(self, parsed: ParsedReply) -> bool:
        """Whether a reply was cut off before its answer was whole."""
        if not parsed.is_cut_off:
            return False
        answer = parsed.answers[0]
        is_fragment = isinstance(answer, str) and (not answer or "{" in answer or "<" in answer)
        return bool(parsed.calls) or is_fragment or self.first_action(parsed.answers) is None

    def _read_text(self, text: str, reply: Reply, *, was_shortened: bool) -> Reading:
        dialogue, at_limit = self.dialogue, reply.finish_reason == "length" and not was_shortened
        reading = read_as(reply.legacy_version, text, dialogue.answer_field, at_token_limit=at_limit)
        if isinstance(dialogue, SeveralMoves) and reading.answer is not None:
            return reading._replace(answer=_moves_in(reading.spoken, dialogue, dialogue.single_field) or "")
        return reading

    def _answer_in(self, call: ToolCall) -> object:
        """The tool is the user's own, so its names are not known."""
        if (answer := self.dialogue.answer(call)) is not None:
            return answer
        given = {name.lower(): value for name, value in call.arguments.items() if name.lower() != "reason"}
        if self.dialogue.answer_field in given:
            return given[self.dialogue.answer_field]
        return next(iter(given.values()), call.name) if len(given) <= 1 else None


def whole_reply(model: Model, request: Request) -> Reply:
    """Goes on with a reply that its provider pauses. The result has the first prompt's count, and all of the output."""
    reply = model.complete(request)
    while reply.continuation:
        rest = model.complete(replace(request, continues=reply))
        output = (reply.output_tokens or 0) + (rest.output_tokens or 0)
        reply = replace(rest, input_tokens=reply.input_tokens, output_tokens=output)
    return reply


def reply_naming(action: object, dialogue: Dialogue[Any, Any], *, by_tools: bool) -> Reply:
    """Returns the reply that a model would give to play this action."""
    if action is None:
        return Reply(None, "stop")
    if isinstance(action, ToolCall):
        call = action
    else:
        (tool,) = dialogue.tools
        ((name, schema),) = tool.arguments.items()
        call = ToolCall(
            tool.name, {name: [action] if schema["type"] == "array" else str(action) if by_tools else action}
        )
    if by_tools:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        return Reply("", "tool_calls", tool_calls=[{"type": "function", "function": function}])
    answer = dialogue.answer(call)
    return Reply(json.dumps({dialogue.answer_field: answer} if dialogue.answer_field else answer), "stop")


def _tidied_calls(reply: Reply, fresh_id: str) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    for number, raw in enumerate(reply.tool_calls):
        call, function = _decoded(raw), raw["function"]
        name = _NOT_IN_A_NAME.sub("_", function["name"])[:_LONGEST_NAME] or "unnamed"
        arguments = function["arguments"] if call and call.arguments else "{}"
        is_usable = raw.get("id") and all(raw["id"] != earlier["id"] for earlier in calls)
        call_id = raw["id"] if is_usable else f"{fresh_id}_{number}"
        calls.append({**raw, "id": call_id, "function": {"name": name, "arguments": arguments}})
    return calls


def _moves_in(spoken: str, dialogue: Dialogue[Any, Any], single: str) -> object:
    """Returns the last answer under either name of the field, also from a list that is not strict JSON."""
    text = re.sub(rf"""\b{dialogue.answer_field}(?=["'*]*\s*:)""", single, spoken, flags=re.I)
    answer = read_reply(text, single).answer
    if not isinstance(answer, str) or dialogue.action(answer) is not None:
        return answer
    if lists := re.findall(rf"""\b{single}["'*]*\s*:\s*\[([^][]*)]""", text, flags=re.I):
        return _WORD.findall(lists[-1])
    words = _WORD.findall(answer)
    is_whole = answer.count("[") == answer.count("]")
    return words if is_whole and all(dialogue.action(word) is not None for word in words) else None


def _decoded(raw: Mapping[str, Any]) -> ToolCall | None:
    """Returns None if the arguments are no JSON object."""
    try:
        arguments = json.loads(raw["function"]["arguments"].strip() or "{}", parse_constant=_refuse)
    except (ValueError, RecursionError):
        return None
    return ToolCall(raw["function"]["name"], arguments) if isinstance(arguments, dict) else None


def _refuse(constant: str) -> None:
    raise ValueError(constant)
